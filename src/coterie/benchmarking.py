"""The verb `bench`: does every method work on this machine, and how fast?"""

import functools
import math
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import jax
from pydantic import Field

from coterie import api
from coterie.analysis.history import Row
from coterie.core.devices import find_devices
from coterie.core.errors import UserError, explained, suggestion
from coterie.core.options import Device, Options, Positive, parse
from coterie.envs.building import build_env
from coterie.runs.progress import ProgressBar
from coterie.runs.saved import Run
from coterie.runs.sources import read_overrides, read_source

_QUIET = ("eval.every=1e12", "log.report=false", "checkpoint.seconds=1e6")
_LONGEST_TIMING = 10.0  # seconds, after which a timed run stops at its next row


@dataclass(frozen=True)
class Job:
    words: str  # a preset and overrides, as on the command line
    steps: int

    def train(self, folder: str, device: str, **settings: Any) -> Run:
        usual: Row = {
            "steps": self.steps,
            "horizon": self.steps,
            "log": {"every": self.steps // 10},
        }
        words = (*self.words.split(), *_QUIET)
        return api.train(*words, out=folder, progress=False, device=device, **usual | settings)


@dataclass(frozen=True)
class Answer:
    """A small job, and the range in which a figure of its run is known to end."""

    job: Job
    figure: str
    read: Callable[[Run], float]
    low: float
    high: float


@dataclass(frozen=True)
class Workload:
    on_cpu: Job
    on_gpu: Job
    answer: Answer | None = None


def _final(run: Run) -> Row:
    return run.summary["final"][0]


_NO_WARM_UP = "learner.learning_starts=0 env.time_limit=100"
_TRAINED = "start_from=pretrained:sumo-ants method.tournament=0 method.yardsticks=zero"
_FEW_TASKS = "env.tasks=8 env.skills=2 env.species=2 env.robots=2 learner.width=16 learner.group=8"

WORKLOADS = {
    "solo": Workload(
        Job("bench-ppo", 2_048_000),
        Job("gpu-ppo", 104_857_600),
        Answer(
            Job("bench-ppo learner.schedule=linear", 307_200),
            "steps balanced",
            lambda run: _final(run)["return"],
            300,
            500,
        ),
    ),
    "peers": Workload(
        Job(f"peers-halfcheetah {_NO_WARM_UP}", 800),
        Job(f"gpu-peers-halfcheetah {_NO_WARM_UP}", 256_000),
        Answer(
            Job("peers-room-adversary", 15_000),
            "share of advice taken from the adversary",
            lambda run: _final(run)["follow_share"][2],
            0,
            0.15,
        ),
    ),
    "selfplay": Workload(
        Job(f"sumo-ants {_TRAINED} eval.episodes=2", 327_680),
        Job(f"gpu-sumo-ants {_TRAINED}", 5_242_880),
        Answer(
            Job("rock-paper-scissors method.tournament=0", 512_000),
            "exploitability of the league",
            lambda run: run.metrics[-1]["exploitability/league"],
            0,
            0.05,
        ),
    ),
    "allocate": Workload(
        Job("allocate eval.episodes=8", 200_000),
        Job("gpu-allocate", 6_000_000),
        Answer(
            Job(f"allocate {_FEW_TASKS} learner.learning_rate=0.01 eval.episodes=8", 100_000),
            "last makespan over first",
            lambda run: run.metrics[-1]["train/makespan"] / run.metrics[0]["train/makespan"],
            0.5,
            0.95,
        ),
    ),
    "diverse": Workload(
        Job(f"diverse-halfcheetah {_NO_WARM_UP} method.cells=0", 4800),
        Job(f"gpu-diverse-halfcheetah {_NO_WARM_UP} method.cells=0", 256_000),
        Answer(
            Job("diverse-cruise", 90_000),
            "worst skill's return over the best's",
            lambda run: min(_final(run)["returns"]) / max(_final(run)["returns"]),
            0.85,
            0.95,
        ),
    ),
    "robust": Workload(
        Job("robust-nmatrix", 600_000),
        Job("gpu-robust-nmatrix", 38_400_000),
        Answer(
            Job("robust-contract", 128_000),
            "chance of the robust contract",
            lambda run: _final(run)["planner_choice"][1],
            0.8,
            1,
        ),
    ),
    "economy": Workload(Job("economy-planner", 320_000), Job("gpu-economy-planner", 16_384_000)),
}


class BenchOptions(Options):
    device: Device = "auto"
    """What to test."""
    minutes: Annotated[Positive, Field(le=600)] = 10.0
    """A job that is unlikely to end within this is skipped."""


def bench(*words: str, progress: bool = True, **settings: Any) -> dict[str, Any]:
    """Time each method, at a GPU's sizes on a GPU, and check it on a task with a known answer.

    Returns the device, and `runs`, each with a `status`: passed, failed or skipped. It keeps no
    files.

    Args:
        words: Workloads to run, by default all; and settings as `key=value`.
        progress: Name each job on standard error.
        settings: `device` and `minutes`.
    """
    started = time.perf_counter()
    options = parse(BenchOptions, read_overrides(w for w in words if "=" in w) | settings)
    devices = find_devices(options.device, on_host=False)
    device = "cpu" if devices[0].platform == "cpu" else "gpu"
    jobs = _jobs([word for word in words if "=" not in word] or list(WORKLOADS), device)
    runs: list[Row] = []
    bar, longest = ProgressBar(shown=progress), 0.0
    for name, job in jobs.items():
        begun = time.perf_counter()
        if begun + longest > started + 60 * options.minutes:
            runs.append({"run": name, "status": "skipped"})
            continue
        bar.note(f"Running {name}.")
        outcome, seconds = _outcome(job), time.perf_counter() - begun
        runs.append({"run": name, **outcome, "seconds": seconds})
        longest = max(longest, seconds)
    return {
        "device": device,
        "model": devices[0].device_kind,
        "devices": len(devices),
        "jax": jax.__version__,
        "seconds": time.perf_counter() - started,
        "runs": runs,
    }


def _jobs(names: Sequence[str], device: str) -> dict[str, Callable[[str], Row]]:
    """Each is given a folder. The timed ones come first, in case time runs out."""
    timed, checked = {}, {}
    for name in names:
        if not (workload := WORKLOADS.get(name)):
            raise UserError(f"There is no workload {name!r}. {suggestion(name, WORKLOADS)}")
        job = workload.on_cpu if device == "cpu" else workload.on_gpu
        # So that a missing extra is reported now, and not some minutes in.
        build_env(read_source(job.words.split()[0])["env"])[0].for_device(device)
        timed[f"{name} speed"] = functools.partial(_timed, job, device)
        if workload.answer:
            checked[f"{name} answer"] = functools.partial(_checked, workload.answer, device)
    return {**timed, **checked}


def _outcome(job: Callable[[str], Row]) -> Row:
    try:
        with tempfile.TemporaryDirectory() as folder:
            found = job(folder)
    except Exception as error:  # one method's fault must not hide how the others do
        found = {"error": explained(error)}
    return {"status": "failed" if "error" in found else "passed", **found}


def _timed(job: Job, device: str, folder: str) -> Row:
    """Training itself refuses weights that are not finite."""
    times = []

    def long_enough(row: Row) -> bool:
        times.append(time.perf_counter())
        return times[-1] - times[0] > _LONGEST_TIMING

    run = job.train(folder, device, callback=long_enough)
    found = {key: run.summary[key] for key in ("steps_per_second", "compile_seconds", "steps")}
    score = _final(run)["return"]
    fault = {} if score is not None and math.isfinite(score) else {"error": "No return is finite."}
    return {"preset": job.words.split()[0], **found, **fault}


def _checked(answer: Answer, device: str, folder: str) -> Row:
    """It stops half-way and resumes, so the answer also depends on the checkpoint."""
    job = answer.job
    job.train(folder, device, steps=job.steps // 2)
    value = float(answer.read(job.train(folder, device)))
    found = {"figure": answer.figure, "value": value, "expected": [answer.low, answer.high]}
    if not answer.low <= value <= answer.high:
        found["error"] = f"{answer.figure}: {value:.3g} is not from {answer.low} to {answer.high}."
    return {"preset": job.words.split()[0], **found}
