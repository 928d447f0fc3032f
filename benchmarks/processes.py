"""Running one measured process at a time."""

import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent


@dataclass(frozen=True)
class Measured:
    output: str
    seconds: float
    first_progress_seconds: float | None
    peak_megabytes: float
    cpu_seconds: float

    @property
    def result(self) -> Any:
        return json.loads(self.output[self.output.index("{") :])


def measure(*command: object, cache: str | None = None, only_start: bool = False) -> Measured:
    """`cache` is a folder for compiled programs. Without one, the process starts cold.

    With `only_start`, it is killed at its first line of progress.
    """
    with tempfile.TemporaryDirectory() as cold, tempfile.TemporaryFile("w+") as output:
        started, first_progress, errors = time.perf_counter(), None, []
        process = subprocess.Popen(
            list(map(str, command)),
            stdout=output,
            stderr=subprocess.PIPE,
            text=True,
            env=os.environ | {"XDG_CACHE_HOME": cache or cold},
        )
        assert process.stderr
        for line in process.stderr:
            errors.append(line)
            if first_progress is None and "steps/s" in line:
                first_progress = time.perf_counter() - started
                if only_start:
                    process.kill()
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        if status and not (only_start and first_progress):
            raise RuntimeError(f"{command} failed:\n{''.join(errors)}")
        output.seek(0)
        peak, busy = usage.ru_maxrss * 1024 / 1e6, usage.ru_utime + usage.ru_stime
        return Measured(output.read(), seconds, first_progress, peak, busy)


def train(
    *arguments: object,
    python: str = sys.executable,
    out: str | None = None,
    cache: str | None = None,
) -> Measured:
    with tempfile.TemporaryDirectory() as scratch:
        command = (python, "-m", "coterie", "train", *arguments, "--json", "--out", out or scratch)
        return measure(*command, cache=cache)


def other_library(python: str, *arguments: object) -> Any:
    return measure(python, HERE / "other_libraries.py", *arguments).result
