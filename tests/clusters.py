"""For the tests that spread work over processes."""

import socket
from pathlib import Path

import psutil
import pytest
from helpers import TINY_ROOM, assert_trees_close, train

import coterie

ISOLATED = [
    pytest.mark.cluster,
    pytest.mark.skipif(
        [name for _, name in socket.if_nameindex()] != ["lo"],
        reason="runs only without a network: make test-cluster",
    ),
]
BRIEF = ("eval.every=1e9", "log.report=false")
# Sizes are odd, so that two hosts hold ghosts.
TINY = {
    "selfplay": (
        "rock-paper-scissors",
        "learner={envs: 12, rollout_steps: 4, epochs: 1, normalise_observations: true}",
        "method={tables: 3, league_size: 8, tournament: 0}",
        "steps=480",
        "log.every=96",
        *BRIEF,
    ),
    "allocate": (
        "allocate",
        "env={tasks: [3, 4], skills: 2, species: 2, robots: 2, families: [SA-BT]}",
        "learner={width: 8, envs: 3, group: 4}",
        "eval.episodes=2",
        "steps=400",
        *BRIEF,
    ),
    "robust": (
        "robust-contract",
        "learner={envs: 5, normalise_values: true}",
        "method.gain_episodes=7",
        "eval.episodes=4",
        "steps=200",
        *BRIEF,
    ),
    "peers": ("peers-room", *TINY_ROOM, "method.members=3", "steps=60", *BRIEF),
    "diverse": (
        "diverse-cruise",
        "method={skills: 3, cells: 4, cell_samples: 50, shared_replay: 0.5}",
        "learner={hidden: 8, batch_size: 8, replay_size: 101}",
        "eval.episodes=2",
        "steps=180",
        *BRIEF,
    ),
    "solo": (
        "bench-sac",
        "learner={hidden: 8, batch_size: 5, replay_size: 33}",
        "steps=24",
        *BRIEF,
    ),
}


def assert_same_as_on_one_device(folder, *arguments):
    alone, spread = train(*arguments, devices=1, out="alone"), coterie.load(folder)
    assert spread.summary["hosts"] == 2
    assert_trees_close(spread.weights[0], alone.weights[0], atol=2e-4)
    assert [row["step"] for row in spread.metrics] == [row["step"] for row in alone.metrics]


def checkpoints(folder):
    return sorted(Path(folder).glob("checkpoints/step-*"))


def trainers_under(pid):
    """The processes that train as hosts, among this one's descendants."""
    found = []
    for child in psutil.Process(pid).children(recursive=True):
        try:
            found += [child] * ("coterie.cluster.worker" in child.cmdline())
        except psutil.NoSuchProcess:
            continue
    return found


def refusal(process):
    """What a command that must exit with 2 says last."""
    _, err = process.communicate(timeout=300)
    assert process.returncode == 2, err
    assert "Traceback" not in err
    return err[err.rindex("error: ") :]
