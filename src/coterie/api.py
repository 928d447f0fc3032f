"""The public verbs. The command only calls these."""

import functools
import os
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jax

from coterie.cluster.launchers import launched_rank
from coterie.cluster.on_ray import Where, watch_on_ray
from coterie.cluster.process import Job
from coterie.cluster.watching import watch_own
from coterie.core.devices import find_devices, start_jax
from coterie.core.env import Env
from coterie.core.errors import SeveralRuns, UserError
from coterie.core.options import parse
from coterie.envs.building import build_env, require_pettingzoo
from coterie.envs.check import check_shapes, check_values
from coterie.envs.frozen import AgainstFrozen
from coterie.runs import reference
from coterie.runs.adaptation import adaptation_tests, adapted, keep_adaptation
from coterie.runs.audit import AuditOptions, audit_run
from coterie.runs.evaluation import evaluator_for, final_results
from coterie.runs.files import explained_writes
from coterie.runs.folder import RunFolder
from coterie.runs.guests import Guests
from coterie.runs.hosts import ALONE, Hosts
from coterie.runs.launch import check_bound, default_folder, grid_of, resolved_runs, run_behind
from coterie.runs.loop import Callback, Training
from coterie.runs.orders import follow, leading
from coterie.runs.plan import make_plan
from coterie.runs.progress import ProgressBar, Reporter
from coterie.runs.reuse import EvalOptions, Film, RenderOptions, reopened
from coterie.runs.saved import Run
from coterie.runs.sources import Settings, Source, overlaid, read_overrides
from coterie.scheduling.drawing import check_drawable
from coterie.solving import Document, File, SolveOptions, find_schedule, open_instance

RunReference = str | Path | Run
Opponents = RunReference | Sequence[RunReference]

_USUAL_BOUTS = {"episodes": 200, "greedy": False}


def train(
    source: Source = None,
    *overrides: str,
    out: str | Path | None = None,
    bind: Mapping[str, str | Path] | None = None,
    callback: Callback | None = None,
    progress: bool = True,
    ray: str | None = None,
    hosts: int | None = None,
    cpus: int | None = None,
    gpus: int | None = None,
    **settings: Any,
) -> Run:
    """Train, or resume or extend the run that `out` holds.

    Args:
        source: A preset's name, a YAML file, a run folder, or a config as a dict.
        overrides: `key=value` texts, as on the command line.
        out: The run's folder. By default `runs/NAME`, or `source` if that is a run.
        bind: For a config of the original ERMAS code, the run that each placeholder means.
        callback: Gets each row of the metrics. Returning True ends the run there.
        progress: Show progress on standard error.
        ray: The address of a Ray cluster to train on. Its nodes must share `out`.
        hosts: The processes to spread over: by default 1, or all that mpirun or srun started.
        cpus: What each host reserves on Ray. By default, as many as each can have.
        gpus: Likewise. By default none, or 1 with `device="gpu"`.
        settings: Top-level keys, such as `steps=1e5` or `method={"members": 4}`. `env` may be an
            environment, its class, or a function that makes one.
    """
    where = Where.checked(ray=ray, hosts=hosts, cpus=cpus, gpus=gpus)
    grid = grid_of(source, [read_overrides(overrides), settings], bind)
    if len(grid.points) > 1:
        raise SeveralRuns(f"This config stands for {len(grid.points)} runs. Use coterie.sweep.")
    check_bound(grid, ProgressBar(shown=progress))
    merged = grid.points[0].settings
    folder = _folder(out, source, merged)
    rank = launched_rank(where.hosts) if where.ray is None else None
    with ProgressBar(shown=progress) as bar:
        if where.ray is None and rank is None:
            return _train_here(merged, folder, ALONE, bar, callback)
        anywhere = RunFolder(folder.path.absolute())
        work = functools.partial(_take_part, merged, anywhere)
        job = Job.of(work, anywhere.path, has_callback=callback is not None)
        if rank:
            watch_own(job, rank, bar, callback)
        else:
            watch_on_ray(job, where, bar, callback, needs_gpu=merged.get("device") == "gpu")
    return Run(folder.path)


