"""A trained allocation policy at work on the user's instance, for `solve`."""

import contextlib
import functools
import time
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from coterie.core import trees
from coterie.core.devices import seed_key
from coterie.core.errors import UserError
from coterie.envs.allocation.env import Allocation
from coterie.envs.allocation.problem import Problem, as_problem
from coterie.learners.reinforce import Reinforce
from coterie.methods.dispatcher import play_instance
from coterie.methods.team import Team
from coterie.nets.allocation.policy import Scorer
from coterie.nets.allocation.sight import skills_in
from coterie.scheduling.instance import Instance
from coterie.scheduling.schedule import Routes, timed

_MOST_PAIRS_AT_ONCE = 500_000  # of a task and a robot, over the samples of one batch


class Sized(Allocation):
    """For instances that are passed in, of up to these sizes."""

    padded: tuple[int, int, int]
    decisions: int

    @property
    def sizes(self) -> tuple[int, int, int]:
        return self.padded

    @property
    def most_steps(self) -> int:
        return self.decisions


def dispatch(
    instance: Instance, team: Team, samples: int | None, seed: int, seconds: float | None
) -> tuple[Routes, dict[str, Any]]:
    """Greedily, or the best of `samples`, of which `seconds` or Ctrl-C may cut the number."""
    for wary in (False, True):  # rounding may pass a coalition that falls short by a millionth
        routes, about = _dispatch(instance, team, samples, seed, seconds, wary)
        with contextlib.suppress(UserError):
            return timed(instance, routes).routes, about
    raise UserError("A skill's amounts differ too much in size for a policy. Use --method auto.")


def _dispatch(
    instance: Instance,
    team: Team,
    samples: int | None,
    seed: int,
    seconds: float | None,
    wary: bool,
) -> tuple[Routes, dict[str, Any]]:
    env, wanted = _env_for(instance, team, order="random" if samples else "number"), samples or 1
    (_, tasks, robots), paper = env.sizes, getattr(team.learner, "network", "") == "paper"
    batches = -(-wanted * tasks * (robots + tasks * paper) // _MOST_PAIRS_AT_ONCE)
    at_once = -(-wanted // batches)

    found, interrupted = [], False
    with jax.enable_x64(False):
        given = (
            trees.take(team.networks.policy.actor, 0),
            as_problem(instance, *env.sizes, wary=wary),
            np.uint32(seed),
        )
        play = _best_of_batch.lower(
            env, team.learner, at_once, not samples, *given, np.zeros(2, np.int32)
        ).compile()
        started = time.perf_counter()
        try:
            for first in range(0, wanted, at_once):
                found.append(jax.device_get(play(*given, np.array([first, wanted], np.int32))))
                if seconds and time.perf_counter() - started > seconds:
                    break
        except KeyboardInterrupt:
            if not (interrupted := bool(found)):
                raise
    _, length, log = min(found, key=lambda batch: batch[0])
    routes: list[list[int]] = [[] for _ in instance.robots]
    for robot, action in log[:length].tolist():
        if action:
            routes[robot].append(action - 1)
    about = {"samples": min(len(found) * at_once, samples or 0), "interrupted": interrupted}
    return routes, {"method": "policy", **about, "policy_seconds": time.perf_counter() - started}


@functools.partial(jax.jit, static_argnums=(0, 1, 2, 3))
def _best_of_batch(
    env: Sized,
    learner: Reinforce,
    size: int,
    greedy: bool,
    scorer: Scorer,
    problem: Problem,
    seed: Array,
    numbers: Array,
) -> Any:
    """The makespan, length and choices of the best among the samples `range(*numbers)`."""
    order_key, key = jax.random.split(jax.random.fold_in(seed_key(seed), numbers[0]))
    plays, log = play_instance(
        env,
        learner,
        scorer,
        env.opened(problem, order_key),
        jax.random.split(key, size),
        greedy=greedy,
        keep=lambda floor, decision: jnp.stack([floor.decider, decision.action]),
    )
    makespans = plays.episode.state.makespan
    best = jnp.argmin(jnp.where(numbers[0] + jnp.arange(size) < numbers[1], makespans, jnp.inf))
    return makespans[best], plays.episode.length[best], log[:, best]


def _env_for(instance: Instance, team: Team, order: Any) -> Sized:
    def rounded(count: int) -> int:
        """Up by at most an eighth, so that similar instances share a compiled program."""
        step = max(4, 2 ** (count.bit_length() - 4))
        return -(-count // step) * step

    if not isinstance(team.learner, Reinforce):
        raise UserError("--policy needs a run of method.name=allocate.")
    skills, trained = len(instance.skills), skills_in(team.role.observation.template())
    if team.learner.network == "paper" and skills > trained:
        raise UserError(f"This policy knows {trained} skills, but the instance has {skills}.")
    sizes = (max(skills, trained), rounded(len(instance.tasks)), rounded(len(instance.robots)))
    decisions = len(instance.robots) + int(instance.largest_coalitions.sum())
    decisions += int(np.count_nonzero(instance.requires))  # wary rounding may take one robot more
    env = Sized(padded=sizes, decisions=2 ** max(decisions, 255).bit_length(), order=order)
    _ = env.roles  # refuses sizes past the limits
    return env
