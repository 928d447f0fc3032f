"""Each learner on environments where the values and best actions are known."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import Bench, assert_trees_close, random_rollout
from worlds import Counter, Probe, Recall, Workshop

from coterie import View
from coterie.core import trees
from coterie.core.clock import Clock
from coterie.core.devices import seed_key
from coterie.core.layout import Layout, Split
from coterie.learners.dqn import DQN
from coterie.learners.off_policy import UpdateTick
from coterie.learners.ppo import PPO, Pace
from coterie.learners.replay import Sample
from coterie.learners.sac import SAC
from coterie.learners.td3 import TD3

KEY = seed_key(0)
OFF_POLICY = {
    "gamma": 0.9,
    "hidden": [32, 32],
    "batch_size": 64,
    "tau": 0.05,
    "learning_rate": 3e-3,
    "learning_starts": 200,
    "schedule": "linear",
    "replay_size": 5000,
}
ON_POLICY = {
    "name": "ppo",
    "gamma": 0.9,
    "hidden": [32],
    "rollout_steps": 16,
    "learning_rate": 5e-3,
    "schedule": "linear",
}


def networks_of(state, role="agent", member=0):
    return jax.tree.map(jnp.asarray, trees.take(state.learners[role].networks, member))


def greedy(networks, observation):
    return networks.policy.act(None, View(observation, jnp.array(True)), key=KEY, greedy=True)[1]


@pytest.mark.parametrize(
    ("actions", "learner", "steps"),
    [
        ("discrete", {"name": "dqn", **OFF_POLICY}, 4000),
        (
            "box",
            {"name": "sac", "target_entropy": -2, "initial_temperature": 0.01, **OFF_POLICY},
            4000,
        ),
        (
            "box",
            {
                "name": "sac",
                "gsde": True,
                "target_entropy": -2,
                "initial_temperature": 0.1,
                **OFF_POLICY,
            },
            4000,
        ),
        ("box", {"name": "td3", "target_noise": 0.02, **OFF_POLICY}, 4000),
        ("discrete", ON_POLICY, 40_000),
        ("multi", ON_POLICY, 40_000),
        ("box", ON_POLICY, 80_000),
    ],
    ids=["dqn", "sac", "sac-gsde", "td3", "ppo", "ppo-multi", "ppo-box"],
)
def test_a_learner_finds_the_best_action_and_bootstraps_only_through_time_limits(
    actions, learner, steps
):
    env = Probe(actions=actions)
    bench = Bench(None, env=env, learner=learner)
    networks = networks_of(bench.run(steps))
    for cue in (-1.0, 1.0):
        for terminates, value in ((1.0, 1), (-1.0, 10)):
            observation = jnp.array([cue, terminates])
            action = greedy(networks, observation)
            np.testing.assert_allclose(action, env.best_action(cue), atol=0.15)
            if learner["name"] == "ppo":
                found = networks.critic.value(
                    networks.critic.network.embed(networks.policy.encoder(observation))
                )
            else:
                found = bench.setup.learner.action_value(networks, observation, action)
            assert found == pytest.approx(value, abs=0.15 + 0.04 * value)


def test_an_lstm_remembers_a_cue_and_never_takes_a_masked_action():
    bench = Bench(
        None, env=Recall, learner=ON_POLICY | {"lstm": 16, "sequence_length": 8, "gamma": 1}
    )
    before = bench.run(30_000).carry.record.returns
    after = bench.run(2000, progress=1).carry.record.returns
    assert 0.95 < (after.total - before.total).sum() / (after.count - before.count).sum() <= 1


def test_dqn_neither_takes_nor_bootstraps_from_a_masked_action():
    bench = Bench(None, env=Recall, learner={"name": "dqn", **OFF_POLICY})
    whole = bench.engine.fetch(bench.state)
    whole.learners["agent"].networks.policy.actor.network.output.bias[..., 2] = 50
    bench.state = bench.engine.put(bench.state, whole)
    state = bench.run(2000)
    assert state.carry.record.returns.mean(None) < 1
    assert state.learners["agent"].losses["q"].mean() < 1


@pytest.mark.parametrize("share", [True, False])
def test_roles_with_unequal_spaces_learn_side_by_side(share):
    state = Bench(None, env=Workshop, learner=ON_POLICY, method={"share": share}).run(15_000)
    for worker in (0, 1):
        networks = networks_of(state, "worker", 0 if share else worker)
        assert greedy(networks, jnp.array([worker, 0.0])) == worker
    assert greedy(networks_of(state, "boss"), jnp.array(1))[0] == pytest.approx(0.5, abs=0.15)


def test_what_dead_agents_hold_does_not_change_the_update():
    learner, role = (
        PPO(envs=3, rollout_steps=8, hidden=(4,), lstm=3, sequence_length=4),
        Workshop().roles["worker"],
    )
    state = learner.init(role, KEY)
    store = learner.new_store(state.networks, None, role, Layout())
    clean = jax.tree.map(jnp.asarray, random_rollout(Workshop(), 8, worlds=3)[0].roles["worker"])
    dead = ~clean.view.active
    dirty = trees.replace(
        clean,
        view=View(jnp.where(dead[..., None], jnp.nan, clean.view.observation), clean.view.active),
        reward=jnp.where(dead, 1e30, clean.reward),
        action=jnp.where(dead, 77, clean.action),
    )
    learn = jax.jit(lambda steps: learner.learn(state, store, steps, Pace(1.0, 0.0), KEY, Layout()))
    assert_trees_close(learn(dirty), learn(clean))
    assert learn(clean)[0].networks.policy.encoder.normaliser.count == 3 * (8 + 4)


def test_environment_and_agent_axes_line_up_in_the_batch():
    learner, role = PPO(envs=3, rollout_steps=4, gamma=0), Workshop().roles["worker"]
    steps = jax.tree.map(jnp.asarray, random_rollout(Workshop(), 4, worlds=3)[0].roles["worker"])
    tags = jnp.arange(24.0).reshape(3, 4, 2)
    view = View(jnp.stack([tags, tags], -1), jnp.ones((3, 4, 2), bool))
    steps = trees.replace(steps, view=view, next_view=view, reward=tags)
    networks = learner.networks(role, KEY)
    store = learner.new_store(networks, None, role, Layout())
    batch, _ = jax.jit(lambda: learner.assess(networks, store, steps, Layout()))()
    assert sorted(batch.target.ravel().tolist()) == list(range(24))
    np.testing.assert_array_equal(batch.target, batch.inputs[..., 0])


@pytest.mark.parametrize(
    "learner",
    [
        {"name": "ppo", "envs": 1, "rollout_steps": 1, "minibatches": 1},
        {"name": "dqn", "batch_size": 1, "learning_starts": 0, "replay_size": 9, "hidden": 4},
    ],
)
def test_batches_of_one_and_nan_from_the_environment_leave_weights_finite(learner):
    state = Bench(None, env=Counter(fragile_above=0.5), learner=learner).run(60)
    assert state.carry.record.failed.sum() > 3
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(state.learners))


def test_sac_follows_the_reward_stream_that_its_mix_weights():
    learner, role = (
        SAC(hidden=(16,), gamma=0, initial_temperature=0.01),
        Probe(actions="box").roles["agent"],
    )
    networks = learner.networks(role, KEY, streams=2)
    state = learner.start(networks)
    action, zeros = jnp.linspace(0, 4, 32)[:, None], jnp.zeros((32, 2))
    batch = Sample(
        zeros,
        action,
        -((action - jnp.array([1.0, 3.0])) ** 2),
        zeros,
        None,
        jnp.ones(32, bool),
        None,
    )

    @jax.jit
    def best_action(mix):
        def update(index, state):
            tick, key = UpdateTick(10.0, 0.1, True), jax.random.fold_in(KEY, index)
            return learner.update(state, batch, jnp.full(32, 1 / 32), tick, key, Split(32), mix)

        return greedy(jax.lax.fori_loop(0, 1500, update, state).networks, jnp.zeros(2))[0]

    found = [best_action(jnp.array([weight, 1 - weight])) for weight in (1.0, 0.0)]
    np.testing.assert_allclose(found, [1, 3], atol=0.35)


def clock(rounds, round_steps, horizon):
    rounds = np.array(rounds)
    return Clock(rounds, round_steps, np.minimum(rounds * round_steps / horizon, 1))


def test_schedules_are_half_way_at_half_of_their_span():
    at = clock([0, 50, 100, 500, 1000], 1, 1000)
    np.testing.assert_allclose(DQN().epsilon(at), [1, 0.525, 0.05, 0.05, 0.05])
    for schedule in ("linear", "cosine"):
        np.testing.assert_allclose(
            DQN(schedule=schedule).rate_scale(at)[[0, 3, 4]], [1, 0.5, 0], atol=1e-12
        )


def test_warm_up_is_counted_in_steps_and_brings_no_updates():
    cues, ticks = DQN(learning_starts=6, train_freq=4, gradient_steps=3).timetable(
        clock([0, 1, 2], 4, 100)
    )
    assert cues.warming_up.ravel().tolist() == [True] * 6 + [False] * 6
    assert ticks.updates.tolist() == [0, 3, 3]


def test_dqn_targets_move_by_environment_steps():
    _, ticks = DQN(tau=0.5, target_update_interval=3, train_freq=4, gradient_steps=2).timetable(
        clock([0, 1, 2], 4, 100)
    )
    assert ticks.each.target_rate.tolist() == [[0.5, 0], [0.5, 0], [0.75, 0]]


def test_td3_moves_its_actor_every_second_update():
    _, ticks = TD3(learning_starts=0, gradient_steps=3).timetable(clock([0, 1], 1, 100))
    assert ticks.each.moves_actor.ravel().tolist() == [False, True] * 3


def test_gsde_holds_its_noise_for_a_round():
    role, view = Probe(actions="box").roles["agent"], View(jnp.ones(2), jnp.array(True))
    steps, rounds = jax.random.split(KEY, (2, 2))
    for learner, distinct in ((SAC(hidden=(8,), gsde=True), 2), (SAC(hidden=(8,)), 4)):
        networks = learner.networks(role, KEY)
        pairs = [
            (jax.random.fold_in(step, i), round_)
            for i, round_ in enumerate(rounds)
            for step in steps
        ]
        assert len({float(learner.intend(networks, view, *keys)[0]) for keys in pairs}) == distinct
