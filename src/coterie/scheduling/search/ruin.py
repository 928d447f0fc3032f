"""Choosing tasks to take out, so that their robots' time frees up in one neighbourhood."""

import numpy as np

from coterie.scheduling.search import routes
from coterie.scheduling.search.state import (
    Floats,
    Plan,
    Problem,
    Scratch,
    below,
    inlined,
    kernel,
    measure_from,
    uniform,
)

_MOST_WANTED, _LONGEST_STRETCH, _SKIPPED_SHARE = 9, 3, 0.1


@kernel
def ruin(problem: Problem, plan: Plan, scratch: Scratch, centre: int, deadline: float) -> int:
    """Remove tasks near `centre` in place and time, some with a stretch of one robot's route.

    They go to `scratch.chosen`, and their number is returned.
    """
    tasks, score = len(plan.order), scratch.score
    wanted = 1 + below(scratch, min(tasks, _MOST_WANTED))
    moment = plan.end[centre] if plan.size[centre] else uniform(scratch) * deadline
    haste, pace = uniform(scratch) ** 2, problem.pace[problem.species[0]]
    measure_from(problem, centre, scratch.row)
    for task in range(tasks):
        apart = scratch.row[task] * pace + haste * abs(plan.end[task] - moment)
        score[task] = apart if plan.size[task] else np.inf
    count, longest = 0, 1 + below(scratch, _LONGEST_STRETCH)
    while count < wanted:
        task = _least(score)
        if task < 0:
            break
        if uniform(scratch) < _SKIPPED_SHARE:
            score[task] = np.inf
            continue
        robot = plan.robot[problem.first_seat[task] + below(scratch, plan.size[task])]
        for _ in range(1 + below(scratch, longest)):
            seat = routes.seat_of(problem, plan, task, robot)
            neighbour = plan.next[seat] if uniform(scratch) < 0.5 else plan.last[seat]
            take_out(problem, plan, scratch, task)
            scratch.chosen[count], score[task] = task, np.inf
            count, task = count + 1, neighbour
            if task >= tasks:
                break
    return count


@kernel
def take_out(problem: Problem, plan: Plan, scratch: Scratch, task: int) -> None:
    """Also notes what its coalition was worth."""
    worth, first = 0.0, problem.first_seat[task]
    for seat in range(first, first + plan.size[task]):
        worth += scratch.price[problem.species[plan.robot[seat]]]
    scratch.weight[task] += 0.1 * (worth - scratch.weight[task])
    routes.remove(problem, plan, scratch, task)


@inlined
def _least(score: Floats) -> int:
    found, least = -1, np.inf
    for task in range(len(score)):
        if score[task] < least:
            found, least = task, score[task]
    return found
