"""The decision process: who chooses next, what it may choose, and what follows."""

from typing import Literal

import equinox as eqx
import jax.numpy as jnp
from jax import Array, lax

from coterie.core import trees
from coterie.envs.allocation.problem import Problem

Deadlock = Literal["safe", "cap", "none"]

NO_TASK = -1
_NOT_DUE = 1e9


class Floor(eqx.Module):
    """A task is *open* while it has members but is not covered; those members are *held*."""

    problem: Problem
    stage: Array
    unmet: Array  # [skills, tasks]
    gathered: Array  # [tasks]: the latest arrival so far, which is the start once it is covered
    task: Array  # [robots]: the latest that each chose
    position: Array  # [2, robots]: the place that each last chose
    arrival: Array
    free: Array  # when its latest task ends; while it is held, when the one before did
    held: Array
    parked: Array
    retired: Array
    queue: Array  # the order of asking in this event
    clock: Array
    decider: Array
    mask: Array  # [1 + tasks]: retiring, then each task
    over: Array
    waiting: Array  # summed over robots
    distance: Array
    makespan: Array

    @property
    def uncovered(self) -> Array:
        return (self.unmet > 0).any(0)

    @property
    def open(self) -> Array:
        return self.uncovered & (self.unmet != self.problem.requires).any(0)

    @property
    def ready(self) -> Array:
        return ~(self.held | self.parked | self.retired)


def opened(problem: Problem) -> Floor:
    """Before anybody has been asked."""
    by_robot, zero = jnp.zeros_like(problem.paces), jnp.zeros_like(problem.paces[0])
    nobody = by_robot > 0
    return Floor(
        problem=problem,
        stage=zero + 1,
        unmet=problem.requires,
        gathered=jnp.zeros_like(problem.durations),
        task=jnp.full(len(by_robot), NO_TASK, jnp.int32),
        position=problem.depots,
        arrival=by_robot,
        free=by_robot,
        held=nobody,
        parked=nobody,
        retired=problem.paces == 0,
        queue=by_robot + _NOT_DUE,
        clock=zero,
        decider=jnp.int32(0),
        mask=jnp.ones(1 + len(problem.durations), bool),
        over=jnp.bool(False),
        waiting=zero,
        distance=zero,
        makespan=zero,
    )


def chosen(floor: Floor, action: Array) -> Floor:
    """The decider retires (0), or joins task `action` - 1."""
    problem, robot, task, joins = floor.problem, floor.decider, action - 1, action > 0
    me, here = jnp.arange(len(floor.free)) == robot, jnp.arange(len(floor.gathered)) == task
    goal = jnp.where(joins, problem.places[:, task], problem.depots[:, robot])
    distance = jnp.hypot(*(goal - floor.position[:, robot]))
    arrival = floor.free[robot] + distance * problem.paces[robot]
    start = jnp.maximum(floor.gathered[task], arrival)
    covers = joins & jnp.all(floor.unmet[:, task] <= problem.skills[:, robot])
    tasks, arrivals = jnp.where(me, task, floor.task), jnp.where(me, arrival, floor.arrival)
    released = covers & (tasks == task)
    return trees.replace(
        floor,
        unmet=floor.unmet - here * problem.skills[:, robot, None],
        gathered=jnp.where(here, start, floor.gathered),
        task=tasks,
        position=jnp.where(me, goal[:, None], floor.position),
        arrival=arrivals,
        free=jnp.where(released, start + problem.durations[task], floor.free),
        held=(floor.held | (me & joins)) & ~released,
        parked=floor.parked & ~me,
        retired=floor.retired | (me & ~joins),
        queue=jnp.where(me, _NOT_DUE, floor.queue),
        waiting=floor.waiting + jnp.sum(jnp.where(released, start - arrivals, 0)),
        distance=floor.distance + distance,
        makespan=jnp.where(joins, floor.makespan, jnp.maximum(floor.makespan, arrival)),
    )


def asked(floor: Floor, ties: Array, deadlock: Deadlock, max_open: int) -> Floor:
    """With the next decider and its mask, or over. Robots free at once go by `ties`, in [0, 1)."""
    if deadlock == "safe":
        floor = _in_an_event(floor, ties)
        floor = trees.replace(floor, decider=jnp.int32(jnp.argmin(floor.queue)))
        return trees.replace(floor, mask=_safe_mask(floor), over=floor.retired.all())
    wanted = floor.uncovered
    if deadlock == "cap":
        wanted &= floor.open | (floor.open.sum() < max_open)
    needed = jnp.any((floor.unmet > 0) & wanted, 1)
    able = jnp.any((floor.problem.skills > 0) & needed[:, None], 0) | ~floor.uncovered.any()

    def skipped(floor: Floor) -> Floor:
        """Park the robots at the head of the queue that have nothing to choose."""
        idle = floor.queue < jnp.min(jnp.where(able, floor.queue, _NOT_DUE))
        queue = jnp.where(idle, _NOT_DUE, floor.queue)
        return trees.replace(floor, queue=queue, parked=floor.parked | idle)

    floor = lax.while_loop(
        lambda floor: (floor.queue.min() == _NOT_DUE) & floor.ready.any(),
        lambda floor: skipped(_in_an_event(floor, ties)),
        skipped(floor),
    )
    floor = trees.replace(floor, decider=jnp.int32(jnp.argmin(floor.queue)))
    own, others = _skills(floor, ~floor.retired)
    may_retire = jnp.all((floor.problem.requires <= others) | ~floor.uncovered)
    mask = jnp.append(may_retire, _useful(floor, own) & wanted)
    return trees.replace(floor, mask=mask, over=floor.queue.min() == _NOT_DUE)


def _in_an_event(floor: Floor, ties: Array) -> Floor:
    """Unless one is under way, begin the next: the robots that are free first, then the parked."""
    clock = jnp.min(jnp.where(floor.ready, floor.free, jnp.inf))
    queue = jnp.where(floor.parked, 1.0 + jnp.arange(len(ties)), _NOT_DUE)
    queue = jnp.where(floor.ready & (floor.free == clock), ties, queue)
    begins = (floor.queue.min() == _NOT_DUE) & floor.ready.any()
    clock, queue = trees.select(begins, (clock, queue), (floor.clock, floor.queue))
    return trees.replace(floor, clock=clock, queue=queue)


def _safe_mask(floor: Floor) -> Array:
    """Only what still lets every task be done, by the free robots and those that they can free."""
    own, spare = _skills(floor, ~(floor.held | floor.retired))
    members = jnp.where(floor.open, floor.problem.requires - floor.unmet, 0)

    def grown(known: tuple[Array, Array]) -> tuple[Array, Array]:
        within = jnp.all(floor.unmet <= known[0], 0)
        return spare + jnp.sum(members * within, 1, keepdims=True), known[0]

    spare = lax.while_loop(lambda x: jnp.any(x[0] != x[1]), grown, (spare, spare - 1))[0]
    feasible = jnp.all(floor.unmet <= spare + own, 0)
    return jnp.append(jnp.all(floor.unmet <= spare), _useful(floor, own) & feasible)


def _skills(floor: Floor, among: Array) -> tuple[Array, Array]:
    """`[skills, 1]`: the decider's, and the sum of the others' `among` these."""
    skills, others = floor.problem.skills, among & (jnp.arange(len(among)) != floor.decider)
    return skills[:, floor.decider, None], jnp.sum(skills * others, 1, keepdims=True)


def _useful(floor: Floor, own: Array) -> Array:
    return jnp.any((floor.unmet > 0) & (own > 0), 0)
