"""However a run stops, the same command ends where an unbroken run does."""

import errno
import json
import os
import random
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from helpers import TESTS, TINY_ROOM, command_json, snapshot, start_command, train, wait_for
from worlds import GymCounter

import coterie
from coterie.runs import checkpoints, files
from coterie.runs.policy_files import weights_sha256

SAVED = TESTS / "data" / "format-1"
METHODS = ["solo", "peers", "selfplay", "allocate", "diverse", "robust", "economy"]
# The command, spending half of its time on checkpoints, so that many kills land inside one.
ALWAYS_SAVING = (
    "from coterie.cli.main import main; from coterie.runs import loop;"
    "loop._MOST_SAVING_SHARE = 1; main()"
)
GROUP = [
    "peers-room-adversary",
    *TINY_ROOM,
    "seeds=3",
    "log.episodes=true",
    "horizon=2000",
    "eval.every=400",
    "keep_every=1000",
]


def assert_same_run(first, second):
    first, second = coterie.load(first), coterie.load(second)
    for key in ("weights_sha256", "final", "steps"):
        assert first.summary[key] == second.summary[key]
    for name in ("metrics.jsonl", "episodes.csv", "checkpoints/policy-best.safetensors"):
        if name.endswith("safetensors"):
            assert (
                files.ArrayFile(first.path / name).checksums
                == files.ArrayFile(second.path / name).checksums
            )
        elif (first.path / name).exists():
            assert (first.path / name).read_bytes() == (second.path / name).read_bytes()


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    return train(*GROUP, "steps=2000", out=tmp_path_factory.mktemp("unbroken")).path


@pytest.fixture(scope="module")
def part_way(tmp_path_factory):
    return train(*GROUP, "steps=777", out=tmp_path_factory.mktemp("part_way")).path


def test_sigint_sigterm_and_a_sigkill_during_a_save_leave_no_trace(unbroken):
    command = ["train", *GROUP, "steps=2000", "checkpoint.seconds=0.001", "--out", "run"]
    metrics = Path("run/metrics.jsonl")
    stops = [
        (signal.SIGINT, 130, lambda: metrics.exists() and metrics.stat().st_size),
        (signal.SIGTERM, 143, lambda: metrics.stat().st_size > size),
        (signal.SIGKILL, -9, lambda: any(Path("run/checkpoints").glob(".*.partial"))),
    ]
    for number, code, moment in stops:
        process = start_command(*command)
        wait_for(moment, process)
        process.send_signal(signal.SIGSTOP)
        if number == signal.SIGINT:
            with pytest.raises(coterie.UserError, match="another process"):
                train(*GROUP, "steps=2000")
        process.send_signal(number)
        process.send_signal(signal.SIGCONT)
        _, err = process.communicate()
        assert process.returncode == code
        assert "Traceback" not in err
        size = metrics.stat().st_size
    with metrics.open("a") as file:
        file.write('{"step": 99, "torn')
    assert command_json(*command) == json.loads(Path("run/summary.json").read_text())
    assert_same_run("run", unbroken)
    assert len(list(Path("run/checkpoints").glob("*step-*"))) == 2


def test_a_full_disk_keeps_the_last_checkpoint_and_extending_matches_an_unbroken_run(
    unbroken, part_way, monkeypatch
):
    shutil.copytree(part_way, "run")
    before = snapshot("run/checkpoints")

    def no_space(path, *_):
        path.write_bytes(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(checkpoints, "write_arrays", no_space)
        with pytest.raises(coterie.UserError, match="No space left"):
            train(*GROUP, "steps=900")
    assert snapshot("run/checkpoints") == before
    train("run", "steps=2000")
    assert_same_run("run", unbroken)
    assert coterie.load("run@1e3").weights[1] == 1000


def test_logging_and_evaluation_leave_the_weights_alone(unbroken):
    other = train(*GROUP, "steps=2000", "eval.every=1000", "log.every=333")
    assert other.summary["weights_sha256"] == coterie.load(unbroken).summary["weights_sha256"]
    assert [row["step"] for row in other.histories[0]] == [
        333,
        666,
        999,
        1000,
        1332,
        1665,
        1998,
        2000,
    ]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("learner.gamma=0.5", "learner.gamma=0.99, not 0.5"),
        ("seeds=2", "seeds=3, not 2"),
        ("minutes=1", "budget is in steps"),
        ("steps=100", "already taken 777"),
    ],
)
def test_a_different_config_is_refused(part_way, change, message):
    before = snapshot(part_way)
    with pytest.raises(coterie.UserError, match=message):
        train(part_way, change, out=part_way)
    assert snapshot(part_way) == before


def flip_a_late_byte(data):
    return data[:-20] + bytes([data[-20] ^ 1]) + data[-19:]


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("checkpoints/step-*/arrays.safetensors", lambda data: data[: len(data) // 2], "damaged"),
        ("checkpoints/step-*/arrays.safetensors", flip_a_late_byte, "fails its checksum"),
        ("checkpoints/step-*/manifest.json", lambda data: data[:30], "damaged"),
        (
            "checkpoints/step-*/manifest.json",
            lambda data: data.replace(b"777", b"778"),
            "does not match",
        ),
        (
            "checkpoints/step-*/manifest.json",
            lambda data: data.replace(b'"format": 1', b'"format": 9'),
            "Upgrade Coterie",
        ),
        ("metrics.jsonl", lambda data: data[:100], "shorter than at the last checkpoint"),
    ],
)
def test_damage_is_named_and_nothing_more_is_lost(part_way, name, damage, message):
    shutil.copytree(part_way, "run")
    path = max(Path("run").glob(name))
    path.write_bytes(damage(path.read_bytes()))
    before = snapshot("run")
    with pytest.raises(coterie.UserError, match=message):
        train("run", "steps=2000")
    assert snapshot("run") == before


