"""The table and the report of a sweep, and of a stress test."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from coterie.analysis.history import Row, plain
from coterie.analysis.intervals import difference, estimate
from coterie.analysis.pictures import Curve, Curves, on_an_axis
from coterie.core.files import as_csv, write_text
from coterie.reporting.comparison import interval_fields, seed_scores
from coterie.reporting.page import Page, write_report
from coterie.runs.saved import Run

Trained = Sequence[tuple[Row, Run | None]]


def write_sweep(trained: Trained, home: Path) -> dict[str, Any]:
    rows = [
        row
        | {
            "scores": {name: interval_fields(estimate(x)) for name, x in seed_scores(run).items()}
            if run
            else {}
        }
        for row, run in trained
    ]
    names = list(dict.fromkeys(name for row in rows for name in row["scores"]))
    keys, ends = list(rows[0]["values"]), ("value", "low", "high")
    table = [
        [
            "run",
            *keys,
            "status",
            *(name + end for name in names for end in ("", " low", " high")),
            "error",
        ]
    ]
    for row in rows:
        scores = [row["scores"].get(name, {}).get(end) for name in names for end in ends]
        values = [_cell(row["values"][key]) for key in keys]
        table.append([row["run"], *values, row["status"], *scores, row.get("error")])
    write_text(home / "table.csv", as_csv(table))
    write_report([run for _, run in trained if run], home / "report.html", _failures(trained))
    return {"runs": rows, "table": str(home / "table.csv"), "report": str(home / "report.html")}


def write_stress(trained: Trained, home: Path) -> dict[str, Any]:
    """Each planner's return at each level, and each later planner's difference from the first."""
    returns: dict[tuple[str, str, Any], list[float]] = {}
    for row, run in trained:
        (_, planner), (key, level) = row["values"].items()
        if run and (scores := seed_scores(run).get("return")):
            returns[planner, key, _cell(level)] = scores
    first = trained[0][0]["values"]["planner"]
    scores_table, differences = [], []
    for (planner, key, level), own in returns.items():
        place = {"planner": planner, "key": key, "level": level, "seeds": len(own)}
        scores_table.append(place | interval_fields(estimate(own)))
        if planner != first and (theirs := returns.get((first, key, level))):
            differences.append(
                place | {"against": first} | interval_fields(difference(own, theirs))
            )
    page = Page(f"Stress test of {', '.join(dict.fromkeys(name for name, *_ in returns))}"[:200])
    page.notes(
        ["Each planner is frozen, and perturbed agents train against it.", *_failures(trained)]
    )
    page.figures(
        "The planner's return",
        [_against(key, returns) for key in dict.fromkeys(k for _, k, _ in returns)],
    )
    page.table("Returns", scores_table)
    page.table("Differences", differences)
    page.write(home / "report.html")
    columns = list(scores_table[0]) if scores_table else []
    write_text(home / "table.csv", as_csv([columns, *(list(x.values()) for x in scores_table)]))
    return plain(
        {
            "runs": [row for row, _ in trained],
            "returns": scores_table,
            "differences": differences,
            "table": str(home / "table.csv"),
            "report": str(home / "report.html"),
        }
    )


def _against(key: str, returns: dict[tuple[str, str, Any], list[float]]) -> Curves:
    levels = list(dict.fromkeys(level for _, own, level in returns if own == key))
    (order, places, along), curves = on_an_axis(levels, key), []
    for planner in dict.fromkeys(name for name, *_ in returns):
        columns = [returns.get((planner, key, level), []) for level in levels]
        values = np.full((max(1, *map(len, columns)), len(levels)), np.nan)
        for index, column in enumerate(columns):
            values[: len(column), index] = column
        curves.append(Curve(planner, places, values[:, order]))
    return Curves(key, "the planner's return", curves, along=along)


def _failures(trained: Trained) -> list[str]:
    return [f"{row['run']} failed: {row['error']}" for row, run in trained if not run]


def _cell(value: Any) -> Any:
    return value if isinstance(value, int | float | str) else str(value)
