"""The verbs that train many runs: `sweep` over a grid of settings, and `stress` of planners."""

import functools
import gc
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jax

from coterie import api
from coterie.analysis.history import Row
from coterie.cluster.on_ray import Where, each_on_ray
from coterie.core.arguments import is_setting
from coterie.core.errors import UserError, explained
from coterie.core.options import described
from coterie.runs.folder import RunFolder
from coterie.runs.grids import Point, dotted, read_axes
from coterie.runs.launch import check_bound, default_folder, grid_of, is_finished, resolved_runs
from coterie.runs.progress import ProgressBar
from coterie.runs.saved import Run
from coterie.runs.sources import Settings, Source, read_overrides
from coterie.runs.stress import stress_points

if TYPE_CHECKING:
    from coterie.reporting.sweeps import Trained


def sweep(
    source: Source = None,
    *axes: str,
    out: str | Path | None = None,
    bind: Mapping[str, str | Path] | None = None,
    overrides: Sequence[str] = (),
    dry_run: bool = False,
    progress: bool = True,
    ray: str | None = None,
    cpus: int | None = None,
    gpus: int | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """Train every combination, each in a folder under `out`, and compare them.

    Finished runs are skipped, unfinished ones resume, and one that fails does not stop the rest.

    Args:
        source: As for `train`. Any value in it or in `settings` may be `{"SWEEP": [a, b]}`.
        axes: `key=a,b,c` texts, as on the command line.
        overrides: `key=value` texts as `train` takes them, whose commas make one list.
        dry_run: Only check the runs, and give their full configs.
        ray: The address of a Ray cluster, to train the runs side by side. Its nodes must share
            `out`. A run whose worker dies is retried from its checkpoint.
        cpus: What each run reserves on Ray. By default, 1.
        gpus: Likewise. By default none, or 1 with `device="gpu"`.
    """
    from coterie.reporting.sweeps import write_sweep  # Matplotlib is slow to import

    where = Where.checked(ray=ray, cpus=cpus, gpus=gpus)
    grid = grid_of(source, [read_overrides(overrides), read_axes(axes), settings], bind)
    if dry_run:
        return resolved_runs(grid)
    home = Path(out).expanduser() if out else default_folder(source, grid.points[0].settings)
    check_bound(grid, ProgressBar(shown=progress))
    points = {home / x.name: x for x in grid.points}
    return write_sweep(_train_each(points, home, where, progress, reports=True), home)


def stress(
    *arguments: api.RunReference,
    out: str | Path = "runs/stress",
    keep_agents: bool = False,
    progress: bool = True,
    ray: str | None = None,
    cpus: int | None = None,
    gpus: int | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """Freeze each run's planner, train perturbed agents against it, and compare its returns.

    Args:
        arguments: Runs of `robust` or in the economy, and `key=a,b,c` texts. Each such key is
            varied on its own.
        keep_agents: Let the agents start from the run's weights. Otherwise they are new, or
            in the economy the first run's.
        ray: As for `sweep`, and so are `cpus` and `gpus`.
    """
    from coterie.reporting.comparison import labelled
    from coterie.reporting.sweeps import write_stress

    where = Where.checked(ray=ray, cpus=cpus, gpus=gpus)
    words = [str(x) for x in arguments if is_setting(x)]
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
    return write_stress(_train_each(points, home, where, progress, reports=False), home)


def _train_each(
    points: Mapping[Path, Point], home: Path, where: Where, progress: bool, *, reports: bool
) -> "Trained":
    _check_home(home)
    settings = {folder: point.settings for folder, point in points.items()}
    bar, outcomes = ProgressBar(shown=progress), dict[Path, Row]()
    for folder, outcome in (
        _in_turn(settings, bar, progress, reports)
        if where.ray is None
        else _side_by_side(settings, home, where, bar, reports)
    ):
        outcomes[folder] = outcome
        if "error" in outcome:
            bar.note(f"It failed: {outcome['error']}")
    rows = [{"run": str(x), "values": described(points[x].values), **outcomes[x]} for x in points]
    if all("error" in row for row in rows):
        raise UserError(rows[0]["error"])
    return [(row, None if "error" in row else Run(row["run"])) for row in rows]


def _check_home(home: Path) -> None:
    if RunFolder(home).config.exists():
        raise UserError(f"{home} holds a run or a config of its own. Choose another --out.")
    earlier = any(home.glob("*/checkpoints")) or any(home.glob("*/*/checkpoints"))
    for name in () if earlier else ("table.csv", "report.html"):
        if (home / name).exists():
            raise UserError(f"{home} holds {name}, which this would replace. Choose another --out.")


def _in_turn(
    runs: Mapping[Path, Settings], bar: ProgressBar, progress: bool, reports: bool
) -> Iterator[tuple[Path, Row]]:
    for number, (folder, settings) in enumerate(runs.items(), 1):
        announce = functools.partial(bar.note, f"Run {number} of {len(runs)}: {folder}")
        yield folder, _train_one(settings, folder, reports, announce, progress=progress)


def _side_by_side(
    runs: Mapping[Path, Settings], home: Path, where: Where, bar: ProgressBar, reports: bool
) -> Iterator[tuple[Path, Row]]:
    tasks = {
        folder: functools.partial(_train_one, settings, folder.absolute(), reports)
        for folder, settings in runs.items()
    }
    needs_gpu = any(settings.get("device") == "gpu" for settings in runs.values())
    finished = each_on_ray(tasks, home, where, bar, needs_gpu=needs_gpu)
    for number, (folder, outcome) in enumerate(finished, 1):
        bar.note(f"Run {number} of {len(runs)} has ended: {folder}")
        yield folder, _failed(outcome) if isinstance(outcome, UserError) else outcome


def _train_one(
    settings: Settings,
    folder: Path,
    reports: bool,
    announce: Callable[[], None] = lambda: None,
    *,
    progress: bool = False,
) -> Row:
    """Its status, and any error."""
    try:
        if is_finished(settings, RunFolder(folder)):
            return {"status": "skipped"}
        announce()
        quiet: Any = {} if reports else {"log.report": False}
        api.train(settings, out=folder, progress=progress, hosts=1, **quiet)
    except Exception as error:
        return _failed(error)
    finally:
        gc.collect()  # a run's state sits in cycles, and the next needs the memory
    return {"status": "trained"}


def _failed(error: Exception) -> Row:
    text = explained(error)
    return {"status": "failed", "error": text}
