"""An arena's MuJoCo model: two of Gymnasium's bodies, a floor, goal lines, and a ring or a ball."""

import math
from dataclasses import dataclass
from typing import Any

import mujoco
import numpy as np

from coterie.envs.physics import add_sensor, gymnasium_model

GOAL_X, GOAL_HALF_WIDTH = 4.0, 3.0
PARTS = 13  # the MuJoCo bodies of one ant or humanoid

_GROUND_FRICTION = (1.0, 0.1, 0.1)
_SEAT_COLOURS = ((0.0, 0.45, 0.7, 1.0), (0.9, 0.55, 0.0, 1.0))
_SHAPES = mujoco.mjtGeom
_MOST_CONTACTS = 32


@dataclass(frozen=True)
class Body:
    file: str
    density: float
    positions: int
    motors: int
    strongest: float  # the largest control


ANT = Body("ant.xml", 5.0, 15, 8, 1.0)
HUMANOID = Body("humanoid.xml", 1000.0, 24, 17, 0.4)


@dataclass(frozen=True)
class Scene:
    body: Body
    start: tuple[float, float]  # |x| and z of each torso; seat 0 is at negative x
    yaws: tuple[float, float] = (0.0, math.pi)
    step_seconds: float = 0.015
    coarse_substeps: int = 2
    ring: float | None = None  # its largest radius: MuJoCo lets a compiled shape shrink, not grow
    ball: bool = False

    def model(self, substeps: int, *, runge_kutta: bool, for_mjx: bool) -> mujoco.MjModel:
        spec = mujoco.MjSpec()
        spec.option.timestep, spec.option.iterations = self.step_seconds / substeps, 1000
        if runge_kutta:
            spec.option.integrator = mujoco.mjtIntegrator.mjINT_RK4
        _add_ground(spec, self.ring)
        if for_mjx:
            _suit_to_mjx(spec, ring=bool(self.ring))
        if self.ball:
            ball = spec.worldbody.add_body(name="ball", pos=(0, 0, 0.2))
            ball.add_joint(type=mujoco.mjtJoint.mjJNT_FREE, damping=0.001)
            ball.add_geom(name="ball", size=(0.15, 0, 0), mass=0.1, rgba=(1, 1, 1, 1))
        for seat, yaw in enumerate(self.yaws):
            player = _player(self.body, _SEAT_COLOURS[seat], spec.option)
            torso = player.body("torso")
            torso.pos = ((2 * seat - 1) * self.start[0], 0, self.start[1])
            torso.quat = (math.cos(yaw / 2), 0, 0, math.sin(yaw / 2))
            spec.worldbody.add_frame().attach_body(torso, f"{seat}/", "")
        if self.ring or self.ball:
            _add_touch_sensor(spec, "0/torso" if self.ring else "ball", "1/torso")
        # Only for a sensor that needs them does a step compute the contact forces on each body.
        spec.body("0/torso").add_site(name="inner ear", rgba=(0, 0, 0, 0))
        spec.add_sensor(
            type=mujoco.mjtSensor.mjSENS_ACCELEROMETER,
            objtype=mujoco.mjtObj.mjOBJ_SITE,
            objname="inner ear",
        )
        return spec.compile()


def _add_ground(spec: mujoco.MjSpec, ring: float | None) -> None:
    world, patterns = spec.worldbody, mujoco.mjtBuiltin
    spec.visual.headlight.ambient = (0.4, 0.4, 0.4)
    world.add_light(
        pos=(1, -2, 8), dir=(-0.1, 0.2, -1), diffuse=(0.4, 0.4, 0.4), cutoff=50, exponent=0
    )
    spec.add_texture(
        name="tiles",
        type=mujoco.mjtTexture.mjTEXTURE_2D,
        builtin=patterns.mjBUILTIN_CHECKER,
        rgb1=(0.36, 0.46, 0.40),
        rgb2=(0.40, 0.50, 0.44),
        width=64,
        height=64,
    )
    tiles = spec.add_material(name="tiles", specular=0)
    tiles.textures[mujoco.mjtTextureRole.mjTEXROLE_RGB] = "tiles"
    world.add_geom(
        type=_SHAPES.mjGEOM_PLANE, size=(0, 0, 1), friction=_GROUND_FRICTION, material="tiles"
    )
    for x in (GOAL_X, -GOAL_X):
        line = (x, -5, 0, x, 5, 0)
        colour = (1, 1, 1, 0 if ring else 1)
        world.add_geom(type=_SHAPES.mjGEOM_CYLINDER, size=(0.03, 0, 0), fromto=line, rgba=colour)
    if ring:
        world.add_geom(
            name="ring",
            type=_SHAPES.mjGEOM_CYLINDER,
            size=(ring, 0.25, 0),
            pos=(0, 0, 0.25),
            friction=_GROUND_FRICTION,
            rgba=(0.85, 0.8, 0.7, 1),
        )


