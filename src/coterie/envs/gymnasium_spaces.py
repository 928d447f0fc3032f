"""Gymnasium's spaces as ours, and values between the two."""

from typing import Any

import numpy as np
from gymnasium import spaces as gym

from coterie.core.errors import UserError
from coterie.core.spaces import Box, Composite, Discrete, MultiDiscrete, Space


def our_space(space: gym.Space[Any]) -> Space:
    match space:
        case gym.Box():
            return Box(space.low, space.high, space.shape, str(space.dtype))
        case gym.Discrete():
            return Discrete(int(space.n))
        case gym.MultiDiscrete():
            return MultiDiscrete(tuple(space.nvec.ravel()))
        case gym.MultiBinary():
            return MultiDiscrete((2,) * int(np.prod(space.shape)))
        case gym.Dict():
            return Composite({name: our_space(part) for name, part in space.items()})
        case gym.Tuple():
            return Composite([our_space(part) for part in space])
    raise UserError(
        f"env: {type(space).__name__} spaces are not supported. Use Box, Discrete, "
        "MultiDiscrete, MultiBinary, or a Dict or Tuple of them."
    )


def our_leaves(space: gym.Space[Any], value: Any) -> list[Any]:
    """An observation's arrays in pytree order. Our discrete values count from 0."""
    match space:
        case gym.Box():
            return [value]
        case gym.Dict():
            return [leaf for name in sorted(space) for leaf in our_leaves(space[name], value[name])]
        case gym.Tuple():
            pairs = zip(space, value, strict=True)
            return [leaf for part, share in pairs for leaf in our_leaves(part, share)]
        case gym.Discrete():
            return [value - space.start]
    return [np.ravel(np.asarray(value) - getattr(space, "start", 0))]


def their_action(space: gym.Space[Any], action: np.ndarray) -> Any:
    if isinstance(space, gym.Discrete):
        return int(action + space.start)
    if np.issubdtype(space.dtype, np.integer):
        action = np.round(action)
    return action.reshape(space.shape or ()).astype(space.dtype) + getattr(space, "start", 0)
