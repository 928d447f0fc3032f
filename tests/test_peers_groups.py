"""Whole groups, watched from inside."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import TINY_ROOM, Bench, assert_trees_close
from worlds import Counter, GymCounter, Recall

from coterie.core import trees
from coterie.core.devices import seed_key
from coterie.core.host import finish
from coterie.core.layout import Layout, Split
from coterie.runs.setup import build_setup

STEADY = ("learner.epsilon_start=0", "learner.epsilon_end=0", "method.min_epoch_length=40")


def desk(state):
    return state.cohorts[0].desk


def ratings(state):
    return desk(state).trust, state.agent_values, desk(state).follows.count


def test_advice_follows_the_timetable():
    bench = Bench(
        "peers-room",
        *TINY_ROOM,
        *STEADY,
        "method.members=12",
        "method.rule=others",
        "method.switch_ratio=1",
        "method.follow_steps=7",
    )
    states = [bench.run(1) for _ in range(120)]
    for state in states[:20]:  # warm-up has no adviser
        assert (state.agent_values == 200).all()
        assert not desk(state).records.size.any()
    assert (states[39].agent_values < 200).any()
    assert_trees_close(ratings(states[39]), ratings(states[79]))  # a solo epoch
    assert (states[119].agent_values < states[79].agent_values).all()

    chosen = [desk(state).following for state in states]
    changes = [step for step in range(1, 120) if (chosen[step] != chosen[step - 1]).any()]
    assert changes == [20, 27, 34, 81, 88, 95, 102, 109, 116]
    follows = desk(states[-1]).follows.count
    assert (follows.sum(1) == 60).all()
    assert not follows.diagonal().any()


def test_the_executed_action_is_the_advisers_and_is_stored_and_rated():
    def always_one(observation, key):
        return 1

    bench = Bench(
        "peers-room",
        *TINY_ROOM[2:],
        *STEADY,
        "learner.learning_starts=0",
        "learner.gamma=0",
        env=Counter(pay=3),
        method={
            "members": 1,
            "advisers": [always_one],
            "rule": "others",
            "advantage": False,
            "rating_rate": 0.1,
        },
    )
    state = bench.run(30)
    actions = np.asarray(bench.state.cohorts[0].replay.rows)[0, 0, :30, 2]
    assert actions.tolist() == [1] * 30
    # Every target is 3. Trust waits for more than 10 records, and agent values for 10.
    np.testing.assert_allclose(desk(state).trust[0], [200, 3 + 197 * 0.9**20], rtol=1e-4)
    np.testing.assert_allclose(state.agent_values, [200, 3 + 197 * 0.9**21], rtol=1e-4)


def test_exploration_comes_last_and_credits_nobody():
    state = Bench(
        "peers-room-expert", *TINY_ROOM, "learner.epsilon_end=0.5", "method.trust_buffer=false"
    ).run(420, progress=1)
    assert np.abs(desk(state).follows.count.sum(1) - 200).max() < 40
    assert desk(state).records.size.tolist() == desk(state).follows.count.sum(1).tolist()
    assert (desk(state).trust < 199).all()


def test_without_advice_a_member_does_not_depend_on_the_others():
    groups = ["method.learners=[{}, {learning_rate: 0.01}]", "method.learners=[{}, {hidden: [3]}]"]
    benches = [Bench("peers-room", *TINY_ROOM, "method.advice=false", group) for group in groups]
    assert [len(bench.trainer.cohorts) for bench in benches] == [1, 2]
    assert benches[0].view().cohorts[0].learner.rate.tolist() == pytest.approx([5e-4, 0.01])
    first, second = (bench.trainer.teams(bench.run(80))[0].only(0).networks for bench in benches)
    assert_trees_close(first, second, atol=1e-5)


def test_sac_mixes_with_td3_in_any_order_and_an_action_on_the_bound_is_harmless():
    bench = Bench(
        None,
        env="pendulum",
        learner={
            "name": "sac",
            "gsde": True,
            "hidden": 8,
            "batch_size": 8,
            "learning_starts": 8,
            "replay_size": 500,
            "train_freq": 2,
            "envs": 2,
        },
        method={
            "name": "peers",
            "members": 3,
            "learners": [{}, {"name": "td3"}, {}],
            "follow_steps": 1,
            "temperature": [1, 1, 0],
            "advisers": [lambda *_: jnp.array([2.0])],
        },
    )
    state = bench.run(208)
    row = bench.trainer.metrics(state, [])
    assert np.isnan(row["loss/entropy"]).tolist() == [False, True, False]
    assert row["follows"].sum(1).tolist() == [200] * 3
    assert row["follows"][:2].min() > 20
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(state))


def test_advice_obeys_the_mask():
    bench = Bench(
        "peers-room",
        *TINY_ROOM[2:],
        env=Recall,
        method={"advisers": [lambda *_: 2, lambda seen, _: 9 * seen["time"], "random"]},
    )
    record = desk(bench.run(300)).carry.record
    assert trees.take(record.returns, 0).mean(None) <= 1


def test_each_peer_is_evaluated_in_python_environments_of_its_own():
    setup = build_setup({"env": {"name": GymCounter}, "method": {"name": "peers"}, "steps": 1})
    trainer = setup.method.trainer(setup.env, setup.learner.model_copy(update={"hidden": ()}), None)
    teams = trees.zeros_like(
        jax.eval_shape(lambda: trainer.teams(trainer.init(seed_key(0), Layout())))
    )
    evaluate = jax.jit(
        lambda: setup.method.evaluate(setup.env, teams, Split(2), seed_key(0), greedy=True)
    )
    assert set(finish(evaluate())["returns"].tolist()) == {3}
