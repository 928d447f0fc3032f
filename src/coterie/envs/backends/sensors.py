"""The sensors that tasks read, from MJX's data. It has none for subtrees or for distances."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import mujoco
import numpy as np
from jax import Array

from coterie.envs.physics import OUR_SENSORS

Reader = Callable[[Any], Array]  # of an `mjx.Data`

_KINDS, _SHAPES = mujoco.mjtSensor, mujoco.mjtGeom
_FOUND = 1 << mujoco.mjtConDataField.mjCONDATA_FOUND.value


def sensor_reader(model: mujoco.MjModel) -> Reader:
    """It gives `sensordata`, in which the sensors that no task reads are zero."""
    makers = {
        _KINDS.mjSENS_FRAMEXAXIS.value: _x_axis,
        _KINDS.mjSENS_CONTACT.value: _contact,
        _KINDS.mjSENS_GEOMDIST.value: _clearance,
    }
    readers = [
        makers[model.sensor_type[sensor]](model, sensor)
        if model.sensor(sensor).name.startswith(OUR_SENSORS)
        else _nothing(model, sensor)
        for sensor in range(model.nsensor)
    ]
    return lambda data: jnp.hstack([read(data) for read in readers])


def _nothing(model: mujoco.MjModel, sensor: int) -> Reader:
    return lambda data: jnp.zeros(model.sensor_dim[sensor])


def _x_axis(model: mujoco.MjModel, sensor: int) -> Reader:
    return lambda data: data.xmat[model.sensor_objid[sensor], :, 0]


def _contact(model: mujoco.MjModel, sensor: int) -> Reader:
    """The number of contacts between two things, or the least distance among those."""
    ours = _geoms_of(model, model.sensor_objtype[sensor], model.sensor_objid[sensor])
    theirs = _geoms_of(model, model.sensor_reftype[sensor], model.sensor_refid[sensor])
    between = np.outer(ours, theirs) | np.outer(theirs, ours)

    def read(data: Any) -> Array:
        contact = data._impl.contact
        found = jnp.asarray(between)[*contact.geom.T] & (contact.dist < contact.includemargin)
        if model.sensor_intprm[sensor, 0] == _FOUND:
            return found.sum(dtype=jnp.float32)
        return jnp.where(found.any(), contact.dist.min(where=found, initial=jnp.inf), 0.0)

    return read


def _geoms_of(model: mujoco.MjModel, kind: int, index: int) -> np.ndarray:
    """A mask of one geom, or of all that hang from a child of the world."""
    if kind == mujoco.mjtObj.mjOBJ_GEOM.value:
        return np.arange(model.ngeom) == index
    return model.body_rootid[model.geom_bodyid] == index


def _clearance(model: mujoco.MjModel, sensor: int) -> Reader:
    foot, floor = model.sensor_objid[sensor], model.sensor_refid[sensor]
    if model.geom_type[floor] != _SHAPES.mjGEOM_PLANE.value:
        raise NotImplementedError("the height of env.feet is measured from a plane only")

    def read(data: Any) -> Array:
        up = data.geom_xmat[floor, :, 2]
        height = (data.geom_xpos[foot] - data.geom_xpos[floor]) @ up
        lowest = height - _reach(model, foot, -up @ data.geom_xmat[foot])
        return jnp.minimum(lowest, model.sensor_cutoff[sensor])

    return read


def _reach(model: mujoco.MjModel, geom: int, direction: Array) -> Array:
    """How far a geom extends from its centre, in a direction of its own frame."""
    size, along = model.geom_size[geom], jnp.abs(direction)
    match _SHAPES(model.geom_type[geom]):
        case _SHAPES.mjGEOM_SPHERE:
            return jnp.asarray(size[0])
        case _SHAPES.mjGEOM_CAPSULE:
            return size[0] + size[1] * along[2]
        case _SHAPES.mjGEOM_CYLINDER:
            return size[0] * jnp.linalg.norm(along[:2]) + size[1] * along[2]
        case _SHAPES.mjGEOM_ELLIPSOID:
            return jnp.linalg.norm(along * size)
        case _SHAPES.mjGEOM_BOX:
            return along @ size
    mesh = model.geom_dataid[geom]
    corners = model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]]
    return jnp.max(direction @ corners.T)
