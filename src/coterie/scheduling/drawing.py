"""The floor at one moment, as a picture, and a schedule as a series of them."""

from collections.abc import Iterator

import numpy as np
from PIL import Image, ImageDraw

from coterie.core.colours import COLOURS
from coterie.core.errors import UserError
from coterie.scheduling.instance import Instance
from coterie.scheduling.schedule import Schedule

_SIDE, _MARGIN = 520, 36
_TASK_FILLS = ("#ffffff", "#ffd966", "#c9c9c4")  # to do, under way, done


def check_drawable(instance: Instance) -> None:
    if np.isnan(instance.places).any():
        raise UserError("A map needs a location for every task and a depot for every species.")


class Canvas:
    def __init__(self, tasks: np.ndarray, depots: np.ndarray, species: np.ndarray) -> None:
        """Places are `[count, 2]`. `species` numbers each robot's depot."""
        everything = np.vstack([tasks, depots, np.zeros((int(not len(depots)), 2))])
        self._middle = (everything.min(0) + everything.max(0)) / 2
        self._scale = (_SIDE - 2 * _MARGIN) / (np.ptp(everything, axis=0).max() or 1)
        self._tasks, self._depots, self._species = (
            self._pixels(tasks),
            self._pixels(depots),
            species,
        )
        self._radius = float(np.clip(70 / np.sqrt(len(tasks) + 1), 2, 11))
        turns = 2.4 * np.arange(len(species))  # the golden angle keeps a coalition's dots apart
        self._spread = 0.8 * self._radius * np.stack([np.cos(turns), np.sin(turns)], 1)

    def picture(self, robots: np.ndarray, progress: np.ndarray, time: float) -> np.ndarray:
        """`progress` is 0, 1 or 2 for each task."""
        image = Image.new("RGB", (_SIDE, _SIDE), "#fafaf7")
        pen, radius = ImageDraw.Draw(image), self._radius
        for place, stage in zip(self._tasks, progress, strict=True):
            pen.circle(tuple(place), radius, _TASK_FILLS[stage], "#777777")
        for index, place in enumerate(self._depots):
            pen.rectangle([*(place - 12), *(place + 12)], None, COLOURS[index % len(COLOURS)], 3)
        for place, kind in zip(self._pixels(robots) + self._spread, self._species, strict=True):
            pen.circle(tuple(place), max(radius / 2, 2), COLOURS[kind % len(COLOURS)], "white")
        pen.text((8, 6), f"time {time:.4g}", "#333333", font_size=15)
        return np.asarray(image)

    def _pixels(self, places: np.ndarray) -> np.ndarray:
        return _SIDE / 2 + (places - self._middle) * self._scale * np.array([1, -1])


def frames(schedule: Schedule, count: int) -> Iterator[np.ndarray]:
    """From time 0 to the makespan. Robots are drawn on straight lines, whatever the distances."""
    instance, tasks, ends = schedule.instance, len(schedule.starts), schedule.ends
    check_drawable(instance)
    canvas = Canvas(instance.places[:tasks], instance.places[tasks:], instance.species_of)
    times = np.linspace(0, schedule.makespan, count)
    tracks = np.empty((len(schedule.routes), 2, count))
    for robot, (route, arrivals) in enumerate(zip(schedule.routes, schedule.arrivals, strict=True)):
        stays = [
            x for task, arrival in zip(route, arrivals, strict=False) for x in (arrival, ends[task])
        ]
        depot = instance.depot_of(robot)
        places = instance.places[[depot, *np.repeat(route, 2).astype(int), depot]]
        tracks[robot] = [np.interp(times, [0, *stays, arrivals[-1]], axis) for axis in places.T]
    for index, time in enumerate(times):
        progress = 1 * (time >= np.array(schedule.starts)) + (time >= np.array(ends))
        yield canvas.picture(tracks[..., index], progress, time)
