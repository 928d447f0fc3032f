"""One run on several processes, started as srun and mpirun start them."""

import json
import os
import shutil
import signal
import socket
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
from helpers import TINY_ROOM, assert_trees_close, start_command, train, wait_for

import coterie

pytestmark = ISOLATED
slow = pytest.mark.learning
# One learner, whose replay buffer is dealt over the hosts.
LONG = ("solo-room", *TINY_ROOM, *BRIEF, "horizon=200", "log.every=10", "checkpoint.seconds=0.01")


@pytest.fixture
def srun():
    """Starts a command once for each task, with the variables that Slurm sets."""
    started = []

    def start(*arguments, tasks=({}, {}), count=None, **shared):
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        count = str(count or len(tasks))
        step = {
            "SLURM_JOB_ID": "1",
            "SLURM_STEP_NODELIST": "localhost",
            "SLURM_STEP_NUM_TASKS": count,
            "JAX_COORDINATOR_PORT": str(port),
            "JAX_NUM_CPU_DEVICES": "1",
            "COTERIE_JOIN_SECONDS": "200",
        }
        for index, own in enumerate(tasks):
            place = {"SLURM_NTASKS": count, "SLURM_PROCID": str(index), "SLURM_LOCALID": str(index)}
            variables = step | place | shared | own
            words = (*arguments, *variables.pop("words", ()))
            started.append(start_command("train", *words, "--out", "run", "--json", **variables))
        return started[-len(tasks) :]

    yield start
    for process in started:
        process.kill()
        process.communicate()


def summary_of(hosts):
    outputs = [host.communicate(timeout=600) for host in hosts]
    assert [host.returncode for host in hosts] == [0] * len(hosts), outputs
    return json.loads("".join(out for out, _ in outputs))  # one document, from all together


@pytest.mark.parametrize(
    "method", ["robust", *(pytest.param(x, marks=slow) for x in ("peers", "diverse", "solo"))]
)
def test_two_hosts_make_the_same_updates_as_one_device(srun, method):
    summary_of(srun(*TINY[method]))
    assert_same_as_on_one_device("run", *TINY[method])


@pytest.mark.skipif(not shutil.which("mpirun"), reason="needs Open MPI")
def test_mpirun_joins_its_ranks():
    mpirun = ["mpirun", "-n", "2", "--oversubscribe", "--allow-run-as-root"]
    variables = {"JAX_NUM_CPU_DEVICES": "1", "JAX_COORDINATOR_ADDRESS": "127.0.0.1:29611"}
    words = ("train", *TINY["allocate"], "--out", "run", "--json")
    summary_of([start_command(*words, prefix=mpirun, COTERIE_JOIN_SECONDS="200", **variables)])
    assert_same_as_on_one_device("run", *TINY["allocate"])


@slow
def test_each_host_steps_its_own_gymnasium_environments(srun):
    learner = "learner={envs: 3, hidden: 4, rollout_steps: 8, epochs: 1}"
    arguments = ("env.name=gymnasium:CartPole-v1", learner, "steps=48", "eval.episodes=2", *BRIEF)
    summary_of(srun(*arguments))
    assert_same_as_on_one_device("run", *arguments)


@slow
def test_hosts_with_unequal_devices_share_seeds_and_episodes(srun):
    arguments = (*TINY["peers"], "seeds=3", "log.episodes=true")
    summary_of(srun(*arguments, tasks=[{"JAX_NUM_CPU_DEVICES": n} for n in "32"]))
    assert_same_as_on_one_device("run", *arguments)
    assert Path("run/episodes.csv").read_text() == Path("alone/episodes.csv").read_text()


def test_a_lost_host_stops_the_run_which_resumes_on_other_hosts_and_devices(srun):
    train(*LONG, steps=30, devices=1)
    hosts = srun(*LONG, "steps=1e9")
    wait_for(lambda: checkpoints("run")[-1].name > f"step-{60:015d}", *hosts)
    trainers = [trainer for host in hosts for trainer in trainers_under(host.pid)]
    os.kill(trainers[1].pid, signal.SIGKILL)
    for host in hosts:
        assert "A host was lost" in refusal(host)
    assert not any(trainer.is_running() for trainer in trainers)

    steps = int(checkpoints("run")[-1].name.removeprefix("step-")) + 30
    resumed, unbroken = (train(*LONG, steps=steps, devices=1, out=x) for x in ("run", "unbroken"))
    assert_trees_close(resumed.weights[0], unbroken.weights[0], atol=2e-4)
    assert [row["step"] for row in resumed.metrics] == [row["step"] for row in unbroken.metrics]


@slow
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP], ids=["dies", "falls silent"])
@pytest.mark.parametrize("lost", [0, 1])
def test_no_kind_of_loss_hangs_the_other_host(srun, lost, number):
    hosts = srun(*LONG, "steps=1e9")
    wait_for(lambda: checkpoints("run"), *hosts)
    (trainer,) = trainers_under(hosts[lost].pid)
    trainer.send_signal(number)
    try:
        assert "A host was lost" in refusal(hosts[1 - lost])
    finally:
        if trainer.is_running():
            trainer.kill()


@slow
def test_a_signal_to_any_host_saves_and_stops_all_and_resuming_is_exact(srun):
    hosts = srun(*LONG, "steps=1e9")
    wait_for(lambda: checkpoints("run"), *hosts)
    hosts[1].terminate()
    for host in hosts:
        assert "Stopped at step" in host.communicate(timeout=300)[1]
        assert host.returncode == 143
    steps = f"steps={int(checkpoints('run')[-1].name.removeprefix('step-')) + 30}"
    resumed = summary_of(srun(*LONG, steps))
    shutil.rmtree("run")
    assert summary_of(srun(*LONG, steps))["weights_sha256"] == resumed["weights_sha256"]


@slow
def test_a_killed_command_leaves_no_process_behind(srun):
    hosts = srun(*LONG, "steps=1e9")
    wait_for(lambda: checkpoints("run"), *hosts)
    (trainer,) = trainers_under(hosts[0].pid)
    hosts[0].kill()
    assert "A host was lost" in refusal(hosts[1])
    wait_for(lambda: not trainer.is_running() or trainer.status() == psutil.STATUS_ZOMBIE)


@slow
def test_hosts_share_one_clock_and_start_from_another_run(srun):
    donor = train(*LONG, steps=30, out="donor")
    frozen = ("start_from=donor", "learner.learning_starts=1e9")
    summary = summary_of(srun("solo-room", *TINY_ROOM, *frozen, "minutes=0.5"))
    assert summary["seconds"] >= 30
    policies = (run.member(0).networks.policy for run in (donor, coterie.load("run")))
    assert_trees_close(*policies)


@slow
@pytest.mark.parametrize(
    ("second", "said"),
    [
        ({"words": ["seed=1"]}, "Host 1 has another config"),
        ({"words": ["env.sise=7"]}, "Did you mean"),
        (
            {"prefix": ["unshare", "-m", "sh", "-c", 'mount -t tmpfs none run && exec "$@"', "sh"]},
            "is not shared with host 1",
        ),
    ],
    ids=["another config", "a typo", "another disk"],
)
def test_one_hosts_fault_is_told_by_all(srun, second, said):
    Path("run").mkdir()
    for host in srun(*LONG, "steps=30", tasks=({}, second)):
        assert said in refusal(host)
    assert not checkpoints("run")


def test_a_host_that_never_comes_is_not_waited_for(srun):
    (alone,) = srun(*LONG, tasks=[{}], count=2, COTERIE_JOIN_SECONDS="1")
    assert "did not all meet" in refusal(alone)
    assert not Path("run").exists()
