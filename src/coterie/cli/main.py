"""The `coterie` command."""

import contextlib
import json
import signal
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import App, CycloptsError, Parameter

import coterie
from coterie.cli import words
from coterie.cluster.launchers import launched_rank
from coterie.core.arguments import is_setting
from coterie.core.errors import SeveralRuns, UserError

app = App(
    name="coterie",
    help="Train groups of reinforcement-learning agents. Try: coterie train peers-room",
    help_format="plaintext",
    default_parameter=Parameter(negative=(), show_default=False),
    result_action="return_value",
    suppress_keyboard_interrupt=False,
)

Json = Annotated[bool, Parameter(name="--json", help="Print one JSON document and nothing else.")]
Bindings = Annotated[
    tuple[str, ...],
    Parameter(help="NAME=RUN, for a placeholder in a config of the original ERMAS."),
]
RayAddress = Annotated[
    str | None,
    Parameter(help="Train on the Ray cluster at HOST:PORT, or auto. It must share --out."),
]
Cpus = Annotated[
    int | None,
    Parameter(help="To reserve on Ray. By default 1 for each of many runs, or all for each host."),
]
Gpus = Annotated[
    int | None, Parameter(help="To reserve on Ray for each run or host. 1 if device=gpu.")
]


@app.command(name="list", sort_key=0)
def list_(name: str | None = None, /, *, as_json: Json = False) -> None:
    """Show presets, environments, learners and methods, or the options of one.

    Args:
        name: An environment, learner or method; `config` for the general options.
    """
    _answer(lambda: coterie.catalogue(name), words.catalogue, as_json)


@app.command(sort_key=1)
def train(
    source: str,
    /,
    *overrides: str,
    out: Path | None = None,
    bind: Bindings = (),
    ray: RayAddress = None,
    hosts: int | None = None,
    cpus: Cpus = None,
    gpus: Gpus = None,
    dry_run: bool = False,
    as_json: Json = False,
) -> None:
    """Train a preset or a YAML file. The same command resumes; a larger budget extends.

    Args:
        source: A preset, a YAML file, or a run folder to resume.
        overrides: Such as seeds=5 steps=1e6 method.members=4. See `coterie list config`.
        out: The run's folder. By default, runs/NAME.
        hosts: The processes to spread the run over. By default 1, or all under mpirun or srun.
        dry_run: Check and print the full config, and write nothing.
    """
    where: Any = {"out": out, "bind": _bound(bind)}
    if dry_run:
        return _answer(lambda: coterie.resolve(source, *overrides, **where), words.config, as_json)

    run: Any = None
    where |= {"ray": ray, "cpus": cpus, "gpus": gpus}
    rank = launched_rank(hosts) if ray is None else None

    def summary() -> dict[str, Any]:
        nonlocal run
        run = coterie.train(source, *overrides, hosts=hosts, **where)
        return run.summary

    try:
        if rank and rank.index:  # the first host speaks for all
            coterie.train(source, *overrides, hosts=hosts, **where)
        else:
            _answer(summary, lambda result: words.summary(result, run), as_json)
    except SeveralRuns:  # an override's commas are a list here, and not more runs
        if rank or hosts not in (None, 1):
            raise UserError(
                "This config stands for several runs, and hosts share one. "
                "Use `coterie sweep --ray ADDRESS`."
            ) from None
        where["overrides"] = overrides
        _answer_all(lambda: coterie.sweep(source, **where), words.sweep, as_json)
    return None


@app.command(name="eval", sort_key=2)
def evaluate(
    run: str,
    /,
    *overrides: str,
    against: Annotated[tuple[str, ...], Parameter(consume_multiple=True)] = (),
    as_json: Json = False,
) -> None:
    """Score a run's policies, or play them against opponents from both seats.

    Args:
        run: A run folder, optionally with @best, @final or @STEP.
        overrides: episodes=N, bouts=N, greedy=false, seed=N, or changes such as env.size=21.
            For skills: adapt=motor,gravity,friction,hurdles, or adapt=env.OPTION levels=1,2,3.
        against: Runs, pretrained:NAME, zero, random, or zoo .npz files.
    """
    # Settings may follow the opponents, and a folder's name may hold an equals sign.
    later = [word for word in against if is_setting(word)]
    opponents = [word for word in against if word not in later]
    if later and not opponents:
        raise UserError("--against needs an opponent: a run, zero, random, or a zoo .npz file.")
    _answer(
        lambda: coterie.evaluate(run, *overrides, *later, against=opponents), words.results, as_json
    )


