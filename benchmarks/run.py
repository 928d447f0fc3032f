"""Time Coterie and the other libraries in one run. It needs a quiet Linux machine."""

import argparse
import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np
import solving
from processes import HERE, measure, other_library, train

import coterie

LIBRARIES = {
    "bench-ppo": ("rejax", "sbx", "stable_baselines3"),
    "bench-dqn": ("rejax", "sbx", "stable_baselines3"),
    "bench-sac": ("sbx", "stable_baselines3"),
}
# No warm-up, so that every step counted has its update.
PEERS = (
    "peers-halfcheetah",
    "learner.learning_starts=0",
    "steps=4000",
    "eval.episodes=1",
    "eval.every=4000",
)
RACE_RETURN = 5000
BARE = ("eval.episodes=2", "eval.every=1e12", "log.report=false")
BARE_BOUTS = (*BARE, "method.tournament=0")
ARENAS = ("sumo-humans", "run-to-goal-humans", "you-shall-not-pass", "kick-and-defend")
GAMES = ("contract", "stag-hunt", "patrol")


def speed(options: argparse.Namespace) -> None:
    """Steps a second. Each other library gets the better of one core and all; we, our median."""
    for workload in options.workload or LIBRARIES:
        best = 0.0
        for library in LIBRARIES[workload]:
            one, every = (
                other_library(options.others, library, workload, *cores)["steps_per_second"]
                for cores in (["--one-core"], [])
            )
            best = max(best, one, every)
            print(f"{workload}: {library} {one:,.0f} on one core, {every:,.0f} on all")
        for arguments in [(workload,), *[PEERS] * (workload == "bench-sac")]:
            for python in (sys.executable, *options.also):
                runs = [train(*arguments, python=python).result for _ in range(options.repeats)]
                rates = [round(run["steps_per_second"]) for run in runs]
                ratio = statistics.median(rates) / best
                print(f"{arguments[0]}: coterie on JAX {runs[0]['jax']} {rates} = {ratio:.2f}x")


def gpu(options: argparse.Namespace) -> None:
    """Steps a second of `gpu-ppo` and of Rejax, each on one GPU, if there is one."""
    # Asked of another process, since JAX here would keep most of the GPU's memory.
    if measure(sys.executable, "-c", "import jax; print(jax.default_backend())").output != "gpu\n":
        print("JAX finds no GPU.")
        return
    theirs = other_library(options.others, "rejax", "gpu-ppo")
    if theirs["device"] != "gpu":
        sys.exit(f"Rejax ran on the CPU. Install a CUDA build of JAX for {options.others}.")
    runs = [train("gpu-ppo", "device=gpu", "devices=1", *BARE) for _ in range(options.repeats)]
    ours, rate = [round(run.result["steps_per_second"]) for run in runs], theirs["steps_per_second"]
    print(f"rejax {rate:,.0f}; coterie {ours} = {statistics.median(ours) / rate:.2f}x")


def race(options: argparse.Namespace) -> None:
    """Time to a return on HalfCheetah. Ours includes start-up, compiling and evaluation."""
    ours = [measure(sys.executable, HERE / "race.py", seed, RACE_RETURN) for seed in range(3)]
    for seed, run in enumerate(ours):
        print(f"coterie, seed {seed}: {run.seconds:.0f} s, {run.result}")
    median, theirs = statistics.median(run.seconds for run in ours), []
    for seed in range(3):
        arguments = (
            "--seed",
            seed,
            "--target",
            RACE_RETURN,
            "--patience",
            options.patience * median,
        )
        theirs.append(other_library(options.others, "sbx", "race", "--one-core", *arguments))
        print(f"sbx, seed {seed}: {theirs[-1]}")
    ratio = statistics.median(run["seconds"] for run in theirs) / median
    gave_up = any(run["return"] < RACE_RETURN for run in theirs)
    print(f"median {median:.0f} s; SBX takes {'at least ' * gave_up}{ratio:.1f}x as long")


def room(options: argparse.Namespace) -> None:
    """What advice is worth in the small room, over 12 seeds."""
    for preset in ("solo-room", "peers-room", "peers-room-expert", "peers-room-adversary"):
        summary = train(preset, "seeds=12").result
        final = {
            key: np.array([seed[key] for seed in summary["final"]]) for key in summary["final"][0]
        }
        average, last = final["average_reward"].mean(), final["return"].mean()
        line = f"{preset}: average reward {average:.1f}, final return {last:.1f}"
        if preset.count("-") == 2:
            places = (final["agent_values"] > final["agent_values"][:, -1:]).sum(1) + 1
            share = final["follow_share"][:, -1]
            line += f", followed {share.min():.1%} to {share.max():.1%}, rated in places {places}"
        print(f"{line}; {summary['steps_per_second']:,.0f} steps/s")


