"""Linking and unlinking tasks, and keeping their earliest ends and tails true."""

from coterie.scheduling.search.state import Plan, Problem, Scratch, distance, inlined, kernel

EARLY, LATE = 1, 2  # a dirty task's end, or its tail, may be out of date


@inlined
def seat_of(problem: Problem, plan: Plan, node: int, robot: int) -> int:
    if node >= len(problem.requires):
        return problem.first_seat[len(problem.requires)] + robot
    seat = problem.first_seat[node]
    while plan.robot[seat] != robot:
        seat += 1
    return seat


@inlined
def _connect(
    problem: Problem, plan: Plan, robot: int, a: int, b: int, seat_a: int, seat_b: int
) -> float:
    leg = distance(problem, a, b) * problem.pace[problem.species[robot]]
    plan.next[seat_a], plan.last[seat_b] = b, a
    plan.leg[seat_a] = plan.last_leg[seat_b] = leg
    return leg


@kernel
def join(problem: Problem, plan: Plan, task: int, node: int, gap: int) -> None:
    """The robot in seat `gap` of `node` goes on to `task`."""
    robot, following, direct = plan.robot[gap], plan.next[gap], plan.leg[gap]
    seat = problem.first_seat[task] + plan.size[task]
    plan.robot[seat] = robot
    plan.size[task] += 1
    legs = _connect(problem, plan, robot, node, task, gap, seat)
    later = seat_of(problem, plan, following, robot)
    legs += _connect(problem, plan, robot, task, following, seat, later)
    plan.busy[problem.species[robot]] += legs - direct + problem.duration[task]


@kernel
def remove(problem: Problem, plan: Plan, scratch: Scratch, task: int) -> None:
    touch(problem, plan, scratch, task)
    for seat in range(problem.first_seat[task], problem.first_seat[task] + plan.size[task]):
        robot, a, b = plan.robot[seat], plan.last[seat], plan.next[seat]
        seat_a, seat_b = seat_of(problem, plan, a, robot), seat_of(problem, plan, b, robot)
        saved = plan.leg[seat] + plan.last_leg[seat] + problem.duration[task]
        plan.busy[problem.species[robot]] -= saved - _connect(
            problem, plan, robot, a, b, seat_a, seat_b
        )
    plan.size[task] = 0


@inlined
def touch(problem: Problem, plan: Plan, scratch: Scratch, task: int) -> None:
    """Mark a task whose coalition changes, and its neighbours on the routes."""
    scratch.dirty[task] = EARLY | LATE
    for seat in range(problem.first_seat[task], problem.first_seat[task] + plan.size[task]):
        scratch.dirty[plan.next[seat]] |= EARLY
        scratch.dirty[plan.last[seat]] |= LATE


@kernel
def retime(problem: Problem, plan: Plan, scratch: Scratch, first: int, last: int) -> None:
    """Ends from rank `first` onwards and tails from rank `last` back, where they are dirty."""
    dirty, end, tail = scratch.dirty, plan.end, plan.tail
    for rank in range(first, len(plan.order)):
        task = plan.order[rank]
        if dirty[task] & EARLY:
            dirty[task] &= ~EARLY
            start, seat = problem.release[task], problem.first_seat[task]
            for own in range(seat, seat + plan.size[task]):
                start = max(start, end[plan.last[own]] + plan.last_leg[own])
            for link in range(problem.first_before[task], problem.first_before[task + 1]):
                start = max(start, end[problem.before[link]])
            if start + problem.duration[task] != end[task]:
                end[task] = start + problem.duration[task]
                for own in range(seat, seat + plan.size[task]):
                    dirty[plan.next[own]] |= EARLY
                for link in range(problem.first_after[task], problem.first_after[task + 1]):
                    dirty[problem.after[link]] |= EARLY
    for rank in range(last, -1, -1):
        task = plan.order[rank]
        if dirty[task] & LATE:
            dirty[task] &= ~LATE
            rest, seat = 0.0, problem.first_seat[task]
            for own in range(seat, seat + plan.size[task]):
                rest = max(rest, plan.leg[own] + tail[plan.next[own]])
            for link in range(problem.first_after[task], problem.first_after[task + 1]):
                rest = max(rest, tail[problem.after[link]])
            if rest + problem.duration[task] != tail[task]:
                tail[task] = rest + problem.duration[task]
                for own in range(seat, seat + plan.size[task]):
                    dirty[plan.last[own]] |= LATE
                for link in range(problem.first_before[task], problem.first_before[task + 1]):
                    dirty[problem.before[link]] |= LATE


@inlined
def retime_all(problem: Problem, plan: Plan, scratch: Scratch) -> None:
    retime(problem, plan, scratch, 0, len(plan.order) - 1)


@inlined
def path_through(problem: Problem, plan: Plan, task: int) -> float:
    return plan.end[task] - problem.duration[task] + plan.tail[task]


@kernel
def makespan(problem: Problem, plan: Plan) -> float:
    longest = 0.0
    for task in range(len(plan.order)):
        longest = max(longest, path_through(problem, plan, task))
    return longest


@kernel
def move(plan: Plan, task: int, after: int) -> None:
    """Put a task next after the one that has rank `after` now; -1 puts it first."""
    rank = plan.rank[task]
    goal, step = (after, 1) if rank <= after else (after + 1, -1)
    for place in range(rank, goal, step):
        plan.order[place] = plan.order[place + step]
        plan.rank[plan.order[place]] = place
    plan.order[goal], plan.rank[task] = task, goal


@kernel
def sort_by_time(problem: Problem, plan: Plan, scratch: Scratch, lateness: float) -> None:
    """Order by a start between the earliest (0) and the latest (1), which hides few gaps."""
    key, order = scratch.score, plan.order
    for task in range(len(order)):
        start = plan.end[task] - problem.duration[task]
        key[task] = (1 - lateness) * start - lateness * plan.tail[task]
    for rank in range(1, len(order)):
        task, place = order[rank], rank
        # The margin keeps rounding from letting a task pass one that it follows.
        while place and key[order[place - 1]] > key[task] + 1e-6 * (1 + abs(key[task])):
            order[place] = order[place - 1]
            place -= 1
        order[place] = task
    for rank in range(len(order)):
        plan.rank[order[rank]] = rank