def resolve(
    source: Source = None,
    *overrides: str,
    out: str | Path | None = None,
    bind: Mapping[str, str | Path] | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """The full config that `train` would run, after all its checks. Writes nothing.

    Given `out`, or a run as `source`, it also checks that the run there can be continued.
    A grid, or a config of the original ERMAS code, gives `{"runs": [a config for each]}`.
    """
    grid = grid_of(source, [read_overrides(overrides), settings], bind)
    if grid.points[1:] or grid.remarks:
        return resolved_runs(grid)
    merged = grid.points[0].settings
    folder = _folder(out, source, merged) if out or run_behind(source) else None
    with jax.enable_x64(False):
        return make_plan(merged, folder).setup.config.as_dict()


def load(run: RunReference) -> Run:
    """Open `FOLDER`, `FOLDER@best`, `FOLDER@final`, `FOLDER@STEP` or `pretrained:NAME`."""
    return run if isinstance(run, Run) else Run(run)


def evaluate(
    run: RunReference, *overrides: str, against: Opponents = (), **settings: Any
) -> dict[str, Any]:
    """Score a run's policies: `{"final": [one result for each seed]}`.

    In a game for two, `against` names opponents: runs, `zero`, `random`, or zoo `.npz` files.
    The settings are `episodes` or `bouts`, `greedy`, `seed`, `device`, and changes to `env`.
    For skills, `adapt` names tests and `levels` the values to try.
    """
    run, names = load(run), _names(against)
    changes = {**read_overrides(overrides), **settings}
    usual = _USUAL_BOUTS if names else {"episodes": 10} if changes.get("adapt") else {}
    with jax.enable_x64(False):
        env, options = reopened(run, EvalOptions, changes, usual)
        options = options.model_copy(update={"episodes": options.bouts or options.episodes})
        (teams, step), seeds = run.weights, run.config.seed_numbers
        first = seeds[0] if options.seed is None else options.seed
        devices = find_devices(options.device, on_host=env.on_host)
        guests, tests = (
            Guests(env, run.folder, begun=not names),
            adaptation_tests(run, env, options),
        )
        opponents = {name: guests.side(name) for name in names or run.method.rivals()}

        def results(more: Mapping[str, Any]) -> list[dict[str, Any]]:
            world = (
                reopened(run, EvalOptions, overlaid(overlaid({}, changes), {"env": more}), usual)[0]
                if more
                else env
            )
            numbers = range(first, first + len(seeds))
            return evaluator_for(run.method, world, options, numbers, devices, opponents)(
                teams, step
            )

        histories = [[row for row in rows if row["step"] <= step] for rows in run.histories]
        finals = final_results(run.method, seeds, results({}), histories)
        bar, beside = ProgressBar(shown=True), overlaid({}, changes).get("env", {})
        for name, test in tests.items():
            bar.note(f"Trying {name} at {len(test[1])} level{'s' * (len(test[1]) > 1)}.")
            keep_adaptation(run, name, beside, by_seed := adapted(*test, results))
            for final, own in zip(finals, by_seed, strict=True):
                final.setdefault("adaptation", {})[name] = own
        return {"final": finals}


def audit(
    run: RunReference, *overrides: str, progress: bool = True, **settings: Any
) -> dict[str, Any]:
    """What each agent could gain by deviating alone: `{"final": [one result for each seed]}`.

    A gain is exact in a small finite game. Elsewhere it is a trained deviator's, and so only a
    lower bound. The settings are `steps`, `episodes`, `exact`, `fresh`, `epsilon`, `greedy`,
    `seed`, `device`, and changes to `env` and `learner`.
    """
    run, changes = load(run), {**read_overrides(overrides), **settings}
    with jax.enable_x64(False), ProgressBar(shown=progress) as bar:
        return {"final": audit_run(run, *reopened(run, AuditOptions, changes, _USUAL_BOUTS), bar)}


def report(*runs: RunReference, out: str | Path | None = None) -> dict[str, Any]:
    """Write the HTML report of one run or several, and return their scores and differences.

    By default one run's report goes in its folder, and a comparison to `report.html`. One run's
    also shows those that its `log.beside` names.
    """
    from coterie.reporting.comparison import with_companions
    from coterie.reporting.page import write_report  # Matplotlib is slow to import

    if not runs:
        raise UserError("Name at least one run to report on.")
    opened = [load(run) for run in runs]
    for run in opened:
        if run.which != "final":
            raise UserError(f"{run.reference}: a report covers a whole run. Drop @{run.which}.")
    home = opened[0].output_folder if len(runs) == 1 else Path()
    path = Path(out or RunFolder(home).report).expanduser()
    if path.suffix.lower() not in (".html", ".htm"):
        raise UserError(f"--out {path}: a report's name must end in .html.")
    return write_report(opened if opened[1:] else with_companions(opened[0]), path)


def render(
    run: RunReference | Mapping[str, Any],
    *overrides: str,
    against: RunReference | None = None,
    schedule: Document | None = None,
    robots: File | None = None,
    distances: File | None = None,
    out: str | Path | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """Write a GIF or MP4 of one episode, by default to `episode.gif` in the run's folder.

    In a game for two, `against` names an opponent, which takes seat 1 if it can.
    The settings are `member`, `seed`, `episode`, `seconds`, `greedy`, and changes to `env`.
    For the economy, a `.json` file gets a dense log.

    Given an allocation instance in place of a run, as `solve` takes one, it animates `schedule`,
    or else the one that `solve` finds, in `seconds` of video.
    """
    changes = {**read_overrides(overrides), **settings}
    if (
        isinstance(run, Mapping)
        or schedule
        or robots
        or Path(run).suffix.lower() in (".json", ".csv")
    ):
        if against:
            raise UserError("--against is for a run in a game for two, not for an instance.")
        path = Path(out or "schedule.gif").expanduser()
        return _render_schedule((run, robots, distances), schedule, changes, path)
    from coterie.reporting.rendering import render_episode

    run = load(run)
    path = Path(out or run.output_folder / "episode.gif").expanduser()
    with jax.enable_x64(False):
        env, options = reopened(run, RenderOptions, changes, _USUAL_BOUTS if against else {})
        return render_episode(run, env, options, os.fspath(against) if against else None, path)


def check_env(env: Any) -> None:
    """Raise a UserError that names the fault, if an environment breaks the contract.

    `env` is anything that `train` takes as one.
    """
    with jax.enable_x64(False):
        built = _checked_env(env, {})
        with jax.default_device(find_devices("auto", on_host=built.on_host)[0]):
            check_values(built)


def to_gymnasium(
    env: Any,
    *,
    against: RunReference | None = None,
    seat: int | None = None,
    render_mode: str | None = None,
    **options: Any,
) -> Any:
    """One of our environments, by name or as `train` takes it, as a `gymnasium.Env`.

    A game for two needs an opponent, `against`. Where the seats are alike, each bout draws one
    unless `seat` is given; otherwise the agent takes the first that the opponent leaves.
    """
    from coterie.envs.to_gymnasium import AsGymnasium

    with jax.enable_x64(False):
        built = _checked_env(env, options)
        if against is not None:
            built = AgainstFrozen.facing(built, Guests(built).side(os.fspath(against)), seat)
        elif seat is not None:
            raise UserError("seat is for a game for two. Name an opponent too, as against=...")
        elif (agents := sum(role.agents for role in built.roles.values())) > 1:
            raise UserError(
                f"Gymnasium has one agent, and this environment has {agents}. Use to_pettingzoo, "
                'or in a game for two name an opponent, such as against="random".'
            )
    return AsGymnasium(built, render_mode)


def to_pettingzoo(
    env: Any, *, parallel: bool = True, render_mode: str | None = None, **options: Any
) -> Any:
    """One of our environments as a PettingZoo `ParallelEnv`, or else an `AECEnv`."""
    require_pettingzoo()
    from pettingzoo.utils import parallel_to_aec

    from coterie.envs.to_pettingzoo import AsPettingZoo

    with jax.enable_x64(False):
        made = AsPettingZoo(_checked_env(env, options), render_mode)
    return made if parallel else parallel_to_aec(made)


def catalogue(name: str | None = None) -> dict[str, Any]:
    """Presets, environments, learners, methods and pretrained policies; or the options of one."""
    return reference.contents() if name is None else {"options": reference.options_of(name)}


def _take_part(
    settings: Settings, folder: RunFolder, hosts: Hosts, bar: Reporter, callback: Callback | None
) -> None:
    if hosts.first:
        _train_here(settings, folder, hosts, bar, callback)
    else:
        follow(settings, folder, hosts)


def _train_here(
    settings: Settings, folder: RunFolder, hosts: Hosts, bar: Reporter, callback: Callback | None
) -> Run:
    started = time.perf_counter()
    with jax.enable_x64(False), explained_writes(folder.path):
        # A new run is checked before its folder is made; an old one is read under its lock.
        early = None if folder.holds_run() else make_plan(settings, folder, hosts)
        with folder.locked(), leading(hosts):
            plan = early if early and not folder.holds_run() else make_plan(settings, folder, hosts)
            Training(plan, folder, bar, callback, started).run()
            run = Run(folder.path, method=plan.setup.method)
            if run.config.log.report:
                report(run)
    return run


def _checked_env(env: Any, options: Settings) -> Env:
    start_jax()
    built, _ = build_env({**(env if isinstance(env, Mapping) else {"name": env}), **options})
    check_shapes(built)
    return built


def _names(opponents: Opponents) -> list[str]:
    several = [opponents] if isinstance(opponents, RunReference) else opponents
    return [os.fspath(opponent) for opponent in several]


def _folder(out: str | Path | None, source: Source, settings: Settings) -> RunFolder:
    return RunFolder(Path(out).expanduser() if out else default_folder(source, settings))


def _render_schedule(
    files: tuple[Any, ...], schedule: Document | None, changes: Settings, path: Path
) -> dict[str, Any]:
    from coterie.reporting.video import check_video_path, write_schedule_video

    check_video_path(path)
    seconds, instance = parse(Film, changes).seconds, open_instance(*files)
    check_drawable(instance)
    return write_schedule_video(find_schedule(instance, SolveOptions(), schedule)[0], path, seconds)
