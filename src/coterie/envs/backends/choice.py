"""The option that picks a MuJoCo task's back end."""

import contextlib
import importlib.util
import io
from typing import Literal, Self

from pydantic import model_validator

from coterie.core.devices import find_devices
from coterie.core.env import Env
from coterie.core.errors import UserError
from coterie.envs.backends.c import CPhysics
from coterie.envs.physics import Physics


class Simulated(Env):
    backend: Literal["auto", "c", "mjx"] = "auto"
    """What steps the physics: MuJoCo's C engine, or MJX. `auto` is MJX on a GPU, and else C."""

    on_host = property(lambda self: self.backend != "mjx")

    @model_validator(mode="after")
    def _is_installed(self) -> Self:
        if self.backend == "mjx" and not importlib.util.find_spec("mujoco.mjx"):
            raise UserError(
                "env.backend: MJX, which steps MuJoCo on a GPU, is not installed.\n"
                "Run: pip install mujoco-mjx. Or stay on the CPU, with device=cpu env.backend=c."
            )
        return self

    def for_device(self, device: str) -> Self:
        if self.backend != "auto" or find_devices(device, on_host=False)[0].platform == "cpu":
            return self
        return type(self)(**dict(self) | {"backend": "mjx"})

    @property
    def physics_class(self) -> type[Physics]:
        if self.on_host:
            return CPhysics
        with contextlib.redirect_stdout(io.StringIO()):  # it prints that Warp is absent
            from coterie.envs.backends.mjx import MjxPhysics
        return MjxPhysics
