"""Giving a task a coalition: at the ends of routes for a first plan, or in their gaps."""

import numpy as np

from coterie.scheduling.search import routes
from coterie.scheduling.search.state import (
    Floats,
    Ints,
    Plan,
    Problem,
    Scratch,
    inlined,
    kernel,
    measure_from,
    uniform,
)

ARRIVAL, LATEST, COST, PRICE = range(4)
NODE, SEAT, SPECIES, LOW, HIGH = range(5)

_PRICE_NOISE = 0.1
_SPARE_GAPS = 6  # kept of each species, beyond the most that a coalition can use
_MOST_ANCHORS = 32  # tried, on average


@kernel
def append_all(problem: Problem, plan: Plan, scratch: Scratch) -> None:
    """Take the tasks in their order, each with the robots that can be there soonest."""
    tasks, times, places = len(plan.order), scratch.gap_times, scratch.gap_places
    for task in plan.order:
        measure_from(problem, task, scratch.row)
        for robot in range(len(problem.species)):
            node, species = plan.last[problem.first_seat[tasks] + robot], problem.species[robot]
            seat = routes.seat_of(problem, plan, node, robot)
            arrival = plan.end[node] + scratch.row[node] * problem.pace[species]
            _note_gap(scratch, robot, arrival, np.inf, arrival, 0.0, node, seat, species, -1, tasks)
        soonest = np.inf
        for robot in range(len(problem.species)):
            soonest = min(soonest, times[robot, ARRIVAL])
        for robot in range(len(problem.species)):
            times[robot, COST] += 1.0 - soonest
        size, _ = _cover(problem, scratch, task, -1, len(problem.species), 0.0, np.inf)
        for gap in scratch.team[0, : abs(size)]:
            routes.join(problem, plan, task, places[gap, NODE], places[gap, SEAT])
        routes.touch(problem, plan, scratch, task)
        routes.retime(problem, plan, scratch, plan.rank[task], -1)
        scratch.weight[task] = abs(size)
    for task in range(tasks):
        scratch.dirty[task] = routes.EARLY | routes.LATE
    routes.retime_all(problem, plan, scratch)


@kernel
def insert(
    problem: Problem,
    plan: Plan,
    scratch: Scratch,
    task: int,
    deadline: float,
    waiting: float,
) -> bool:
    """The cheapest coalition found that keeps the deadline. `waiting` prices its members' waits."""
    gaps = _find_gaps(problem, plan, scratch, task, deadline)
    times, places, team = scratch.gap_times, scratch.gap_places, scratch.team
    least, size = np.inf, 0
    for anchor in range(gaps):  # the member that arrives last
        if times[anchor, COST] < least and uniform(scratch) * gaps < _MOST_ANCHORS:
            found, cost = _cover(problem, scratch, task, anchor, gaps, waiting, least)
            if found > 0 and cost < least:
                least, size = cost, found
                for member in range(size):
                    team[1, member] = team[0, member]
    if not size:
        return False
    after = -1
    for gap in team[1, :size]:
        routes.join(problem, plan, task, places[gap, NODE], places[gap, SEAT])
        after = max(after, places[gap, LOW])
    routes.move(plan, task, after)
    routes.touch(problem, plan, scratch, task)
    routes.retime(problem, plan, scratch, plan.rank[task], plan.rank[task])
    return True


@inlined
def _find_gaps(problem: Problem, plan: Plan, scratch: Scratch, task: int, deadline: float) -> int:
    """Where one useful robot could fit the task in. Only the cheapest of each species are kept."""
    tasks, duration, row = len(plan.order), problem.duration[task], scratch.row
    earliest, latest, low, high = problem.release[task], deadline - duration, -1, tasks
    for link in range(problem.first_before[task], problem.first_before[task + 1]):
        other = problem.before[link]
        earliest, low = max(earliest, plan.end[other]), max(low, plan.rank[other])
    for link in range(problem.first_after[task], problem.first_after[task + 1]):
        other = problem.after[link]
        latest = min(latest, deadline - plan.tail[other] - duration)
        high = min(high, plan.rank[other])
    for species in range(len(problem.pace)):
        scratch.use[species] = _useful(
            problem.skills[species], problem.requires[task], problem.requires[task]
        )
    measure_from(problem, task, row)
    count, room = 0, deadline - duration
    for node in range(len(row)):
        free, first = plan.end[node], problem.first_seat[node]
        for seat in range(first, first + plan.size[node]):
            following = plan.next[seat]
            leave = room - plan.tail[following]
            if leave < free:
                continue
            species = problem.species[plan.robot[seat]]
            there, back = row[node] * problem.pace[species], row[following] * problem.pace[species]
            if free + there > leave - back or not scratch.use[species]:
                continue
            arrival, last_start = max(free + there, earliest), min(leave - back, latest)
            before = max(low, plan.rank[node])
            beyond = min(high, plan.rank[following]) if following < tasks else high
            if arrival <= last_start and before < beyond:
                price = scratch.price[species] * (1 + _PRICE_NOISE * uniform(scratch))
                cost = price * (there + back - plan.leg[seat] + duration + 1e-3)
                _note_gap(
                    scratch,
                    count,
                    arrival,
                    last_start,
                    cost,
                    price,
                    node,
                    seat,
                    species,
                    before,
                    beyond,
                )
                count += 1
    seats = problem.first_seat[task + 1] - problem.first_seat[task]
    return _thinned(scratch, count, _SPARE_GAPS + seats)


