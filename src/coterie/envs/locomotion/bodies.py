"""Gymnasium's v5 locomotion tasks, on its models."""

from abc import abstractmethod
from typing import ClassVar

import jax.numpy as jnp
import mujoco
import numpy as np
from jax import Array

from coterie.core.options import NonNegative, Number
from coterie.envs.locomotion.gait import Gait
from coterie.envs.locomotion.task import Falling, Fields, Locomotion


class HalfCheetah(Locomotion):
    """A flat cheetah runs forwards. Matches `HalfCheetah-v5`."""

    ctrl_cost_weight: NonNegative = 0.1
    """Cost of the squared action."""
    reset_noise_scale: NonNegative = 0.1
    """Size of the noise on the starting pose and velocity."""

    model_file = "half_cheetah.xml"
    gait = Gait(("bfoot", "ffoot"))
    knee = "bshin"
    substeps = 5
    step_seconds = 3e-5
    normal_start_velocity = True

    def observed(self, fields: Fields) -> list[Array]:
        return [fields["qpos"][1:], fields["qvel"]]


class Upright(Falling):
    """A flat body that stands on its feet."""

    substeps = 4
    step_seconds = 1.2e-4

    def observed(self, fields: Fields) -> list[Array]:
        return [fields["qpos"][1:], jnp.clip(fields["qvel"], -10.0, 10.0)]


class Hopper(Upright):
    """One leg hops forwards. Matches `Hopper-v5`."""

    model_file = "hopper.xml"
    gait = Gait(("foot_geom",))
    knee = "leg_joint"

    def healthy(self, fields: Fields) -> Array:
        qpos, qvel = fields["qpos"], fields["qvel"]
        in_range = jnp.all(jnp.abs(jnp.concatenate([qpos[2:], qvel])) < 100)
        return in_range & (qpos[1] > 0.7) & (jnp.abs(qpos[2]) < 0.2)


class Walker2d(Upright):
    """Two legs walk forwards. Matches `Walker2d-v5`."""

    equal_feet: bool = True
    """Both feet have friction 1.9. Otherwise the right has 0.9, as in `Walker2d-v4`."""

    model_file = "walker2d_v5.xml"
    gait = Gait(("foot_geom", "foot_left_geom"))
    knee = "leg_left_joint"

    def adjust(self, model: mujoco.MjModel) -> None:
        if not self.equal_feet:
            model.geom("foot_geom").friction[0] = 0.9

    def healthy(self, fields: Fields) -> Array:
        qpos = fields["qpos"]
        return (qpos[1] > 0.8) & (qpos[1] < 2.0) & (jnp.abs(qpos[2]) < 1.0)


class Solid(Falling):
    """A body in three dimensions, which feels and pays for contact forces."""

    contact_cost_weight: NonNegative = 5e-4
    """Cost of the squared contact forces."""
    include_cfrc_ext_in_observation: bool = True
    """Observe the contact forces."""

    substeps = 5
    step_seconds = 3e-4
    dearest_impact: ClassVar[float] = np.inf
    inner_fields: ClassVar[dict[str, slice]] = {}  # observed, each without the rows of the world

    @abstractmethod
    def forces(self, fields: Fields) -> Array: ...

    def derived_fields(self) -> tuple[str, ...]:
        felt = self.include_cfrc_ext_in_observation or self.contact_cost_weight > 0
        return (*self.inner_fields, *["cfrc_ext"] * felt)

    def observed(self, fields: Fields) -> list[Array]:
        inner = [fields[name][rows] for name, rows in self.inner_fields.items()]
        outer = [self.forces(fields)[1:]] if self.include_cfrc_ext_in_observation else []
        return [fields["qpos"][2:], fields["qvel"], *inner, *outer]

    def impact_cost(self, fields: Fields) -> Array | float:
        if not self.contact_cost_weight:
            return 0.0
        cost = self.contact_cost_weight * jnp.sum(self.forces(fields) ** 2)
        return jnp.minimum(cost, self.dearest_impact)


class Ant(Solid):
    """Four legs walk forwards. Matches `Ant-v5`."""

    ctrl_cost_weight: NonNegative = 0.5
    """Cost of the squared action."""
    reset_noise_scale: NonNegative = 0.1
    """Size of the noise on the starting pose and velocity."""

    model_file = "ant.xml"
    gait = Gait(tuple(f"{leg}_ankle_geom" for leg in ("left", "right", "third", "fourth")))
    knee = "ankle_1"
    normal_start_velocity = True
    tracked = ("xpos", (1, 0))

    def healthy(self, fields: Fields) -> Array:
        qpos = fields["qpos"]
        return (qpos[2] >= 0.2) & (qpos[2] <= 1.0)

    def forces(self, fields: Fields) -> Array:
        return jnp.clip(fields["cfrc_ext"], -1.0, 1.0)


class Humanoid(Solid):
    """A human figure walks forwards. Matches `Humanoid-v5`."""

    forward_reward_weight: Number = 1.25
    """Reward for each m/s of the centre of mass."""
    ctrl_cost_weight: NonNegative = 0.1
    """Cost of the squared action."""
    reset_noise_scale: NonNegative = 1e-2
    """Size of the noise on the starting pose and velocity."""
    healthy_reward: Number = 5.0
    """Bonus for each step that ends healthy."""
    contact_cost_weight: NonNegative = 5e-7
    """Cost of the squared contact forces, up to 10 a step."""

    model_file = "humanoid.xml"
    gait = Gait(("right_foot", "left_foot"), torso="pelvis")
    knee = "left_knee"
    tallest_hurdle = 1.0
    tracked = ("subtree_com", (1, 0))
    dearest_impact = 10.0
    inner_fields: ClassVar[dict[str, slice]] = {
        "cinert": slice(1, None),
        "cvel": slice(1, None),
        "qfrc_actuator": slice(6, None),
    }

    def healthy(self, fields: Fields) -> Array:
        qpos = fields["qpos"]
        return (qpos[2] > 1.0) & (qpos[2] < 2.0)

    def forces(self, fields: Fields) -> Array:
        return fields["cfrc_ext"]
