"""Putting a saved run's policies back in an environment, to score or draw them."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from coterie.core.env import Env
from coterie.core.errors import UserError
from coterie.core.options import (
    Count,
    Device,
    Index,
    Listed,
    Options,
    Positive,
    Seed,
    SomeOptions,
    described,
    parse,
)
from coterie.core.yaml_text import parse_yaml
from coterie.envs.building import build_env
from coterie.envs.check import check_shapes
from coterie.runs.config import Scoring
from coterie.runs.guests import Guests
from coterie.runs.saved import Run
from coterie.runs.sources import overlaid


def _levels(given: Any) -> Any:
    values = parse_yaml(f"[{given}]", "levels") if isinstance(given, str) else described(given)
    return values if isinstance(values, list) else [values]


class EvalOptions(Scoring):
    seed: Seed | None = None
    """Play other episodes than the run's own last evaluation did."""
    device: Device = "auto"
    """Where to evaluate."""
    bouts: Annotated[Count, Field(le=100_000)] | None = None
    """Another name for `episodes`: how many to play against each opponent."""
    adapt: Annotated[tuple[str, ...], Listed] = ()
    """Tests on which to choose among skills: the environment's own, `all`, or `env.OPTION`."""
    levels: Annotated[tuple[Any, ...], Field(max_length=1000), BeforeValidator(_levels)] = ()
    """The values to try, in place of a test's usual ones."""


class Film(Options):
    seconds: Annotated[Positive, Field(le=600)] = 10.0
    """The longest video to make."""


class RenderOptions(Film):
    member: Index | None = None
    """Whose episode to draw. By default the first's, or all skills side by side."""
    seed: Seed | None = None
    """Which of the run's seeds. By default, the first."""
    episode: Seed = 0
    """Another number plays another episode."""
    greedy: bool = True
    """Take the most likely action. Otherwise, sample."""


def reopened(
    run: Run, kind: type[SomeOptions], changes: Mapping[str, Any], usual: Mapping[str, Any]
) -> tuple[Env, SomeOptions]:
    """The run's environment with any `env` changes, and the other changes as options.

    Options that are not given come from `usual`, or else from the run's `eval` section.
    """
    teams, _ = run.weights
    settings = overlaid({"env": dict(run.config.env)}, changes)
    section, nested = settings.pop("env"), settings.pop("eval", {})
    defaults = {**dict(run.config.eval), **usual}
    inherited = {key: value for key, value in defaults.items() if key in kind.model_fields}
    options = parse(
        kind, {**inherited, **(nested if isinstance(nested, Mapping) else {}), **settings}
    )
    run.refuse_own_code(section["name"])
    env = build_env(section)[0].for_device(getattr(options, "device", "cpu"))  # videos use the CPU
    check_shapes(env)
    env.check_legacy(teams[0].legacy or {})
    env = run.method.prepared(env, Guests(env, run.folder, begun=True))
    played, partial = {team.role_name for team in teams}, None in run.method.pair(teams, 0)
    if not (played <= env.roles.keys() if partial else played == env.roles.keys()):
        raise UserError(f"env: it has the roles {list(env.roles)}, which are not this run's.")
    for team in teams:
        ours, theirs = team.role, env.roles[team.role_name]
        if not team.learner.fits(ours, theirs):
            raise UserError(
                f"env: its spaces are {theirs.observation} and {theirs.action}, but the policy "
                f"was trained on {ours.observation} and {ours.action}."
            )
        if theirs.agents != ours.agents and len(team.members) > 1:
            raise UserError(
                f"env: this run has one policy for each of {ours.agents} agents, "
                f"not {theirs.agents}."
            )
    return env, options
