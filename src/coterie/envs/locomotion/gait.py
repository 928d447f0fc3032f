"""What a body reports about how it moves: the features of Grillotti et al. (2024)."""

import math
from dataclasses import dataclass

import jax.numpy as jnp
import mujoco
import numpy as np
from jax import Array

from coterie.core.spaces import Box
from coterie.envs.physics import add_sensor

_FARTHEST_FOOT = 10.0  # metres


@dataclass(frozen=True)
class Gait:
    """Geoms and the torso, by their names in the model."""

    feet: tuple[str, ...]
    torso: str = "torso"
    floor: str = "floor"
    rough: bool = False  # a height field, from which MuJoCo cannot measure a distance

    def add_sensors(self, spec: mujoco.MjSpec) -> None:
        """The torso's x axis, then each foot's contact and clearance, after any that are there."""
        kinds, geom = mujoco.mjtSensor, mujoco.mjtObj.mjOBJ_GEOM
        add_sensor(
            spec,
            type=kinds.mjSENS_FRAMEXAXIS,
            objtype=mujoco.mjtObj.mjOBJ_XBODY,
            objname=self.torso,
        )
        for foot in self.feet:
            pair = {"objtype": geom, "objname": foot, "reftype": geom, "refname": self.floor}
            # Margins hold a resting foot above the floor, so its distance cannot say it is down.
            add_sensor(spec, type=kinds.mjSENS_CONTACT, intprm=[1, 0, 1], **pair)
            if not self.rough:
                add_sensor(spec, type=kinds.mjSENS_GEOMDIST, cutoff=_FARTHEST_FOOT, **pair)

    def bounds(self, model: mujoco.MjModel) -> dict[str, Box | str]:
        flat = "a flat body cannot turn, so its heading never changes"
        footless = "this body has no feet. Name their geoms in env.feet"
        turns = is_free(model)
        return {
            "feet_contact": Box(0, 1, (len(self.feet),)) if self.feet else footless,
            "velocity": Box(-5, 5, (len(travel(model)),)),
            "jump": Box(0, 0.25, (1,))
            if self.feet and not self.rough
            else "it needs env.feet, and a floor that is not a height field",
            "angle": Box(-1, 1, (2,)) if turns else flat,
            "angle_notrigo": Box(-math.pi, math.pi, (1,)) if turns else flat,
        }

    def read(self, model: mujoco.MjModel, fields: dict[str, Array]) -> dict[str, Array]:
        qpos, qvel = fields["qpos"], fields["qvel"]
        each = 1 if self.rough else 2
        axis, feet = jnp.split(fields["sensordata"][-3 - each * len(self.feet) :], [3])
        hinges = (model.jnt_type == mujoco.mjtJoint.mjJNT_HINGE) & (model.jnt_bodyid != 1)
        joints = [qpos[model.jnt_qposadr[hinges]], qvel[model.jnt_dofadr[hinges]]]
        found = {
            "qpos": qpos,
            "qvel": qvel,
            "position": qpos[travel(model)],
            "velocity": qvel[travel(model)],
            "joint_state": jnp.concatenate(joints),
        }
        if self.feet:
            found["feet_contact"] = jnp.float32(feet[::each] > 0)
        if self.feet and not self.rough:
            found["jump"] = jnp.maximum(feet[1::2].min(keepdims=True), 0.0) / 2  # as published
        if is_free(model):
            heading = jnp.arctan2(axis[1:2], axis[:1])
            found["angle"] = jnp.concatenate([jnp.cos(heading), jnp.sin(heading)])
            found["angle_notrigo"] = heading
        return found


def is_free(model: mujoco.MjModel) -> bool:
    return bool(model.jnt_type[0] == mujoco.mjtJoint.mjJNT_FREE)


def travel(model: mujoco.MjModel) -> np.ndarray:
    """The entries of qpos, and of qvel, that move the first body along the floor."""
    if is_free(model):
        return np.arange(2)
    slides = (model.jnt_bodyid == 1) & (model.jnt_type == mujoco.mjtJoint.mjJNT_SLIDE)
    return model.jnt_dofadr[slides & (model.jnt_axis[:, 2] == 0)]
