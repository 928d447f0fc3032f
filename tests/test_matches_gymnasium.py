import gymnasium
import jax
import mujoco
import numpy as np
import pytest
from helpers import random_rollout

from coterie.core import trees
from coterie.core.devices import seed_key
from coterie.envs import ENVS

BODIES = [
    ("hopper", "Hopper-v5", {}),
    ("walker2d", "Walker2d-v5", {}),
    ("halfcheetah", "HalfCheetah-v5", {}),
    ("ant", "Ant-v5", {}),
    ("humanoid", "Humanoid-v5", {}),
    ("hopper", "Hopper-v5", {"terminate_when_unhealthy": False}),
    ("ant", "Ant-v5", {"contact_cost_weight": 0, "include_cfrc_ext_in_observation": False}),
]


def random_actions(space, count):
    space.seed(0)
    return [space.sample() for _ in range(count)]


@pytest.mark.parametrize(("name", "gym_id", "options"), BODIES)
def test_a_body_follows_gymnasium_step_for_step(name, gym_id, options):
    ours, theirs = ENVS.find(name)(**options), gymnasium.make(gym_id, **options)
    assert ours.observation_space.shape == theirs.observation_space.shape
    assert ours.time_limit == theirs.spec.max_episode_steps
    np.testing.assert_array_equal(ours.action_space.high, theirs.action_space.high)
    fields = ours.reset(seed_key(0)).fields
    far = fields["qpos"].at[0].add(30.0 if name == "halfcheetah" else 15.0)  # where float32 blurs
    state = ours.physics.place(far, fields["qvel"])
    theirs.reset(seed=0)
    mujoco.mj_resetData(theirs.unwrapped.model, theirs.unwrapped.data)
    theirs.unwrapped.set_state(np.float64(far), np.float64(fields["qvel"]))
    move, see, falls = jax.jit(ours.move), jax.jit(ours.see), 0
    for action in random_actions(theirs.action_space, 150):
        state, reward, terminated = move(state, action, None)
        observation, their_reward, their_terminated, *_ = theirs.unwrapped.step(action)
        np.testing.assert_allclose(see(state), observation, rtol=1e-6, atol=1e-6)
        assert reward == pytest.approx(their_reward, abs=2e-5)
        assert terminated == their_terminated
        falls += their_terminated
    assert falls or name in ("halfcheetah", "ant") or options


@pytest.mark.parametrize(("name", "gym_id", "options"), BODIES[:5])
def test_a_body_starts_as_in_gymnasium(name, gym_id, options):
    env, theirs = ENVS.find(name)(), gymnasium.make(gym_id)
    ours = jax.vmap(lambda key: env.see(env.reset(key)))(jax.random.split(seed_key(0), 300))
    reference = np.array([theirs.reset(seed=seed)[0] for seed in range(300)])
    assert (np.abs(ours.mean(0) - reference.mean(0)) <= 0.4 * reference.std(0) + 1e-5).all()
    np.testing.assert_allclose(ours.std(0), reference.std(0), rtol=0.3, atol=1e-4)


@pytest.mark.parametrize("name", ["halfcheetah", "ant"])
def test_a_simulation_that_blows_up_spoils_only_itself(name, tmp_path):
    env = ENVS.find(name)()
    fields = jax.vmap(env.reset)(jax.random.split(seed_key(0), 3)).fields
    states = jax.vmap(env.physics.place)(fields["qpos"], fields["qvel"].at[1].set(1e12))
    action = np.zeros(env.action_space.shape, np.float32)
    _, rewards, _ = jax.vmap(lambda state: env.move(state, action, None))(states)
    assert np.isfinite(rewards).tolist() == [True, False, True]
    assert env.move(trees.take(states, 2), action, None)[1] == pytest.approx(rewards[2])
    assert not list(tmp_path.iterdir())


def test_hoppers_fall_and_restart_without_failures():
    _, carry = random_rollout(ENVS.find("hopper")(), 100, worlds=4)
    assert carry.record.finished.min() >= 2
    assert not carry.record.failed.any()


@pytest.mark.parametrize(
    ("name", "gym_id"), [("cartpole", "CartPole-v1"), ("pendulum", "Pendulum-v1")]
)
def test_classic_control_follows_gymnasium(name, gym_id):
    ours, theirs = ENVS.find(name)(), gymnasium.make(gym_id)
    assert ours.time_limit == theirs.spec.max_episode_steps
    move = jax.jit(ours.move)
    theirs.reset(seed=0)
    for action in random_actions(theirs.action_space, 300):
        state, reward, terminated = move(np.float32(theirs.unwrapped.state), action, None)
        observation, their_reward, their_terminated, truncated, _ = theirs.step(action)
        np.testing.assert_allclose(ours.see(state), observation, atol=1e-5)
        assert (reward, terminated) == (pytest.approx(their_reward, abs=1e-4), their_terminated)
        if terminated or truncated:
            theirs.reset()
