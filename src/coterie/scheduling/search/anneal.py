"""The search's loop.

A plan always keeps the deadline, by leaving out tasks that do not fit. Annealing lowers the
price of the robots' time plus a charge for each task left out. Whenever none is, the plan is
the best so far, and the deadline moves up. This follows the fleet minimisation of Christiaens
and Vanden Berghe (2020), whose absence counters make a task dearer the longer it stays out.
"""

import numpy as np

from coterie.scheduling.search import routes
from coterie.scheduling.search.recreate import insert
from coterie.scheduling.search.ruin import ruin, take_out
from coterie.scheduling.search.state import (
    Floats,
    Plan,
    Problem,
    Scratch,
    below,
    copy,
    inlined,
    kernel,
    uniform,
)

# The entries of `standing`. The deadline is a stride below the best makespan.
BEST, ENOUGH, STRIDE, ITERATIONS_AT_STRIDE = range(4)
LONGEST_STRIDE, _USUAL_STRIDE, _SHORTEST_STRIDE = 0.03, 1e-3, 1e-6

_PRICE_POWER, _LEAST_PRICE = 6, 0.1
_IDLE_SHARE = 0.2  # of its price, for a robot's time spent waiting


@kernel
def anneal(
    problem: Problem,
    plan: Plan,
    kept: Plan,
    best: Plan,
    scratch: Scratch,
    standing: Floats,
    iterations: int,
    temperature: float,
) -> None:
    """`kept` is the plan last accepted, which `plan` equals between iterations."""
    tasks = len(plan.order)
    for done in range(iterations + 1):
        if not _count_missing(plan) and standing[BEST] > standing[ENOUGH]:
            _tighten(problem, plan, best, scratch, standing)
            copy(plan, kept)
        if done == iterations or standing[BEST] <= standing[ENOUGH]:
            return
        standing[ITERATIONS_AT_STRIDE] += 1
        if standing[ITERATIONS_AT_STRIDE] > 10 * tasks + 500:  # the stride may pass the optimum
            standing[STRIDE] = max(standing[STRIDE] / 4, _SHORTEST_STRIDE)
            standing[ITERATIONS_AT_STRIDE] = tasks
        _update_prices(problem, plan, scratch)
        allowance = -temperature * np.log(1 - uniform(scratch))
        if _improved(problem, plan, kept, scratch, _deadline(problem, standing), allowance):
            copy(plan, kept)
        else:
            copy(kept, plan)
        for task in range(tasks):
            absent = plan.size[task] == 0
            scratch.absence[task] += (0.1 * absent - 0.02 * scratch.absence[task]) / tasks


@inlined
def _improved(
    problem: Problem, plan: Plan, kept: Plan, scratch: Scratch, deadline: float, allowance: float
) -> bool:
    """Ruin and recreate once. True if the plan is whole, or at most `allowance` worse."""
    tasks, chosen = len(plan.order), scratch.chosen
    before, missing = _cost(problem, plan, scratch), _count_missing(plan)
    focused = missing and uniform(scratch) < 0.5
    centre = _missing_task(plan, below(scratch, missing)) if focused else below(scratch, tasks)
    count = ruin(problem, plan, scratch, centre, deadline)
    routes.retime_all(problem, plan, scratch)
    routes.sort_by_time(problem, plan, scratch, 0.3 + 0.4 * uniform(scratch))
    hope = allowance + 1.0  # of charges that shorter routes might yet make up for
    for task in range(tasks):
        if not kept.size[task] and (task == centre or uniform(scratch) * missing < 2):
            chosen[count], count = task, count + 1
            hope += _charge(problem, scratch, task)
    _shuffle(problem, scratch, count)
    waiting = 0.8 * uniform(scratch)
    for task in chosen[:count]:
        if not insert(problem, plan, scratch, task, deadline, waiting):
            hope -= _charge(problem, scratch, task)
            if hope < 0:
                return False
    return not _count_missing(plan) or _cost(problem, plan, scratch) < before + allowance


