"""Routes, checked against every rule and timed in float64."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from coterie.core.errors import UserError
from coterie.scheduling.document import fields_of, index_in, list_at
from coterie.scheduling.instance import Instance

Routes = Sequence[Sequence[int]]  # each robot's tasks


@dataclass(frozen=True, eq=False)
class Schedule:
    instance: Instance
    routes: Routes
    coalitions: list[list[int]]
    starts: list[float]
    arrivals: list[list[float]]  # for each robot: at each of its tasks, and then at home
    distance: float

    @property
    def makespan(self) -> float:
        return max((times[-1] for times in self.arrivals), default=0.0)

    @property
    def ends(self) -> list[float]:
        return (self.starts + self.instance.durations).tolist()

    def metrics(self) -> dict[str, float]:
        instance, tasks = self.instance, max(len(self.starts), 1)
        waits = [
            self.starts[task] - arrival
            for route, times in zip(self.routes, self.arrivals, strict=True)
            for task, arrival in zip(route, times, strict=False)
        ]
        brought = instance.abilities.sum(1)[instance.species_of]
        shares = [brought[team].sum() for team in self.coalitions] / instance.requires.sum(1)
        return {
            "mean_start": math.fsum(self.starts) / tasks,
            "waiting": math.fsum(waits) / max(len(self.routes), 1),
            "distance": self.distance,
            "skill_ratio": float(shares.sum() / tasks),
        }

    def document(self) -> dict[str, Any]:
        robots, tasks = self.instance.robots, self.instance.tasks
        timetable = zip(tasks, self.starts, self.ends, self.coalitions, strict=True)
        return {
            "routes": {
                robot: [tasks[task] for task in route]
                for robot, route in zip(robots, self.routes, strict=True)
            },
            "tasks": {
                task: {"start": start, "end": end, "coalition": [robots[robot] for robot in team]}
                for task, start, end, team in timetable
            },
        }


def read_routes(instance: Instance, document: Any) -> Routes:
    """From the plain data of a schedule file. A robot that is left out stays home."""
    robots, tasks = (
        {name: i for i, name in enumerate(x)} for x in (instance.robots, instance.tasks)
    )
    routes: list[list[int]] = [[] for _ in robots]
    for name, route in fields_of(
        fields_of(document, "the schedule").get("routes"), "routes"
    ).items():
        where = f"the route of {name}"
        visits = [index_in(tasks, task, where, "task") for task in list_at(route, where)]
        routes[index_in(robots, name, "routes", "robot")] = visits
    return routes


def timed(instance: Instance, routes: Routes) -> Schedule:
    """Every task as early as it can start. Raises a UserError that names the first broken rule."""
    coalitions = _coalitions(instance, routes)
    durations, starts = instance.durations.tolist(), instance.releases.tolist()
    speeds = instance.speeds[instance.species_of].tolist()
    awaited = [
        len(team) + len(earlier) for team, earlier in zip(coalitions, instance.after, strict=True)
    ]
    later: list[list[int]] = [[] for _ in starts]
    for task, earlier in enumerate(instance.after):
        for other in earlier:
            later[other].append(task)
    arrivals: list[list[float]] = [[] for _ in routes]
    legs, ready = [], []

    def reach(task: int, time: float) -> None:
        starts[task], awaited[task] = max(starts[task], time), awaited[task] - 1
        if not awaited[task]:
            ready.append(task)

    def set_off(robot: int, place: int, time: float) -> None:
        route, done = routes[robot], len(arrivals[robot])
        goal = route[done] if done < len(route) else instance.depot_of(robot)
        legs.append(instance.distance(place, goal))
        arrivals[robot].append(time + legs[-1] / speeds[robot])
        if done < len(route):
            reach(goal, arrivals[robot][-1])

    for robot in range(len(routes)):
        set_off(robot, instance.depot_of(robot), 0.0)
    while ready:
        task = ready.pop()
        for robot in coalitions[task]:
            set_off(robot, task, starts[task] + durations[task])
        for other in later[task]:
            reach(other, starts[task] + durations[task])
    if any(awaited):
        held = [
            route[len(times) - 1] if len(times) <= len(route) else -1
            for route, times in zip(routes, arrivals, strict=True)
        ]
        raise UserError(_cycle(instance, coalitions, held, awaited))
    return Schedule(instance, routes, coalitions, starts, arrivals, math.fsum(legs))


def _coalitions(instance: Instance, routes: Routes) -> list[list[int]]:
    coalitions: list[list[int]] = [[] for _ in instance.tasks]
    for robot, route in enumerate(routes):
        for task in route:
            if coalitions[task][-1:] == [robot]:
                raise UserError(
                    f"{instance.robots[robot]} visits {instance.tasks[task]} more than once."
                )
            coalitions[task].append(robot)
    for task, team in enumerate(coalitions):
        brought = instance.abilities[instance.species_of[team]]
        for skill in np.flatnonzero(instance.requires[task]):
            if (total := math.fsum(brought[:, skill])) < instance.enough[task, skill]:
                raise UserError(
                    f"Task {instance.tasks[task]} needs {instance.requires[task, skill]:.10g} of "
                    f"the skill {instance.skills[skill]}, but its robots bring {total:.10g}."
                )
    return coalitions


def _cycle(instance: Instance, coalitions: Routes, held: list[int], awaited: list[int]) -> str:
    waits: dict[int, str] = {}
    task, names = next(task for task, count in enumerate(awaited) if count), instance.tasks
    while task not in waits:
        absent = next((robot for robot in coalitions[task] if held[robot] != task), None)
        if absent is None:
            cause = next(other for other in instance.after[task] if awaited[other])
            waits[task] = f"{names[task]} comes after {names[cause]}"
        else:
            cause = held[absent]
            waits[task] = (
                f"{names[task]} waits for {instance.robots[absent]}, which is at {names[cause]}"
            )
        task = cause
    cycle = list(waits.values())[list(waits).index(task) :]
    shown = "; ".join(cycle[:6]) + "; ..." * (len(cycle) > 6)
    return f"The routes wait on each other in a cycle: {shown}."
