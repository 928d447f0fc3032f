"""Training, saving and using a set of skills."""

import csv
import json
import shutil
from pathlib import Path

import jax
import numpy as np
import pytest
from helpers import Bench, assert_trees_close, train
from PIL import Image

import coterie
from coterie.cli.main import run_command
from coterie.core import trees
from coterie.core.layout import Layout

SMALL = (
    "diverse-cruise",
    "method.skills=3",
    "method.cells=16",
    "method.cell_samples=500",
    "method.shared_replay=0.5",
    "method.multiplier_rate=0.003",
    "learner.replay_size=20_000",
    "horizon=45_000",
    "eval.every=11_250",
    "log.report=false",
)


def sideways(observation, action, extras):
    return [extras["velocity"][1], observation[0] * action[0]]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return train(*SMALL, steps=45_000, out=tmp_path_factory.mktemp("diverse") / "run")


def test_skills_spread_to_the_rim_of_what_the_ratio_allows(run):
    (final,) = run.summary["final"]
    assert final["returns"][0] > 49
    np.testing.assert_allclose(np.divide(final["returns"][1:], final["returns"][0]), 0.9, atol=0.05)
    np.testing.assert_allclose(final["nearest_distances"], 0.5, atol=0.15)
    np.testing.assert_allclose(final["descriptors"][0], [0.3, 0], atol=0.1)


def test_the_archive_and_the_log_are_saved_and_every_elite_loads(run):
    folder, (final,), elites = run.path / "skills/seed-0", run.summary["final"], run.elites()
    fitnesses, genotypes = (np.load(folder / f"{name}.npy") for name in ("fitnesses", "genotypes"))
    assert set(np.flatnonzero(np.isfinite(fitnesses))) == elites.keys()
    assert final["coverage"] == 100 * len(elites) / 16
    assert final["qd_score"] == pytest.approx(fitnesses[list(elites)].sum())
    for cell in elites:
        weights = [np.ravel(leaf) for leaf in jax.tree.leaves(run.policy(elite=cell).policy)]
        assert np.concatenate(weights).tolist() == genotypes[cell].tolist()
    lines = list(csv.DictReader((folder / "log.csv").read_text().splitlines()))
    assert [line["iteration"] for line in lines] == ["1875", "3750", "5625", "7500"]
    assert float(lines[-1]["return_no_diversity_2"]) == final["returns"][2]
    with pytest.raises(coterie.UserError, match="that cell is empty"):
        run.policy(elite=99)


def test_resuming_gives_the_unbroken_run(run):
    train(*SMALL, steps=17_000)
    resumed = train(*SMALL, steps=45_000)
    assert resumed.summary["weights_sha256"] == run.summary["weights_sha256"]
    assert resumed.metrics == run.metrics


def test_a_moved_goal_is_met_by_the_skill_nearest_to_it_and_reported(run, capsys):
    shutil.copytree(run.path, "copy")
    goal = np.round(run.summary["final"][0]["descriptors"][2], 2).tolist()
    assert run_command(["eval", "copy", "adapt=env.goal", f"levels=[{goal}]", "--json"]) == 0
    test = json.loads(capsys.readouterr().out)["final"][0]["adaptation"]["env.goal"]
    assert test["chosen_skill"] == [2]
    assert test["chosen_return"][0] > 49 > 47 > test["skill_0_return"][0]
    page = Path(coterie.report("copy")["report"]).read_text()
    for title in ("Skills by descriptor", "The archive", "against the bar", "env.goal"):
        assert title in page


def test_a_video_shows_the_skills_side_by_side(run):
    result = coterie.render(run, out="skills.gif", seconds=0.3)
    assert len(result["returns"]) == 3 and Image.open("skills.gif").size == (480, 480)


def test_a_controller_learns_to_pick_the_skill_that_suits_its_task(run):
    shutil.copytree(run.path, "skills")
    env = {"name": "cruise", "goal": run.summary["final"][0]["descriptors"][1]}
    learner = {"hidden": [], "learning_rate": 0.05, "rollout_steps": 16, "gamma": 0.5, "epochs": 1}
    method = {"name": "controller", "skills": "skills", "sees": "velocity"}
    controller = train(
        None, "log.report=false", env=env, learner=learner, method=method, steps=8000
    )
    shutil.rmtree("skills")
    assert controller.policy()((env["goal"], env["goal"])) == 1
    assert coterie.evaluate(controller)["final"][0]["return"] > 49