def _suit_to_mjx(spec: mujoco.MjSpec, *, ring: bool) -> None:
    """MJX meets a cylinder by a slow and rough search, and solves for every possible contact."""
    spec.add_numeric(name="max_contact_points", data=[_MOST_CONTACTS], size=1)  # the deepest
    for geom in spec.worldbody.geoms:
        if ring:
            geom.contype = geom.conaffinity = 0
        elif geom.type == _SHAPES.mjGEOM_CYLINDER:
            geom.type = _SHAPES.mjGEOM_CAPSULE  # a goal line: only its far ends change
    if ring:  # a bout ends once a torso is past the edge, so an unseen plane can bear the players
        spec.worldbody.add_geom(
            type=_SHAPES.mjGEOM_PLANE,
            size=(0, 0, 1),
            pos=(0, 0, 2 * spec.geom("ring").size[1]),
            friction=_GROUND_FRICTION,
            rgba=(0, 0, 0, 0),
        )


def _player(body: Body, colour: tuple[float, ...], options: Any) -> mujoco.MjSpec:
    spec = mujoco.MjSpec.from_file(gymnasium_model(body.file))
    spec.nkey, spec.nuser_geom = 0, -1  # as in the parent; attaching warns of any difference
    for name in ("timestep", "integrator", "solver", "iterations"):
        setattr(spec.option, name, getattr(options, name))
    for geom in spec.geoms:
        geom.conaffinity, geom.material, geom.rgba, geom.userdata = 1, "", colour, []
    for unused in (spec.geom("floor"), *spec.materials, *spec.textures, *spec.numerics):
        spec.delete(unused)
    if body is HUMANOID:
        spec.joint("left_hip_y").range = (-120, 20)
    model = spec.compile()
    for index, part in enumerate(spec.bodies[1:], 1):
        part.mass, part.ipos, inertia = _legacy_inertia(model, index, body.density)
        part.fullinertia = inertia[(0, 1, 2, 0, 0, 1), (0, 1, 2, 1, 2, 2)]
        part.explicitinertial = True
    spec.compiler.inertiafromgeom = mujoco.mjtInertiaFromGeom.mjINERTIAFROMGEOM_AUTO
    return spec


def _legacy_inertia(
    model: mujoco.MjModel, part: int, density: float
) -> tuple[float, np.ndarray, np.ndarray]:
    """A part's mass, centre and inertia as MuJoCo 1.31 had them, which the zoo's policies need.

    It took a capsule for a cylinder as long as its straight part plus one radius.
    """
    geoms = np.flatnonzero(model.geom_bodyid == part)
    masses, inertia, turn = np.empty(len(geoms)), np.zeros((3, 3)), np.empty((3, 3))
    for index, geom in enumerate(geoms):
        radius, length = model.geom_size[geom, 0], model.geom_size[geom, :2] @ (1, 2)
        if model.geom_type[geom] == _SHAPES.mjGEOM_SPHERE:
            volume, moments = 4 / 3 * math.pi * radius**3, [0.4 * radius**2] * 3
        else:
            across = (3 * radius**2 + length**2) / 12
            volume, moments = math.pi * radius**2 * length, [across, across, radius**2 / 2]
        masses[index] = density * volume
        mujoco.mju_quat2Mat(turn.ravel(), model.geom_quat[geom])
        inertia += masses[index] * turn @ np.diag(moments) @ turn.T
    centre = masses @ model.geom_pos[geoms] / masses.sum()
    for mass, offset in zip(masses, model.geom_pos[geoms] - centre, strict=True):
        inertia += mass * (offset @ offset * np.eye(3) - np.outer(offset, offset))
    return masses.sum(), centre, inertia


def _add_touch_sensor(spec: mujoco.MjSpec, first: str, second: str) -> None:
    """The least distance among the contacts of two bodies: negative when they touch."""
    distance, least = 1 << mujoco.mjtConDataField.mjCONDATA_DIST.value, 1
    add_sensor(
        spec,
        type=mujoco.mjtSensor.mjSENS_CONTACT,
        objtype=mujoco.mjtObj.mjOBJ_XBODY,
        objname=first,
        reftype=mujoco.mjtObj.mjOBJ_XBODY,
        refname=second,
        intprm=(distance, least, 1),
    )
