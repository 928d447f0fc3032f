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
    keep_agents |= isinstance(env, Economy)  # new workers would need their curriculum again
    base = first.config.as_dict() | {"env": game, "horizon": None, "keep_every": None, "log": {}}
    base |= {"start_from": None, "method": {} if isinstance(env, Economy) else base["method"]}
    base = overlaid(base, _with_frozen_planner(run, env, keep_agents=keep_agents))
    base = overlaid(base, {"seeds": run.config.seeds, "eval.every": None})
    base = overlaid(base, {key: value for key, value in changes.items() if key not in axes})
    # The planner's weights are in each name, so that one that has trained on is tested anew.
    planner = weights_sha256(run.weights[0])[:8]
    points = [
        Point({key: x}, overlaid(base, {key: x})) for key, levels in axes.items() for x in levels
    ]
    return {f"{point.name}-{planner}": point for point in points}


def _with_frozen_planner(run: Run, env: Env, *, keep_agents: bool) -> Settings:
    method: Any = run.method
    planner = getattr(method, "planner", PLANNER)
    roles = env.roles.keys() if keep_agents else {planner}
    kept = [team for team in run.weights[0] if team.role_name in roles]
    plain_agents = {
        "frozen": [planner] * (planner in env.roles),
        "learners": {team.role_name: shape_of(team.learner) for team in kept},
        **({"share": method.share} if keep_agents else {}),
        **({} if isinstance(env, Economy) else {"adversarial": False, "meta_scale": 0}),
    }
    return {"method": plain_agents, "start_from": {team.role_name: run.reference for team in kept}}
