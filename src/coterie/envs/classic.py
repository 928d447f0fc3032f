"""The cart-pole of Barto, Sutton and Anderson (1983) and the pendulum, with Gymnasium's rules."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from coterie.core.env import SingleAgentEnv
from coterie.core.options import Count, NonNegative
from coterie.core.spaces import Box, Discrete
from coterie.envs import drawing

_CART_MASS, _POLE_MASS, _HALF_POLE, _PUSH, _GRAVITY = 1.0, 0.1, 0.5, 10.0, 9.8
_TRACK_END, _FALLEN = 2.4, math.radians(12)
_LARGEST_TORQUE, _LARGEST_SPIN = 2.0, 8.0


class CartPole(SingleAgentEnv):
    """Balance a pole by pushing its cart left or right. Matches `CartPole-v1`."""

    time_limit: Count | None = 500
    """Steps after which an episode is truncated."""

    @property
    def seconds_per_step(self) -> float:
        return 0.02

    @property
    def observation_space(self) -> Box:
        return Box(shape=(4,))

    @property
    def action_space(self) -> Discrete:
        return Discrete(2)

    def reset(self, key: Array) -> Array:
        return jax.random.uniform(key, (4,), minval=-0.05, maxval=0.05)

    def see(self, state: Array) -> Array:
        return state

    def move(self, state: Array, action: Array, draws: Any) -> tuple[Array, float, Array]:
        _, speed, angle, spin = state
        sin, cos, mass = jnp.sin(angle), jnp.cos(angle), _CART_MASS + _POLE_MASS
        lever = _POLE_MASS * _HALF_POLE / mass
        pull = (2 * action - 1) * _PUSH / mass + lever * spin**2 * sin
        turning = (_GRAVITY * sin - cos * pull) / (4 / 3 * _HALF_POLE - lever * cos**2)
        rates = jnp.stack([speed, pull - lever * turning * cos, spin, turning])
        state = state + rates * self.seconds_per_step
        return state, 1.0, (jnp.abs(state[0]) > _TRACK_END) | (jnp.abs(state[2]) > _FALLEN)

    def render(self, state: np.ndarray) -> np.ndarray:
        return drawing.pole(state[0], state[2], reach=_TRACK_END + 0.3, cart=True)


class Pendulum(SingleAgentEnv):
    """Swing a pendulum up with a weak motor. Matches `Pendulum-v1`."""

    gravity: NonNegative = 10.0
    """In m/s²."""
    time_limit: Count | None = 200
    """Steps after which an episode is truncated."""

    @property
    def seconds_per_step(self) -> float:
        return 0.05

    @property
    def observation_space(self) -> Box:
        return Box([-1, -1, -_LARGEST_SPIN], [1, 1, _LARGEST_SPIN])

    @property
    def action_space(self) -> Box:
        return Box(-_LARGEST_TORQUE, _LARGEST_TORQUE, (1,))

    def reset(self, key: Array) -> Array:
        return jax.random.uniform(key, (2,), minval=-1.0) * jnp.array([math.pi, 1.0])

    def see(self, state: Array) -> Array:
        return jnp.stack([jnp.cos(state[0]), jnp.sin(state[0]), state[1]])

    def move(self, state: Array, action: Array, draws: Any) -> tuple[Array, Array, bool]:
        angle, spin = state
        from_upright = (angle + math.pi) % math.tau - math.pi
        cost = from_upright**2 + 0.1 * spin**2 + 0.001 * action[0] ** 2
        spin += (1.5 * self.gravity * jnp.sin(angle) + 3 * action[0]) * self.seconds_per_step
        spin = jnp.clip(spin, -_LARGEST_SPIN, _LARGEST_SPIN)
        return jnp.stack([angle + spin * self.seconds_per_step, spin]), -cost, False

    def render(self, state: np.ndarray) -> np.ndarray:
        return drawing.pole(0.0, -state[0], reach=1.8, cart=False)