def sumo(options: argparse.Namespace) -> None:
    """Steps a second of `sumo-ants`, and of Stable-Baselines3 against a fixed opponent."""
    theirs = max(
        other_library(options.others, "stable_baselines3", "sumo-ants", *cores)["steps_per_second"]
        for cores in (["--one-core"], [])
    )
    print(f"stable_baselines3, coarse: {theirs:,.0f}")
    for physics, steps in (("coarse", 600_000), ("fast", 250_000)):
        # From trained weights, since ants that wrestle have more contacts to simulate.
        arguments = (f"env.physics={physics}", f"steps={steps}", "start_from=pretrained:sumo-ants")
        run = train("sumo-ants", *arguments, *BARE_BOUTS)
        rate = run.result["steps_per_second"]
        print(f"peak memory {run.peak_megabytes:,.0f} MB")
        print(
            f"coterie, {physics}: {rate:,.0f}" + f" = {rate / theirs:.1f}x" * (physics == "coarse")
        )


def arenas(options: argparse.Namespace) -> None:
    """Each humanoid arena's speed, and its first and last bouts' dense reward and length."""
    for preset in ARENAS:
        with tempfile.TemporaryDirectory() as folder:
            arguments = ("steps=204_800", "horizon=1e8", "log.every=20_480", *BARE_BOUTS)
            rate = train(preset, *arguments, out=folder).result["steps_per_second"]
            first, *_, last = coterie.load(folder).metrics
        changes = (
            f"{key} {np.round(first[key])} to {np.round(last[key])}"
            for key in ("train/dense", "train/length")
        )
        print(f"{preset}: {rate:,.0f} steps/s; {'; '.join(changes)}")


def league(options: argparse.Namespace) -> None:
    """Peak resident memory of `sumo-ants`, before its league is full and long after."""
    for rounds in (32, 1600):  # short ones, so that many snapshots come and go
        sizes = ("learner.envs=32", "learner.rollout_steps=8", f"steps={rounds * 256}")
        run = train("sumo-ants", *sizes, *BARE_BOUTS)
        print(f"{rounds} rounds: {run.peak_megabytes:,.0f} MB")


def allocate(options: argparse.Namespace) -> None:
    """Decisions a second in training."""
    for preset, steps in (("allocate", 400_000), ("allocate-paper", 7500)):
        with tempfile.TemporaryDirectory() as folder:
            arguments = (f"steps={steps}", f"log.every={2 * steps}", *BARE)
            summary = train(preset, *arguments, out=folder).result
            (row,) = coterie.load(folder).metrics
        # The last update runs past the budget, which in so short a run would count.
        rate = (
            summary["steps_per_second"] * row["episodes"] * row["train/length"] / summary["steps"]
        )
        print(f"{preset}: {rate:,.0f}, after {summary['compile_seconds']:.0f} s of compiling")


def solve(options: argparse.Namespace) -> None:
    """Mean makespans, on the instances under $COTERIE_REFERENCE_DATA."""
    solving.search()
    solving.policy()
    solving.huge()


def diverse(options: argparse.Namespace) -> None:
    """Steps and updates a second at the published sizes, and SBX's updates of one such learner."""
    steps_per_update = 6
    theirs = max(
        other_library(options.others, "sbx", "diverse", *cores)["steps_per_second"]
        for cores in (["--one-core"], [])
    )
    run = train(
        "diverse-paper-walker2d-feet", "steps=4800", "log.every=2400", "method.cells=0", *BARE
    )
    rate = run.result["steps_per_second"]
    print(
        f"coterie {rate:,.0f} steps/s, {rate / steps_per_update:.0f} updates/s; "
        f"sbx {theirs / steps_per_update:.0f} updates/s; {rate / theirs:.2f}x"
    )


