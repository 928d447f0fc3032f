"""What a task asks of MuJoCo, whichever back end answers.

A simulation is a row of float64 held as uint32, so JAX stores it exactly and resuming is exact.
The rules of a task read float32 copies of the fields that it asks for.
"""

import importlib.resources
import warnings
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import equinox as eqx
import mujoco
import numpy as np
from jax import Array

STATE = mujoco.mjtState.mjSTATE_INTEGRATION
OUR_SENSORS = "coterie/"  # how their names begin


def gymnasium_model(name: str) -> str:
    """The path of one of Gymnasium's model files."""
    return str(importlib.resources.files("gymnasium") / "envs/mujoco/assets" / name)


def silence_warnings() -> None:
    """Blow-ups are counted as failed episodes. MuJoCo would also write a log file here."""
    if mujoco.get_mju_user_warning() is None:
        mujoco.set_mju_user_warning(lambda message: None)


def compiled(spec: mujoco.MjSpec) -> mujoco.MjModel:
    with warnings.catch_warnings(action="ignore"):  # Gymnasium's models use deprecated attributes
        return spec.compile()


def add_sensor(spec: mujoco.MjSpec, **settings: Any) -> None:
    """One that a task's rules read. A back end may leave a model's other sensors at zero."""
    spec.add_sensor(name=f"{OUR_SENSORS}{len(spec.sensors)}", **settings)


class Simulation(eqx.Module):
    row: Array
    fields: dict[str, Array]  # all NaN after a blow-up
    residue: dict[str, Array]  # what rounding to float32 took off the precise fields

    def moved_since(self, before: "Simulation", field: str) -> Array:
        """The change in a precise field. Far from the origin, float32 alone would blur it."""
        rounded = self.fields[field] - before.fields[field]
        return rounded + (self.residue[field] - before.residue[field])


class Physics(ABC):
    def __init__(
        self,
        model: mujoco.MjModel,
        substeps: int,
        fields: Sequence[str],
        precise: Sequence[str],
        resized: str | None = None,
    ) -> None:
        """`fields` are those of MjData to read; the `precise` ones are among them.

        `resized` names a geom whose first size each call gives, up to the one compiled.
        """
        silence_warnings()
        self.model, self.substeps = model, substeps
        data = mujoco.MjData(model)
        self._shapes = {name: getattr(data, name).shape for name in fields}
        self._precise, self._resized = tuple(precise), resized
        self._fresh_row = np.empty(mujoco.mj_stateSize(model, STATE))
        mujoco.mj_getState(model, data, self._fresh_row, STATE)
        # An accelerometer has `cfrc_ext` computed with the sensors, as a substep begins.
        # Without one it is as in Gymnasium: computed after the step, and zero at a start.
        self._feels_forces = mujoco.mjtSensor.mjSENS_ACCELEROMETER.value in model.sensor_type

    @abstractmethod
    def place(
        self, qpos: Array, qvel: Array, *, size: Array | None = None, where: Array | None = None
    ) -> Simulation:
        """Where `where` is False, the result is all zero, and need not be computed."""

    @abstractmethod
    def advance(
        self,
        simulation: Simulation,
        control: Array,
        *,
        size: Array | None = None,
        where: Array | None = None,
    ) -> Simulation: ...

    def restore(self, simulation: Simulation, data: mujoco.MjData) -> None:
        """On the host: make `data` show this simulation."""
        mujoco.mj_setState(self.model, data, np.asarray(simulation.row).view(np.float64), STATE)
        mujoco.mj_forward(self.model, data)
