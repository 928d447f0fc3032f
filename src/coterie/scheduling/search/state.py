"""What the compiled search reads and changes.

*Nodes* are the tasks and then one depot for each species. A *seat* is one robot's place in a
node's coalition; each node owns a stretch of seats. Routes are linked through the seats, so the
gap after any seat is a place where its robot could take on another task.
"""

from typing import Any, NamedTuple, TypeAlias

import numba
import numpy as np

Floats: TypeAlias = np.ndarray
Ints: TypeAlias = np.ndarray

# Reference counting costs more than the work in these small loops, and nothing here allocates.
kernel: Any = numba.njit(cache=True, nogil=True, error_model="numpy", _nrt=False)
inlined: Any = numba.njit(cache=True, nogil=True, error_model="numpy", _nrt=False, forceinline=True)


class Problem(NamedTuple):
    """Times are in units of a typical task with its journey."""

    x: Floats  # [nodes]
    y: Floats
    table: Floats  # [nodes, nodes] distances, or empty for straight lines
    duration: Floats  # [nodes]
    release: Floats
    last_release: float
    requires: Floats  # [tasks, skills], less the tolerance
    skills: Floats  # [species, skills]
    pace: Floats  # [species]: time for a unit of distance
    robots: Floats  # [species]: how many
    species: Ints  # [robots]
    first_seat: Ints  # [nodes + 1]
    first_before: Ints  # [tasks + 1], into `before`: the tasks that must end first
    before: Ints
    first_after: Ints
    after: Ints


class Plan(NamedTuple):
    """Views into two flat arrays, so that a plan is saved and restored by two copies.

    A task with no coalition keeps its place in the order, and so do the tasks that wait for it.
    """

    floats: Floats
    ints: Ints
    end: Floats  # [nodes]: the earliest; 0 for a depot
    tail: Floats  # [nodes]: the least time from its start until everybody is home
    leg: Floats  # [seats]: travel time to the next node
    last_leg: Floats  # [seats]: from the node before
    busy: Floats  # [species]: travel and work
    size: Ints  # [nodes]: seats in use
    order: Ints  # [tasks]: every route and precedence runs forwards in it, so none can deadlock
    rank: Ints  # [nodes]: the place in `order`
    robot: Ints  # [seats]
    next: Ints  # [seats]: the node
    last: Ints


class Scratch(NamedTuple):
    random: Ints  # the generator's state
    dirty: Ints  # [nodes]
    row: Floats  # [nodes]: distances from one task
    score: Floats  # [tasks]
    chosen: Ints  # [tasks]
    price: Floats  # [species]: what a unit of its time is worth
    need: Floats  # [skills]
    use: Floats  # [species]: how much of one task's needs it meets
    crowd: Floats  # [species, 2]: its number of gaps, and their total cost
    team: Ints  # [2, most seats]: the gaps of a coalition being tried, and of the best
    gap_times: Floats  # [gaps, 4]: arrival, latest start, cost, price
    gap_places: Ints  # [gaps, 5]: node, seat, species, and the ranks on either side
    weight: Floats  # [tasks]: the cost of leaving each out
    absence: Floats  # [tasks]: how much more that costs for having been left out


def blank_plan(problem: Problem) -> Plan:
    tasks, nodes, seats = len(problem.requires), len(problem.x), int(problem.first_seat[-1])
    float_sizes = [nodes, nodes, seats, seats, len(problem.pace)]
    int_sizes = [nodes, tasks, nodes, seats, seats, seats]
    floats, ints = np.zeros(sum(float_sizes)), np.zeros(sum(int_sizes), np.int32)
    plan = Plan(
        floats,
        ints,
        *np.split(floats, np.cumsum(float_sizes[:-1])),
        *np.split(ints, np.cumsum(int_sizes[:-1])),
    )
    depots = slice(problem.first_seat[tasks], None)
    plan.size[tasks:], plan.rank[tasks:] = problem.robots, -1
    plan.robot[depots] = np.arange(len(problem.species))
    plan.next[depots] = plan.last[depots] = tasks + problem.species
    return plan


def blank_scratch(problem: Problem, seed: np.random.SeedSequence) -> Scratch:
    (tasks, skills), nodes, species = problem.requires.shape, len(problem.x), len(problem.pace)
    gaps, largest = int(problem.first_seat[-1]), int(np.diff(problem.first_seat)[:tasks].max())
    return Scratch(
        random=seed.generate_state(1, np.uint64) | np.uint64(1),
        dirty=np.zeros(nodes, np.int32),
        row=np.zeros(nodes),
        score=np.zeros(tasks),
        chosen=np.zeros(tasks, np.int32),
        price=np.ones(species),
        need=np.zeros(skills),
        use=np.zeros(species),
        crowd=np.zeros((species, 2)),
        team=np.zeros((2, largest), np.int32),
        gap_times=np.zeros((gaps, 4)),
        gap_places=np.zeros((gaps, 5), np.int32),
        weight=np.zeros(tasks),
        absence=np.zeros(tasks),
    )


@inlined
def uniform(scratch: Scratch) -> float:
    """Marsaglia's xorshift, scrambled as in Vigna (2016). Each thread has its own state."""
    state = scratch.random[0]
    state ^= state >> np.uint64(12)
    state ^= state << np.uint64(25)
    state ^= state >> np.uint64(27)
    scratch.random[0] = state
    return ((state * np.uint64(0x2545F4914F6CDD1D)) >> np.uint64(11)) * 2.0**-53


@inlined
def below(scratch: Scratch, count: int) -> int:
    return int(uniform(scratch) * count)


@inlined
def distance(problem: Problem, a: int, b: int) -> float:
    if len(problem.table):
        return problem.table[a, b]
    return np.sqrt((problem.x[a] - problem.x[b]) ** 2 + (problem.y[a] - problem.y[b]) ** 2)


@inlined
def measure_from(problem: Problem, node: int, row: Floats) -> None:
    if len(problem.table):
        for other in range(len(row)):
            row[other] = problem.table[node, other]
    else:
        x, y = problem.x[node], problem.y[node]
        for other in range(len(row)):
            row[other] = np.sqrt((problem.x[other] - x) ** 2 + (problem.y[other] - y) ** 2)


@inlined
def copy(source: Plan, target: Plan) -> None:
    for index in range(len(source.floats)):
        target.floats[index] = source.floats[index]
    for index in range(len(source.ints)):
        target.ints[index] = source.ints[index]
