import csv
import json
import re
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import coterie
from coterie.analysis.intervals import difference, estimate, mean_curve
from coterie.core.yaml_text import dump_yaml
from coterie.runs.setup import build_setup
from coterie.runs.sources import read_source


def written_run(name, scores, preset="solo-room", **extras):
    """A run folder whose seeds each evaluate to half their score, and then to all of it."""
    Path(name, "checkpoints").mkdir(parents=True)
    Path(name, "config.yaml").write_text(
        dump_yaml(build_setup(read_source(preset)).config.as_dict())
    )
    rows = [
        {
            "step": 50 * part,
            "seed": seed,
            "eval/return": score * part / 2,
            "loss/q": [part, None],
            **extras,
        }
        for part in (1, 2)
        for seed, score in enumerate(scores)
    ]
    Path(name, "metrics.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return name


def test_the_interquartile_mean_ignores_the_outer_quarters():
    assert estimate([-100, 1, 2, 3, 4, 5, 6, 1000]).value == 3.5
    assert estimate([0, 3, 12]).value == pytest.approx(4)
    assert np.isnan(estimate([7]).low)


@given(st.lists(st.floats(-1e6, 1e6), min_size=2, max_size=20))
def test_an_interval_lies_within_the_data_and_shifts_with_it(scores):
    found, shifted = estimate(scores), estimate(np.add(scores, 5))
    assert min(scores) - 1e-6 <= found.low <= found.high <= max(scores) + 1e-6
    assert shifted.low == pytest.approx(found.low + 5, abs=1e-6)


def test_intervals_cover_the_truth_about_95_times_in_100():
    generator = np.random.default_rng(0)
    curve = mean_curve(generator.normal(size=(40, 1000)))
    assert 0.91 < np.mean((curve.low < 0) & (curve.high > 0)) < 0.97
    gaps = [difference(*generator.normal([[1], [0]], size=(2, 30))) for _ in range(150)]
    assert 0.88 < np.mean([gap.low < 1 < gap.high for gap in gaps]) < 0.99


def test_runs_are_compared_with_the_first():
    result = coterie.report(
        written_run("a", [1, 2, 3, 40]), written_run("b", [11, 12, 13, 14]), out="out/r.html"
    )
    assert [(row["run"], row["score"], row["value"]) for row in result["scores"]] == [
        ("a", "return", 2.5),
        ("a", "average_reward", 1.875),
        ("b", "return", 12.5),
        ("b", "average_reward", 9.375),
    ]
    gap = result["differences"][0]
    assert gap["low"] < gap["value"] == 10 < gap["high"]
    curve = list(
        csv.DictReader(
            Path("out/r_files/learning-return-in-evaluation.csv").read_text().splitlines()
        )
    )
    assert [(row["curve"], row["step"], row["mean"]) for row in curve[:2]] == [
        ("a", "50", "5.75"),
        ("a", "100", "11.5"),
    ]
    assert not re.search(r"(src|href)=\"(?!data:)|<script|<link", Path("out/r.html").read_text())


def test_peers_get_their_own_pictures():
    group = {
        "trust": [[1, 2, 3]] * 2,
        "agent_values": [1, 2, 3],
        "follows_total": [[1, 1, 2], [0, 0, 4]],
    }
    coterie.report(written_run("group", [1], "peers-room-expert", **group))
    page = Path("group/report.html").read_text()
    assert "Who followed whom" in page
    assert "Trust held by peer 1" in page


def test_names_stay_text():
    name = "=1+<img src=x onerror=a>&$x^$"
    coterie.report(written_run(name, [1, 2]), written_run("_b", [1]))
    assert "<img src=x" not in Path("report.html").read_text()
    assert Path("report_files/scores.csv").read_text().splitlines()[1].startswith(f"'{name}")
    figure = ElementTree.parse("report_files/learning-return-in-evaluation.svg")
    assert {name, "_b"} <= set(figure.getroot().itertext())
