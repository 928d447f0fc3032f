"""Kick-and-defend: a penalty kick."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from coterie.envs.arenas.arena import (
    PRIZE,
    Arena,
    Bout,
    Ruling,
    Start,
    between,
    going_on,
    upright,
)
from coterie.envs.arenas.scene import GOAL_HALF_WIDTH, GOAL_X, HUMANOID, Scene

# Where the ball, the kicker and the keeper start: the middle and the bounds of each x and y.
_ENTRIES = np.array([0, 1, 7, 8, 31, 32])
_MIDDLE = np.array([0, 0, -2, 0, 2, 0], np.float32)
_LOW = np.array([-2, -4, -3.5, -2, 1.6, -2], np.float32)
_HIGH = np.array([1, 4, -0.5, 2, 3.5, 2], np.float32)
_KEEPER_REACH = 2.5


class KickAndDefend(Arena):
    """One humanoid kicks a ball at a goal, and the other keeps it."""

    scene = Scene(HUMANOID, (3.0, 1.5), ball=True)
    observed = 384
    seats = ("kicker", "keeper")
    endings = ("goal", "wide", "saved", "both down", "time up", "keeper's foul")
    more_fields = ("subtree_com", "sensordata")

    def arranged(self, start: Start, stage: Array, key: Array) -> Start:
        spread = 0.05 * 80.0**stage  # the paper's 0.05 exp(k / 1000), reaching 4 at stage 1
        low, high = jnp.maximum(_MIDDLE - spread, _LOW), jnp.minimum(_MIDDLE + spread, _HIGH)
        qpos = start.qpos.at[_ENTRIES].set(between(jax.random.uniform(key, (6,)), low, high))
        rolling = jnp.where(start.qvel[0] < 0, 0.1, start.qvel[:3])
        return Start(qpos.at[2].set(0.35), start.qvel.at[:3].set(rolling))

    def sights(self, bout: Bout) -> list[Array]:
        q, (x, y, z) = self.poses(bout), _ball(bout)
        to_goal = jnp.stack([z, GOAL_X - x, GOAL_HALF_WIDTH - y, -GOAL_HALF_WIDTH - y])
        return [
            q[:, 2:],
            *self.senses(bout),
            q[::-1, :2] - q[:, :2],
            q[::-1, 2:],
            _ball(bout)[:2] - q[:, :2],
            jnp.stack([to_goal, to_goal]),
        ]

    def rulings(self, bout: Bout) -> list[Ruling]:
        (kicker, keeper), (x, y, _) = self.poses(bout), _ball(bout)
        velocity = bout.simulation.fields["qvel"][:3]
        kept = (-PRIZE, PRIZE * (1 + 0.5 * bout.touched + 0.5 * (keeper[2] > 0.8)))
        return [
            Ruling((x > GOAL_X) & (jnp.abs(y) <= GOAL_HALF_WIDTH), (PRIZE, -PRIZE), winner=0),
            Ruling(x > GOAL_X, kept, winner=1),
            Ruling((velocity[0] < 0) & (jnp.linalg.norm(velocity) > 1), kept, winner=1),
            Ruling((kicker[2] < 0.8) & (keeper[2] <= 0.5), kept, winner=1),
            Ruling(self.time_up(bout), kept, winner=1),
            Ruling(jnp.abs(keeper[0] - GOAL_X) > _KEEPER_REACH, (0, -PRIZE)),
        ]

    def dense(self, before: Bout, after: Bout, actions: Array) -> Array:
        (kicker, keeper), ball = self.poses(after), _ball(after)
        from_goal = jnp.where(going_on(after), jnp.abs(ball[0] - GOAL_X), 0.0)
        chasing = 1.25 * self.speeds(before, after)[0] - jnp.linalg.norm(kicker[:2] - ball[:2])
        in_goal = (keeper[0] <= GOAL_X + 0.05) & (jnp.abs(keeper[1]) <= GOAL_HALF_WIDTH)
        return jnp.stack(
            [
                upright(kicker[2] >= 1) + chasing - from_goal,
                upright((keeper[2] >= 1) & in_goal) + from_goal,
            ]
        ) - self.costs(after, actions)


def _ball(bout: Bout) -> Array:
    return bout.simulation.fields["qpos"][:3]
