"""Every method and command, small and ten times larger, on settings that nothing was tuned for."""

import argparse
import functools
import json
import os
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

from processes import Measured, measure, train
from solving import write_instance

ONCE = "eval.every=1e9 eval.episodes=3"
SAC = "learner.learning_starts=0 env.time_limit=200"
# A job's words, and what makes it ten times larger.
METHODS = {
    "solo, PPO on Pendulum": (f"env=pendulum learner.envs=13 steps=4e5 {ONCE}", "seeds=10"),
    "solo, Gymnasium's Acrobot": (
        f"env=gymnasium:Acrobot-v1 learner.envs=7 steps=15_000 {ONCE}",
        "learner.envs=70 steps=150_000",
    ),
    "peers, 3 on Humanoid's 348 inputs": (
        f"peers-hopper env.name=humanoid method.members=3 {SAC} steps=160 {ONCE}",
        "method.members=30 learner.replay_size=10_000",
    ),
    "selfplay, 96 worlds of ants": (
        f"run-to-goal-ants learner.envs=96 steps=36_864 method.tournament=0 {ONCE}",
        "learner.envs=960 steps=368_640",
    ),
    "selfplay, PettingZoo's tic-tac-toe": (
        f"env=pettingzoo:tictactoe_v3 method=selfplay steps=12_000 method.tournament=0 {ONCE}",
        "learner.envs=160 steps=120_000",
    ),
    "allocate, 3 instances": (
        f"allocate learner.envs=3 steps=40_000 {ONCE}",
        "learner.envs=30 steps=400_000",
    ),
    "diverse, 7 skills on Hopper": (
        f"diverse-halfcheetah env.name=hopper method.skills=7 {SAC} steps=1280 {ONCE}",
        "method.skills=70 learner.replay_size=20_000",
    ),
    "robust, 5 agents": (
        f"robust-nmatrix env.num_players=5 env.env_width=5 steps=120_000 {ONCE}",
        "learner.envs=600 steps=1_200_000",
    ),
    "economy, 7 workers": (
        f"economy-planner env.n_agents=7 steps=64_000 {ONCE}",
        "env.n_agents=70 env.world_size=50,50",
    ),
}
# One of each kind of program among the presets for a CPU.
STARTS = (
    *("peers-room-adversary", "peers-ant", "kick-and-defend", "connect-four", "allocate"),
    *("diverse-paper-humanoid-feet", "robust-nmatrix", "economy-planner", "economy-robust"),
)
# Whole default runs, or else the stretch up to a long run's first evaluation.
WHOLE = (
    *("peers-room", "bench-ppo", "rock-paper-scissors", "robust-contract", "robust-nmatrix"),
    "sac-halfcheetah",
    "diverse-halfcheetah learner.learning_starts=0 steps=15_000",
    "peers-halfcheetah learner.learning_starts=0 steps=2000 eval.every=2000 log.every=400",
    "economy-planner steps=1.2e6 eval.every=1.2e6",
)
_CALL = """import coterie, json, sys
verb, words, named = json.loads(sys.argv[1])
getattr(coterie, {"eval": "evaluate", "list": "catalogue"}.get(verb, verb))(*words, **named)"""


def both_ways(verb: str, small: list[str], large: list[str], **named: Any) -> list[Measured]:
    """The small job cold by the command and warm from Python; the large by the command."""

    def afresh(*command: Any, cache: str) -> Measured:
        shutil.rmtree(named.get("out", "out"), ignore_errors=True)
        return measure(sys.executable, *command, cache=cache)

    flags = [word for key, value in named.items() for word in (f"--{key}", value)]
    with tempfile.TemporaryDirectory() as cache:
        return [
            afresh("-m", "coterie", verb, *small, *flags, "--json", cache=cache),
            afresh("-c", _CALL, json.dumps([verb, small, named]), cache=cache),
            *[
                afresh("-m", "coterie", verb, *large, *flags, "--json", cache=cache)
                for _ in large[:1]
            ],
        ]


def methods(only: str) -> None:
    """job | first progress: cold, warm, large | steps/s: small, large | MB | cores busy, large"""
    for name, (small, larger) in METHODS.items():
        if only in name:
            runs = both_ways("train", small.split(), f"{small} {larger}".split(), out="out")
            rates = [run.result["steps_per_second"] for run in runs[::2]]
            _row(name, runs, [run.first_progress_seconds for run in runs], *map(round, rates))


