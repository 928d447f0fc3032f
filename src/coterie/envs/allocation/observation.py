"""The floor, as the deciding robot sees it."""

import jax.numpy as jnp
from jax import Array

from coterie.envs.allocation.rules import NO_TASK, Floor
from coterie.nets.allocation.sight import Robots, Tasks, packed


def observation(floor: Floor) -> dict[str, Array]:
    return packed(_tasks(floor), _robots(floor))


def _tasks(floor: Floor) -> Tasks:
    problem, robot = floor.problem, floor.decider

    def with_depot(depot: float, values: Array) -> Array:
        return jnp.concatenate([jnp.full((*values.shape[:-1], 1), depot), values], -1)

    places = jnp.hstack([problem.depots[:, robot, None], problem.places])
    offset, unit = floor.position[:, robot, None] - places, problem.unit[:, None]
    return Tasks(
        unmet=with_depot(0, floor.unmet / unit),
        requires=with_depot(-1, problem.requires / unit),
        duration=with_depot(0, problem.durations),
        travel=jnp.sqrt(offset[0] ** 2 + offset[1] ** 2) * problem.paces[robot],
        offset=offset,
        covered=with_depot(1, ~floor.uncovered),
        present=with_depot(1, problem.requires.any(0)),
        gathered=with_depot(0, jnp.where(floor.open, floor.gathered - floor.clock, 0)),
    )


def _robots(floor: Floor) -> Robots:
    problem, now, engaged = floor.problem, floor.clock, floor.task != NO_TASK
    start = jnp.where(floor.held, jnp.inf, floor.gathered[floor.task])
    work = jnp.where(floor.held, problem.durations[floor.task], jnp.maximum(floor.free - now, 0))
    return Robots(
        skills=problem.skills / problem.unit[:, None],
        travel_left=engaged * jnp.maximum(floor.arrival - now, 0),
        work_left=engaged * work,
        waited=(engaged & (now < start)) * jnp.maximum(now - floor.arrival, 0),
        offset=floor.position[:, floor.decider, None] - floor.position,
        working=engaged & (start <= now) & (now < floor.free),
        present=problem.paces > 0,
        deciding=jnp.arange(len(engaged)) == floor.decider,
        held=floor.held,
        retired=floor.retired & (problem.paces > 0),
        pace=problem.paces,
    )
