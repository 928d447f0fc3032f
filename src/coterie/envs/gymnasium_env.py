"""Any Gymnasium environment, stepped in Python from inside the compiled loop."""

import inspect
import itertools
import os
from collections.abc import Callable
from functools import cached_property
from typing import Any, Self

import equinox as eqx
import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from coterie.core import trees
from coterie.core.env import SingleAgentEnv
from coterie.core.errors import UserError, first_line
from coterie.core.host import call_host
from coterie.core.spaces import ActionSpace, Box, Space
from coterie.envs.camera import opengl_backend
from coterie.envs.gymnasium_spaces import our_leaves, our_space, their_action


class Handle(eqx.Module):
    """Names one live environment, and holds what it last showed."""

    slot: Array
    reward: Array
    terminated: Array
    truncated: Array
    observation: Any
    mask: Array | None


class GymnasiumEnv(SingleAgentEnv):
    """Its state cannot be saved, so a resumed run starts new episodes."""

    make: Callable[..., gymnasium.Env[Any, Any]]
    drawn: bool = False

    on_host = True
    saveable = False
    step_seconds = 6e-5

    @cached_property
    def pool(self) -> "_Pool":
        return _Pool(self._instance)

    @cached_property
    def observation_space(self) -> Space:
        return our_space(self.pool.example.observation_space)

    @cached_property
    def action_space(self) -> ActionSpace:
        space = our_space(self.pool.example.action_space)
        if not isinstance(space, ActionSpace):
            raise UserError(
                "env: Dict and Tuple actions are not supported. Flatten them in a wrapper."
            )
        return space

    @property
    def seconds_per_step(self) -> float:
        return 1 / (self.pool.example.metadata.get("render_fps") or 10)

    def reset(self, key: Array) -> Handle:
        return self._call(self.pool.open, jax.random.bits(key))

    def restart(self, state: Handle, ended: Array, key: Array) -> Handle:
        return trees.select(ended, self._call(self.pool.restart, state.slot, ended), state)

    def move(self, state: Handle, action: Array, draws: Any) -> tuple[Handle, Array, Array]:
        state = self._call(self.pool.step, state.slot, action)
        return state, state.reward, state.terminated

    def see(self, state: Handle) -> Any:
        return state.observation

    def mask(self, state: Handle) -> Array | None:
        return state.mask

    def truncated(self, state: Handle) -> Array:
        return state.truncated

    def fork(self, *, drawn: bool = False) -> Self:
        return type(self)(make=self.make, time_limit=self.time_limit, drawn=drawn)

    def release(self) -> None:
        self.pool.release()

    def render(self, state: Handle) -> np.ndarray:
        try:
            picture = self.pool.live[int(state.slot)].render()
        except Exception as error:
            raise UserError(f"The environment could not be drawn: {first_line(error)}") from error
        if picture is None:
            raise UserError('The environment drew nothing. Make it with render_mode="rgb_array".')
        return np.asarray(picture)

    def _instance(self) -> gymnasium.Env[Any, Any]:
        if not self.drawn:
            return self.make()
        os.environ["MUJOCO_GL"] = opengl_backend()  # Gymnasium's default needs a display
        try:
            inspect.signature(self.make).bind_partial(render_mode="rgb_array")
        except TypeError:  # it may have set the mode itself
            return self.make()
        return self.make(render_mode="rgb_array")

    def _call(self, function: Callable[..., list[Any] | None], *arguments: Array) -> Handle:
        scalar = [jax.ShapeDtypeStruct((), dtype) for dtype in (jnp.int32, jnp.float32, bool, bool)]
        masked = self.pool.masked and not isinstance(self.action_space, Box)
        mask: Any = jax.ShapeDtypeStruct((self.action_space.width,), bool) if masked else None
        shapes: list[Any] = [*scalar, self.observation_space.template(), mask]
        results, structure = jax.tree.flatten(Handle(*shapes))

        def on_host(*arrays: np.ndarray) -> None:
            outputs, inputs = arrays[: len(results)], arrays[len(results) :]
            for index, values in enumerate(zip(*inputs, strict=True)):
                for output, value in zip(outputs, function(*values) or (), strict=False):
                    output[index] = value

        return jax.tree.unflatten(structure, call_host(on_host, results, *arguments, stateful=True))


class _Pool:
    """Live environments by slot. Each method returns the leaves of a `Handle`."""

    def __init__(self, make: Callable[[], gymnasium.Env[Any, Any]]) -> None:
        self._make, self._slots = make, itertools.count()
        self.live: dict[int, gymnasium.Env[Any, Any]] = {}
        self._over: dict[int, list[Any]] = {}
        try:
            self.example = make()
            observation, info = self.example.reset(seed=0)
        except Exception as error:
            raise UserError(f"env: could not be made and reset: {first_line(error)}") from error
        self.masked = "action_mask" in info
        self._idle = [self.example]
        space = self.example.observation_space
        wanted = [leaf.shape for leaf in jax.tree.leaves(our_space(space).template())]
        if (found := [np.shape(leaf) for leaf in our_leaves(space, observation)]) != wanted:
            raise UserError(
                f"env: reset gave an observation of shape {found}, but observation_space "
                f"says {wanted}. Make them agree."
            )

    def open(self, seed: np.ndarray) -> list[Any]:
        try:
            env = self._idle.pop()
        except IndexError:
            env = self._make()
        slot = next(self._slots)
        self.live[slot] = env
        return self._leaves(slot, 0.0, False, False, *env.reset(seed=int(seed)))

    def restart(self, slot: int, ended: bool) -> list[Any] | None:
        if not ended:
            return None
        self._over.pop(slot, None)
        return self._leaves(slot, 0.0, False, False, *self.live[slot].reset())

    def step(self, slot: int, action: np.ndarray) -> list[Any]:
        if slot in self._over:  # evaluation keeps stepping a batch until its last episode ends
            return self._over[slot]
        env = self.live[slot]
        observation, reward, terminated, truncated, info = env.step(
            their_action(env.action_space, action)
        )
        leaves = self._leaves(slot, reward, terminated, truncated, observation, info)
        if terminated or truncated:
            self._over[slot] = leaves
        return leaves

    def release(self) -> None:
        self._idle += self.live.values()
        self.live.clear()
        self._over.clear()

    def _leaves(
        self, slot: int, reward: Any, terminated: bool, truncated: bool, observation: Any, info: Any
    ) -> list[Any]:
        seen = our_leaves(self.example.observation_space, observation)
        mask = info.get("action_mask", True)  # for MultiDiscrete, a tuple with one for each part
        mask = np.hstack(mask) if isinstance(mask, tuple) else mask
        return [slot, reward, terminated, truncated, *seen, mask]
