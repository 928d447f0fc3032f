"""Damage to a body and changes to its world: the adaptation tests of Grillotti et al. (2024)."""

from typing import Annotated

import mujoco
import numpy as np
from pydantic import Field

from coterie.core.errors import UserError, suggestion
from coterie.core.options import NonNegative, Options

Moderate = Annotated[NonNegative, Field(le=100)]

_HURDLE_PLACES, _HURDLE_HALF_DEPTH, _HURDLE_HALF_WIDTH = (5, 10, 15, 20, 25), 0.05, 20.0
_WALL_CENTRE, _WALL_HALF_SIZES = (10.5, 0.0, 1.0), (0.5, 3.5, 1.0)


class Hardships(Options):
    motor_strength: Moderate = 1.0
    """What one motor's control is multiplied by. 0 is a dead motor."""
    motor: str | None = None
    """That motor, by its name, its joint's or its number. By default, a knee."""
    gravity_scale: Moderate = 1.0
    """What gravity is multiplied by."""
    friction: Moderate | None = None
    """Sliding friction of every contact, in place of the model's."""
    hurdle_height: Moderate = 0.0
    """Height in metres of five hurdles, which stand 5, 10 ... 25 metres ahead."""
    wall: bool = False
    """Put a wall, 7 metres wide and 2 high, 10 metres ahead."""

    def add_obstacles(self, spec: mujoco.MjSpec, floor: str) -> None:
        half = self.hurdle_height / 2
        hurdle = (_HURDLE_HALF_DEPTH, _HURDLE_HALF_WIDTH, half)
        boxes = [((x, 0.0, half), hurdle) for x in _HURDLE_PLACES if half]
        for centre, half_sizes in boxes + [(_WALL_CENTRE, _WALL_HALF_SIZES)] * self.wall:
            ground = spec.geom(floor)
            spec.worldbody.add_geom(
                type=mujoco.mjtGeom.mjGEOM_BOX,
                pos=np.add(centre, (0, 0, ground.pos[2])),
                size=half_sizes,
                rgba=(0.84, 0.37, 0.0, 1.0),
                contype=ground.contype,
                conaffinity=ground.conaffinity,
                condim=ground.condim,
            )

    def change_world(self, model: mujoco.MjModel) -> None:
        model.opt.gravity[:] *= self.gravity_scale
        if self.friction is not None:  # a contact takes the larger of its two geoms' values
            model.geom_friction[:, 0] = model.pair_friction[:, :2] = self.friction

    def motor_strengths(self, model: mujoco.MjModel, usual: str) -> np.ndarray:
        numbers = {str(number): number for number in range(model.nu)}
        by_joint = np.flatnonzero(model.actuator_trntype == mujoco.mjtTrn.mjTRN_JOINT)
        named = {model.joint(model.actuator_trnid[i, 0]).name: i for i in by_joint}
        named |= {model.actuator(i).name: i for i in range(model.nu)}
        named.pop("", None)
        if (motor := (numbers | named).get(self.motor or usual)) is None:
            hint = suggestion(str(self.motor), named or numbers)
            raise UserError(f"env.motor: this body has no motor {self.motor!r}. {hint}")
        return np.where(np.arange(model.nu) == motor, np.float32(self.motor_strength), 1)


def hardship_levels(tallest_hurdle: float) -> dict[str, tuple[str, np.ndarray]]:
    return {
        "motor": ("motor_strength", np.linspace(0, 1, 20)),
        "gravity": ("gravity_scale", np.linspace(0.5, 3, 20)),
        "friction": ("friction", np.linspace(0, 5, 20)),
        "hurdles": ("hurdle_height", np.linspace(0, tallest_hurdle, 20)),
    }