@app.command(sort_key=2.5)
def audit(run: str, /, *overrides: str, as_json: Json = False) -> None:
    """Show what each agent of a multi-agent run could gain by deviating.

    Args:
        run: A run folder, optionally with @best, @final or @STEP.
        overrides: steps=N and episodes=N for deviators, exact=false, fresh=true, epsilon=E, or
            changes to env and learner.
    """
    _answer(lambda: coterie.audit(run, *overrides), words.audit, as_json)


@app.command(sort_key=6)
def sweep(
    source: str,
    /,
    *axes: str,
    out: Path | None = None,
    bind: Bindings = (),
    ray: RayAddress = None,
    cpus: Cpus = None,
    gpus: Gpus = None,
    dry_run: bool = False,
    as_json: Json = False,
) -> None:
    """Train every combination of some settings, and compare them. Finished runs are skipped.

    Args:
        source: A preset or a YAML file.
        axes: Such as method.epsilon=5,20 steps=1e6. One list goes in brackets: [64,64].
        out: The folder that holds the runs. By default, runs/NAME.
        dry_run: Check and print every run's config, and write nothing.
    """
    given: Any = {"out": out, "bind": _bound(bind), "dry_run": dry_run}
    given |= {"ray": ray, "cpus": cpus, "gpus": gpus}
    in_words = words.config if dry_run else words.sweep
    _answer_all(lambda: coterie.sweep(source, *axes, **given), in_words, as_json)


@app.command(sort_key=7)
def stress(
    *runs: str,
    out: Path = Path("runs/stress"),
    keep_agents: bool = False,
    ray: RayAddress = None,
    cpus: Cpus = None,
    gpus: Gpus = None,
    as_json: Json = False,
) -> None:
    """Freeze planners, train perturbed agents against them, and plot the planners' returns.

    Args:
        runs: Runs of robust or of the economy, then what to perturb and any overrides:
            env.perturb=0,0.5 steps=1e6.
        out: The folder for the new runs and the report. By default, runs/stress.
        keep_agents: Start the agents from each run's weights. Otherwise they are new, or in the
            economy the first run's.
    """
    given: Any = {"out": out, "keep_agents": keep_agents, "ray": ray, "cpus": cpus, "gpus": gpus}
    _answer_all(lambda: coterie.stress(*runs, **given), words.stress, as_json)


@app.command(sort_key=8)
def bench(*workloads: str, as_json: Json = False) -> None:
    """Time every method on this machine, and check it on a task with a known answer.

    Args:
        workloads: Methods, by default all; device=cpu or gpu; minutes=M, by default 10.
    """
    _answer_all(lambda: coterie.bench(*workloads), words.bench, as_json)


@app.command(sort_key=3)
def report(*runs: str, out: Path | None = None, as_json: Json = False) -> None:
    """Write the HTML report of a run, or compare several with the first.

    Args:
        runs: Run folders.
        out: By default report.html, which for one run goes in its folder.
    """
    _answer(lambda: coterie.report(*runs, out=out), words.comparison, as_json)


@app.command(sort_key=4)
def render(
    run: str,
    /,
    *overrides: str,
    against: str | None = None,
    schedule: Path | None = None,
    robots: Path | None = None,
    distances: Path | None = None,
    out: Path | None = None,
    as_json: Json = False,
) -> None:
    """Write a video of one episode, or of an allocation instance's schedule.

    Args:
        run: A run folder, optionally with @best, @final or @STEP; or an instance file.
        overrides: member=N, seed=N, episode=N, seconds=S, greedy=false, or changes to env.
        against: In a game for two, the opponent. By default the run plays itself.
        schedule: For an instance, the schedule to show. By default, one is found.
        robots: As for solve.
        distances: As for solve.
        out: A .gif or .mp4 file, or .json for a dense log of the economy. By default,
            episode.gif in the run's folder, or schedule.gif.
    """
    files: Any = {"schedule": schedule, "robots": robots, "distances": distances, "out": out}
    _answer(lambda: coterie.render(run, *overrides, against=against, **files), words.video, as_json)


