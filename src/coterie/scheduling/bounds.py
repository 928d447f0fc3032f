"""A makespan that no schedule can beat."""

import itertools

import numpy as np

from coterie.scheduling.instance import Instance

_MOST_SKILLS_COMBINED = 8
_MOST_PAIRS = 3 * 10**7  # of places, over which nearest neighbours are sought


def lower_bound(instance: Instance) -> float:
    """The longest chain of tasks with its journeys, or the work of the busiest set of skills."""
    if not instance.tasks:
        return 0.0
    return max(_longest_chain(instance), _heaviest_load(instance)) * (1 - 1e-12)


def _longest_chain(instance: Instance) -> float:
    tasks, present = len(instance.tasks), np.flatnonzero(instance.counts)
    needs = instance.requires > 0
    reach = np.where(needs, np.inf, 0.0)  # the shortest journey of any robot with each skill
    detours: np.ndarray | float = np.inf  # the last leg of a way to each task through another
    if instance.table is not None and tasks > 1:
        detours = np.partition(instance.table[:tasks, :tasks], 1)[:, 1]
    for species in present.tolist():
        times = _shortest(instance, tasks + species, detours)[:, None] / instance.speeds[species]
        able = instance.abilities[species] > 0
        reach[:, able] = np.minimum(reach[:, able], times)
    journey = np.where(np.isfinite(reach), reach, 0.0).max(1)
    ends = np.maximum(journey, instance.releases) + instance.durations
    for task in instance.order:
        for earlier in instance.after[task]:
            ends[task] = max(ends[task], ends[earlier] + instance.durations[task])
    return float((ends + journey).max())


def _shortest(instance: Instance, depot: int, detours: np.ndarray | float) -> np.ndarray:
    """To each task, at the least. In a table, a way through other tasks may beat the direct one."""
    direct = instance.distances_from(depot)[: len(instance.tasks)]
    return np.minimum(direct, direct.min() + detours)


def _heaviest_load(instance: Instance) -> float:
    """The robots that have any of some skills must together find the time for those skills."""
    used = np.flatnonzero(instance.requires.any(0))
    sizes = range(1, len(used) + 1) if len(used) <= _MOST_SKILLS_COMBINED else (1, len(used))
    sets = [list(x) for size in sizes for x in itertools.combinations(used, size)]
    affordable = len(instance.tasks) * len(sets) <= 8000
    every = None if affordable else _legs(instance, np.ones(len(instance.tasks), bool))
    bound = 0.0
    for skills in sets:
        abilities = instance.abilities[:, skills] * (instance.counts > 0)[:, None]
        able, needs = abilities.any(1), np.maximum(instance.enough[:, skills], 0)
        if not abilities.any(0).all():
            continue
        fewest = np.maximum(
            (needs / abilities.max(0)).max(1), needs.sum(1) / abilities.sum(1).max()
        )
        legs = _legs(instance, fewest > 0) if every is None else every
        each = instance.durations + legs / instance.speeds[able].max()
        bound = max(bound, np.ceil(fewest * (1 - 1e-12)) @ each / instance.counts[able].sum())
    return float(bound)


def _legs(instance: Instance, among: np.ndarray) -> np.ndarray:
    """Half the way in and half the way out of each task, at the least, on a tour of `among`."""
    tasks, legs = len(among), np.zeros(len(among))
    if tasks**2 > _MOST_PAIRS:
        return legs
    depots = tasks + np.flatnonzero(instance.counts)
    stops = np.flatnonzero(among | (instance.table is not None))
    neighbours = np.r_[stops, depots, depots]  # a depot can be both before and after
    for task in np.flatnonzero(among).tolist():
        legs[task] = np.partition(instance.distances_from(task)[neighbours], 2)[:3].sum() / 2
    return legs
