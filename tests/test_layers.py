"""Imports point down the list of layers only."""

import re
from pathlib import Path

import pytest

import coterie

LAYERS = [
    "cli",
    "benchmarking",
    "sweeping",
    "exporting",
    "api",
    "solving",
    "kit",
    "cluster",
    "reporting",
    "runs",
    "methods",
    "analysis",
    "learners",
    "envs",
    "nets",
    "scheduling",
    "core",
]
SOURCE = Path(coterie.__file__).parent


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_imports_only_those_below_it(layer):
    files = [*SOURCE.glob(f"{layer}/**/*.py"), *SOURCE.glob(f"{layer}.py")]
    text = "".join(path.read_text("utf-8") for path in files)
    imported = set(re.findall(r"(?:from|import) coterie\.(\w+)", text))
    for names in re.findall(r"from coterie import (.*)", text):
        imported |= set(names.split(", ")) & set(LAYERS)
    assert files
    assert imported <= set(LAYERS[LAYERS.index(layer) :])
