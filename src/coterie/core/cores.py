"""How many cores this process may use."""

import contextlib
import math
import os
from pathlib import Path

CGROUP = Path("/sys/fs/cgroup")
CORES_VARIABLE = "COTERIE_CORES"  # set for a Ray worker, whose share nothing else shows


def usable_cores() -> int:
    if reserved := os.environ.get(CORES_VARIABLE):
        return int(reserved)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    with contextlib.suppress(OSError, ValueError):  # no container, or no quota
        quota, period = (CGROUP / "cpu.max").read_text().split()
        return min(cores or 1, math.ceil(int(quota) / int(period)))
    return cores or 1
