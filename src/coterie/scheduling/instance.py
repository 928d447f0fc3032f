"""A problem: robots in species, and tasks that need their skills."""

import graphlib
import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from coterie.core.errors import UserError

USUAL_SPEED = 0.2
SKILL_TOLERANCE = 1e-9  # absolute, or relative where less than 1 is required

MOST_TASKS, MOST_ROBOTS, MOST_SKILLS, MOST_SPECIES = 20_000, 10_000, 1000, 10_000
MOST_SEATS = 5_000_000  # robots in coalitions, over all tasks


@dataclass(frozen=True, eq=False)
class Instance:
    """*Places* are the tasks and then the species' depots."""

    skills: tuple[str, ...]
    species: tuple[str, ...]
    counts: np.ndarray  # [species]
    speeds: np.ndarray
    abilities: np.ndarray  # [species, skills]
    tasks: tuple[str, ...]
    durations: np.ndarray  # [tasks]
    requires: np.ndarray  # [tasks, skills]
    releases: np.ndarray
    after: tuple[tuple[int, ...], ...]  # for each task, those that must end first
    places: np.ndarray  # [places, 2]; NaN where a table of distances stands in for them
    table: np.ndarray | None = None  # [places, places]
    ignored: tuple[str, ...] = ()  # the file's keys that mean nothing here

    @cached_property
    def robots(self) -> tuple[str, ...]:
        counted = zip(self.species, self.counts, strict=True)
        return tuple(f"{name}/{index}" for name, count in counted for index in range(count))

    @cached_property
    def species_of(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.species)), self.counts)

    @cached_property
    def enough(self) -> np.ndarray:
        """`requires`, less what rounding may take off a sum of fractions."""
        return self.requires - SKILL_TOLERANCE * np.minimum(self.requires, 1)

    @property
    def extensions(self) -> list[str]:
        """What it uses beyond the paper's problem."""
        used = {
            "after": any(self.after),
            "release": self.releases.any(),
            "distances": self.table is not None,
        }
        return [name for name, yes in used.items() if yes]

    def depot_of(self, robot: int) -> int:
        return len(self.tasks) + int(self.species_of[robot])

    def distance(self, a: int, b: int) -> float:
        return (
            math.dist(self.places[a], self.places[b])
            if self.table is None
            else float(self.table[a, b])
        )

    def distances_from(self, place: int) -> np.ndarray:
        if self.table is not None:
            return self.table[place]
        return np.hypot(*(self.places - self.places[place]).T)

    @cached_property
    def order(self) -> tuple[int, ...]:
        """The tasks, each after all that it waits for, and otherwise by how soon it can start."""
        try:
            order = list(graphlib.TopologicalSorter(dict(enumerate(self.after))).static_order())
        except graphlib.CycleError as error:
            cycle = [self.tasks[task] for task in reversed(error.args[1])]
            shown = cycle if len(cycle) <= 8 else [*cycle[:6], "...", cycle[-1]]
            raise UserError(
                f"`after` has a cycle: {' after '.join(shown)}. Remove one of these links."
            ) from None
        soonest = self.releases.tolist()
        for task in order:
            for earlier in self.after[task]:
                soonest[task] = max(soonest[task], soonest[earlier] + self.durations[earlier])
        return tuple(sorted(order, key=soonest.__getitem__))

    @cached_property
    def largest_coalitions(self) -> np.ndarray:
        """For each task, a bound on the robots that join when each brings something still short."""
        total = np.zeros(len(self.tasks), np.int64)
        for abilities, requires in zip(self.abilities.T, self.requires.T, strict=True):
            weakest_first = np.sort(np.repeat(abilities, self.counts * (abilities > 0)))
            total += (np.searchsorted(np.cumsum(weakest_first), requires) + 1) * (requires > 0)
        return np.clip(total, 1, max(self.counts.sum(), 1))

    @cached_property
    def typical_time(self) -> float:
        """Of one task and the journey to it. Solvers divide by it, so units make no difference."""
        tasks, pace = len(self.tasks), np.mean(1 / self.speeds[self.species_of])
        some = np.linspace(0, tasks - 1, min(tasks, 64), dtype=int)
        reached = np.r_[np.ones(tasks, bool), self.counts > 0]
        journey = np.mean([self.distances_from(task)[reached].mean() for task in some]) * pace
        return float(self.durations.mean() + journey) or 1.0

    def check_solvable(self) -> None:
        if self.tasks:
            _ = self.order
        totals = np.array([math.fsum(column) for column in self.abilities.T * self.counts])
        for task, skill in np.argwhere(totals < self.enough)[:1]:
            raise UserError(
                f"Task {self.tasks[task]} cannot be done: it needs "
                f"{self.requires[task, skill]:.10g} of the skill {self.skills[skill]}, but all the "
                f"robots together have {totals[skill]:.10g}.\n"
                "Add robots with that skill, or lower the requirement."
            )
        if (seats := self.largest_coalitions.sum()) > MOST_SEATS:
            raise UserError(
                f"The tasks' coalitions could hold {seats:,} robots in all; the limit is "
                f"{MOST_SEATS:,}. Split the instance, or group weak robots into stronger ones."
            )
