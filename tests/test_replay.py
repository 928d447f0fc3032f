import jax
import jax.numpy as jnp
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from coterie.core.devices import seed_key
from coterie.core.layout import Split
from coterie.learners.ppo_batch import shuffled
from coterie.learners.replay import Ring

SLOTS, EXAMPLE = Split(5), jnp.array(0)
add = jax.jit(lambda ring, batch, keep: ring.added(batch, keep, SLOTS))


@given(st.lists(st.lists(st.booleans(), min_size=3, max_size=3), max_size=6))
def test_a_ring_holds_exactly_the_newest_kept_rows(keeps):
    ring, kept = Ring.empty(EXAMPLE, SLOTS), []
    for index, keep in enumerate(keeps):
        batch = 1 + 3 * index + np.arange(3, dtype=np.int32)
        ring, kept = add(ring, batch, np.array(keep)), kept + batch[keep].tolist()
    assert sorted(ring.read(jnp.arange(5), EXAMPLE, SLOTS)[: ring.size].tolist()) == kept[-5:]


def test_each_epoch_is_another_permutation_and_none_is_biased():
    orders = np.asarray(shuffled(12, 3000, seed_key(0)))
    assert (np.sort(orders) == np.arange(12)).all()
    assert np.abs(orders.mean(0) - 5.5).max() < 0.25
