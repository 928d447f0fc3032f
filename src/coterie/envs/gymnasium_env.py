"""Any Gymnasium environment."""

import contextlib
from functools import cached_property
from numbers import Real
from typing import Any, Self

import jax
import numpy as np

from coterie.core.env import AGENT, Role
from coterie.core.spaces import Box
from coterie.envs.gymnasium_spaces import (
    check_observation,
    our_action_space,
    our_leaves,
    our_mask,
    our_space,
    their_action,
)
from coterie.envs.hosted import Driver, HostedEnv


class GymnasiumEnv(HostedEnv):
    with_info: bool = False

    def driver(self, env: Any) -> Driver:
        return _GymnasiumDriver(env, self._measured if self.with_info else {})

    def instrumented(self) -> Self:
        return type(self)(**dict(self) | {"with_info": True})

    @cached_property
    def _measured(self) -> dict[str, tuple[int, ...]]:
        """The shapes of the numbers in a step's `info`."""
        with contextlib.closing(self.make()) as env:
            env.reset(seed=0)
            env.action_space.seed(0)
            info = env.step(env.action_space.sample())[-1]
        return {
            name: np.shape(value)
            for name, value in info.items()
            if isinstance(name, str) and _is_numbers(value) and np.size(value)
        }


def _is_numbers(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(isinstance(item, Real | np.bool_) for item in value)
    return np.asarray(value).dtype.kind in "biuf"


class _GymnasiumDriver(Driver):
    def __init__(self, env: Any, measured: dict[str, tuple[int, ...]]) -> None:
        role = Role(our_space(env.observation_space), our_action_space(env.action_space))
        observation, info = env.reset(seed=0)
        check_observation(env.observation_space, observation)
        masked = "action_mask" in info and not isinstance(role.action, Box)
        extras = {name: np.zeros(shape, np.float32) for name, shape in measured.items()}
        super().__init__(env, {AGENT: role}, lambda name: masked, extras)
        self._view, self._spaces = (
            self.shown.views[AGENT],
            (env.observation_space, env.action_space),
        )
        self._view.active[0] = True
        self._seen = jax.tree.leaves(self._view.observation)

    def reset(self, seed: int | None) -> None:
        self._show(*self.env.reset(seed=seed))

    def step(self, *actions: np.ndarray) -> None:
        action = their_action(self._spaces[1], actions[0][0])
        observation, reward, terminated, truncated, info = self.env.step(action)
        step = self.shown.step
        step.reward[AGENT][0], step.terminated[AGENT][0] = reward, terminated
        step.truncated[...], self.over = truncated, terminated or truncated
        for name, extra in step.extras.items():
            value = info.get(name, extra)  # a field that is left out has not changed
            fits = _is_numbers(value) and np.shape(value) == extra.shape
            extra[...] = value if fits else np.nan  # which matters only to a feature that reads it
        self._show(observation, info)

    def _show(self, observation: Any, info: dict[str, Any]) -> None:
        for leaf, value in zip(self._seen, our_leaves(self._spaces[0], observation), strict=True):
            leaf[0] = value
        if self._view.mask is not None:
            self._view.mask[0] = our_mask(info)
