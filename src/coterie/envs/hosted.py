"""Environments that live in Python, stepped from inside the compiled loop."""

import inspect
import itertools
import os
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any, Self

import equinox as eqx
import jax
import numpy as np
from jax import Array

from coterie.core import trees
from coterie.core.env import NOBODY, Env, Role, Step, View
from coterie.core.errors import UserError, first_line
from coterie.core.host import call_host
from coterie.envs.camera import opengl_backend


class Handle(eqx.Module):
    """Names one live environment, and holds what it last showed."""

    slot: Any
    views: dict[str, View]
    step: Step
    winner: Any


class Driver(ABC):
    """Plays one environment of another library, and writes what it shows into NumPy arrays."""

    def __init__(
        self, env: Any, roles: dict[str, Role], masked: Callable[[str], bool], extras: Any = ()
    ) -> None:
        def blank(name: str, role: Role) -> View:
            shapes = role.observation.template()
            observation = jax.tree.map(lambda x: np.zeros((role.agents, *x.shape), x.dtype), shapes)
            mask: Any = np.ones((role.agents, role.action.width), bool) if masked(name) else None
            return View(observation, flags(bool)[name], mask)

        def flags(dtype: Any) -> dict[str, Any]:
            return {name: np.zeros(role.agents, dtype) for name, role in roles.items()}

        views = {name: blank(name, role) for name, role in roles.items()}
        truncated: Any = np.array(False)
        step = Step(flags(np.float32), flags(bool), truncated, dict(extras))
        self.env, self.roles, self.over = env, roles, False
        self.shown: Any = Handle(np.zeros((), np.int32), views, step, np.array(NOBODY, np.int32))
        self.leaves: list[np.ndarray] = jax.tree.leaves(self.shown)

    @abstractmethod
    def reset(self, seed: int | None) -> None: ...

    @abstractmethod
    def step(self, *actions: np.ndarray) -> None:
        """One array for each role. Sets `over` when the episode ends."""


class HostedEnv(Env):
    """Its state cannot be saved, so a resumed run starts new episodes."""

    make: Callable[..., Any]
    drawn: bool = False

    on_host = True
    saveable = False
    step_seconds = 6e-5

    @abstractmethod
    def driver(self, env: Any) -> Driver: ...

    @cached_property
    def pool(self) -> "_Pool":
        return _Pool(lambda: self.driver(self._instance()))

    @property
    def roles(self) -> dict[str, Role]:
        return self.pool.example.roles

    @property
    def seconds_per_step(self) -> float:
        return 1 / (getattr(self.pool.example.env, "metadata", {}).get("render_fps") or 10)

    def reset(self, key: Array) -> Handle:
        return self._call(self.pool.open, jax.random.bits(key))

    def restart(self, state: Handle, ended: Array, key: Array) -> Handle:
        return trees.select(ended, self._call(self.pool.restart, state.slot, ended), state)

    def observe(self, state: Handle) -> dict[str, View]:
        return state.views

    def transition(self, state: Handle, actions: dict[str, Array], draws: Any) -> tuple[Any, Step]:
        state = self._call(self.pool.step, state.slot, *(actions[name] for name in self.roles))
        return state, state.step

    def fork(self, *, drawn: bool = False) -> Self:
        return type(self)(**dict(self) | {"drawn": drawn})

    def discard(self, state: Handle) -> None:
        self._call(self.pool.close, state.slot)

    def release(self) -> None:
        self.pool.release()

    def render(self, state: Handle) -> np.ndarray:
        try:
            picture = self.pool.live[int(state.slot)].env.render()
        except Exception as error:
            raise UserError(f"The environment could not be drawn: {first_line(error)}") from error
        if np.ndim(picture) != 3:
            raise UserError('The environment drew nothing. Make it with render_mode="rgb_array".')
        return np.asarray(picture)

    def _instance(self) -> Any:
        if not self.drawn:
            return self.make()
        os.environ["MUJOCO_GL"] = opengl_backend()  # Gymnasium's default needs a display
        try:
            inspect.signature(self.make).bind_partial(render_mode="rgb_array")
        except TypeError:  # it may have set the mode itself
            return self.make()
        return self.make(render_mode="rgb_array")

    def _call(self, function: Callable[..., Driver | None], *arguments: Array) -> Handle:
        leaves, structure = jax.tree.flatten(self.pool.example.shown)
        results = [jax.ShapeDtypeStruct(leaf.shape, leaf.dtype) for leaf in leaves]

        def on_host(*arrays: np.ndarray) -> None:
            outputs, inputs = arrays[: len(results)], arrays[len(results) :]
            for index, values in enumerate(zip(*inputs, strict=True)):
                if driver := function(*values):
                    for output, value in zip(outputs, driver.leaves, strict=True):
                        output[index] = value

        return jax.tree.unflatten(structure, call_host(on_host, results, *arguments, stateful=True))


class _Pool:
    """Live environments by slot."""

    def __init__(self, make: Callable[[], Driver]) -> None:
        self._make, self._slots = make, itertools.count()
        self.live: dict[int, Driver] = {}
        try:
            self.example = make()
        except UserError:
            raise
        except Exception as error:
            raise UserError(f"env: could not be made and reset: {first_line(error)}") from error
        self._idle = [self.example]

    def open(self, seed: np.ndarray) -> Driver:
        try:
            driver = self._idle.pop()
        except IndexError:
            driver = self._make()
        driver.shown.slot[...] = slot = next(self._slots)
        self.live[slot] = driver
        return self._begun(driver, int(seed))

    def restart(self, slot: int, ended: bool) -> Driver | None:
        return self._begun(self.live[slot], None) if ended else None

    def step(self, slot: int, *actions: np.ndarray) -> Driver:
        driver = self.live[slot]
        if not driver.over:  # evaluation keeps stepping a batch until its last episode ends
            driver.step(*actions)
        return driver

    def close(self, slot: int) -> None:
        self._idle.append(self.live.pop(int(slot)))

    def release(self) -> None:
        self._idle += self.live.values()
        self.live.clear()

    def _begun(self, driver: Driver, seed: int | None) -> Driver:
        driver.over = False
        driver.reset(seed)
        return driver
