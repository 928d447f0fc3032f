"""Gymnasium's v5 locomotion tasks: its models, with the rules written in JAX."""

from abc import abstractmethod
from functools import cached_property
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from jax import Array

from coterie.core.env import SingleAgentEnv
from coterie.core.options import Count, NonNegative, Number
from coterie.core.spaces import Box
from coterie.envs.camera import Camera
from coterie.envs.physics import Physics, Simulation, gymnasium_model

Fields = dict[str, Array]


class Locomotion(SingleAgentEnv):
    """Reward is forward speed, plus a bonus while healthy, less the costs of effort and impact."""

    time_limit: Count | None = 1000
    """Steps after which an episode is truncated."""
    forward_reward_weight: Number = 1.0
    """Reward for each m/s of forward speed."""
    ctrl_cost_weight: NonNegative = 1e-3
    """Cost of the squared action."""
    reset_noise_scale: NonNegative = 5e-3
    """Size of the noise on the starting pose and velocity."""

    on_host = True
    model_file: ClassVar[str]
    substeps: ClassVar[int]
    normal_start_velocity: ClassVar[bool] = False  # else uniform
    tracked: ClassVar[tuple[str, Any]] = ("qpos", 0)  # the field and entry that give forward speed

    @abstractmethod
    def observed(self, fields: Fields) -> list[Array]: ...

    def adjust(self, model: mujoco.MjModel) -> None:
        """Change the loaded model."""

    def derived_fields(self) -> tuple[str, ...]:
        return ()

    def health(self, fields: Fields) -> tuple[Array | float, Array | bool]:
        """The bonus for being healthy, and whether the episode terminates."""
        return 0.0, False

    def impact_cost(self, fields: Fields) -> Array | float:
        return 0.0

    @cached_property
    def physics(self) -> Physics:
        fields = dict.fromkeys(("qpos", "qvel", self.tracked[0], *self.derived_fields()))
        model = mujoco.MjModel.from_xml_path(gymnasium_model(self.model_file))
        self.adjust(model)
        return Physics(model, self.substeps, list(fields), precise=[self.tracked[0]])

    @cached_property
    def observation_space(self) -> Box:
        shape = jax.eval_shape(lambda: self.see(self.reset(jax.random.key(0)))).shape
        return Box(shape=shape)

    @property
    def action_space(self) -> Box:
        return Box(*self.physics.model.actuator_ctrlrange.T)

    def reset(self, key: Array) -> Simulation:
        model, (pose_key, velocity_key) = self.physics.model, jax.random.split(key)
        pose = jax.random.uniform(pose_key, (model.nq,), minval=-1.0)
        if self.normal_start_velocity:
            velocity = jax.random.normal(velocity_key, (model.nv,))
        else:
            velocity = jax.random.uniform(velocity_key, (model.nv,), minval=-1.0)
        scale = self.reset_noise_scale
        return self.physics.place(model.qpos0 + scale * pose, scale * velocity)

    def see(self, state: Simulation) -> Array:
        return jnp.concatenate([part.ravel() for part in self.observed(state.fields)])

    def move(self, state: Simulation, action: Array, draws: Any) -> tuple[Simulation, Array, Any]:
        after, (field, entry) = self.physics.advance(state, action), self.tracked
        speed = after.moved_since(state, field)[entry] / self.seconds_per_step
        bonus, terminated = self.health(after.fields)
        costs = self.ctrl_cost_weight * jnp.sum(action**2) + self.impact_cost(after.fields)
        return after, self.forward_reward_weight * speed + bonus - costs, terminated

    @property
    def seconds_per_step(self) -> float:
        return self.substeps * self.physics.model.opt.timestep

    def render(self, state: Simulation) -> np.ndarray:
        self.physics.restore(state, self.camera.data)
        return self.camera.picture()

    @cached_property
    def camera(self) -> Camera:
        return Camera(self.physics.model, body=1, distance=4.0)


class HalfCheetah(Locomotion):
    """A flat cheetah runs forwards. Matches `HalfCheetah-v5`."""

    ctrl_cost_weight: NonNegative = 0.1
    """Cost of the squared action."""
    reset_noise_scale: NonNegative = 0.1
    """Size of the noise on the starting pose and velocity."""

    model_file = "half_cheetah.xml"
    substeps = 5
    step_seconds = 3e-5
    normal_start_velocity = True

    def observed(self, fields: Fields) -> list[Array]:
        return [fields["qpos"][1:], fields["qvel"]]


class Falling(Locomotion):
    """A body that can fall."""

    healthy_reward: Number = 1.0
    """Bonus for each step that ends healthy."""
    terminate_when_unhealthy: bool = True
    """End the episode on a fall."""

    @abstractmethod
    def healthy(self, qpos: Array, qvel: Array) -> Array: ...

    def health(self, fields: Fields) -> tuple[Array, Array]:
        healthy = self.healthy(fields["qpos"], fields["qvel"])
        return self.healthy_reward * healthy, ~healthy & self.terminate_when_unhealthy


class Upright(Falling):
    """A flat body that stands on its feet."""

    substeps = 4
    step_seconds = 1.2e-4

    def observed(self, fields: Fields) -> list[Array]:
        return [fields["qpos"][1:], jnp.clip(fields["qvel"], -10.0, 10.0)]


class Hopper(Upright):
    """One leg hops forwards. Matches `Hopper-v5`."""

    model_file = "hopper.xml"

    def healthy(self, qpos: Array, qvel: Array) -> Array:
        in_range = jnp.all(jnp.abs(jnp.concatenate([qpos[2:], qvel])) < 100)
        return in_range & (qpos[1] > 0.7) & (jnp.abs(qpos[2]) < 0.2)


class Walker2d(Upright):
    """Two legs walk forwards. Matches `Walker2d-v5`."""

    equal_feet: bool = True
    """Both feet have friction 1.9. Otherwise the right has 0.9, as in `Walker2d-v4`."""

    model_file = "walker2d_v5.xml"

    def adjust(self, model: mujoco.MjModel) -> None:
        if not self.equal_feet:
            model.geom("foot_geom").friction[0] = 0.9

    def healthy(self, qpos: Array, qvel: Array) -> Array:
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
    normal_start_velocity = True
    tracked = ("xpos", (1, 0))

    def healthy(self, qpos: Array, qvel: Array) -> Array:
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
    tracked = ("subtree_com", (1, 0))
    dearest_impact = 10.0
    inner_fields: ClassVar[dict[str, slice]] = {
        "cinert": slice(1, None),
        "cvel": slice(1, None),
        "qfrc_actuator": slice(6, None),
    }

    def healthy(self, qpos: Array, qvel: Array) -> Array:
        return (qpos[2] > 1.0) & (qpos[2] < 2.0)

    def forces(self, fields: Fields) -> Array:
        return fields["cfrc_ext"]
