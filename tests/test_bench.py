import json
from pathlib import Path

import pytest

import coterie
from coterie.benchmarking import WORKLOADS, Answer, Job, Workload
from coterie.cli.main import run_command

TINY = Job("bench-ppo learner.envs=1 learner.rollout_steps=4 learner.hidden=[] devices=1", 40)
BROKEN = Job("bench-ppo learner.minibatches=7", 40)


def test_it_times_and_checks_and_one_failure_does_not_stop_the_rest(monkeypatch, capsys):
    steps = Answer(TINY, "steps", lambda run: run.summary["steps"], 0, 39)
    monkeypatch.setitem(WORKLOADS, "broken", Workload(BROKEN, BROKEN))
    monkeypatch.setitem(WORKLOADS, "tiny", Workload(TINY, BROKEN, steps))
    assert run_command(["bench", "broken", "tiny", "--json"]) == 2
    broken, timed, checked = json.loads(capsys.readouterr().out)["runs"]
    assert broken["status"] == "failed" and "minibatches" in broken["error"]
    assert (timed["status"], timed["steps"]) == ("passed", 40) and timed["steps_per_second"] > 0
    assert (checked["status"], checked["value"]) == ("failed", 40)
    assert not list(Path().iterdir())


def test_jobs_that_do_not_fit_the_time_are_skipped(capsys):
    assert run_command(["bench", "minutes=1e-9"]) == 0
    table = capsys.readouterr().out
    assert all(f"{name} speed" in table for name in WORKLOADS)
    assert "skipped" in table and "passed" not in table


@pytest.mark.parametrize(
    ("word", "said"), [("peer", "Did you mean peers"), ("device=gpu", "no GPU"), ("x=1", "minutes")]
)
def test_bad_input_is_refused(word, said):
    with pytest.raises(coterie.UserError, match=said):
        coterie.bench(word)


@pytest.mark.learning
@pytest.mark.parametrize("name", WORKLOADS)
def test_a_workload_passes_and_its_gpu_job_is_valid(name):
    assert coterie.resolve(*WORKLOADS[name].on_gpu.words.split())
    assert {run["status"] for run in coterie.bench(name, "minutes=60")["runs"]} == {"passed"}