@kernel
def _tighten(problem: Problem, plan: Plan, best: Plan, scratch: Scratch, standing: Floats) -> None:
    """Keep a whole plan if it is the best, move the deadline up, and drop what is now late."""
    tasks, span = len(plan.order), routes.makespan(problem, plan)
    if span < standing[BEST]:
        standing[BEST] = span
        copy(plan, best)
    stride = standing[STRIDE] * (1.5 if standing[ITERATIONS_AT_STRIDE] < 0.2 * tasks else 0.5)
    standing[STRIDE] = min(max(stride, _USUAL_STRIDE), LONGEST_STRIDE)
    standing[ITERATIONS_AT_STRIDE] = 0
    while True:
        late, seen = -1, 0
        for task in range(tasks):
            if plan.size[task] and routes.path_through(problem, plan, task) > _deadline(
                problem, standing
            ):
                seen += 1
                late = task if below(scratch, seen) == 0 else late
        if late < 0:
            return
        take_out(problem, plan, scratch, late)
        routes.retime_all(problem, plan, scratch)


@inlined
def _deadline(problem: Problem, standing: Floats) -> float:
    movable = max(standing[BEST] - problem.last_release, min(standing[BEST], 1.0))
    return standing[BEST] - standing[STRIDE] * movable


@inlined
def _update_prices(problem: Problem, plan: Plan, scratch: Scratch) -> None:
    """The busier a species, the dearer its time. The dearest tends to 1."""
    busiest = 1e-12
    for species in range(len(problem.pace)):
        busiest = max(busiest, plan.busy[species] / problem.robots[species])
    for species in range(len(problem.pace)):
        load = plan.busy[species] / problem.robots[species] / busiest
        wanted = min(max(load**_PRICE_POWER, _LEAST_PRICE), 1.0)
        scratch.price[species] += 0.5 / len(plan.order) * (wanted - scratch.price[species])


@kernel
def _cost(problem: Problem, plan: Plan, scratch: Scratch) -> float:
    tasks, total = len(plan.order), 0.0
    for species in range(len(problem.pace)):
        total += (1 - _IDLE_SHARE) * scratch.price[species] * plan.busy[species]
    for robot in range(len(problem.species)):
        seat = problem.first_seat[tasks] + robot
        # Waiting for a release is nobody's fault.
        home = max(plan.end[plan.last[seat]] + plan.last_leg[seat], problem.last_release)
        total += _IDLE_SHARE * scratch.price[problem.species[robot]] * home
    for task in range(tasks):
        if not plan.size[task]:
            total += _charge(problem, scratch, task)
    return total


@inlined
def _charge(problem: Problem, scratch: Scratch, task: int) -> float:
    """For leaving a task out: more than its coalition's work and journeys would cost."""
    time = 1.6 * problem.duration[task] + 0.4
    return scratch.weight[task] * time * (1 + scratch.absence[task])


@inlined
def _shuffle(problem: Problem, scratch: Scratch, count: int) -> None:
    """Roughly the hardest first, and sometimes in any order."""
    chosen, score, noise = scratch.chosen, scratch.score, 3 * uniform(scratch)
    for rank in range(count):
        task, place = chosen[rank], rank
        score[task] = _charge(problem, scratch, task) * np.exp(noise * uniform(scratch))
        while place and score[chosen[place - 1]] < score[task]:
            chosen[place] = chosen[place - 1]
            place -= 1
        chosen[place] = task


@inlined
def _count_missing(plan: Plan) -> int:
    missing = 0
    for task in range(len(plan.order)):
        missing += plan.size[task] == 0
    return missing


@inlined
def _missing_task(plan: Plan, number: int) -> int:
    for task in range(len(plan.order)):
        number -= plan.size[task] == 0
        if number < 0:
            return task
    return 0
