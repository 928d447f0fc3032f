"""The task that all bodies share: run forwards, cheaply, without falling."""

import copy
from abc import abstractmethod
from functools import cached_property
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from jax import Array

from coterie.core.env import SingleAgentEnv
from coterie.core.options import Count, NonNegative, Number
from coterie.core.spaces import Box
from coterie.envs.backends.choice import Simulated
from coterie.envs.camera import Camera
from coterie.envs.locomotion.gait import Gait
from coterie.envs.locomotion.hardships import Hardships, hardship_levels
from coterie.envs.physics import Physics, Simulation, compiled, gymnasium_model

Fields = dict[str, Array]


class Locomotion(Hardships, Simulated, SingleAgentEnv):
    """Reward is forward speed, plus a bonus while healthy, less the costs of effort and impact."""

    time_limit: Count | None = 1000
    """Steps after which an episode is truncated."""
    forward_reward_weight: Number = 1.0
    """Reward for each m/s of forward speed."""
    ctrl_cost_weight: NonNegative = 1e-3
    """Cost of the squared action."""
    reset_noise_scale: NonNegative = 5e-3
    """Size of the noise on the starting pose and velocity."""

    _sensing: bool = False

    model_file: ClassVar[str]
    gait: ClassVar[Gait]
    knee: ClassVar[str] = "0"  # the motor that fails unless another is named
    tallest_hurdle: ClassVar[float] = 0.5
    substeps: ClassVar[int]
    normal_start_velocity: ClassVar[bool] = False  # else uniform
    tracked: ClassVar[tuple[str, Any]] = ("qpos", 0)  # the field and entry that give forward speed

    @abstractmethod
    def observed(self, fields: Fields) -> list[Array]: ...

    def blueprint(self) -> mujoco.MjSpec:
        return mujoco.MjSpec.from_file(gymnasium_model(self.model_file))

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
        spec, fields = self.blueprint(), ["qpos", "qvel", self.tracked[0], *self.derived_fields()]
        self.add_obstacles(spec, self.gait.floor)
        if self._sensing:
            self.gait.add_sensors(spec)
            fields.append("sensordata")
        model = compiled(spec)
        self.adjust(model)
        self.change_world(model)
        once = list(dict.fromkeys(fields))
        return self.physics_class(model, self.substeps, once, [self.tracked[0]])

    def instrumented(self) -> Self:
        sensing = type(self)(**dict(self))
        sensing._sensing = True
        return sensing

    def extra_fields(self, state: Simulation) -> Fields:
        return self.gait.read(self.physics.model, state.fields) if self._sensing else {}

    def feature_bounds(self) -> dict[str, Box | str]:
        return self.gait.bounds(self.physics.model)

    def adaptation_tests(self) -> dict[str, tuple[str, np.ndarray]]:
        return hardship_levels(self.tallest_hurdle)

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
        control = action * self.motor_strengths(self.physics.model, self.knee)
        after, (field, entry) = self.physics.advance(state, control), self.tracked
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
        model = copy.copy(self.physics.model)
        model.vis.quality.shadowsize = 0  # without a GPU, shadows triple a picture's time
        return Camera(model, body=1, distance=4.0)


class Falling(Locomotion):
    """A body that can fall."""

    healthy_reward: Number = 1.0
    """Bonus for each step that ends healthy."""
    terminate_when_unhealthy: bool = True
    """End the episode on a fall."""

    @abstractmethod
    def healthy(self, fields: Fields) -> Array: ...

    def health(self, fields: Fields) -> tuple[Array, Array]:
        healthy = self.healthy(fields)
        return self.healthy_reward * healthy, ~healthy & self.terminate_when_unhealthy