def test_an_lstm_on_mujoco_resumes_exactly():
    settings = [
        "env=hopper",
        "learner={envs: 3, rollout_steps: 16, lstm: 4, hidden: 4}",
        "learner.minibatches=3",
        "horizon=480",
        "eval={every: 240, episodes: 1}",
        "log.report=false",
    ]
    train(*settings, "steps=192", out="broken")
    assert_same_run(
        train(*settings, "steps=480", out="broken"), train(*settings, "steps=480", out="whole")
    )


def test_an_outside_environment_resumes_with_new_episodes_and_says_so(capsys):
    settings = {
        "learner": {"envs": 2, "rollout_steps": 4, "hidden": 4},
        "log": {"report": False},
        "eval": {"episodes": 1},
    }
    starts = []

    class Watched(GymCounter):
        def step(self, action):
            if self.state[0] == 0:
                starts.append(self.state[1])
            return super().step(action)

    train(steps=8, env=lambda: Watched(), **settings)
    run = coterie.train(steps=16, env=lambda: Watched(), out="run", **settings)
    assert len(set(starts)) == len(starts) - 1  # only the closing evaluation is played again
    assert "episodes start afresh" in capsys.readouterr().err
    assert [row["episodes"] for row in run.metrics] == [2, 4]
    assert run.summary["final"][0]["return"] == 3


@pytest.mark.parametrize("method", METHODS)
def test_a_run_saved_in_format_1_opens_and_resumes(method):
    shutil.copytree(SAVED / method, "run")
    known = json.loads(Path("run/known-actions.json").read_text())
    run = coterie.load("run")
    assert weights_sha256(run.weights[0]) == run.summary["weights_sha256"]
    assert run.policy()(known["observations"]).ravel().tolist() == pytest.approx(
        known["actions"], abs=1e-5
    )
    steps, rows = run.summary["steps"], run.metrics
    extended = train("run", f"steps={2 * steps}")
    assert extended.summary["steps"] == 2 * steps
    assert extended.metrics[0] == rows[0]
    # The closing row is written again, from the tallies that the checkpoint holds.
    assert extended.metrics[1]["loss/actor"] == rows[1]["loss/actor"]


@pytest.mark.learning
@pytest.mark.parametrize("method", METHODS)
def test_sigkills_at_random_moments_leave_no_trace(method):
    """$COTERIE_KILLS sets their number. Each comes soon after a random share of the log."""
    settings = ["steps=8000", "horizon=8000", "log.every=80", "eval.every=800", "seeds=2"]
    settings += ["checkpoint={keep: 2, seconds: 0.001}"]
    command = ["train", SAVED / method / "config.yaml", *settings, "--out"]
    command_json(*command, "whole")  # which also fills the compilation cache
    rng, log = random.Random(method), Path("run/metrics.jsonl")
    size = Path("whole/metrics.jsonl").stat().st_size
    kills, written, notes = int(os.environ.get("COTERIE_KILLS", 10)), 0, ""
    for share in sorted(rng.uniform(0, 0.7) for _ in range(kills)):
        process = subprocess.Popen(
            [sys.executable, "-c", ALWAYS_SAVING, *command, "run"],
            stderr=subprocess.PIPE,
            text=True,
        )

        def at_work(written=written, goal=share * size):
            return log.exists() and log.stat().st_mtime_ns > written and log.stat().st_size > goal

        try:
            wait_for(at_work, process)
            time.sleep(rng.uniform(0, 0.05))
        finally:
            process.kill()
        notes += process.communicate()[1]
        assert process.returncode == -signal.SIGKILL
        written = log.stat().st_mtime_ns
    command_json(*command, "run")
    assert len(set(re.findall("Resuming from step .*", notes))) >= kills // 3
    assert_same_run("run", "whole")


def test_a_run_whose_checkpoints_were_deleted_is_not_overwritten(part_way):
    shutil.copytree(part_way, "run")
    for checkpoint in Path("run/checkpoints").glob("step-*"):
        shutil.rmtree(checkpoint)
    before = snapshot("run")
    with pytest.raises(coterie.UserError, match="no checkpoint to resume from"):
        train("run")
    assert snapshot("run") == before


def test_editing_a_runs_config_does_not_change_what_it_is(part_way):
    shutil.copytree(part_way, "run")
    config = Path("run/config.yaml")
    assert coterie.resolve("run", steps=5000)["horizon"] == 2000
    config.write_text(config.read_text().replace("learning_rate: 0.0005", "learning_rate: 0.05"))
    with pytest.raises(coterie.UserError, match=r"learning_rate=0\.0005, not 0\.05"):
        coterie.resolve("run")