def skills(options: argparse.Namespace) -> None:
    """Time for a round, and peak memory, against the number of skills."""
    for count in (10, 100):
        sizes = (
            f"method.skills={count}",
            "learner.learning_starts=0",
            "learner.replay_size=50_000",
        )
        run = train(
            "diverse-halfcheetah", *sizes, "steps=640", "log.every=640", "env.time_limit=50", *BARE
        )
        rate = run.result["steps_per_second"]
        print(f"{count} skills: {rate:,.0f} steps/s, {run.peak_megabytes:,.0f} MB")


def answers(options: argparse.Namespace) -> None:
    """The tasks with known answers: seconds for the whole command, from a cold start."""
    run = train("diverse-cruise", "seeds=5")
    returns, distances = (
        np.array([seed[key] for seed in run.result["final"]])
        for key in ("returns", "nearest_distances")
    )
    ratios = returns[:, 1:] / returns[:, :1]
    print(
        f"diverse-cruise: {run.seconds:.0f} s, ratios {ratios.min():.3f} to {ratios.max():.3f}, "
        f"distances {distances.min():.3f} to {distances.max():.3f}"
    )
    for preset in (f"{kind}-{game}" for kind in ("robust", "naive") for game in GAMES):
        run = train(preset, "seeds=20")
        chances, regrets = (
            np.array([seed[key] for seed in run.result["final"]])
            for key in ("planner_choice", "regret")
        )
        print(
            f"{preset}: {run.seconds:.0f} s, choices {chances.min(0).round(2)} to "
            f"{chances.max(0).round(2)}, largest regrets {np.sort(regrets.max(1))[-3:].round(3)}"
        )


def robust(options: argparse.Namespace) -> None:
    """Steps a second in the N-matrix game, the deviators' included."""
    summary = train("robust-nmatrix", "steps=1.2e6", *BARE).result
    print(
        f"{summary['steps_per_second']:,.0f}, after {summary['compile_seconds']:.0f} s of compiling"
    )


def start(options: argparse.Namespace) -> None:
    """Seconds until the help, and until the first line of progress."""
    command = Path(sys.executable).with_name("coterie")
    print(
        f"--help: {statistics.median(measure(command, '--help').seconds for _ in range(5)):.2f} s"
    )
    for python in (sys.executable, *options.also):
        for arguments in (["peers-room"], ["peers-halfcheetah", "steps=80", "eval.episodes=1"]):
            with tempfile.TemporaryDirectory() as cache:
                cold, warm = (train(*arguments, python=python, cache=cache) for _ in range(2))
            print(
                f"{arguments[0]} on JAX {cold.result['jax']}: {cold.first_progress_seconds:.1f} s "
                f"cold, {warm.first_progress_seconds:.1f} s warm"
            )


def memory(options: argparse.Namespace) -> None:
    """Peak resident memory, compiling included."""
    for preset, steps in (("peers-room", 15_000), ("bench-ppo", 500_000)):
        short, long = (train(preset, f"steps={n}").peak_megabytes for n in (steps, 10 * steps))
        print(
            f"{preset}: {short:,.0f} MB for {steps:,} steps, {long:,.0f} MB for ten times as many"
        )
    rows, row_bytes = 50_000_000, 40
    large = (
        "env=pendulum",
        f"learner={{name: sac, hidden: 32, envs: 10_000, replay_size: {rows}}}",
    )
    with tempfile.TemporaryDirectory() as folder:
        first, resumed = (
            train(*large, f"steps={n}", out=folder).peak_megabytes for n in (rows, rows + 10**6)
        )
    print(
        f"a full replay of {rows * row_bytes / 1e6:,.0f} MB: {first:,.0f} MB to train and save, "
        f"{resumed:,.0f} MB to resume"
    )


def main() -> None:
    parts = {
        part.__name__: part
        for part in (
            speed,
            gpu,
            race,
            room,
            sumo,
            arenas,
            league,
            allocate,
            solve,
            diverse,
            skills,
            answers,
            robust,
            start,
            memory,
        )
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=" ".join(parts))
    parser.add_argument("--others", help="the Python that has benchmarks/requirements.txt")
    parser.add_argument("--also", action="append", default=[], help="another Python with Coterie")
    parser.add_argument(
        "--patience", type=float, default=4, help="stop SBX at this many times our race"
    )
    parser.add_argument("--workload", action="append", choices=LIBRARIES, help="time only these")
    parser.add_argument("--repeats", type=int, default=1, help="of our side of each workload")
    options = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    for name in options.parts:
        print(f"\n{name}: {parts[name].__doc__}")
        parts[name](options)


if __name__ == "__main__":
    main()