def commands(only: str) -> None:
    """job | seconds: cold, warm, large | MB | cores busy, large"""

    @functools.cache
    def runs() -> list[str]:
        train("peers-room", "seeds=3", out="run-0")
        return ["run-0", *(str(shutil.copytree("run-0", f"run-{n}")) for n in range(1, 50))]

    def grown(words: str, small: str, large: str) -> tuple[list[str], list[str]]:
        return f"{words} {small}".split(), f"{words} {large}".split()

    few, many = (str(write_instance(Path(f"{size}.json"), size)) for size in (70, 700))
    rooms, ants = "peers-room steps=3000", "pretrained:sumo-ants"
    jobs: dict[str, Any] = {
        "list": lambda: both_ways("list", [], []),
        "eval, 15 economies": lambda: both_ways(
            "eval", *grown("pretrained:economy", "episodes=15", "episodes=150")
        ),
        "eval, 30 bouts": lambda: both_ways(
            "eval", *grown(ants, "bouts=30", "bouts=300"), against="random"
        ),
        "audit, 20,000 steps": lambda: both_ways(
            "audit", *grown(f"{ants} episodes=8 learner.envs=32", "steps=2e4", "steps=2e5")
        ),
        "report, 5 runs": lambda: both_ways("report", runs()[:5], runs(), out="all.html"),
        "render, 2 seconds": lambda: both_ways(
            "render",
            *grown("pretrained:diverse-halfcheetah", "seconds=2", "seconds=20"),
            out="a.gif",
        ),
        "export": lambda: both_ways("export", [ants], [], out="policy.onnx"),
        "solve, 70 tasks by the policy": lambda: both_ways("solve", [few], [many], method="policy"),
        "solve, 70 tasks in 1 s": lambda: both_ways("solve", [few], [many], seconds=1),
        "sweep, 2 runs": lambda: both_ways(
            "sweep", *grown(rooms, "seed=0,1", f"seed={','.join(map(str, range(20)))}"), out="out"
        ),
        "stress, 30,000 steps": lambda: both_ways(
            "stress",
            *grown("pretrained:economy env.isoelastic_eta=0.11,0.35", "steps=3e4", "steps=3e5"),
            out="out",
        ),
    }
    for name, job in jobs.items():
        if only in name:
            done = job()
            _row(name, done, [run.seconds for run in done])


def starts(only: str) -> None:
    """preset | seconds to the first line of progress: cold, warm"""
    for preset in (preset for preset in STARTS if only in preset):
        with tempfile.TemporaryDirectory() as cache:
            command = (sys.executable, "-m", "coterie", "train", preset, "--out")
            each = [measure(*command, f"{cache}/{n}", cache=cache, only_start=True) for n in "ab"]
        print(preset, *(f"{run.first_progress_seconds:.0f}" for run in each), sep=" | ")


def overhead(only: str) -> None:
    """run | seconds | those neither compiling nor in rounds, once training began"""
    for words in (words for words in WHOLE if only in words):
        result = train(*words.split(), out=(out := tempfile.mkdtemp(dir="."))).result
        (last,) = Path(out).glob(f"checkpoints/step-*{result['steps']}/manifest.json")
        rounds = json.loads(last.read_text())["position"]["training_seconds"]
        rest = result["seconds"] - result["compile_seconds"] - rounds
        print(f"{words} | {result['seconds']:.1f} | {rest:.1f} | {rest / result['seconds']:.0%}")


def _row(name: str, runs: list[Measured], seconds: list[Any], *rates: int) -> None:
    times = ", ".join(f"{x:.1f}" for x in seconds)
    memory = ", ".join(f"{run.peak_megabytes:.0f}" for run in runs[::2])
    print(name, times, *rates, memory, f"{runs[-1].cpu_seconds / runs[-1].seconds:.1f}", sep=" | ")


def main() -> None:
    parts = {part.__name__: part for part in (methods, commands, starts, overhead)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=" ".join(parts))
    parser.add_argument("--only", action="append", help="time the jobs whose names hold this")
    options = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        for name in options.parts:
            print(f"\n{parts[name].__doc__}")
            for only in options.only or [""]:
                parts[name](only)


if __name__ == "__main__":
    main()
