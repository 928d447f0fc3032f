"""A schedule's Gantt chart beside its route map."""

import warnings
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from coterie.core.colours import COLOURS
from coterie.core.files import atomically
from coterie.reporting.figures import STYLE, shortened
from coterie.scheduling.schedule import Schedule

_MOST_LABELLED_TASKS, _MOST_LABELLED_ROBOTS = 60, 40
_TRAVEL, _WAITING = "#d4d4cf", "#f4c7c3"


def write_plot(schedule: Schedule, path: Path) -> None:
    mapped = not np.isnan(schedule.instance.places).any()
    # A viewer of an SVG has its own fonts, and elsewhere a missing letter shows as a box.
    with mpl.rc_context(STYLE), warnings.catch_warnings(action="ignore", category=UserWarning):
        figure = Figure(figsize=(15 if mapped else 9.5, 6.5), layout="constrained")
        panels = figure.subplots(1, 1 + mapped, squeeze=False, width_ratios=(3, 2)[: 1 + mapped])[0]
        _gantt(panels[0], schedule)
        if mapped:
            _map(panels[1], schedule)
        with atomically(path) as scratch:
            figure.savefig(scratch, format=path.suffix[1:].lower(), dpi=110)


def _gantt(axes: Any, schedule: Schedule) -> None:
    instance, ends, bars, colours = schedule.instance, schedule.ends, [], []
    labelled = (
        len(instance.tasks) <= _MOST_LABELLED_TASKS
        and len(instance.robots) <= _MOST_LABELLED_ROBOTS
    )

    def bar(row: int, start: float, end: float, half: float, colour: str) -> None:
        bars.append(
            [(start, row - half), (end, row - half), (end, row + half), (start, row + half)]
        )
        colours.append(colour)

    for row, (route, arrivals) in enumerate(zip(schedule.routes, schedule.arrivals, strict=True)):
        bar(row, 0, arrivals[-1], 0.1, _TRAVEL)
        for task, arrival in zip(route, arrivals, strict=False):
            start, end = schedule.starts[task], ends[task]
            bar(row, arrival, start, 0.25, _WAITING)
            bar(row, start, end, 0.4, _colour(instance.species_of[row]))
            room = int(110 * (end - start) / (schedule.makespan or 1))
            if labelled and room >= min(len(instance.tasks[task]), 4):
                name = shortened(instance.tasks[task], room)
                axes.text(
                    (start + end) / 2, row, name, ha="center", va="center", size=8, color="white"
                )
    axes.add_collection(
        PolyCollection(bars, facecolors=colours, edgecolors="white", linewidths=0.4 * labelled)
    )
    rows = range(0, len(instance.robots), -(-len(instance.robots) // _MOST_LABELLED_ROBOTS) or 1)
    axes.set_yticks(rows, [shortened(instance.robots[row], 24) for row in rows], size=9)
    axes.axvline(schedule.makespan, color="#333333", linestyle=":")
    axes.set(
        xlim=(0, 1.02 * schedule.makespan or 1), ylim=(max(len(instance.robots), 1) - 0.4, -0.6)
    )
    axes.set_xlabel("time")
    axes.set_title(f"Makespan {schedule.makespan:.6g}", loc="left")
    keys = [Patch(color=_TRAVEL, label="travelling"), Patch(color=_WAITING, label="waiting")]
    axes.legend(handles=keys, loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False)


def _map(axes: Any, schedule: Schedule) -> None:
    instance, tasks = schedule.instance, len(schedule.starts)
    places, few = instance.places, tasks <= _MOST_LABELLED_TASKS
    tours = [
        places[[instance.depot_of(robot), *route, instance.depot_of(robot)]]
        for robot, route in enumerate(schedule.routes)
    ]
    colours = [_colour(species) for species in instance.species_of]
    axes.add_collection(
        LineCollection(tours, colors=colours, linewidths=1.3 if few else 0.4, alpha=0.6)
    )
    axes.scatter(
        *places[:tasks].T, s=30 if few else 4, color="white", edgecolors="#333333", zorder=3
    )
    depots = [_colour(species) for species in range(len(instance.species))]
    axes.scatter(*places[tasks:].T, s=110, marker="s", color=depots, edgecolors="white", zorder=4)
    names = enumerate([*instance.tasks, *instance.species])
    for place, name in list(names)[0 if few else tasks :][: 2 * _MOST_LABELLED_TASKS]:
        weight = "bold" if place >= tasks else "normal"
        axes.annotate(
            shortened(name, 16),
            places[place],
            (5, 5),
            textcoords="offset points",
            size=8,
            weight=weight,
            zorder=5,
        )
    axes.set_title("Routes; squares are depots", loc="left")
    axes.set_aspect("equal", "datalim")


def _colour(species: int) -> str:
    return COLOURS[species % len(COLOURS)]
