import collections
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from coterie.core.devices import seed_key
from coterie.envs.grid import Hallway, Place, Room


def border(size, axes=2):
    return [
        cell for cell in itertools.product(range(size), repeat=axes) if {0, size - 1} & set(cell)
    ]


def returns(env, script, starts):
    def play(state):
        def step(state, key):
            state, reward, _ = env.move(state, script(env.see(state), key), None)
            return state, reward

        return jax.lax.scan(step, state, jax.random.split(seed_key(0), env.time_limit))[1]

    return np.asarray(jax.vmap(play)(starts), float).sum(1)


def every_start(env):
    goals = jnp.array(border(env.size))
    return Place(jnp.full_like(goals, env.size // 2), goals)


@pytest.mark.parametrize(
    ("size", "limit", "best"),
    [
        (3, 20, 19.4995),
        (6, 50, 47.1972),
        (21, 100, 85.986),
        (27, 150, 131.4815),
        (33, 250, 226.977),
        (11, 50, 43.4935),
    ],
)
def test_the_expert_earns_the_best_mean_return(size, limit, best):
    env = Room(size=size, time_limit=limit)
    assert returns(env, env.scripts()["expert"], every_start(env)).mean() == pytest.approx(
        best, abs=1e-4
    )


def test_the_adversary_never_reaches_the_goal():
    env = Room(size=21, time_limit=100)
    np.testing.assert_allclose(
        returns(env, env.scripts()["adversary"], every_start(env)), -0.1, atol=1e-6
    )


@pytest.mark.parametrize(
    ("env", "start", "best"),
    [
        (Hallway(), [6], 190.991),
        (Hallway(size=(17, 7), actions=6, time_limit=300), [6, 3], 290.991),
    ],
)
def test_always_walking_on_is_best_in_a_hallway(env, start, best):
    starts = jax.vmap(env.reset)(jax.random.split(seed_key(0), 1))
    assert starts.position.tolist() == [start]
    assert returns(env, env.scripts()["expert"], starts)[0] == pytest.approx(best, abs=1e-4)


def test_walls_and_missing_axes_leave_the_agent_in_place():
    env, state = Hallway(size=(4, 3), actions=6), Place(jnp.array([0, 2]), jnp.array([3, 1]))
    moved = [env.move(state, jnp.array(action), None)[0].position.tolist() for action in range(6)]
    assert moved == [[1, 2], [0, 2], [0, 2], [0, 1], [0, 2], [0, 2]]


@pytest.mark.parametrize("ends", [False, True])
def test_the_goal_ends_the_episode_only_on_request(ends):
    state = Place(jnp.array([1, 1]), jnp.array([2, 1]))
    _, reward, terminated = Room(size=3, terminate_on_goal=ends).move(state, jnp.array(0), None)
    assert (reward, terminated) == (1, ends)


@pytest.mark.parametrize(("size", "axes"), [(11, 2), (6, 2), (4, 3), (5, 1)])
def test_goals_are_uniform_over_the_border(size, axes):
    cells = border(size, axes)
    goals = jax.vmap(Room(size=size, axes=axes).reset)(
        jax.random.split(seed_key(0), 2000 * len(cells))
    ).goal
    counts = collections.Counter(map(tuple, goals.tolist()))
    assert sorted(counts) == cells
    assert all(abs(count - 2000) < 200 for count in counts.values())