@app.command(sort_key=4.5)
def export(run: str, /, *overrides: str, out: Path | None = None, as_json: Json = False) -> None:
    """Write one policy as an ONNX file, from raw observations to actions.

    Args:
        run: A run folder, optionally with @best, @final or @STEP.
        overrides: member=N, seed=N, mask=false, or for skills elite=CELL.
        out: An .onnx file. By default, policy.onnx in the run's folder.
    """
    _answer(lambda: coterie.export(run, *overrides, out=out), words.exported, as_json)


@app.command(sort_key=5)
def solve(
    instance: Path,
    /,
    *,
    robots: Path | None = None,
    distances: Path | None = None,
    method: Literal["auto", "policy", "search"] = "auto",
    seconds: float | None = None,
    iterations: float | None = None,
    seed: int = 0,
    workers: int | None = None,
    samples: int | None = None,
    policy: str | None = None,
    check: Path | None = None,
    out: Path | None = None,
    csv: Path | None = None,
    plot: Path | None = None,
    as_json: Json = False,
) -> None:
    """Share out tasks among robots, so that all are home early. Ctrl-C gives the best so far.

    Args:
        instance: A JSON file, or with --robots a CSV file of tasks.
        robots: A CSV file of species.
        distances: A CSV table of distances, in place of straight lines.
        method: auto is the search, unless --samples or --policy is given.
        seconds: The budget. By default 1 s for each 25 tasks, up to a minute.
        iterations: A budget that, with the seed, gives the same schedule every time.
        seed: For the random choices.
        workers: Searches run side by side. By default one for each core, or 2 with --iterations.
        samples: Take the best of this many schedules sampled from the policy, not its greedy one.
        policy: A run of allocate. By default, pretrained:allocate.
        check: Only check and score this schedule file.
        out: Write the schedule, as .json or .csv.
        csv: Write it as CSV as well.
        plot: Draw a Gantt chart and a route map, as .png, .svg or .pdf.
    """
    given = {name: value for name, value in locals().items() if name != "as_json"}
    _answer(lambda: coterie.solve(**given), words.schedule, as_json)


def _answer(verb: Callable[[], Any], in_words: Callable[[Any], str], as_json: bool) -> Any:
    with contextlib.redirect_stdout(sys.stderr):  # whatever a user's environment prints
        result = verb()
    print(json.dumps(result, indent=2) if as_json else in_words(result))
    return result


def _answer_all(verb: Callable[[], Any], in_words: Callable[[Any], str], as_json: bool) -> None:
    runs = _answer(verb, in_words, as_json)["runs"]
    if failed := [run for run in runs if run.get("status") == "failed"]:
        raise UserError(
            f"{len(failed)} of {len(runs)} runs failed. {failed[0]['run']}: {failed[0]['error']}"
        )


def _bound(bindings: Sequence[str]) -> dict[str, str]:
    pairs = [word.partition("=")[::2] for word in bindings]
    if not all(name and path for name, path in pairs):
        raise UserError("--bind takes NAME=PATH, such as --bind YOUR_EXPERIMENT_CKPTS=runs/mine.")
    return dict(pairs)


def run_command(arguments: Sequence[str]) -> int:
    """The exit code."""
    try:
        app(arguments, exit_on_error=False, print_error=False)
    except (UserError, CycloptsError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except BrokenPipeError:
        return 128 + 13
    except OSError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt as interrupt:
        print(str(interrupt) or "Interrupted.", file=sys.stderr)
        return 128 + getattr(interrupt, "signal_number", signal.SIGINT)
    return 0


def main() -> None:
    sys.path.append(str(Path.cwd()))  # so that `env.name=my_module:MyEnv` finds a file here
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    sys.exit(run_command(sys.argv[1:]))
