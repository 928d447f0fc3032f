"""The round of `robust`, and the audits and stress tests of what it trains."""

import json
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import Bench, assert_trees_close, train

import coterie
from coterie.cli.main import run_command
from coterie.core import trees
from coterie.core.arguments import is_setting
from coterie.core.layout import Layout
from coterie.methods.robust import rules

SHORT = ("robust-contract", "horizon=100_000", "devices=1", "log.report=false")
TINY_GRID = (
    "robust-nmatrix",
    "env.time_limit=6",
    "learner={hidden: 4, envs: 3, rollout_steps: 8, minibatches: 2}",
    "method={main_iterations: 2, deviator_iterations: 2, gain_episodes: 3}",
)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return train(*SHORT, steps=100_000, out=tmp_path_factory.mktemp("robust") / "robust")


def test_the_arithmetic_of_a_round():
    assert rules.mixed_advantage(2, 1, 3) == 1.25
    moved = rules.next_multiplier(jnp.full(4, 8.0), jnp.array([30, jnp.nan, -1e9, 1e9]), 10, 0.01)
    assert moved.tolist() == pytest.approx([8.2, 8, 0, 100])
    theirs, multipliers = jnp.array([1.5, 0.0]), jnp.array([8.0, 50])
    assert rules.meta_step(jnp.ones(2), theirs, multipliers, 0.2).tolist() == pytest.approx(
        [0.2, 3]
    )
    assert rules.meta_step(jnp.ones(1), theirs, multipliers, 0.2).tolist() == pytest.approx([1.6])


def test_the_planner_makes_the_robust_choice_and_regret_settles_at_epsilon(run):
    (final,), last = run.summary["final"], run.metrics[-1]
    assert final["planner_choice"][1] > 0.8
    np.testing.assert_allclose([final["regret"], last["gains"]], 0.1, atol=0.02)
    assert last["eval/worst_case"] <= final["return"] + 0.05 <= last["eval/nominal"]
    assert last["steps_with_deviators"] == 3 * last["step"]
    page = Path(coterie.report(run)["report"]).read_text()
    assert all(title in page for title in ("Regret against ε", "Multipliers", "worst-case return"))


def test_resuming_gives_the_unbroken_run(run):
    train(*SHORT, steps=33_000)
    resumed = train(*SHORT, steps=100_000)
    assert resumed.summary["weights_sha256"] == run.summary["weights_sha256"]
    assert resumed.metrics == run.metrics


def test_an_audit_is_exact_where_it_can_be_and_deviators_come_close(run, capsys):
    assert run_command(["audit", str(run.path), "--json"]) == 0
    (exact,) = json.loads(capsys.readouterr().out)["final"]
    assert exact["exact"] and exact["regret"] == pytest.approx(
        run.summary["final"][0]["regret"], abs=1e-5
    )
    assert exact["worst_case_by_choice"] == pytest.approx([0, 0.825, 0.45], abs=1e-6)
    (learned,) = coterie.audit(run, exact=False, steps=20_000, episodes=2000, progress=False)[
        "final"
    ]
    for agent, regret in zip(learned["agents"], exact["regret"], strict=True):
        assert not agent["exact"] and agent["low"] - 0.01 < regret < agent["high"] + 0.01 < 0.14


def test_a_stress_test_freezes_the_planner_and_retrains_the_agents(run):
    arguments = (run, "env.perturb=2", "steps=20_000", "learner.entropy_coeff=0")
    result = coterie.stress(*arguments, out="stress", progress=False)
    (row,), (trained,) = result["returns"], result["runs"]
    assert (row["planner"], row["key"], row["level"]) == ("robust", "env.perturb", 2)
    assert row["value"] < 0.1  # such spite outweighs the margin
    assert_trees_close(
        *(each.member(2).networks.policy for each in (run, coterie.load(trained["run"])))
    )
    assert "env.perturb" in Path(result["report"]).read_text()


@pytest.mark.learning
def test_deviators_change_no_other_weights_and_devices_only_rounding():
    def weights(*changes, layout=None):
        bench = Bench(*TINY_GRID, *changes, layout=layout)
        return [team.networks for team in bench.trainer.teams(bench.run(96))]

    fixed = "method.multiplier_rate=0"
    assert_trees_close(weights(fixed), weights(fixed, "method.regret=exact"), atol=1e-6)
    meta = ("method.meta_scale=0.2", "method.restart_deviators=true")
    assert_trees_close(weights(*meta), weights(*meta, layout=Layout(batch=2)), atol=1e-3)


