"""A user's own body, from an MJCF file."""

from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

import jax.numpy as jnp
import mujoco
import numpy as np
from jax import Array
from pydantic import Field

from coterie.core.errors import UserError, suggestion
from coterie.core.options import Count, Listed, NonNegative, Number, Positive
from coterie.envs.from_file import FromFile
from coterie.envs.locomotion.gait import Gait, travel
from coterie.envs.locomotion.mjcf_limits import MOST_FREEDOMS, excess
from coterie.envs.locomotion.task import Falling, Fields
from coterie.envs.physics import compiled, silence_warnings


class OwnBody(FromFile, Falling):
    """The first body of your MJCF file runs along the x axis. Each actuator needs a range."""

    frame_skip: Annotated[Count, Field(le=1000)] = 5
    """Steps of the physics for each action."""
    feet: Annotated[tuple[str, ...], Listed] = ()
    """The geoms that are feet, for the features `feet_contact` and `jump`."""
    floor: str = "floor"
    """The geom that is the ground."""
    healthy_height: Annotated[tuple[Number, Number], Listed] | None = None
    """The lowest and highest that the body may be, in metres. Outside them it has fallen."""
    healthy_tilt: Positive | None = None
    """The most that its z axis may lean from the vertical, in radians."""
    healthy_reward: Number = 0.0
    """Bonus for each step that ends healthy."""
    reset_noise_scale: NonNegative = 1e-2
    """Size of the noise on the starting pose and velocity."""

    step_seconds = 1.5e-4
    tracked = ("xpos", (1, 0))
    substeps = property(lambda self: self.frame_skip)

    @cached_property
    def gait(self) -> Gait:  # type: ignore[override]
        spec = self.blueprint()
        rough = bool(self.feet) and spec.geom(self.floor).type == mujoco.mjtGeom.mjGEOM_HFIELD
        return Gait(self.feet, spec.bodies[1].name, self.floor, rough)

    def blueprint(self) -> mujoco.MjSpec:
        spec = self._read.copy()
        spec.bodies[1].name = spec.bodies[1].name or "the body"  # sensors find it by name
        return spec

    def derived_fields(self) -> tuple[str, ...]:
        return ("xmat",) if self.healthy_tilt else ()

    def observed(self, fields: Fields) -> list[Array]:
        model = self.physics.model
        return [fields["qpos"][np.delete(np.arange(model.nq), travel(model))], fields["qvel"]]

    def healthy(self, fields: Fields) -> Array:
        low, high = self.healthy_height or (-np.inf, np.inf)
        upright = fields["xmat"][1, 8] >= np.cos(self.healthy_tilt) if self.healthy_tilt else True
        return jnp.asarray(upright) & (low <= fields["xpos"][1, 2]) & (fields["xpos"][1, 2] <= high)

    @cached_property
    def _read(self) -> mujoco.MjSpec:
        if fault := excess(Path(self.file)):
            raise self.fault(fault)
        silence_warnings()
        try:
            spec = mujoco.MjSpec.from_file(self.file)
            model = compiled(spec)
        except (ValueError, mujoco.FatalError) as error:
            why = " ".join(str(error).split())[:300]
            raise self.fault(f"is not a model that MuJoCo can load: {why}") from None
        if fault := _fault_of(model):
            raise self.fault(fault)
        self._check_options([model.geom(index).name for index in range(model.ngeom)])
        return spec

    def _check_options(self, geoms: list[str]) -> None:
        grounded = self.feet or self.hurdle_height or self.wall
        named: Any = [("feet", foot) for foot in self.feet] + [("floor", self.floor)] * bool(
            grounded
        )
        for field, name in named:
            if not name or name not in geoms or (field == "feet" and name == self.floor):
                hint = suggestion(name, [geom for geom in geoms if geom not in ("", name)])
                raise UserError(f"env.{field}: the body has no geom {name!r}. {hint}")
        if self.healthy_height and self.healthy_height[0] >= self.healthy_height[1]:
            raise UserError("env.healthy_height must be [lowest, highest], such as [0.3, 2].")


def _fault_of(model: mujoco.MjModel) -> str | None:
    if model.nv > MOST_FREEDOMS:
        return f"has {model.nv:,} degrees of freedom; the limit is {MOST_FREEDOMS:,}"
    if not (model.njnt and model.jnt_bodyid[0] == 1 and travel(model).size):
        return "has a first body that cannot travel. Give it a free joint, or a slide along x"
    if not model.nu:
        return "has no actuator, so there is nothing to control. Add one"
    for index in np.flatnonzero(~model.actuator_ctrllimited.astype(bool)):
        name = model.actuator(index).name or f"number {index}"
        return f'gives actuator {name} no range. Add one, such as ctrlrange="-1 1"'
    return None
