"""An ant's observation from its own point of view.

An ant looks the same after a quarter turn or in a mirror, and an arena from any side. So the
frame faces the ant's target, legs are numbered from the side that faces it, and left and right
are swapped where that brings the target to the left. What is learned in one situation then
serves all that are like it. Nothing is added to what the observation holds.

Inside this module every array ends in an axis over observations, which shapes here leave out.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.custom_batching import custom_vmap

from coterie.core import trees
from coterie.core.spaces import Box

Frame = Literal["world", "own"]

# Legs go anticlockwise from front left, as in the model. Its motors begin with the last leg.
_BEARINGS = (np.pi / 4 + np.pi / 2 * np.arange(4)).astype(np.float32)[:, None]
_DOWNWARDS = np.array([1, -1, -1, 1], np.float32)[:, None]  # the sign of each ankle
_THIGH, _SHIN = 0.2 * math.sqrt(2), 0.4 * math.sqrt(2)


class _Stance(eqx.Module):
    """How one ant is turned and mirrored to face a direction."""

    cos: Array  # of the quarter turns
    sin: Array
    mirror: Array  # ±1

    @classmethod
    def facing(cls, axes: Array, direction: Array, mirror: Array | None = None) -> "_Stance":
        ahead, left = direction[0] * axes[0, :2] + direction[1] * axes[1, :2]
        lengthwise = jnp.abs(ahead) >= jnp.abs(left)
        cos, sin = jnp.where(lengthwise, _sign(ahead), 0), jnp.where(lengthwise, 0, _sign(left))
        return cls(cos, sin, _sign(cos * left - sin * ahead) if mirror is None else mirror)

    def vectors(self, own: Array) -> Array:
        """`[3, ...]` along the torso's axes, as along the stance's."""
        return _turned(own, self.cos, self.sin, self.mirror)

    def axes(self, torso: Array) -> Array:
        return self.vectors(torso.swapaxes(0, 1)).swapaxes(0, 1)

    def legs(self, values: Array) -> Array:
        """`[..., 4 legs]` in the model's order, in the stance's."""
        values = jnp.where(self.sin != 0, jnp.roll(values, -1, -2), values)
        values = jnp.where(self.cos + self.sin < 0, jnp.roll(values, 2, -2), values)
        return jnp.where(self.mirror < 0, jnp.flip(values, -2), values)

    def undo_legs(self, values: Array) -> Array:
        values = jnp.where(self.mirror < 0, jnp.flip(values, -2), values)
        values = jnp.where(self.cos + self.sin < 0, jnp.roll(values, 2, -2), values)
        return jnp.where(self.sin != 0, jnp.roll(values, 1, -2), values)

    def joints(self, values: Array) -> Array:
        """The model's eight joint values, as `[hips and ankles, 4]` with ankles downwards."""
        return self.legs(jnp.stack([self.mirror * values[0::2], _DOWNWARDS * values[1::2]]))


