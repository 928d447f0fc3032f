"""`coterie solve` on the reference instances, and on a very large random one."""

import csv
import json
import os
import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np
from processes import HERE, measure

import coterie

DATA = Path(os.environ.get("COTERIE_REFERENCE_DATA", HERE.parents[1] / "shared/data"))
SETS = (("ral", "ral", 1), ("large", "r25", 10), ("large", "r50", 10), ("large", "r150", 10))


def known(folder: str, prefix: str) -> dict[Path, dict[str, str]]:
    with (DATA / "allocation" / folder / "reference.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["instance"].startswith(prefix)]
    return {DATA / "allocation" / folder / f"{row['instance']}.json": row for row in rows}


def command(*arguments: object):
    return measure(sys.executable, "-m", "coterie", "solve", *arguments, "--json")


def search() -> None:
    command(next(iter(known("ral", ""))), "--iterations", 1)  # compiles, if it has to
    for folder, prefix, seconds in SETS:
        rows = known(folder, prefix)
        runs = [command(path, "--seconds", seconds) for path in rows]
        ours = np.array([run.result["makespan"] for run in runs])
        best = np.mean([float(row["best_known"]) for row in rows.values()])
        worse = ours > [float(row.get("ctas_d", "inf")) + 1e-6 for row in rows.values()]
        print(
            f"{prefix}, {seconds} s: {ours.mean():.3f} against {best:.3f} best known "
            f"({ours.mean() / best - 1:+.2%}); {worse.sum()} worse than CTAS-D; "
            f"the slowest process took {max(run.seconds for run in runs):.2f} s"
        )


def policy() -> None:
    for folder, prefix, _ in SETS:
        for samples in (None, 64) if folder == "ral" else (None,):
            paths = known(folder, prefix)
            runs = [coterie.solve(path, method="policy", samples=samples) for path in paths]
            print(
                f"{prefix}, {samples or 'greedy'}: "
                f"{statistics.mean(run['makespan'] for run in runs):.2f}, in at most "
                f"{max(run['policy_seconds'] for run in runs):.2f} s after compiling"
            )


def write_instance(path: Path, size: int) -> Path:
    """`size` tasks and three robots for every ten, drawn like the family MA-AT."""
    draw, skills, count = np.random.default_rng(0), list("abcde"), max(1, 3 * size // 100)

    def amounts(code: int, base: int) -> dict[str, int]:
        return {skill: int(code) // base**i % base for i, skill in enumerate(skills)}

    species = [
        {"name": f"s{code}", "count": count, "depot": [*draw.random(2)], "skills": amounts(code, 2)}
        for code in 1 + draw.choice(31, 10, replace=False)
    ]
    tasks = [
        {
            "name": f"t{i}",
            "location": [x, y],
            "duration": 5 * time,
            "requires": amounts(draw.integers(1, 243), 3),
        }
        for i, (x, y, time) in enumerate(draw.random((size, 3)))
    ]
    path.write_text(json.dumps({"skills": skills, "species": species, "tasks": tasks}))
    return path


def huge(seconds: float = 60) -> None:
    with tempfile.TemporaryDirectory() as folder:
        run = command(write_instance(Path(folder, "huge.json"), 5000), "--seconds", seconds)
    print(
        f"5,000 tasks, {seconds} s: makespan {run.result['makespan']:.2f}, {run.result['gap']:.0%} "
        f"above the bound; the process took {run.seconds:.1f} s and {run.peak_megabytes:.0f} MB"
    )
