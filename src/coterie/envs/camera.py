"""Pictures of a MuJoCo scene, with no display."""

import copy
import ctypes.util
import importlib
import os
import sys
import weakref
from typing import Any

import mujoco
import numpy as np

from coterie.core.errors import UserError, first_line

_WIDTH, _HEIGHT = 480, 320


def opengl_backend() -> str:
    """`MUJOCO_GL` if it is set; otherwise, on Linux, a back end that needs no display."""
    if backend := os.environ.get("MUJOCO_GL"):
        return backend
    if sys.platform != "linux":
        return "cgl" if sys.platform == "darwin" else "glfw"
    return "osmesa" if ctypes.util.find_library("OSMesa") else "egl"


class Camera:
    """Follows one body, or else looks wherever `view.lookat` says."""

    def __init__(
        self, model: mujoco.MjModel, *, body: int | None, distance: float, elevation: float = -15.0
    ) -> None:
        model = _with_endless_floor(model)
        self.model, self.data = model, mujoco.MjData(model)
        try:
            backend = importlib.import_module(f"mujoco.{opengl_backend()}")
            self._opengl: Any = backend.GLContext(_WIDTH, _HEIGHT)
            self._opengl.make_current()
            self._context = mujoco.MjrContext(model, mujoco.mjtFontScale.mjFONTSCALE_100)
        except Exception as error:
            raise UserError(
                f"Drawing MuJoCo needs OpenGL, which did not start ({first_line(error)}).\n"
                "On Debian or Ubuntu, run: apt-get install libosmesa6"
            ) from error
        weakref.finalize(self, _free, self._opengl, self._context)  # before Python shuts down
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, self._context)
        self._scene, self._options = mujoco.MjvScene(model, maxgeom=1000), mujoco.MjvOption()
        self._scene.flags[mujoco.mjtRndFlag.mjRND_REFLECTION] = False  # slow without a GPU
        self.view = mujoco.MjvCamera()
        if body is not None:
            self.view.type, self.view.trackbodyid = mujoco.mjtCamera.mjCAMERA_TRACKING, body
        self.view.distance, self.view.elevation = distance, elevation

    def picture(self) -> np.ndarray:
        """What `data` shows now."""
        everything, frame = mujoco.mjtCatBit.mjCAT_ALL, mujoco.MjrRect(0, 0, _WIDTH, _HEIGHT)
        self._opengl.make_current()
        mujoco.mjv_updateScene(
            self.model, self.data, self._options, None, self.view, everything, self._scene
        )
        mujoco.mjr_render(frame, self._scene, self._context)
        pixels = np.empty((_HEIGHT, _WIDTH, 3), np.uint8)
        mujoco.mjr_readPixels(pixels, None, frame, self._context)
        return pixels[::-1]


def _with_endless_floor(model: mujoco.MjModel) -> mujoco.MjModel:
    """A fast runner would otherwise leave the part of the floor that is drawn."""
    model = copy.copy(model)
    planes = model.geom_type == mujoco.mjtGeom.mjGEOM_PLANE
    model.geom_size[planes, :2] = 0
    materials = model.geom_matid[planes & (model.geom_matid >= 0)]
    model.mat_texuniform[materials], model.mat_texrepeat[materials] = True, 1
    return model


def _free(opengl: Any, context: mujoco.MjrContext) -> None:
    opengl.make_current()
    context.free()
    opengl.free()
