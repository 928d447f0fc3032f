"""From what a verb was given to the runs that it means, and where they go."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jax

from coterie.core.arguments import is_setting
from coterie.core.errors import UserError
from coterie.runs.folder import RunFolder
from coterie.runs.grids import Grid, expand
from coterie.runs.original.config import is_original
from coterie.runs.plan import make_plan
from coterie.runs.progress import ProgressBar
from coterie.runs.saved import Run
from coterie.runs.sources import Settings, Source, presets, read_overrides, read_source


def grid_of(
    source: Source, changes: Sequence[Mapping[str, Any]], bind: Mapping[str, str | Path] | None
) -> Grid:
    if isinstance(source, str) and is_setting(source):
        return grid_of(None, [read_overrides([source]), *changes], bind)
    base = read_source(source)
    if run := run_behind(source):
        Run(run).refuse_own_code(base)
    return expand(base, changes, {name: os.fspath(path) for name, path in (bind or {}).items()})


def check_bound(grid: Grid, bar: ProgressBar) -> None:
    """Before a real run of an imported config."""
    if grid.remarks and grid.remarks.unbound:
        names = sorted(grid.remarks.unbound)
        raise UserError(
            f"The placeholder {' and '.join(names)} is not bound. Add --bind {names[0]}=RUN_FOLDER."
        )
    if grid.remarks and grid.remarks.ignored:
        bar.note(f"These keys have no effect: {', '.join(sorted(grid.remarks.ignored))}.")


def resolved_runs(grid: Grid) -> dict[str, Any]:
    """Every run's full config. Weights behind an unbound placeholder are not looked for."""
    remarks = {
        key: sorted(getattr(grid.remarks, key)) for key in ("unbound", "ignored") if grid.remarks
    }

    def resolved(settings: Settings) -> Settings:
        waiting = {"start_from": settings["start_from"]} if remarks.get("unbound") else {}
        return make_plan(settings | dict.fromkeys(waiting), None).setup.config.as_dict() | waiting

    with jax.enable_x64(False):
        return {"runs": [resolved(point.settings) for point in grid.points], **remarks}


def is_finished(settings: Settings, folder: RunFolder) -> bool:
    """Whether `folder` holds this very run, trained to its budget."""
    if not (folder.holds_run() and folder.summary.exists()):
        return False
    with jax.enable_x64(False):
        return make_plan(settings, folder).setup.config.budget == folder.stored_config().budget


def run_behind(source: Source) -> Path | None:
    """The run, if `source` is one's folder or config."""
    if not isinstance(source, str | Path) or str(source) in presets():
        return None
    path = Path(source).parent if Path(source).name == "config.yaml" else Path(source)
    return path if RunFolder(path).holds_run() else None


def default_folder(source: Source, settings: Settings) -> Path:
    if run := run_behind(source):
        return run
    if isinstance(source, str | Path) and (str(source) in presets() or Path(source).exists()):
        path = Path(source).resolve()
        theirs = path.name == "config.yaml" and is_original(read_source(path))  # all have that name
        return Path("runs", path.parent.name if theirs else path.stem)
    name = settings.get("env", {}).get("name")
    name = name if isinstance(name, str) else getattr(name, "__name__", type(name).__name__)
    return Path("runs", name.rpartition(":")[2].strip("<>"))
