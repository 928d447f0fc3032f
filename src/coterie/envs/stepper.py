"""One world of a Coterie environment, stepped from ordinary Python."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
from jax import Array

from coterie.core import trees
from coterie.core.devices import find_devices, seed_key
from coterie.core.env import Env, Step, View
from coterie.core.errors import UserError
from coterie.core.host import finish
from coterie.core.rollout import has_failed
from coterie.envs.gymnasium_spaces import their_value

Place = tuple[str, int]  # a role, and an agent's number in it


class Stepper:
    """What other libraries' interfaces are built on. `views` and `last` hold NumPy arrays."""

    views: dict[str, View]
    last: Step
    failed: Any

    def __init__(self, env: Env, render_mode: str | None) -> None:
        if render_mode not in (None, "rgb_array"):
            raise UserError(f'render_mode={render_mode!r}: use "rgb_array" or None.')
        self.env, self.roles = env.fork(drawn=bool(render_mode)), env.roles
        self.metadata = {
            "render_modes": ["rgb_array"],
            "render_fps": round(1 / env.seconds_per_step),
        }
        self._device, self._carry = find_devices("cpu", on_host=True)[0], None
        self._reset, self._step = jax.jit(self._begun), jax.jit(self._stepped)

    def reset(self, generator: np.random.Generator) -> None:
        self.env.release()
        self._length, seed = 0, generator.integers(2**32, dtype=np.uint32)
        with jax.enable_x64(False):
            self._carry, views = finish(self._reset(jax.device_put(seed, self._device)))
        self.views = jax.tree.map(np.array, views)

    def step(self, actions: Mapping[Place, Any]) -> None:
        """Agents that are left out take a zero action."""
        if self._carry is None:
            raise UserError("Call reset before step.")
        by_role = {}
        for name, role in self.roles.items():
            blank = role.action.template()
            by_role[name] = np.zeros((role.agents, *blank.shape), blank.dtype)
        for (name, index), action in actions.items():
            by_role[name][index] = action
        with jax.enable_x64(False):
            self._carry, shown = finish(self._step(self._carry, by_role))
        self.views, self.last, self.failed = jax.tree.map(np.array, shown)
        self._length += 1

    def observation(self, place: Place) -> Any:
        observation = trees.take(self.views[place[0]].observation, place[1])
        finite = jax.tree.map(lambda x: np.where(np.isfinite(x), x, 0).astype(x.dtype), observation)
        return their_value(self.roles[place[0]].observation, finite)

    def outcome(self, place: Place) -> tuple[float, bool, bool]:
        """The reward, terminated and truncated. A non-finite step is a truncation with reward 0."""
        (name, index), step = place, self.last
        if self.failed:
            return 0.0, False, True
        terminated = bool(step.terminated[name][index])
        cut = bool(step.truncated) or self._length >= (self.env.time_limit or np.inf)
        return float(step.reward[name][index]), terminated, cut and not terminated

    def info(self, place: Place) -> dict[str, Any]:
        view, index = self.views[place[0]], place[1]
        info: dict[str, Any] = {"active": bool(view.active[index])} if self.env.turn_based else {}
        if view.mask is not None:
            info["action_mask"] = np.asarray(view.mask[index], np.int8)
        return info

    def render(self) -> np.ndarray:
        if self._carry is None:
            raise UserError("Call reset before render.")
        return self.env.render(jax.device_get(self._carry[0]))

    def _begun(self, seed: Array) -> tuple[Any, dict[str, View]]:
        reset_key, key = jax.random.split(seed_key(seed))
        state = self.env.reset(reset_key)
        views = self.env.observe(state)
        return (state, jax.random.key_data(key), views), views

    def _stepped(self, carry: Any, actions: dict[str, Array]) -> tuple[Any, Any]:
        key = jax.random.wrap_key_data(carry[1], impl=jax.random.key_impl(seed_key(0)))
        step_key, key = jax.random.split(key)
        clipped = {name: role.action.clip(actions[name]) for name, role in self.roles.items()}
        state, step = self.env.step(carry[0], clipped, key=step_key)
        views = self.env.observe(state)
        shown = (views, trees.replace(step, extras={}), has_failed(carry[2], views, step))
        return (state, jax.random.key_data(key), views), shown
