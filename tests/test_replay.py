import jax
import jax.numpy as jnp
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from coterie.core.devices import seed_key
from coterie.core.layout import Split
from coterie.learners.ppo_batch import dealt, shuffled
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


@settings(max_examples=8)
@given(*(st.integers(1, most) for most in (7, 5, 4, 3)))
def test_devices_deal_the_minibatches_that_one_would(envs, pieces, minibatches, devices):
    def hands(split):
        def deal(_):
            own = dealt(split, pieces, 2, minibatches, seed_key(0))
            return jnp.where(own < 0, -1, own + split.first() * pieces)

        each = jax.jit(jax.vmap(deal, axis_name=split.axis, out_axes=1))(jnp.arange(split.devices))
        return [sorted(hand[(hand >= 0) & (hand < envs * pieces)]) for hand in np.asarray(each)]

    alone = hands(Split(envs))
    assert hands(Split(envs, devices)) == alone
    assert sorted(np.concatenate(alone[:minibatches])) == list(range(envs * pieces))
    assert np.ptp([len(hand) for hand in alone]) <= 1
