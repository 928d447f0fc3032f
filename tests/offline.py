"""Some libraries call out by default, so they run where only the loopback interface exists."""

import shutil
import subprocess

import pytest

OFFLINE = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


def require_offline():
    if (
        not shutil.which("unshare")
        or subprocess.run([*OFFLINE, "true"], capture_output=True).returncode
    ):
        pytest.skip("no loopback-only network namespace can be made here")
