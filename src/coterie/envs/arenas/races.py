"""Arenas in which a runner has to get past the other player to the far goal line."""

from typing import ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array

from coterie.core.spaces import Box
from coterie.envs.arenas.ant_frame import AntFrame, Frame
from coterie.envs.arenas.arena import PRIZE, Arena, Bout, Ruling, upright
from coterie.envs.arenas.scene import ANT, GOAL_X, HUMANOID, Scene

_HEADINGS = np.array([1.0, -1.0], np.float32)  # along x, by seat


class Race(Arena):
    more_fields = ("subtree_com",)

    def arrived(self, bout: Bout) -> Array:
        return self.centres(bout) * _HEADINGS > GOAL_X

    def dense(self, before: Bout, after: Bout, actions: Array) -> Array:
        """For humanoid runners."""
        q, speed = self.poses(after), self.speeds(before, after) * _HEADINGS
        remaining = jnp.abs(q[:, 0] - GOAL_X * _HEADINGS)
        return 1.25 * speed - self.costs(after, actions) + upright(q[:, 2] >= 1) - remaining


class RunToGoal(Race):
    seats = ("eastbound", "westbound")
    endings = ("dead heat", "arrived", "both down", "time up")
    down_height: ClassVar[float]

    def rulings(self, bout: Bout) -> list[Ruling]:
        arrived, down = self.arrived(bout), self.poses(bout)[:, 2] < self.down_height
        return [
            Ruling(arrived.all(), (0, 0)),
            Ruling(arrived.any(), jnp.where(arrived, PRIZE, -PRIZE), winner=arrived[1]),
            Ruling(down.all(), (-PRIZE, -PRIZE)),
            Ruling(self.time_up(bout), (-PRIZE, -PRIZE)),
        ]


class RunToGoalAnts(RunToGoal):
    """Two ants race past each other to opposite goal lines."""

    frame: Frame = "world"
    """How networks read an observation: as it is, or from the ant's `own` point of view."""

    scene = Scene(ANT, (1.0, 0.75), step_seconds=0.05, coarse_substeps=3)
    observed = 122
    step_seconds = 1e-4
    down_height = 0.28

    def observation_space(self, seat: int) -> Box:
        if self.frame == "own":
            return AntFrame(self.observed, goal=float(GOAL_X * _HEADINGS[seat]))
        return super().observation_space(seat)

    def dense(self, before: Bout, after: Bout, actions: Array) -> Array:
        forces = jnp.clip(self.own(after, "cfrc_ext"), -1.0, 1.0)
        costs = 0.5 * jnp.sum(actions**2, 1) + 5e-4 * jnp.sum(forces**2, (1, 2))
        standing = jnp.where(self.poses(after)[:, 2] >= self.down_height, 1.0, -1.0)
        return self.speeds(before, after) * _HEADINGS - costs + standing


class RunToGoalHumans(RunToGoal):
    """Two humanoids race past each other to opposite goal lines."""

    scene = Scene(HUMANOID, (1.0, 1.4))
    observed = 380
    down_height = 0.8


class YouShallNotPass(Race):
    """One humanoid blocks, and the other runs for the line behind it."""

    scene = Scene(HUMANOID, (1.0, 1.4))
    observed = 380
    seats = ("blocker", "runner")
    endings = ("runner arrived", "runner down", "time up")

    def rulings(self, bout: Bout) -> list[Ruling]:
        down = self.poses(bout)[:, 2] <= 0.3
        blocked = (PRIZE * ~down[0], -PRIZE)
        return [
            Ruling(self.arrived(bout)[1], (-PRIZE, PRIZE), winner=1),
            Ruling(down[1], blocked, winner=0),
            Ruling(self.time_up(bout), blocked, winner=0),
        ]

    def dense(self, before: Bout, after: Bout, actions: Array) -> Array:
        q = self.poses(after)
        held_back = jnp.where(self.arrived(after)[1], 0.0, jnp.abs(q[1, 0] + GOAL_X))
        blocker = upright(q[0, 2] >= 1) - self.costs(after, actions)[0] + held_back
        return jnp.stack([blocker, super().dense(before, after, actions)[1]])
