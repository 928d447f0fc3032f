"""Gymnasium's spaces as ours, and values between the two."""

from typing import Any

import jax
import numpy as np
from gymnasium import spaces as gym

from coterie.core.errors import UserError
from coterie.core.spaces import ActionSpace, Board, Box, Composite, Discrete, MultiDiscrete, Space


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


def our_action_space(space: gym.Space[Any]) -> ActionSpace:
    if not isinstance(ours := our_space(space), ActionSpace):
        raise UserError("env: Dict and Tuple actions are not supported. Flatten them in a wrapper.")
    return ours


def their_space(space: Space) -> gym.Space[Any]:
    match space:
        case Board():
            return their_space(space.box)
        case Box():
            low, high = (
                np.clip(x, 0, 255).astype(np.uint8) if space.dtype == "uint8" else x
                for x in (space.low, space.high)
            )
            return gym.Box(low, high, space.shape, np.dtype(space.dtype))
        case Discrete():
            return gym.Discrete(space.size)
        case MultiDiscrete():
            return gym.MultiDiscrete(space.sizes)
    assert isinstance(space, Composite)
    parts = space.join([their_space(part) for part in space.parts])
    return gym.Dict(parts) if space.names else gym.Tuple(parts)


def their_value(space: Space, value: Any) -> Any:
    if isinstance(space, Composite):
        return space.join([their_value(*pair) for pair in space.pairs(value)])
    return value if isinstance(space, Box | Board) else np.int64(value)


def check_observation(space: gym.Space[Any], observation: Any) -> None:
    wanted = [leaf.shape for leaf in jax.tree.leaves(our_space(space).template())]
    if (found := [np.shape(leaf) for leaf in our_leaves(space, observation)]) != wanted:
        raise UserError(
            f"env: reset gave an observation of shape {found}, but observation_space "
            f"says {wanted}. Make them agree."
        )


def our_mask(holder: Any) -> Any:
    """The `action_mask` in an info or an observation. For MultiDiscrete it is a tuple of masks."""
    mask = (holder or {}).get("action_mask", True)
    return np.hstack(mask) if isinstance(mask, tuple) else mask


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
