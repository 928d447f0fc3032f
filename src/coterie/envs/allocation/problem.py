"""An instance as padded arrays, in the units that policies are trained in."""

import math
from fractions import Fraction
from typing import Any

import equinox as eqx
import numpy as np
from jax import Array

from coterie.core.errors import UserError
from coterie.scheduling.instance import USUAL_SPEED, Instance

USUAL_TIME = 5.1  # `typical_time` of the random instances

_MOST_PARTS = 2**22  # float32 adds whole numbers exactly up to four times this


class Problem(eqx.Module):
    """Amounts are whole numbers of `unit`ths, so no rounding decides whether a task is covered.

    A task that requires nothing is padding, and so is a robot whose pace is 0.
    """

    places: Array  # [2, tasks]
    durations: Array
    requires: Array  # [skills, tasks]
    depots: Array  # [2, robots]
    paces: Array  # time for a unit of distance
    skills: Array  # [skills, robots]
    unit: Array  # [skills]: what a typical robot has


def as_problem(
    instance: Instance, skills: int, tasks: int, robots: int, *, rescale: bool = True
) -> Problem:
    """Padded to these sizes, in float64."""
    if instance.extensions:
        raise UserError(
            f"A policy cannot honour `{'`, `'.join(instance.extensions)}`, which this instance "
            "uses. The search can: use --method auto."
        )
    speeds, count = instance.speeds[instance.species_of], len(instance.tasks)
    time = instance.typical_time / USUAL_TIME if rescale else 1.0
    length = time / np.mean(1 / speeds) / USUAL_SPEED if rescale else 1.0
    places = (instance.places - instance.places[0]).T / length
    columns = zip(instance.abilities[instance.species_of].T, instance.requires.T, strict=True)
    abilities, requires, unit = map(
        np.array, zip(*(_whole(*pair) for pair in columns), strict=True)
    )

    def padded(values: np.ndarray, *shape: int) -> Any:
        return np.pad(values, [(0, a - b) for a, b in zip(shape, values.shape, strict=True)])

    return Problem(
        places=padded(places[:, :count], 2, tasks),
        durations=padded(instance.durations / time, tasks),
        requires=padded(requires, skills, tasks),
        depots=padded(places[:, count + instance.species_of], 2, robots),
        paces=padded(length / time / speeds, robots),
        skills=padded(abilities, skills, robots),
        unit=np.maximum(padded(unit, skills), 1),  # type: ignore[arg-type]
    )


def _whole(abilities: np.ndarray, requires: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """One skill's amounts as whole numbers. Where that is inexact, it errs towards more robots."""
    if not (largest := requires.max()):
        return 0 * abilities, requires, 1.0
    abilities, parts = np.minimum(abilities, largest) / largest, 1
    for share in np.unique(np.r_[abilities, requires / largest]):
        parts = math.lcm(parts, Fraction(share).limit_denominator(_MOST_PARTS).denominator)
        if parts > _MOST_PARTS:
            parts = _MOST_PARTS
            break
    slack = min(1e-13, 1e-10 / largest) * parts + 4e-16 * parts
    have, need = np.floor(abilities * parts + slack), np.ceil(requires / largest * parts - slack)
    have = np.where(abilities > 0, np.maximum(have, 1), 0)
    need = np.where(requires > 0, np.clip(need, 1, have.sum()), 0)
    return have, need, float(np.median(have[have > 0]))
