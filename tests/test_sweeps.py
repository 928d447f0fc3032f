"""Grids of runs, and configs of the original ERMAS code."""

import csv
import json
import re
from pathlib import Path

import pytest
import yaml
from helpers import TINY_ROOM, reference_files, snapshot

import coterie
from coterie.cli.main import run_command
from coterie.runs.grids import read_axes
from coterie.runs.launch import grid_of
from coterie.runs.sources import overlaid

POLICY = {
    "lr": 0.003,
    "gamma": 0.9,
    "lambda": 0.8,
    "entropy_coeff": 0.1,
    "model": {"custom_model": "ppo_linear", "max_seq_len": 25},
}
THEIRS = {
    "env": {"env_name": "cooptoy3", "max_time": 5, "num_players": 2, "dr": -1, "scale": 30},
    "agent_policy": POLICY,
    "planner_policy": POLICY | {"lr": 0.001},
    "ermas": {"epsilon": {"SWEEP": [1, 2]}, "parallel": True},
    "general": {"episodes": 12},
    "trainer": {
        "num_workers": 2,
        "num_envs_per_worker": 3,
        "rollout_fragment_length": 5,
        "train_batch_size": 50,
        "sgd_minibatch_size": 20,
    },
}
RUN_COUNTS = {"bimatrix__eval": 7, "coop_bimatrix_3__train_ermas": 8, "coop_bimatrix_3_fixed": 5}


def saved(**changes):
    Path("theirs").mkdir(exist_ok=True)
    Path("theirs/config.yaml").write_text(yaml.safe_dump(overlaid(THEIRS, changes)))
    return "theirs"


def points(source, *axes, bind=None):
    return grid_of(source, [read_axes(axes)], bind).points


def test_axes_multiply_and_name_their_runs():
    grid = points("solo-room", "env.size=5,7", "learner.hidden=[8,8],[4]", "steps=1e3")
    assert [(x.settings["env"]["size"], x.settings["learner"]["hidden"]) for x in grid] == [
        *((5, [8, 8]), (5, [4])),
        *((7, [8, 8]), (7, [4])),
    ]
    assert len({x.name for x in grid}) == 4 and {x.settings["steps"] for x in grid} == {1000}
    names = [x.name for x in points("solo-room", "start_from=../a,.._a")]
    assert len(set(names)) == 2 and "/" not in "".join(names)
    for axes, said in (
        (["learner.hidden=8,8"], "repeats a value"),
        ([f"k{i}=1,2" for i in range(20)], "limit"),
    ):
        with pytest.raises(coterie.UserError, match=said):
            points("solo-room", *axes)


def test_a_sweep_goes_on_past_a_failure_and_skips_what_is_finished(capsys):
    words = [
        "sweep",
        "solo-room",
        *TINY_ROOM,
        "steps=40",
        "learner.learning_rate=1e-3,-1,1e-2",
        "--out",
        "grid",
        "--json",
    ]
    for status in ("trained", "skipped"):
        assert run_command(words) == 2
        out, err = capsys.readouterr()
        runs = json.loads(out)["runs"]
        assert [run["status"] for run in runs] == [status, "failed", status]
        assert "1 of 3 runs failed" in err and "learning_rate=-1" in runs[1]["error"]
    table = list(csv.DictReader(Path("grid/table.csv").read_text().splitlines()))
    assert float(table[2]["return"]) == coterie.load(table[2]["run"]).summary["final"][0]["return"]
    assert "learner.learning_rate=0.01" in Path("grid/report.html").read_text()


def test_a_sweep_does_not_replace_a_users_table():
    Path("table.csv").write_text("mine")
    with pytest.raises(coterie.UserError, match="which this would replace"):
        coterie.sweep("solo-room", "seed=1,2", out=".")


