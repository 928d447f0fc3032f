import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import random_rollout
from worlds import Counter, GymCounter, Workshop

from coterie.core import rollout
from coterie.core.devices import seed_key
from coterie.envs.building import build_env


@pytest.mark.parametrize("kind", [Counter, GymCounter])
def test_the_true_successor_is_kept_and_each_episode_starts_afresh(kind):
    transitions, carry = random_rollout(build_env({"name": kind})[0], 30, worlds=2)
    steps = transitions.roles["agent"]
    seen, then = steps.view.observation[:, :, 0], steps.next_view.observation[:, :, 0]
    assert seen[0, :, 0].tolist() == [0, 1, 2] * 10
    assert then[0, :, 0].tolist() == [1, 2, 3] * 10
    assert steps.ended[0, :, 0].tolist() == [False, False, True] * 10
    assert not steps.terminated.any()
    assert len(np.unique(seen[..., 1])) == 20
    assert carry.record.finished.tolist() == [10, 10]
    assert carry.record.returns.mean((0, 1)) == 3


def test_nan_ends_one_episode_and_is_counted_but_not_averaged():
    tags = random_rollout(Counter(), 1, worlds=8)[0].roles["agent"].view.observation[..., 1]
    transitions, carry = random_rollout(
        Counter(fragile_above=float(np.sort(tags.ravel())[-2])), 3, worlds=8
    )
    assert (carry.record.failed.sum(), carry.record.finished.sum()) == (1, 7)
    assert carry.record.returns.mean((0, 1)) == 3
    assert transitions.roles["agent"].failed.sum() == 1
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves((transitions, carry)))


def test_nan_in_a_dead_agents_slot_is_no_failure():
    transitions, carry = random_rollout(Workshop(garbage="nan"), 4)
    assert (carry.record.failed, carry.record.finished) == (0, 1)
    assert transitions.roles["worker"].view.active[0, :, 1].tolist() == [True, True, False, False]
    assert transitions.roles["worker"].terminated[0, :, 1].tolist() == [False, True, True, True]


def test_evaluation_does_not_favour_short_episodes():
    env = Counter(time_limit=100, short_below=0.5)

    def play(key):
        return rollout.play_episode(env, lambda *_: (None, {"agent": jnp.zeros(1, int)}), None, key)

    episodes = jax.vmap(play)(jax.random.split(seed_key(0), 4000)).episode
    assert set(episodes.length.tolist()) == {1, 100}
    assert episodes.returns.mean() == pytest.approx(50.5, abs=2.5)


def test_memory_is_cleared_with_the_episode():
    env = Counter()

    def actor(cue, memory, views, key):
        return memory + 1, {"agent": jnp.zeros(1, int)}

    carry, _ = rollout.unroll(
        env, actor, rollout.begin(env, jnp.zeros(()), seed_key(0)), 5, seed_key(1)
    )
    assert carry.episode.memory == 2
