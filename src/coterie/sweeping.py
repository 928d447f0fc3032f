"""The verbs that train many runs: `sweep` over a grid of settings, and `stress` of planners."""

import gc
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jax

from coterie import api
from coterie.analysis.history import Row
from coterie.core.errors import UserError, located
from coterie.core.options import described
from coterie.runs.folder import RunFolder
from coterie.runs.grids import Point, dotted, read_axes
from coterie.runs.launch import check_bound, default_folder, grid_of, is_finished, resolved_runs
from coterie.runs.progress import ProgressBar
from coterie.runs.saved import Run
from coterie.runs.sources import Source, read_overrides
from coterie.runs.stress import stress_points

Trained = tuple[Row, Run | None]  # how it went, and the run unless it failed


def sweep(
    source: Source = None,
    *axes: str,
    out: str | Path | None = None,
    bind: Mapping[str, str | Path] | None = None,
    overrides: Sequence[str] = (),
    dry_run: bool = False,
    progress: bool = True,
    **settings: Any,
) -> dict[str, Any]:
    """Train every combination, each in a folder under `out`, and compare them.

    Finished runs are skipped, unfinished ones resume, and one that fails does not stop the rest.

    Args:
        source: As for `train`. Any value in it or in `settings` may be `{"SWEEP": [a, b]}`.
        axes: `key=a,b,c` texts, as on the command line.
        overrides: `key=value` texts as `train` takes them, whose commas make one list.
        dry_run: Only check the runs, and give their full configs.
    """
    from coterie.reporting.sweeps import write_sweep  # Matplotlib is slow to import

    grid = grid_of(source, [read_overrides(overrides), read_axes(axes), settings], bind)
    if dry_run:
        return resolved_runs(grid)
    home = Path(out).expanduser() if out else default_folder(source, grid.points[0].settings)
    check_bound(grid, ProgressBar(shown=progress))
    trained = _train_each({home / x.name: x for x in grid.points}, home, progress, reports=True)
    return write_sweep(trained, home)


def stress(
    *arguments: api.RunReference,
    out: str | Path = "runs/stress",
    keep_agents: bool = False,
    progress: bool = True,
    **settings: Any,
) -> dict[str, Any]:
    """Freeze each run's planner, train perturbed agents against it, and compare its returns.

    Args:
        arguments: Runs of `robust`, and `key=a,b,c` texts. Each such key is varied on its own.
        keep_agents: Let the agents start from the run's weights. Otherwise they are new.
    """
    from coterie.reporting.comparison import labelled
    from coterie.reporting.sweeps import write_stress

    words = [
        x
        for x in arguments
        if isinstance(x, str) and "=" in x and not Path(x.split("@")[0]).exists()
    ]
    runs = [api.load(x) for x in arguments if x not in words]
    if not runs:
        raise UserError("Name at least one run whose planner to test.")
    changes = {**read_axes(words), **dotted(settings)}
    home, points = Path(out).expanduser(), dict[Path, Point]()
    with jax.enable_x64(False):
        for label, run in labelled(runs).items():
            own = stress_points(run, runs[0], changes, keep_agents=keep_agents)
            points |= {
                home / label / name: Point({"planner": label, **x.values}, x.settings)
                for name, x in own.items()
            }
    return write_stress(_train_each(points, home, progress, reports=False), home)


def _train_each(
    points: Mapping[Path, Point], home: Path, progress: bool, *, reports: bool
) -> Sequence[Trained]:
    if RunFolder(home).config.exists():
        raise UserError(f"{home} holds a run or a config of its own. Choose another --out.")
    earlier = any(home.glob("*/checkpoints")) or any(home.glob("*/*/checkpoints"))
    for name in () if earlier else ("table.csv", "report.html"):
        if (home / name).exists():
            raise UserError(f"{home} holds {name}, which this would replace. Choose another --out.")
    bar, trained = ProgressBar(shown=progress), list[Trained]()
    for number, (folder, point) in enumerate(points.items(), 1):
        row = {"run": str(folder), "values": described(point.values), "status": "skipped"}
        run = None
        try:
            if not is_finished(point.settings, RunFolder(folder)):
                bar.note(f"Run {number} of {len(points)}: {folder}")
                quiet: Any = {} if reports else {"log.report": False}
                api.train(point.settings, out=folder, progress=progress, **quiet)
                row["status"] = "trained"
            run = Run(folder)
        except Exception as error:
            row |= {
                "status": "failed",
                "error": str(error) if isinstance(error, UserError) else located(error),
            }
            bar.note(f"It failed: {row['error']}")
        trained.append((row, run))
        gc.collect()  # a run's state sits in cycles, and the next needs the memory
    if not any(run for _, run in trained):
        raise UserError(trained[0][0]["error"])
    return trained