def test_an_imported_config_keeps_its_meaning_and_its_published_defaults(capsys):
    weights = "YOUR_EXPERIMENT_CKPTS/planner.tf.weights.global-step-latest"
    folder = saved(general={"restore_tf_weights_planner": weights, "train_planner": False})
    assert run_command(["train", folder, "--dry-run", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert [run["method"]["epsilon"] for run in result["runs"]] == [1, 2]
    assert result["unbound"] == ["YOUR_EXPERIMENT_CKPTS"]
    assert {"env.scale", "ermas.parallel"} <= set(result["ignored"])
    learner, method = result["runs"][0]["learner"], result["runs"][0]["method"]
    sizes = ("envs", "rollout_steps", "fragment_steps", "minibatches", "gae_lambda", "value_clip")
    assert [learner[key] for key in sizes] == [6, 10, 5, 3, 0.8, 50]
    assert (
        learner["normalise_advantages"] and method["restart_deviators"] and not method["meta_scale"]
    )
    assert method["learners"] == {"planner": {"learning_rate": 0.001}} and method["frozen"] == [
        "planner"
    ]
    assert run_command(["train", folder]) == 2
    assert "--bind YOUR_EXPERIMENT_CKPTS=" in capsys.readouterr().err and not Path("runs").exists()
    bound = points(folder, "ermas.epsilon=3", bind={"YOUR_EXPERIMENT_CKPTS": "mine/checkpoints"})
    assert [x.settings["start_from"] for x in bound] == [{"planner": "mine"}]
    assert len(points(folder, "method.epsilon=3")) == 1


def test_an_imported_config_trains_with_every_switch_of_ppo_and_is_not_written_to():
    widths = {"shared_n": [4], "pre_logits_n": [3], "pre_values_n": None}
    policy = {
        "kl_coeff": 1.0,
        "kl_target": 100,
        "lr_schedule": [[0, 0.01], [100, 0]],
        "model": {"custom_model": "ppo_fc", "custom_model_config": widths},
    }
    folder = saved(agent_policy=policy, ermas={"use_ermas": False, "epsilon": 1})
    before = snapshot(folder)
    run = coterie.train(folder, "log.report=false", "devices=1", progress=False)
    assert run.path == Path("runs/theirs") and snapshot(folder) == before
    networks = run.member(0).networks
    assert [len(x.network.layers) for x in (networks.policy.actor, networks.critic)] == [2, 0]
    assert run.metrics[-1]["episodes"] == 12
    with pytest.raises(coterie.UserError, match="Choose another --out"):
        coterie.train(folder, out=folder)


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"env.n_agents": 3}, "env.n_agents=3, but this game has 2"),
        ({"ermas.alpha_rl": 1}, "Unknown option ermas.alpha_rl. Did you mean alpha_lr?"),
        ({"trainer.observation_filter": "MeanStdFilter"}, "trainer.observation_filter"),
        ({"agent_policy.model.custom_model": "ppo_conv_lstm_tf"}, "ppo_conv_lstm_tf"),
        ({"general.num_training_agents": 0}, "would train nobody"),
        ({"general": None, "planner_policy": None}, "planner_policy.model, general.episodes"),
        ({"ermas.epsilon": {"SWEEP": []}}, "ermas.epsilon: SWEEP"),
    ],
)
def test_a_faulty_import_is_refused_in_its_own_keys(changes, said):
    with pytest.raises(coterie.UserError, match=re.escape(said)):
        points(saved(**changes))


@pytest.mark.reference
@pytest.mark.parametrize("path", reference_files("robust/configs/*bimatrix*.yaml"))
def test_published_configs_expand_and_resolve(path):
    grid = points(path)
    assert len(grid) == next((n for name, n in RUN_COUNTS.items() if path.name.startswith(name)), 3)
    config = coterie.resolve(grid[-1].settings | {"start_from": None})
    assert config["learner"]["envs"] * config["learner"]["rollout_steps"] in (
        12_000,
        15_000,
        16_000,
    )
