import ctypes.util
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import start_command, train
from PIL import Image

from coterie.cli.main import run_command


def python(code):
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_help_imports_nothing_heavy():
    out = python(
        "import sys; from coterie.cli.main import run_command; run_command(['--help'])\n"
        "assert not {'jax', 'numpy', 'pydantic'} & set(sys.modules)"
    )
    assert all(verb in out for verb in ("list", "train", "eval", "report", "render"))


def test_it_trains_where_jax_has_already_started_in_64_bits():
    code = """
import os; os.environ["JAX_NUM_CPU_DEVICES"] = "-1"
import jax, coterie
jax.config.update("jax_enable_x64", True); jax.numpy.zeros(1)
run = coterie.train("bench-ppo", "steps=64", "seeds=2", "log.report=false")
print(run.summary["layout"]["seed"], run.policy()([0, 0, 0, 0]) in (0, 1))
"""
    assert python(code).split() == ["1", "True"]


def test_list_names_things_and_their_options(capsys):
    assert run_command(["list", "--json"]) == 0
    listed = json.loads(capsys.readouterr().out)
    assert {"peers-room", "peers-halfcheetah", "bench-sac"} <= listed["presets"].keys()
    assert listed["methods"].keys() == {
        *("solo", "peers", "selfplay", "exploiter", "allocate"),
        *("diverse", "controller", "robust"),
    }
    assert run_command(["list", "peers"]) == 0
    assert "method.follow_steps=10" in capsys.readouterr().out


def test_a_dry_run_prints_the_full_config_and_writes_nothing(capsys, tmp_path):
    assert run_command(["train", "peers-room", "--dry-run", "seeds=3", "--json", "steps=1e3"]) == 0
    config = json.loads(capsys.readouterr().out)
    assert (
        config["seeds"],
        config["horizon"],
        config["eval"]["every"],
        config["method"]["rule"],
    ) == (3, 1000, 100, "softmax")
    assert not list(tmp_path.iterdir())


def test_mujoco_is_drawn_without_a_display_or_the_missing_library_is_named():
    train(
        "env=halfcheetah",
        "steps=8",
        "learner={envs: 1, rollout_steps: 8}",
        "env.time_limit=5",
        "log.report=false",
    )
    failed = start_command("render", "run", MUJOCO_GL="glfw", DISPLAY="", WAYLAND_DISPLAY="")
    if sys.platform == "linux":
        assert "libosmesa6" in failed.communicate()[1]
        assert failed.returncode == 2
    if not ctypes.util.find_library("OSMesa"):
        pytest.skip("OSMesa is not installed")
    drawn = start_command("render", "run", DISPLAY="")
    out, err = drawn.communicate()
    assert "Wrote" in out
    assert "Traceback" not in err
    assert np.asarray(Image.open(Path("run/episode.gif")).convert("L")).std() > 10