def test_a_users_features_on_a_gymnasium_task_read_its_info():
    def speed(observation, action, extras):
        return extras["x_velocity"]

    method = {"name": "diverse", "skills": 2, "features": speed, "bounds": [-1, 1], "cells": 0}
    env = {"name": "gymnasium:HalfCheetah-v5", "time_limit": 5, "ctrl_cost_weight": 0}
    learner = {"hidden": 4, "learning_starts": 10, "batch_size": 4, "replay_size": 50}
    run = train(
        None, "log.report=false", "devices=1", env=env, learner=learner, method=method, steps=20
    )
    (final,) = run.summary["final"]
    np.testing.assert_allclose(5 * np.ravel(final["descriptors"]), final["returns"], atol=1e-4)
    assert final["coverage"] is None and final["lengths"] == [5, 5]


@pytest.mark.learning
def test_devices_change_nothing_but_rounding_and_skill_0_ignores_the_features():
    def weights(*changes, layout=None):
        bench = Bench(*SMALL, *changes, layout=layout)
        return bench.trainer.teams(bench.run(180))[0].networks.policy

    for layout in (Layout(member=2), Layout(batch=2)):
        assert_trees_close(weights(layout=layout), weights(), atol=1e-3)
    usual, other = (
        weights("method.shared_replay=0", f"method.features={name}")
        for name in ("velocity", "test_diverse:sideways")
    )
    assert_trees_close(trees.take(usual, 0), trees.take(other, 0), atol=1e-6)
    assert not np.allclose(*(x.actor.network.output.bias[1] for x in (usual, other)))


@pytest.mark.learning
def test_a_solo_run_and_an_elite_can_be_started_from(run):
    solo = train(None, "env=cruise", "learner={name: sac, hidden: [32, 32]}", "steps=5", out="solo")
    for name, source in (("from-solo", solo), ("from-elite", coterie.load(f"{run.path}@11250"))):
        begun = train(*SMALL, steps=6, start_from=source.reference, out=name)
        assert begun.policy(0)([0.1, 0.2]).tolist() == source.policy(0)([0.1, 0.2]).tolist()


@pytest.mark.learning
@pytest.mark.parametrize(
    ("changes", "ratios", "distances"),
    [
        ([], (0.87, 0.93), (0.43, 0.58)),
        (["method.optimality_ratio=0.975"], (0.965, 0.985), (0.2, 0.3)),
        (["method.reward=van_der_waals", "method.rest_distance=0.25"], (0.95, 0.99), (0.19, 0.3)),
    ],
)
def test_the_known_answers_of_cruise(changes, ratios, distances):
    for final in train("diverse-cruise", "seeds=5", *changes).summary["final"]:
        assert final["returns"][0] >= 0.99 * 50
        assert all(ratios[0] <= x / final["returns"][0] <= ratios[1] for x in final["returns"][1:])
        assert all(distances[0] <= x <= distances[1] for x in final["nearest_distances"])


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("diverse-halfcheetah method.features=angle", "a flat body cannot turn"),
        ("diverse-cruise method.features=feet_contact", "no feature 'feet_contact'"),
        ("diverse-cruise method.features=os:getcwd", "function of (observation, action, extras)"),
        ("diverse-cruise method.bounds=[[0,1]]", "method.bounds has length 1, but the features"),
        ("diverse-cruise method.bounds=[0,1,2]", "should be [low, high]"),
        ("diverse-cruise method.bounds=1,0", "low below high"),
        ("diverse-cruise method.optimality_ratio=0", "optimality_ratio=0: should be greater"),
        ("diverse-cruise method.optimality_ratio=1.1", "optimality_ratio=1.1: should be less"),
        ("diverse-cruise env=cartpole", "needs a continuous action space"),
        ("diverse-cruise env=contract", "needs a task for one agent"),
    ],
)
def test_what_does_not_fit_is_refused_by_its_cause(words, said, capsys):
    assert run_command(["train", *words.split()]) == 2
    assert said in capsys.readouterr().err
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("adapt=gravity", "no test 'gravity'"),
        ("adapt=env.goal", "needs its levels"),
        ("levels=1,2", "exactly one test"),
        ("adapt=env.gaol levels=1", "Did you mean env.goal"),
    ],
)
def test_a_wrong_adaptation_test_is_refused(run, words, said):
    with pytest.raises(coterie.UserError, match=said):
        coterie.evaluate(run, *words.split())
