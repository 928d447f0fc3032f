"""The verb `solve`. It stands apart from the others so that the search starts without JAX."""

import json
import math
import os
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from coterie.core.errors import UserError
from coterie.core.files import as_csv, write_text
from coterie.core.options import (
    Count,
    Options,
    Positive,
    Seed,
    Steps,
    described,
    parse,
)
from coterie.scheduling.bounds import lower_bound
from coterie.scheduling.document import build_instance, read_instance, read_json
from coterie.scheduling.instance import Instance
from coterie.scheduling.schedule import Routes, Schedule, read_routes, timed

File = str | os.PathLike[str]
Document = File | Mapping[str, Any]

_PICTURES = (".png", ".svg", ".pdf")


class SolveOptions(Options):
    method: Literal["auto", "policy", "search"] = "auto"
    seconds: Annotated[Positive, Field(le=10**7)] | None = None
    iterations: Steps | None = None
    workers: Annotated[Count, Field(le=256)] | None = None
    samples: Annotated[Count, Field(le=100_000)] | None = None
    policy: Annotated[str | None, BeforeValidator(described)] = None
    seed: Seed = 0

    @property
    def by_policy(self) -> bool:
        return self.method == "policy" or bool(self.samples or self.policy)

    @model_validator(mode="after")
    def _all_apply(self) -> Self:
        if self.by_policy and (self.method == "search" or self.iterations or self.workers):
            raise ValueError(
                "samples and policy are for the policy; iterations and workers, the search"
            )
        return self


def solve(
    instance: Document,
    *,
    robots: File | None = None,
    distances: File | None = None,
    check: Document | None = None,
    out: File | None = None,
    csv: File | None = None,
    plot: File | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """Schedule an instance, or score the schedule `check`. Ctrl-C returns the best so far.

    Args:
        instance: A JSON file or its data; or, with `robots`, a CSV file of tasks.
        robots: A CSV file of species.
        distances: A CSV table of distances, to go with those two.
        check: A schedule file or its data.
        out: Where to write the schedule, as .json or .csv.
        csv: Where to write it as CSV as well.
        plot: Where to draw the Gantt chart and the map, as .png, .svg or .pdf.
        settings: `method`, `seconds`, `iterations`, `workers`, `samples`, `policy` and `seed`.
    """
    options, problem = parse(SolveOptions, settings), open_instance(instance, robots, distances)
    inputs = [
        Path(x) for x in (instance, robots, distances, check) if isinstance(x, str | os.PathLike)
    ]
    outputs = {
        name: _output(name, path, kinds, inputs)
        for name, path, kinds in (
            ("out", out, (".json", ".csv")),
            ("csv", csv, (".csv",)),
            ("plot", plot, _PICTURES),
        )
        if path is not None
    }
    schedule, about = find_schedule(problem, options, check)
    result = {"makespan": schedule.makespan, **about, **schedule.metrics(), **schedule.document()}
    for path in outputs.values():
        _write(path, result, schedule)
    return result


def open_instance(instance: Document, robots: File | None, distances: File | None) -> Instance:
    if isinstance(instance, Mapping):
        if robots or distances:
            raise UserError("robots and distances go with a CSV file of tasks, not with a dict.")
        return build_instance(instance)
    path = Path(instance).expanduser()
    if robots is not None:
        from coterie.scheduling.spreadsheets import read_spreadsheets

        table = Path(distances).expanduser() if distances else None
        return build_instance(read_spreadsheets(path, Path(robots).expanduser(), table))
    if distances is not None or path.suffix.lower() in (".csv", ".tsv", ".xlsx"):
        raise UserError("Spreadsheets come in pairs: coterie solve tasks.csv --robots robots.csv")
    return read_instance(path)


def find_schedule(
    instance: Instance, options: SolveOptions, given: Document | None
) -> tuple[Schedule, dict[str, Any]]:
    """A checked schedule, and how it was found."""
    started, bound = time.perf_counter(), lower_bound(instance)
    spent = time.perf_counter() - started
    routes: Routes
    about: dict[str, Any]
    if given is not None:
        if options != SolveOptions():
            raise UserError(
                "A schedule that is given is only scored. Drop the options for solving."
            )
        document = given if isinstance(given, Mapping) else _read_plan(Path(given).expanduser())
        routes, about = read_routes(instance, document), {"method": "check"}
        if isinstance(claimed := document.get("makespan"), int | float) and abs(claimed) < 1e300:
            about["claimed"] = claimed
    elif not instance.tasks:
        routes, about = (
            [[] for _ in instance.robots],
            {"method": "policy" if options.by_policy else "search"},
        )
    elif options.by_policy:
        routes, about = _by_policy(instance, options)
    else:  # at every size and budget measured, the search alone does best
        from coterie.scheduling.search.chains import search

        budget = {
            name: getattr(options, name) for name in ("seconds", "iterations", "workers", "seed")
        }
        routes, about = search(instance, bound, spent, **budget)
    schedule = timed(instance, routes)
    if "claimed" in about:
        about["claim_holds"] = math.isclose(about["claimed"], schedule.makespan, rel_tol=1e-6)
    bound, about["ignored"] = min(bound, schedule.makespan), list(instance.ignored)
    gap = schedule.makespan / bound - 1 if bound else None if schedule.makespan else 0.0
    return schedule, {
        "lower_bound": bound,
        "gap": gap,
        **about,
        "seconds": time.perf_counter() - started,
    }


def _read_plan(path: Path) -> Any:
    from coterie.scheduling.spreadsheets import read_plan

    return read_plan(path) if path.suffix.lower() == ".csv" else read_json(path)


def _by_policy(instance: Instance, options: SolveOptions) -> tuple[Routes, dict[str, Any]]:
    from coterie.methods.dispatch import dispatch
    from coterie.runs.saved import Run

    name = options.policy or "pretrained:allocate"
    run = Run(name)
    if not name.endswith(f"@{run.which}") and run.folder.policy_file("best").exists():
        run = Run(f"{name}@best")
    return dispatch(instance, run.member(0), options.samples, options.seed, options.seconds)


def _output(option: str, file: File, kinds: tuple[str, ...], inputs: list[Path]) -> Path:
    """Checked before solving, so that no budget is spent in vain."""
    path = Path(file).expanduser()
    if path.suffix.lower() not in kinds:
        raise UserError(f"--{option} {path}: the name must end in {' or '.join(kinds)}.")
    if path.exists() and any(
        x.expanduser().exists() and path.samefile(x.expanduser()) for x in inputs
    ):
        raise UserError(f"--{option} {path} would overwrite an input. Choose another name.")
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.is_dir() or not os.access(path.parent, os.W_OK):
        raise UserError(f"--{option} {path} cannot be written. Choose another place.")
    return path


def _write(path: Path, result: dict[str, Any], schedule: Schedule) -> None:
    if path.suffix.lower() in _PICTURES:
        from coterie.reporting.schedule_plot import write_plot  # Matplotlib is slow to import

        write_plot(schedule, path)
    elif path.suffix.lower() == ".json":
        write_text(path, json.dumps(result, indent=2, ensure_ascii=False) + "\n")
    else:
        tasks = sorted(result["tasks"].items(), key=lambda item: item[1]["start"])
        rows = [(name, x["start"], x["end"], "; ".join(x["coalition"])) for name, x in tasks]
        # Excel needs the byte-order mark to read accents.
        write_text(path, "\ufeff" + as_csv([("task", "start", "end", "robots"), *rows]))