@pytest.mark.learning
def test_a_frozen_planner_keeps_its_policy_and_fits_its_critic_beside_sampled_agents():
    sampled = ("method.share=true", "method.training_agents=2", "method.meta_scale=0.2")
    bench = Bench(*TINY_GRID, "method.frozen=planner", *sampled)
    before, state = bench.view().main.learners["planner"].networks, bench.run(96)
    after = state.main.learners["planner"].networks
    assert_trees_close(before.policy, after.policy)
    assert not np.allclose(*(x.critic.network.output.bias for x in (before, after)))
    assert bench.trainer.seats == [0, 2] and state.multipliers.shape == (2,)
    assert state.main.learners["agent"].networks.policy.encoder.normaliser.count == 2 * 96
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(trees.take(after, 0)))


@pytest.mark.learning
@pytest.mark.parametrize(
    ("game", "robust", "epsilon"),
    [("contract", 1, 0.1), ("stag-hunt", 1, 0.05), ("patrol", None, 0.08)],
)
def test_the_known_answers(game, robust, epsilon):
    def right(final):
        chances = final["planner_choice"]
        chosen = abs(chances[0] - 0.5) < 0.1 if robust is None else chances[robust] > 0.9
        return chosen and max(final["regret"]) <= 1.2 * epsilon

    assert sum(map(right, train(f"robust-{game}", seeds=20).summary["final"])) >= 18
    naive = train(f"naive-{game}", seeds=20, out="naive").summary["final"]
    assert all(final["planner_choice"][0] > 0.9 for final in naive)


@pytest.mark.learning
@pytest.mark.parametrize("epsilon", [5, 10, 20])
def test_deviators_hold_the_officers_regret_near_epsilon(epsilon):
    for final in train("robust-officers", f"method.epsilon={epsilon}", seeds=2).summary["final"]:
        np.testing.assert_allclose(final["regret"], epsilon, rtol=0.2)


@pytest.mark.learning
def test_self_play_is_audited_exactly_and_by_deviators():
    run = train("inspection", "steps=20_000", "method.tournament=0")
    (exact,) = coterie.audit(run)["final"]
    assert np.mean(exact["regret"]) == pytest.approx(
        run.metrics[-1]["exploitability/newest"], abs=1e-4
    )
    (learned,) = coterie.audit(run, exact=False, episodes=4000)["final"]
    np.testing.assert_allclose(learned["regret"], exact["regret"], atol=0.1)


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("env=inspection", "this game has no planner"),
        ("env=cartpole", "this game has no planner"),
        ("method.planner=agent", "has 2 agents, not one"),
        ("method.epsilon=null", "epsilon is required"),
        ("method.training_agents=1", "needs a shared network"),
        ("method.regret=exact env.dr=0.5", "needs a small finite game"),
        ("method.deviator.hidden=8", "its agent's kind of network"),
        ("learner=sac", "does not suit method.name=robust"),
    ],
)
def test_what_does_not_fit_is_refused_by_its_cause(words, said, capsys):
    assert run_command(["train", "robust-contract", *words.split()]) == 2
    assert said in capsys.readouterr().err


@pytest.mark.learning
def test_a_pettingzoo_run_is_audited():
    learner = {"envs": 2, "rollout_steps": 16, "learning_rate": 0.02, "hidden": [4]}
    run = train(None, env="pettingzoo:games", learner=learner, steps=32)
    (final,) = coterie.audit(run, steps=3000, episodes=100)["final"]
    gains = {(agent["role"], agent["seat"]): agent["gain"] for agent in final["agents"]}
    assert not final["exact"] and gains["shark", 3] == 0 and gains["fish", 2] > 0.5


def test_deviators_take_minibatches_that_divide_one_agents_steps():
    learner = {"envs": 2, "rollout_steps": 25, "minibatches": 4}
    method = {"share": True, "learners": {"planner": {"minibatches": 2}}}
    assert coterie.resolve("robust-nmatrix", "env.num_players=4", learner=learner, method=method)


def test_a_setting_may_be_longer_than_a_files_name():
    assert is_setting("env.perturb=" + "0.125," * 100)
