import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import assert_trees_close
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from coterie import Box, Composite, Discrete, MultiDiscrete
from coterie.core.devices import seed_key
from coterie.core.packing import pack, unpack
from coterie.runs.policy_files import space_from_json

SPACES = [
    Box(shape=(3,)),
    Box([[-1, 0], [2, 3]], 7.5),
    Box(0, 255, (2, 2, 3), "uint8"),
    Discrete(4),
    MultiDiscrete((2, 3)),
    Composite({"b": Discrete(2), "a": Composite([Box(0, 1, ()), Discrete(3)])}),
]


@pytest.mark.parametrize("space", SPACES, ids=str)
def test_a_space_survives_strict_json_and_knows_its_width(space):
    assert space_from_json(json.loads(json.dumps(space.to_json(), allow_nan=False))) == space
    assert space.features(space.zeros()).shape == (space.width,)


def test_features_are_one_hot_or_scaled():
    assert MultiDiscrete((2, 3)).features(jnp.array([1, 2])).tolist() == [0, 1, 0, 0, 1]
    assert Box(0, 255, (2,), "uint8").features(jnp.uint8([0, 255])).tolist() == [0, 1]


def test_unit_actions_span_the_box():
    box = Box([0, -4, 1], [2, 4, 1])
    assert box.from_unit(jnp.array([-1.0, 0.5, 0.3])).tolist() == [0, 2, 1]
    assert box.to_unit(jnp.array([2.0, -2.0, 1.0])).tolist() == [1, -0.5, 0]


def test_random_actions_obey_the_mask_and_an_empty_part_allows_all():
    mask = jnp.array([False, False, False, True, True])
    draw = jax.vmap(MultiDiscrete((2, 3)).sample, (0, None))
    actions = draw(jax.random.split(seed_key(0), 200), mask)
    assert set(map(tuple, actions.tolist())) == {(0, 1), (0, 2), (1, 1), (1, 2)}


@given(
    st.lists(
        arrays.arrays(
            st.sampled_from(["float32", "int32", "uint32", "uint8", "bool"]),
            st.sampled_from([(), (3,), (2, 3)]),
        ),
        min_size=1,
        max_size=3,
    )
)
def test_packing_loses_nothing(leaves):
    restored = unpack(pack(leaves), leaves)
    assert [leaf.dtype for leaf in restored] == [leaf.dtype for leaf in leaves]
    assert_trees_close(restored, leaves)


def test_an_image_packs_four_bytes_to_a_word():
    assert pack(np.zeros((10, 10), np.uint8)).shape == (25,)
