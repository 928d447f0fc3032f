"""An instance as the arrays that the compiled search reads."""

from collections.abc import Sequence

import numpy as np

from coterie.scheduling.instance import Instance
from coterie.scheduling.search.state import Problem


def skipped_time(instance: Instance) -> np.ndarray:
    """For each task: the time before its release in which any schedule would stand idle.

    Leaving it out keeps releases that are clock times from swamping the rest.
    """
    places = instance.places if instance.table is None else instance.table.reshape(-1, 1)
    journey = np.linalg.norm(np.ptp(places, axis=0)) / instance.speeds[instance.counts > 0].min()
    releases, which = np.unique(instance.releases, return_inverse=True)
    needed = np.full(len(releases), instance.durations.sum() + journey * (len(which) + 1))
    needed[0] = journey
    return np.cumsum(np.maximum(np.diff(releases, prepend=0) - needed, 0))[which]


def encode(instance: Instance) -> Problem:
    """Rounded to float32, so that the same instance in other units is searched alike."""
    tasks, present = len(instance.tasks), np.flatnonzero(instance.counts)
    nodes, unit = np.r_[:tasks, tasks + present], instance.typical_time
    fastest = instance.speeds[present].max()

    def rounded(values: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(values.astype(np.float32), float)

    def starts(sizes: Sequence[int] | np.ndarray) -> np.ndarray:
        return np.cumsum([0, *sizes]).astype(np.int32)

    places = np.nan_to_num(instance.places[nodes] - instance.places[0]) / fastest / unit
    table = np.zeros((0, 0)) if instance.table is None else instance.table[np.ix_(nodes, nodes)]
    links = np.array(
        [(a, b) for b, own in enumerate(instance.after) for a in own], np.int32
    ).reshape(-1, 2)
    # Scaling amounts by powers of two is exact, and makes the skills' units comparable.
    strongest = np.minimum(instance.abilities[present].max(0), instance.requires.max(0))
    scale = 2.0 ** -np.frexp(strongest)[1]
    releases = rounded((instance.releases - skipped_time(instance)) / unit)
    return Problem(
        x=rounded(places[:, 0]),
        y=rounded(places[:, 1]),
        table=rounded(table / fastest / unit),
        duration=rounded(np.pad(instance.durations, (0, len(present))) / unit),
        release=releases,
        last_release=float(releases.max()),
        requires=(instance.requires + instance.enough) / 2 * scale,
        skills=instance.abilities[present] * scale,
        pace=rounded(fastest / instance.speeds[present]),
        robots=instance.counts[present].astype(float),
        species=np.repeat(np.arange(len(present), dtype=np.int32), instance.counts[present]),
        first_seat=starts([*instance.largest_coalitions, *instance.counts[present]]),
        first_before=starts([len(own) for own in instance.after]),
        before=links[:, 0].copy(),
        first_after=starts(np.bincount(links[:, 0], minlength=tasks)),
        after=links[np.argsort(links[:, 0], kind="stable"), 1],
    )
