"""Sumo: knock the other down, or push it out of the ring."""

import math
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from coterie.core.env import NOBODY
from coterie.core.options import NonNegative
from coterie.core.spaces import Box
from coterie.envs.arenas.ant_frame import AntFrame, Frame
from coterie.envs.arenas.arena import PRIZE, Arena, Bout, Ruling, Start, between, upright
from coterie.envs.arenas.scene import ANT, HUMANOID, Scene


class Sumo(Arena):
    stance_weight: NonNegative = 1.0
    """Weight of the paper's dense reward, for standing near the centre with little effort."""
    approach_weight: NonNegative = 0.0
    """Dense reward for each m/s towards the opponent."""
    push_weight: NonNegative = 0.0
    """Dense reward for each m/s by which the opponent leaves the centre faster than oneself."""

    seats = ("wrestler",)
    endings = ("fell", "pushed out", "lost untouched", "time up")
    more_fields = ("xmat", "sensordata")
    smallest_ring: ClassVar[float]
    fallen_height: ClassVar[float]
    upright_height: ClassVar[float]

    def widest_ring(self, stage: Array | float) -> Array:
        """The paper's R₀ + 0.1 exp(k / 1000), with k scaled to reach the largest at stage 1."""
        assert self.scene.ring
        return self.smallest_ring + 0.1 * jnp.power(
            10 * (self.scene.ring - self.smallest_ring), stage
        )

    def arranged(self, start: Start, stage: Array, key: Array) -> Start:
        draws, margin = jax.random.uniform(key, (5,)), 0.3 + self.smallest_ring / 2
        radius = between(draws[0], self.smallest_ring, self.widest_ring(stage))
        x = between(draws[1:3], 0.3, radius - margin) * np.array([-1, 1])
        y = between(draws[3:], -1, 1) * (jnp.sqrt(radius**2 - x**2) - margin)
        poses = jnp.hstack([x[:, None], y[:, None], start.qpos.reshape(2, -1)[:, 2:]])
        return Start(poses.ravel(), start.qvel, radius)

    def sights(self, bout: Bout) -> list[Array]:
        assert bout.radius is not None
        q, room = self.poses(bout), bout.radius - self._off_centre(bout)
        return [
            *super().sights(bout),
            q[::-1, :2] - q[:, :2],
            self.own(bout, "xmat")[:, 0],
            jnp.full(2, bout.radius),
            room,
            room[::-1],
            jnp.full(2, self.time_limit - bout.steps, float),
        ]

    def rulings(self, bout: Bout) -> list[Ruling]:
        assert bout.radius is not None
        fallen = self.poses(bout)[:, 2] <= self.fallen_height
        lost = jnp.where(fallen.any(), fallen, self._off_centre(bout) > bout.radius)
        sparse = jnp.where(lost, -PRIZE, PRIZE * bout.touched)
        winner = jnp.where(bout.touched & ~lost.all(), lost[0], NOBODY)
        return [
            Ruling(bout.touched & fallen.any(), sparse, winner),
            Ruling(bout.touched & lost.any(), sparse, winner),
            Ruling(lost.any(), sparse),
            Ruling(self.time_up(bout), (-PRIZE, -PRIZE)),
        ]

    def dense(self, before: Bout, after: Bout, actions: Array) -> Array:
        was, now = self.poses(before)[:, :2], self.poses(after)[:, :2]
        standing = upright(self.poses(after)[:, 2] >= self.upright_height)
        stance = standing - self._off_centre(after) - self.costs(after, actions)
        approach = _lengths(was[::-1] - was) - _lengths(was[::-1] - now)
        outwards = _lengths(now) - _lengths(was)
        moves = self.approach_weight * approach + self.push_weight * (outwards[::-1] - outwards)
        return self.stance_weight * stance + moves / self.seconds_per_step

    def _off_centre(self, bout: Bout) -> Array:
        return _lengths(self.poses(bout)[:, :2])


class SumoAnts(Sumo):
    """Two ants wrestle in a ring. One role plays both seats."""

    frame: Frame = "world"
    """How networks read an observation: as it is, or from the ant's `own` point of view."""

    scene = Scene(ANT, (1.0, 2.5), yaws=(math.pi, math.pi), coarse_substeps=1, ring=4.5)
    observed = 137
    step_seconds = 3e-5
    smallest_ring, fallen_height, upright_height = 2.5, 0.8, 0.78

    def observation_space(self, seat: int) -> Box:
        return AntFrame(self.observed) if self.frame == "own" else super().observation_space(seat)


class SumoHumans(Sumo):
    """Two humanoids wrestle in a ring. One role plays both seats."""

    scene = Scene(HUMANOID, (2.0, 2.5), ring=3.5)
    observed = 395
    smallest_ring, fallen_height, upright_height = 1.5, 1.0, 1.5


def _lengths(vectors: Array) -> Array:
    return jnp.sqrt(vectors[:, 0] ** 2 + vectors[:, 1] ** 2)
