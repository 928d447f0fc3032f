"""What each agent of a saved run could gain by deviating alone."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any

import jax
import numpy as np
from pydantic import Field

from coterie.analysis import equilibria
from coterie.analysis.history import Row, known_mean, plain
from coterie.analysis.intervals import estimate, mean_weights
from coterie.core import trees
from coterie.core.devices import find_devices
from coterie.core.env import Env, seat_numbers
from coterie.core.errors import UserError
from coterie.core.options import Count, Device, Index, NonNegative, Seed, Steps
from coterie.envs.finite import FiniteGame
from coterie.envs.mechanisms.one_shot import OneShot
from coterie.methods import exact
from coterie.methods.probe import Probe
from coterie.methods.team import Team, as_trained
from coterie.runs.config import Scoring
from coterie.runs.errands import run_errand
from coterie.runs.progress import ProgressBar
from coterie.runs.saved import Run

_USUAL_STEPS, _FEWEST_ROUNDS = 200_000, 50


class AuditOptions(Scoring):
    episodes: Annotated[Count, Field(ge=2, le=100_000)] = 200
    """Episodes on which a deviator is compared with its agent."""
    steps: Steps | None = None
    """Steps that each deviator trains for. By default 200,000, or 50 rounds if that is more."""
    member: Index = 0
    """In self-play, a member of the lineage to audit."""
    exact: bool = True
    """Use dynamic programming where the game allows it."""
    fresh: bool = False
    """Start deviators from new weights. Otherwise each starts as a copy of its agent."""
    learner: Mapping[str, Any] = {}
    """Changes to the run's learner, for deviators."""
    epsilon: NonNegative | None = None
    """The regret allowed in a one-shot game's worst case. By default the run's, or else 0."""
    seed: Seed | None = None
    """Use other random draws."""
    device: Device = "auto"
    """Where to train deviators."""


def audit_run(run: Run, env: Env, options: AuditOptions, bar: ProgressBar) -> list[Row]:
    """One result for each seed."""
    method, seeds = run.method, run.config.seed_numbers
    if sum(role.agents for role in env.roles.values()) < 2:
        raise UserError(f"{run.reference} has one agent in its world; an audit needs several.")
    if None in method.pair(run.weights[0], 0):
        raise UserError(f"{run.reference} plays only one seat. Audit the run that it exploits.")
    if options.epsilon is not None and not isinstance(env, OneShot):
        raise UserError(
            "epsilon is for the worst case of a one-shot game, which this is not. Drop it."
        )
    run.member(options.member)
    env = as_trained(env, run.teams_of(None))
    seats = [(name, seat) for name in method.deviating(env) for seat in seat_numbers(env)[name]]
    solvable = exact.is_solvable(env, method.seated(env, run.teams_of(None)))
    played = _strategies(run, env, options) if solvable else None
    if played and options.exact:
        by_seed = _exact(env, played, [seat for _, seat in seats])
    else:
        by_seed = _learned(run, env, options, bar)
    results = []
    for index, (seed, (overall, agents)) in enumerate(zip(seeds, by_seed, strict=True)):
        each = zip(seats, agents, strict=True)
        result = {
            "seed": seed,
            **overall,
            "exact": bool(played and options.exact),
            "regret": [agent["gain"] for agent in agents],
            "agents": [{"role": name, "seat": seat, **agent} for (name, seat), agent in each],
        }
        if played and isinstance(env, OneShot):
            epsilon = getattr(method, "epsilon", 0) if options.epsilon is None else options.epsilon
            result |= _certified(env, played[-1][index, :, 0], max(epsilon or 0.0, 0.0))
        results.append(plain(result))
    return results


def _strategies(run: Run, game: Any, options: AuditOptions) -> list[np.ndarray]:
    def of_seed(teams: Sequence[Team]) -> Any:
        return exact.strategies(
            game, run.method.seated(game, teams, options.member), greedy=options.greedy
        )

    return jax.device_get(jax.jit(jax.vmap(of_seed))(run.weights[0]))


def _exact(game: Any, played: list[np.ndarray], seats: list[int]) -> list[tuple[Any, list[Row]]]:
    assert isinstance(game, FiniteGame)
    solve, results = jax.jit(lambda played: exact.exact_gains(game, played, seats)), []
    for seed in range(len(played[0])):
        with jax.enable_x64(True):
            returns, regrets = jax.device_get(solve(trees.take(played, seed)))
        agents = [
            {"return": returns[seat], "gain": gain, "low": gain, "high": gain, "exact": True}
            for seat, gain in zip(seats, regrets, strict=True)
        ]
        others = dict(zip(["planner_return"], np.delete(returns, seats), strict=False))
        results.append(({"return": np.mean(returns[seats]), **others}, agents))
    return results


def _learned(
    run: Run, env: Env, options: AuditOptions, bar: ProgressBar
) -> list[tuple[Any, list[Row]]]:
    probe = Probe(
        run.method,
        env,
        run.teams_of(None),
        options.learner,
        options.episodes,
        member=options.member,
        greedy=options.greedy,
        fresh=options.fresh,
    )
    first = run.config.seed if options.seed is None else options.seed
    seeds, devices = (
        range(first, first + run.config.seeds),
        find_devices(options.device, on_host=env.on_host),
    )
    steps = options.steps or max(_USUAL_STEPS, _FEWEST_ROUNDS * probe.round_steps)
    state = run_errand(probe, run.weights[0], seeds, devices, steps, bar)

    def agent(own: np.ndarray, deviated: np.ndarray) -> Row:
        gains = (deviated - own)[np.isfinite(deviated - own)]
        gain = estimate(gains if gains.size else [np.nan], mean_weights)
        return {
            "return": known_mean(own),
            "gain": gain.value,
            "low": gain.low,
            "high": gain.high,
            "exact": False,
        }

    return [
        ({"return": known_mean(own[:, 0])}, [agent(*pair) for pair in own]) for own in state.returns
    ]


def _certified(game: OneShot, chances: np.ndarray, epsilon: float) -> Row:
    form = game.felt_form
    pure = np.eye(len(chances))
    return {
        "epsilon": epsilon,
        "planner_choice": chances,
        "nominal": equilibria.nominal(form, chances.astype(float)),
        "worst_case": equilibria.worst_case(form, chances.astype(float), epsilon),
        "worst_case_by_choice": [equilibria.worst_case(form, only, epsilon) for only in pure],
    }
