"""An instance as padded arrays, in the units that policies are trained in."""

from typing import Any

import equinox as eqx
import numpy as np
from jax import Array

from coterie.core.errors import UserError
from coterie.scheduling.instance import USUAL_SPEED, Instance

USUAL_TIME = 5.1  # `typical_time` of the random instances

_PARTS = 2**22  # float32 adds whole numbers exactly up to four times this


class Problem(eqx.Module):
    """Amounts are whole numbers of `unit`ths, so that their sums are exact.

    A task that requires nothing is padding, and so is a robot whose pace is 0.
    """

    places: Array  # [2, tasks]
    durations: Array
    requires: Array  # [skills, tasks]
    depots: Array  # [2, robots]
    paces: Array  # time for a unit of distance
    skills: Array  # [skills, robots]
    unit: Array  # [skills]: what a typical robot has
    scale: Array  # [2]: a unit of time here, and of length, in the instance's own


def refuse_extensions(instance: Instance, label: str) -> None:
    if instance.extensions:
        raise UserError(
            f"A policy cannot honour `{'`, `'.join(instance.extensions)}`, which {label} uses. "
            "The search can: use solve with --method auto."
        )


def as_problem(
    instance: Instance,
    skills: int,
    tasks: int,
    robots: int,
    *,
    rescale: bool = True,
    wary: bool = False,
) -> Problem:
    """Padded to these sizes, in float64.

    Amounts are rounded so that whatever is enough still is, or if `wary`, so that nothing else is.
    """
    refuse_extensions(instance, "this instance")
    speeds, count = instance.speeds[instance.species_of], len(instance.tasks)
    time = instance.typical_time / USUAL_TIME if rescale else 1.0
    length = time / np.mean(1 / speeds) / USUAL_SPEED if rescale else 1.0
    places = (instance.places - instance.places[0]).T / length
    columns = zip(instance.abilities[instance.species_of].T, instance.requires.T, strict=True)
    abilities, requires, unit = map(
        np.array, zip(*(_whole(*pair, wary=wary) for pair in columns), strict=True)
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
        unit=np.maximum(padded(unit, skills), 1),
        scale=padded(np.array([time, length]), 2),
    )


def _whole(
    abilities: np.ndarray, requires: np.ndarray, *, wary: bool
) -> tuple[np.ndarray, np.ndarray, float]:
    """One skill's amounts in parts of the largest need, and a typical robot's."""
    if not (largest := requires.max()):
        return 0 * abilities, requires, 1.0
    round_have, round_need = (np.floor, np.ceil) if wary else (np.ceil, np.floor)
    have = round_have(np.minimum(abilities, largest) / largest * _PARTS)
    need = np.clip(round_need(requires / largest * _PARTS), 1, have.sum()) * (requires > 0)
    return have, need, float(np.median(have[abilities > 0]))
