"""The public verbs. The command only calls these."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax

from coterie.core.devices import find_devices, start_jax
from coterie.core.errors import UserError
from coterie.envs.building import build_env
from coterie.envs.check import check_shapes, check_values
from coterie.runs import reference
from coterie.runs.evaluation import Evaluator, final_results
from coterie.runs.files import explained_writes
from coterie.runs.folder import RunFolder
from coterie.runs.loop import Callback, Training
from coterie.runs.plan import make_plan
from coterie.runs.progress import ProgressBar
from coterie.runs.reuse import EvalOptions, RenderOptions, reopened
from coterie.runs.saved import Run
from coterie.runs.sources import Settings, Source, overlaid, presets, read_overrides, read_source

RunReference = str | Path | Run


def train(
    source: Source = None,
    *overrides: str,
    out: str | Path | None = None,
    callback: Callback | None = None,
    progress: bool = True,
    **settings: Any,
) -> Run:
    """Train, or resume or extend the run that `out` holds.

    Args:
        source: A preset's name, a YAML file, a run folder, or a config as a dict.
        overrides: `key=value` texts, as on the command line.
        out: The run's folder. By default `runs/NAME`, or `source` if that is a run.
        callback: Gets each row of the metrics. Returning True ends the run there.
        progress: Show progress on standard error.
        settings: Top-level keys, such as `steps=1e5` or `method={"members": 4}`. `env` may be an
            environment, its class, or a function that makes one.
    """
    started = time.perf_counter()
    merged = _settings(source, overrides, settings)
    folder = _folder(out, source, merged)
    with jax.enable_x64(False), explained_writes(folder.path):
        # A new run is checked before its folder is made; an old one is read under its lock.
        early = None if folder.holds_run() else make_plan(merged, folder)
        with folder.locked():
            plan = early if early and not folder.holds_run() else make_plan(merged, folder)
            with ProgressBar(shown=progress) as bar:
                Training(plan, folder, bar, callback, started).run()
            run = Run(folder.path, method=plan.setup.method)
            if run.config.log.report:
                report(run)
    return run


def resolve(
    source: Source = None, *overrides: str, out: str | Path | None = None, **settings: Any
) -> dict[str, Any]:
    """The full config that `train` would run, after all its checks. Writes nothing.

    Given `out`, or a run as `source`, it also checks that the run there can be continued.
    """
    merged = _settings(source, overrides, settings)
    folder = _folder(out, source, merged) if out or _run_behind(source) else None
    with jax.enable_x64(False):
        return make_plan(merged, folder).setup.config.as_dict()


def load(run: RunReference) -> Run:
    """Open `FOLDER`, `FOLDER@best`, `FOLDER@final`, `FOLDER@STEP` or `pretrained:NAME`."""
    return run if isinstance(run, Run) else Run(run)


def evaluate(run: RunReference, *overrides: str, **settings: Any) -> dict[str, Any]:
    """Score a run's policies: `{"final": [one result for each seed]}`.

    The settings are `episodes`, `greedy`, `seed`, `device`, and changes to `env`.
    """
    run = load(run)
    with jax.enable_x64(False):
        env, options = reopened(run, EvalOptions, {**read_overrides(overrides), **settings})
        (teams, step), seeds = run.weights, run.config.seed_numbers
        first = seeds[0] if options.seed is None else options.seed
        devices = find_devices(options.device, on_host=env.on_host)
        evaluator = Evaluator(run.method, env, options, range(first, first + len(seeds)), devices)
        histories = [[row for row in rows if row["step"] <= step] for rows in run.histories]
        return {"final": final_results(run.method, seeds, evaluator(teams, step), histories)}


def report(*runs: RunReference, out: str | Path | None = None) -> dict[str, Any]:
    """Write the HTML report of one run or several, and return their scores and differences.

    By default one run's report goes in its folder, and a comparison to `report.html`.
    """
    from coterie.reporting.page import write_report  # Matplotlib is slow to import

    if not runs:
        raise UserError("Name at least one run to report on.")
    opened = [load(run) for run in runs]
    for run in opened:
        if run.which != "final":
            raise UserError(f"{run.reference}: a report covers a whole run. Drop @{run.which}.")
    path = Path(out or (opened[0].folder.report if len(runs) == 1 else "report.html")).expanduser()
    if path.suffix.lower() not in (".html", ".htm"):
        raise UserError(f"--out {path}: a report's name must end in .html.")
    return write_report(opened, path)


def render(
    run: RunReference, *overrides: str, out: str | Path | None = None, **settings: Any
) -> dict[str, Any]:
    """Write a GIF or MP4 of one episode, by default to `episode.gif` in the run's folder.

    The settings are `member`, `seed`, `episode`, `seconds`, `greedy`, and changes to `env`.
    """
    from coterie.reporting.video import check_video_path, write_video

    run = load(run)
    path = Path(out or run.path / "episode.gif").expanduser()
    check_video_path(path)
    with jax.enable_x64(False):
        env, options = reopened(run, RenderOptions, {**read_overrides(overrides), **settings})
        run.member(options.member, options.seed)
        lineup = run.method.lineup(
            env, run.teams_of(options.seed), options.member, greedy=options.greedy
        )
        with jax.default_device(find_devices("cpu", on_host=True)[0]):
            return write_video(env, lineup, path, seed=options.episode, seconds=options.seconds)


def check_env(env: Any) -> None:
    """Raise a UserError that names the fault, if an environment breaks the contract.

    `env` is anything that `train` takes as one.
    """
    start_jax()
    with jax.enable_x64(False):
        built, _ = build_env(env if isinstance(env, Mapping) else {"name": env})
        with jax.default_device(find_devices("auto", on_host=built.on_host)[0]):
            check_shapes(built)
            check_values(built)


def catalogue(name: str | None = None) -> dict[str, Any]:
    """Presets, environments, learners, methods and pretrained policies; or the options of one."""
    return reference.contents() if name is None else {"options": reference.options_of(name)}


def _settings(source: Source, overrides: tuple[str, ...], settings: Settings) -> Settings:
    if isinstance(source, str) and "=" in source and not Path(source).exists():
        return _settings(None, (source, *overrides), settings)
    base = read_source(source)
    if run := _run_behind(source):
        Run(run).refuse_own_code(base)
    return overlaid(overlaid(base, read_overrides(overrides)), settings)


def _run_behind(source: Source) -> Path | None:
    """The run, if `source` is one's folder or config."""
    if not isinstance(source, str | Path) or str(source) in presets():
        return None
    path = Path(source).parent if Path(source).name == "config.yaml" else Path(source)
    return path if RunFolder(path).holds_run() else None


def _folder(out: str | Path | None, source: Source, settings: Settings) -> RunFolder:
    return RunFolder(Path(out).expanduser() if out else _default_path(source, settings))


def _default_path(source: Source, settings: Settings) -> Path:
    if run := _run_behind(source):
        return run
    if isinstance(source, str | Path) and (str(source) in presets() or Path(source).exists()):
        return Path("runs", Path(source).resolve().stem)
    name = settings.get("env", {}).get("name")
    name = name if isinstance(name, str) else getattr(name, "__name__", type(name).__name__)
    return Path("runs", name.rpartition(":")[2].strip("<>"))