@inlined
def _thinned(scratch: Scratch, count: int, most: int) -> int:
    """Keep at most `most` gaps of each species, mostly its cheaper ones."""
    times, places, crowd = scratch.gap_times, scratch.gap_places, scratch.crowd
    while count > most:
        for species in range(len(crowd)):
            crowd[species, 0] = crowd[species, 1] = 0.0
        for gap in range(count):
            crowd[places[gap, SPECIES], 0] += 1
            crowd[places[gap, SPECIES], 1] += times[gap, COST]
        kept, crowded = 0, False
        for gap in range(count):
            number, total = crowd[places[gap, SPECIES], 0], crowd[places[gap, SPECIES], 1]
            crowded |= number > most
            if number <= most or uniform(scratch) < (
                0.9 if times[gap, COST] * number < total else 0.3
            ):
                for column in range(4):
                    times[kept, column] = times[gap, column]
                for column in range(5):
                    places[kept, column] = places[gap, column]
                kept += 1
        count = kept
        if not crowded:
            break
    return count


@inlined
def _cover(
    problem: Problem,
    scratch: Scratch,
    task: int,
    anchor: int,
    gaps: int,
    waiting: float,
    limit: float,
) -> tuple[int, float]:
    """Fill `team[0]` greedily with gaps that fit the anchor's arrival and each other's ranks.

    Gives its size, negative if something is still short, and its cost. Two gaps of one robot
    never fit each other, since their ranks do not overlap.
    """
    times, places, team = scratch.gap_times, scratch.gap_places, scratch.team[0]
    need, requires = scratch.need, problem.requires[task]
    for skill in range(len(need)):
        need[skill] = requires[skill]
    start = times[anchor, ARRIVAL] if anchor >= 0 else np.inf
    size, cost, low, high, gap = 0, 0.0, -1, 2**30, anchor
    seats = problem.first_seat[task + 1] - problem.first_seat[task]
    while True:
        if gap >= 0:
            team[size] = gap
            size += 1
            cost += _gap_cost(times, gap, start, waiting)
            low, high = max(low, places[gap, LOW]), min(high, places[gap, HIGH])
            short = False
            for skill in range(len(need)):
                need[skill] -= problem.skills[places[gap, SPECIES], skill]
                short |= need[skill] > 0
            if not short:
                return _without_surplus(problem, scratch, size, cost, start, waiting)
            if size == seats or cost > limit:
                return -size, cost
        for species in range(len(problem.pace)):
            scratch.use[species] = _useful(problem.skills[species], need, requires)
        gap, best_cost, best_use = -1, 1.0, 0.0
        for other in range(gaps):
            if times[other, ARRIVAL] <= start <= times[other, LATEST]:
                own, use = (
                    _gap_cost(times, other, start, waiting),
                    scratch.use[places[other, SPECIES]],
                )
                fits = places[other, LOW] < high and places[other, HIGH] > low
                if (
                    use
                    and own * best_use < best_cost * use
                    and fits
                    and not _holds(team, size, other)
                ):
                    gap, best_cost, best_use = other, own, use
        if gap < 0:
            return -size, cost


@inlined
def _without_surplus(
    problem: Problem, scratch: Scratch, size: int, cost: float, start: float, waiting: float
) -> tuple[int, float]:
    team, need = scratch.team[0], scratch.need
    for member in range(size - 2, -1, -1):
        own = problem.skills[scratch.gap_places[team[member], SPECIES]]
        spare = True
        for skill in range(len(need)):
            spare &= need[skill] + own[skill] <= 0
        if spare:
            for skill in range(len(need)):
                need[skill] += own[skill]
            cost -= _gap_cost(scratch.gap_times, team[member], start, waiting)
            size -= 1
            team[member] = team[size]
    return size, cost


@inlined
def _useful(skills: Floats, need: Floats, requires: Floats) -> float:
    """How many robots' worth of what is still needed these skills meet."""
    total = 0.0
    for skill in range(len(need)):
        if need[skill] > 0:
            total += min(skills[skill], need[skill])
    return total


@inlined
def _gap_cost(times: Floats, gap: int, start: float, waiting: float) -> float:
    wait = start - times[gap, ARRIVAL] if waiting else 0.0
    return times[gap, COST] + waiting * times[gap, PRICE] * wait


@inlined
def _holds(team: Ints, size: int, gap: int) -> bool:
    held = False
    for member in range(size):
        held |= team[member] == gap
    return held


@inlined
def _note_gap(
    scratch: Scratch,
    gap: int,
    arrival: float,
    latest: float,
    cost: float,
    price: float,
    node: int,
    seat: int,
    species: int,
    low: int,
    high: int,
) -> None:
    times, places = scratch.gap_times[gap], scratch.gap_places[gap]
    times[ARRIVAL], times[LATEST], times[COST], times[PRICE] = arrival, latest, cost, price
    places[NODE], places[SEAT], places[SPECIES], places[LOW], places[HIGH] = (
        node,
        seat,
        species,
        low,
        high,
    )
