"""Sweeps and single runs on a real Ray cluster."""

import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from clusters import (
    BRIEF,
    ISOLATED,
    TINY,
    assert_same_as_on_one_device,
    checkpoints,
    refusal,
    trainers_under,
)
from helpers import IMPORT_PATH, TINY_ROOM, command_json, start_command, train, wait_for
from worlds import Counter

import coterie
from coterie.cluster import ray_cluster

pytestmark = ISOLATED
slow = pytest.mark.learning
HEAD = """
import ray, sys
cluster = ray.init(address="local", include_dashboard=False, _node_ip_address="127.0.0.1",
                   resources={"TPU": 0}, num_cpus=2, num_gpus=0, object_store_memory=10**8)
print(cluster.address_info["gcs_address"], flush=True)
sys.stdin.read()
"""
ROOM = ("solo-room", *TINY_ROOM, *BRIEF, "checkpoint.seconds=0.001")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """A cluster's process, with its `address`."""
    home = tmp_path_factory.mktemp("home")
    (home / "ray_bootstrap_config.yaml").write_text("{}")  # or Ray asks cloud metadata addresses
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", str(home))
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
        patch.setenv("PYTHONPATH", IMPORT_PATH)
        patch.setenv("COTERIE_JOIN_SECONDS", "200")
        patch.delenv("JAX_NUM_CPU_DEVICES")  # a worker has as many devices as it reserves
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen([sys.executable, "-c", HEAD], **pipes) as head:
            head.address = head.stdout.readline().strip()
            yield head


def holder_of(lock, cluster):
    for child in psutil.Process(cluster.pid).children(recursive=True):
        try:
            if any(file.path == str(lock.resolve()) for file in child.open_files()):
                return child
        except psutil.NoSuchProcess:
            continue
    return None


def test_a_sweep_of_twelve_loses_nothing_when_a_worker_is_killed(cluster):
    grid = (*ROOM, "steps=800", "seed=" + ",".join(map(str, range(12))), "--ray", cluster.address)
    command_json("sweep", *grid, "--out", "calm")
    sweep, victim = start_command("sweep", *grid, "--out", "hit", "--json"), Path("hit/seed=3")
    wait_for(victim.exists, sweep)
    worker = wait_for(lambda: holder_of(victim / ".lock", cluster), sweep)
    wait_for(lambda: checkpoints(victim), sweep)
    os.kill(worker.pid, signal.SIGKILL)
    assert not (victim / "summary.json").exists()
    out, err = sweep.communicate(timeout=600)
    assert [run["status"] for run in json.loads(out)["runs"]] == ["trained"] * 12, err

    hashes = set()
    for seed in range(12):
        calm, hit = (coterie.load(f"{name}/seed={seed}") for name in ("calm", "hit"))
        assert hit.metrics == calm.metrics
        assert hit.summary["final"] == calm.summary["final"]
        assert hit.summary["cores"] == 1
        hashes |= {hit.summary["weights_sha256"], calm.summary["weights_sha256"]}
    assert len(hashes) == 12


def test_two_hosts_make_the_same_updates_and_the_callback_stays_with_the_caller(cluster):
    seen = []
    run = train(*TINY["selfplay"], ray=cluster.address, hosts=2, callback=seen.append)
    assert seen == run.metrics
    assert_same_as_on_one_device("run", *TINY["selfplay"])
    assert coterie.evaluate(run)["final"][0]["return"] == run.summary["final"][0]["return"]


@slow
def test_an_environment_made_by_a_function_travels_and_a_callback_stops_all_hosts(cluster):
    settings = {"env": lambda: Counter(), "learner": {"hidden": 4}, "log": {"every": 5000}}
    run = train(steps=1e9, ray=cluster.address, hosts=2, callback=lambda row: True, **settings)
    assert len(run.metrics) == 1 and run.summary["hosts"] == 2


@slow
def test_a_module_beside_the_command_reaches_the_hosts_and_its_run_resumes(cluster):
    Path("mine.py").write_text("from test_runs import Lottery  # which keeps a key in its state")
    words = ("env.name=mine:Lottery", "learner={envs: 3, hidden: 4, rollout_steps: 4}", *BRIEF)
    where = ("--ray", cluster.address, "--hosts", "2", "--out", "run")
    for steps in (24, 48):
        summary = command_json("train", *words, f"steps={steps}", *where)
        assert (summary["steps"], summary["final"][0]["return"]) == (steps, 3)


@slow
@pytest.mark.parametrize("lost", [0, 1])
def test_a_killed_ray_worker_stops_the_run_and_frees_the_cluster(cluster, lost):
    words = ("train", *ROOM, "horizon=200", "--ray", cluster.address, "--out", "run")
    command = start_command(*words, "steps=1e9", "--hosts", "2")
    wait_for(lambda: checkpoints("run"), command)
    first = holder_of(Path("run/.lock"), cluster)
    (second,) = (x for x in trainers_under(cluster.pid) if x != first)
    os.kill((first, second)[lost].ppid(), signal.SIGKILL)
    assert "A host was lost" in refusal(command)
    wait_for(lambda: not trainers_under(cluster.pid))
    steps = int(checkpoints("run")[-1].name.removeprefix("step-")) + 30
    summary = command_json(*words, f"steps={steps}")
    assert (summary["steps"], summary["cores"], "hosts" in summary) == (steps, 2, False)


@slow
def test_ctrl_c_saves_a_run_on_ray(cluster):
    words = ("steps=1e9", "--ray", cluster.address, "--hosts", "2", "--out", "run")
    command = start_command("train", *ROOM, *words)
    wait_for(lambda: checkpoints("run"), command)
    command.send_signal(signal.SIGINT)
    step = int(checkpoints("run")[-1].name.removeprefix("step-")) if command.wait(300) else None
    assert command.returncode == 130
    assert f"Stopped at step {step:,}." in command.communicate()[1]


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"device": "gpu"}, "0 GPUs, and this needs 1.\nUse device=cpu"),
        pytest.param({"hosts": 3}, "fits 2 times .* needs 3.\nLower --hosts", marks=slow),
        pytest.param({"hosts": 2, "seeds": -1}, "^seeds", marks=slow),
    ],
)
def test_what_the_cluster_cannot_do_is_refused(cluster, settings, said):
    with pytest.raises(coterie.UserError, match=said):
        train(*ROOM, ray=cluster.address, **settings)
    assert not Path("run").exists()


def test_a_folder_that_the_nodes_do_not_share_is_refused_before_any_run(cluster):
    Path("grid").mkdir()
    own_disk = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none grid && exec "$@"', "sh"]
    words = ("seed=0,1", "--ray", cluster.address, "--out", "grid")
    said = refusal(start_command("sweep", *ROOM, *words, prefix=own_disk))
    assert "--out grid is not shared with the node 127.0.0.1" in said
    assert not any(Path("grid").iterdir())


def test_a_cluster_that_does_not_answer_is_given_up_on(cluster, monkeypatch):
    monkeypatch.setattr(ray_cluster, "_ANSWER_SECONDS", 4)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        with pytest.raises(coterie.UserError, match=r"could not join.*\n.*ray status"):
            coterie.sweep(*ROOM, "seed=0,1", out="grid", ray=address)
    assert not Path("grid").exists()
