"""The programs in examples/ run, and need nothing but the public API."""

import ast
import runpy
import sys
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest
from helpers import TESTS, Bench, assert_trees_close, command_json

import coterie
from coterie import kit
from coterie.core.layout import Layout
from coterie.methods import population

EXAMPLES = TESTS.parent / "examples"


def imported_from_coterie(path):
    nodes = list(ast.walk(ast.parse(Path(path).read_text("utf-8"))))
    names = {x.name for node in nodes if isinstance(node, ast.Import) for x in node.names}
    for node in (node for node in nodes if isinstance(node, ast.ImportFrom)):
        names |= {f"{node.module}.{x.name}" for x in node.names}
    return {name for name in names if name.startswith("coterie")}


@pytest.fixture
def example(monkeypatch):
    def run(name, *overrides):
        monkeypatch.setattr(sys, "argv", [name, "log.report=false", *overrides])
        return runpy.run_path(f"{EXAMPLES}/own_{name}.py", run_name="__main__")["run"]

    return run


def test_examples_and_the_trainer_to_copy_use_only_public_names():
    used = set().union(*map(imported_from_coterie, EXAMPLES.glob("*.py")))
    assert used == {"coterie", "coterie.kit"}
    names = {name.rpartition(".")[2] for name in imported_from_coterie(population.__file__)}
    assert names <= {*coterie.__all__, *kit.__all__}
    assert all(getattr(coterie, name) for name in coterie.__all__)


def test_a_shop_learns_to_stock_up_for_most_days(example):
    run = example("environment", "devices=1")
    assert run.policy()(0) in (3, 4)  # the newsvendor's answer is 3, and 4 is nearly as good


def test_peers_prefer_the_better_adviser(example):
    run = example(
        "adviser", "steps=3000", "env.size=5", "learner.hidden=16", "method.rating_rate=0.02"
    )
    *_, good, bad = run.summary["final"][0]["follow_share"]
    assert good > 2 * bad


def test_skills_are_told_apart_by_the_users_feature(example):
    run = example(
        "features", "steps=3600", "eval.every=1800", "method.cell_samples=500", "devices=1"
    )
    assert np.ptp(run.summary["final"][0]["descriptors"]) > 0.3
    assert all(len(elite.descriptor) == 1 for elite in run.elites().values())


def test_the_town_offers_the_rebate_that_survives_carelessness(example):
    last = example("mechanism", "steps=128_000").metrics[-1]
    assert np.argmax(last["eval/planner_choice"]) == 1
    assert last["eval/worst_case"] == pytest.approx(0.8, abs=0.05)


def test_selection_raises_a_learning_rate_that_is_too_low(example):
    run = example("method", "devices=1", "eval.episodes=2")
    assert np.median(run.metrics[-1]["learning_rates"]) > 3e-4
    assert run.summary["final"][0]["return"] > 200


def test_a_mechanisms_mistakes_are_named():
    with pytest.raises(coterie.UserError, match=r"Lazy\.effort: games use that name"):

        class Lazy(coterie.OneShot):
            effort: float = 1.0

    class Lopsided(coterie.OneShot):
        form = property(lambda self: coterie.NormalForm([[1, 2]], [[1, 2]], True))

    with pytest.raises(coterie.UserError, match=r"shape \(1, 2\) and agents' of \(1, 2\)"):
        coterie.check_env(Lopsided())


class Witness(kit.Population):
    """Leaves what it was told in the learning rates."""

    def meet(self, learners, returns, key):
        return kit.trees.replace(learners, rate=1e-6 * jnp.roll(returns, 1))


@pytest.mark.learning
@pytest.mark.parametrize(
    "learner",
    [
        {
            "name": "ppo",
            "envs": 3,
            "rollout_steps": 5,
            "minibatches": 1,
            "lstm": 2,
            "sequence_length": 5,
        },
        {"name": "dqn", "envs": 3, "batch_size": 4, "learning_starts": 9, "replay_size": 999},
    ],
    ids=["ppo", "dqn"],
)
def test_members_meet_on_time_with_their_returns_on_any_layout(learner):
    settings = {
        "env": {"name": "cartpole", "time_limit": 12},
        "learner": learner | {"hidden": 4},
        "method": {"name": Witness, "members": 3, "meet_every": 150},
    }
    states = []
    for layout in (Layout(), Layout(member=2), Layout(batch=2)):
        bench = Bench(None, layout=layout, **settings)
        assert np.ptp(bench.run(135).members.learner.rate) == 0
        states.append(members := bench.run(15).members)
        returns = members.carry.record.returns.mean((1, 2))
        np.testing.assert_allclose(members.learner.rate, 1e-6 * np.roll(returns, 1), rtol=1e-5)
        assert not members.episodes.any()
        assert_trees_close(members.learner.networks, states[0].learner.networks, atol=1e-4)


@pytest.mark.learning
def test_a_users_method_works_with_every_command():
    def command(*words):
        return command_json(*words, PYTHONPATH=f"{TESTS.parent}/src:{EXAMPLES}")

    settings = ["env=own_environment:Shop", "method=own_method:Selection", "method.meet_every=64"]
    settings += ["learner={hidden: 4, envs: 2, rollout_steps: 16}", "seeds=2", "horizon=640"]
    Path("mine.yaml").write_text("log: {episodes: true}")
    whole = command("train", "mine.yaml", *settings, "steps=640", "--out", "whole")
    command("train", "mine.yaml", *settings, "steps=96", "--out", "run")
    assert command("train", "run", "steps=640")["weights_sha256"] == whole["weights_sha256"]
    assert command("eval", "run")["final"] == whole["final"]
    assert "mask" in command("export", "run", "member=3", "seed=1")["inputs"]
    again = ["start_from=run", "method.members=5", "steps=32", "--out", "again"]
    assert len(command("train", "mine.yaml", *settings, *again)["final"][0]["returns"]) == 5
