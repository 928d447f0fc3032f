import jax
import jax.numpy as jnp
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from coterie import View
from coterie.core.rollout import Experience
from coterie.learners.returns import lambda_returns, td_target


def returns(reward, next_value, *, terminated=(), truncated=(), failed=(), inactive=(), lam=0.5):
    def flags(steps, length=len(reward)):  # noqa: B008
        return jnp.isin(jnp.arange(length), jnp.array(steps, int))

    active = ~flags(inactive, len(reward) + 1)
    steps = Experience(
        View(None, active[:-1]),
        None,
        jnp.float32(reward),
        View(None, active[1:]),
        flags(terminated),
        flags((*terminated, *truncated, *failed)),
        flags(failed),
    )
    target, usable = jax.jit(lambda_returns)(
        steps, jnp.float32(next_value), gamma=0.5, gae_lambda=lam
    )
    return np.where(usable, target, np.nan)


def test_only_termination_stops_the_bootstrap():
    assert td_target(1.0, 10.0, jnp.array([False, True]), gamma=0.9).tolist() == [10, 1]


def test_lambda_returns_by_hand():
    np.testing.assert_array_equal(returns([1, 2], [4, 8]), [1 + 0.5 * (2 + 3), 6])
    np.testing.assert_array_equal(returns([1, 2], [4, 8], truncated=[0]), [3, 6])
    np.testing.assert_array_equal(returns([1, 2], [4, 8], terminated=[0]), [1, 6])


def test_a_failed_step_is_dropped_and_the_one_before_bootstraps():
    np.testing.assert_array_equal(returns([1, 99, 2], [4, 99, 8], failed=[1]), [3, np.nan, 6])


def test_rewards_that_arrive_while_waiting_go_to_the_last_action():
    found = returns([1, 2, 4], [99, 6, 99], inactive=[1], terminated=[2], lam=0)
    np.testing.assert_array_equal(found, [1 + 0.5 * (2 + 6), np.nan, 4])


@given(st.lists(st.integers(-9, 9), min_size=6, max_size=6), st.integers(0, 4), st.booleans())
def test_a_reward_never_reaches_the_episode_before(rewards, end, terminates):
    ending = {"terminated" if terminates else "truncated": [end]}
    changed = rewards[: end + 1] + [1000] * (5 - end)
    first, second = (returns(each, range(6), **ending)[: end + 1] for each in (rewards, changed))
    np.testing.assert_array_equal(first, second)
