"""The runs that test a planner: it is frozen, and perturbed agents learn to respond."""

from collections.abc import Mapping
from typing import Any

from coterie.analysis.history import plain
from coterie.core.env import PLANNER, Env
from coterie.core.errors import UserError
from coterie.envs.building import build_env
from coterie.envs.economy.env import Economy
from coterie.learners.variants import shape_of
from coterie.methods.robust.method import Robust
from coterie.methods.solo import Solo
from coterie.runs.grids import SWEEP, Point
from coterie.runs.policy_files import weights_sha256
from coterie.runs.saved import Run
from coterie.runs.sources import Settings, overlaid


def stress_points(
    run: Run, first: Run, changes: Mapping[str, Any], *, keep_agents: bool
) -> dict[str, Point]:
    """By the name of its folder, a run for each level of each key that `changes` varies.

    All planners must meet the same kind of agents, so these learn as the `first` run's did.
    """
    run.refuse_own_code(run.config.as_dict())
    env, _ = build_env(run.config.env)
    if not isinstance(run.method, Solo if isinstance(env, Economy) else Robust):
        raise UserError(
            f"{run.reference} has no planner to test: it is not a run of method.name=robust."
        )
    axes = {
        key: value[SWEEP] if isinstance(value, Mapping) else [value]
        for key, value in changes.items()
        if (isinstance(value, Mapping) and SWEEP in value)
        or (key.removeprefix("env.") in env.perturbations and not isinstance(value, bool))
    }
    if not axes and not env.adaptation_tests():
        raise UserError("Say what to perturb, such as env.OPTION=0,0.5,1.")
    if not axes:
        option, levels = next(iter(env.adaptation_tests().values()))
        axes = {f"env.{option}": plain(levels)}
    unperturbed = {key: type(env).model_fields[key].default for key in env.perturbations}
    game, firsts = ({**each.config.env, **unperturbed} for each in (run, first))
    differing = [key for key in game | firsts if game.get(key) != firsts.get(key)]
    for key in (key for key in differing if key not in env.may_differ):
        raise UserError(
            f"{run.reference} has env.{key}={game.get(key)}, but {first.reference} has "
            f"{firsts.get(key)}. Test the planners of one game together."
        )
    # In the economy, new workers would need their curriculum again.
    agents = run if keep_agents else first if isinstance(env, Economy) else None
    base = first.config.as_dict() | {"env": game, "horizon": None, "keep_every": None, "log": {}}
    base |= {"start_from": None, "method": {} if isinstance(env, Economy) else base["method"]}
    base = overlaid(base, _with_frozen_planner(run, agents, env))
    base = overlaid(base, {"seeds": run.config.seeds, "eval.every": None})
    base = overlaid(base, {key: value for key, value in changes.items() if key not in axes})
    # The planner's weights are in each name, so that one that has trained on is tested anew.
    planner = weights_sha256(run.weights[0])[:8]
    points = [
        Point({key: x}, overlaid(base, {key: x})) for key, levels in axes.items() for x in levels
    ]
    return {f"{point.name}-{planner}": point for point in points}


def _with_frozen_planner(run: Run, agents: Run | None, env: Env) -> Settings:
    """`agents` is the run whose agents to start from, if any."""
    planner, learners, sources = getattr(run.method, "planner", PLANNER), {}, {}
    for role in env.roles:
        source = run if role == planner else agents
        for team in source.weights[0] if source else ():
            if source and team.role_name == role:
                learners[role], sources[role] = shape_of(team.learner), source.reference
    plain_agents = {
        "frozen": [planner] * (planner in env.roles),
        "learners": learners,
        **({"share": agents.config.method["share"]} if agents else {}),
        **({} if isinstance(env, Economy) else {"adversarial": False, "meta_scale": 0}),
    }
    return {"method": plain_agents, "start_from": sources}
