"""How each method scales over cores and processes. It needs two quiet cores, and Linux."""

import argparse
import functools
import json
import os
import socket
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from processes import measure

import coterie

# Each method's main preset, without its warm-up, and with a row about every second.
PRESETS = {
    "peers-halfcheetah": ("learner.learning_starts=0", "log.every=96"),
    "sumo-ants": ("log.every=16384",),
    "allocate": ("log.every=20000",),
    "diverse-halfcheetah": ("learner.learning_starts=0", "log.every=480"),
    "robust-nmatrix": ("log.every=60000",),
}
# Without an evaluation or a checkpoint while it is timed.
ENDLESS = ("steps=1e12", "eval.every=1e12", "eval.episodes=1", "checkpoint.seconds=1e6")
HOP_SECONDS, BYTES_A_SECOND = 30e-6, 1.25e9  # assumed: 10 Gbit/s Ethernet


class Timed(Exception):
    """Ends a run without its closing evaluation."""


def time_one(preset: str, seconds: float, out: str) -> None:
    """Print the steady rate between rows of the log, which includes logging."""
    rows: list[tuple[float, dict[str, Any]]] = []

    def stopwatch(row: dict[str, Any]) -> None:
        rows.append((time.perf_counter(), row))
        if (taken := rows[-1][0] - rows[0][0]) >= seconds:
            raise Timed({"rate": (row["step"] - rows[0][1]["step"]) / taken, "row": row})

    words = (*ENDLESS, *PRESETS.get(preset, ("log.every=20000",)))
    try:
        coterie.train(preset, *words, out=out, callback=stopwatch, progress=False)
    except Timed as timed:
        print(json.dumps(timed.args[0]))
    except coterie.UserError:
        if os.environ.get("SLURM_PROCID", "0") == "0":
            raise
        print("{}")  # the first host has its figure, and has left


@functools.cache
def timing(preset: str, seconds: float, processes: int, cores: int) -> dict[str, Any]:
    """Several processes are started as srun would start them, on `cores` each."""
    usable = sorted(os.sched_getaffinity(0))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def one(index: int, out: str) -> Any:
        step = ["SLURM_JOB_ID=1", "SLURM_STEP_NODELIST=localhost", f"JAX_COORDINATOR_PORT={port}"]
        step += [f"SLURM_{name}={processes}" for name in ("STEP_NUM_TASKS", "NTASKS")]
        step += [f"SLURM_{name}={index}" for name in ("PROCID", "LOCALID")]
        own = ",".join(str(usable[(index * cores + i) % len(usable)]) for i in range(cores))
        script = (__file__, "--preset", preset, "--seconds", seconds, "--time-into", out)
        return measure("env", *step, "taskset", "-c", own, sys.executable, *script).result

    with tempfile.TemporaryDirectory() as out, ThreadPoolExecutor() as pool:
        first, *_ = pool.map(functools.partial(one, out=out), range(processes))
    return first


def cores(preset: str, seconds: float) -> None:
    """Steps a second of one learner, on one core and on two."""
    one, two = (timing(preset, seconds, 1, count)["rate"] for count in (1, 2))
    print(f"{preset}: {one:,.0f} on one core, {two:,.0f} on two = {two / one:.2f}x")


def processes(preset: str, seconds: float) -> None:
    """Two processes of one core each, against one process of two."""
    one, two = timing(preset, seconds, 1, 2)["rate"], timing(preset, seconds, 2, 1)["rate"]
    print(f"{preset}: {one:,.0f} in one process, {two:,.0f} in two = {two / one:.0%}")


def estimate(preset: str, seconds: float) -> None:
    """A round's compute and traffic, and from them the speed-up over one one-core host."""
    from traffic import Round

    timed, round_ = timing(preset, seconds, 1, 1), Round(preset)
    learner, steps = round_.learner, round_.trainer.round_steps
    compute, updates = steps / timed["rate"], getattr(learner, "gradient_steps", 1)
    if hasattr(learner, "group"):  # it updates until the round has its decisions
        updates = steps / (learner.envs * learner.group * timed["row"]["train/length"])
    print(f"{preset}: a round of {steps:,} steps takes {compute:.4f} s on one core")
    for hosts in (8, 64):
        variants = {"as it is": round_}
        if not hasattr(learner, "replay_size"):
            variants["more envs"] = Round(preset, f"learner.envs={learner.envs * hosts}")
        for name, variant in variants.items():
            sent = variant.traffic(hosts, updates)
            own = compute * variant.arithmetic(hosts) / round_.arithmetic(1)
            network = sent.hops * HOP_SECONDS + sent.received_bytes / BYTES_A_SECOND
            speed_up = variant.trainer.round_steps / (own + network) / timed["rate"]
            print(
                f"  {hosts} hosts, {name}: {sent.collectives:,.0f} collectives, "
                f"{sent.received_bytes / 1e6:,.2f} MB into each host; {own:.4f} s computing and "
                f"{network:.4f} s exchanging = {speed_up:.1f}x"
            )


def main() -> None:
    parts = {part.__name__: part for part in (cores, processes, estimate)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=" ".join(parts))
    parser.add_argument("--preset", action="append", help="time only these")
    parser.add_argument("--seconds", type=float, default=4, help="of training, for each figure")
    parser.add_argument("--time-into", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.time_into:
        return time_one(options.preset[0], options.seconds, options.time_into)
    if unknown := set(options.parts) - set(parts):
        parser.error(f"there is no part {unknown.pop()}")
    sys.stdout.reconfigure(line_buffering=True)
    for name in options.parts:
        print(f"\n{name}: {parts[name].__doc__}")
        for preset in options.preset or PRESETS:
            parts[name](preset, options.seconds)
    return None


if __name__ == "__main__":
    main()