@dataclass(frozen=True, init=False, repr=False)
class AntFrame(Box):
    """The target is the opponent in sumo, and otherwise the line at x = `goal`."""

    goal: float | None

    def __init__(self, observed: int, goal: float | None = None) -> None:
        super().__init__(shape=(observed,))
        object.__setattr__(self, "goal", goal)

    @property
    def plain(self) -> Box:
        return Box(shape=self.shape)

    @property
    def width(self) -> int:
        return 80 if self.goal is None else 76

    def features(self, value: Array) -> Array:
        return _examples_last(self._features)(value)

    def own_action(self, value: Array, action: Array) -> Array:
        def own(value: Array, action: Array) -> Array:
            return jnp.vstack(self._bearing(value)[2].joints(jnp.roll(action, -2, 0)))

        return _examples_last(own)(value, action)

    def world_action(self, value: Array, action: Array) -> Array:
        def world(value: Array, action: Array) -> Array:
            stance = self._bearing(value)[2]
            hips, ankles = stance.undo_legs(action.reshape(2, 4, -1))
            joints = jnp.stack([stance.mirror * hips, _DOWNWARDS * ankles], 1)
            return jnp.roll(joints.reshape(8, -1), 2, 0)

        return _examples_last(world)(value, action)

    def to_json(self) -> dict[str, Any]:
        return {"kind": "ant_frame", "observed": self.shape[0], "goal": self.goal}

    def _features(self, value: Array) -> Array:
        pose, velocity, other = value[:15], value[15:29], value[107:122]
        # By axis and part: the torso, then three parts for each leg.
        forces = value[29:107].reshape(13, 6, -1)[:, 3:].swapaxes(0, 1)
        ahead, axes, stance = self._bearing(value)

        def seen(world: Array) -> Array:
            return _turned(world, ahead[0], ahead[1], stance.mirror)

        apart, their_axes = other[:3] - pose[:3], _axes(other[3:7])
        their_stance = trees.settled(_Stance.facing(their_axes, -apart, stance.mirror))
        axes, their_axes = seen(stance.axes(axes)), seen(their_stance.axes(their_axes))
        joints, their_joints = stance.joints(pose[7:]), their_stance.joints(other[7:])
        if self.goal is None:
            ground = [seen(pose[:3])[:2], value[133:]]
        else:
            ground = [jnp.abs(self.goal - pose[0]), jnp.abs(self.goal + other[0])]
        parts = [
            *(pose[2], axes, seen(velocity[:3]), stance.mirror * stance.vectors(velocity[3:6])),
            *(joints, stance.joints(velocity[6:]), pose[2] + _feet(axes, joints)[2]),
            stance.legs(seen(forces[:, 3::3])),
            stance.legs(jnp.abs(forces[:, 2::3]).sum(0)),
            seen(forces[:, 0] + sum(forces[:, part] for part in range(1, 13, 3))),
            *(seen(apart), other[2], their_axes[:, 2]),
            seen(apart)[:, None] + _feet(their_axes, their_joints),
            *ground,
        ]
        return jnp.vstack([part.reshape(-1, value.shape[-1]) for part in parts])

    def _bearing(self, value: Array) -> tuple[Array, Array, _Stance]:
        if self.goal is None:
            apart = value[107:109] - value[:2]
            ahead = apart / jnp.sqrt(apart[0] ** 2 + apart[1] ** 2 + 1e-12)
        else:
            ahead = jnp.array([[math.copysign(1, self.goal)], [0]])
        axes = trees.settled(_axes(value[3:7]))
        return ahead, axes, trees.settled(_Stance.facing(axes, ahead))


def _examples_last(function: Callable[..., Array]) -> Callable[..., Array]:
    """A function of `[length, examples]` matrices, for vectors under any number of `vmap`s.

    `vmap` would put the examples first, and a CPU is several times slower on short last axes.
    """

    @custom_vmap
    def of_vectors(*vectors: Array) -> Array:
        columns = trees.settled([x.reshape(-1, x.shape[-1]).T for x in vectors])
        return trees.settled(function(*columns)).T.reshape(*vectors[0].shape[:-1], -1)

    @of_vectors.def_vmap
    def batched(size: int, mapped: list[bool], *vectors: Array) -> tuple[Array, bool]:
        full = (x if yes else trees.repeat(x, size) for x, yes in zip(vectors, mapped, strict=True))
        return of_vectors(*full), True

    return of_vectors


def _axes(quaternion: Array) -> Array:
    """The torso's axes in the world, as columns."""
    w, x, y, z = quaternion
    return jnp.array(
        [
            [1 - 2 * (y * y + z * z), 2 * (x * y - w * z), 2 * (x * z + w * y)],
            [2 * (x * y + w * z), 1 - 2 * (x * x + z * z), 2 * (y * z - w * x)],
            [2 * (x * z - w * y), 2 * (y * z + w * x), 1 - 2 * (x * x + y * y)],
        ]
    )


def _feet(axes: Array, joints: Array) -> Array:
    """`[3, 4]`: where the feet are, from the torso's centre."""
    swing, reach = _BEARINGS + joints[0], _THIGH + _SHIN * jnp.cos(joints[1])
    x = _THIGH * np.cos(_BEARINGS) + reach * jnp.cos(swing)
    y = _THIGH * np.sin(_BEARINGS) + reach * jnp.sin(swing)
    return axes[:, :1] * x + axes[:, 1:2] * y - axes[:, 2:] * _SHIN * jnp.sin(joints[1])


def _turned(vectors: Array, cos: Array, sin: Array, mirror: Array) -> Array:
    x, y, z = vectors
    return jnp.stack([cos * x + sin * y, mirror * (cos * y - sin * x), z])


def _sign(value: Array) -> Array:
    return jnp.where(value < 0, -1.0, 1.0)
