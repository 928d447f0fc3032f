"""What skills should differ in: a vector read from each step, and its bounds."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from coterie.core import trees
from coterie.core.catalogue import IN_PYTHON, imported
from coterie.core.env import Env
from coterie.core.errors import UserError, first_line, suggestion
from coterie.core.rollout import Gauge, Transition
from coterie.core.spaces import Box
from coterie.envs.check import extras_of
from coterie.methods.diverse.options import DiverseOptions

MOST_FEATURES = 10_000
FULL_STATE = "full_state"

FeatureFunction = Callable[[Any, Array, dict[str, Array]], Any]  # observation, action, extras


@dataclass(frozen=True)
class Features(Gauge):
    bounds: np.ndarray | None  # [size, 2]


def find_features(options: DiverseOptions, env: Env) -> Features:
    ((role_name, role),), extras = env.roles.items(), extras_of(env)
    offered = dict(env.feature_bounds())
    usual = next((name for name, box in offered.items() if isinstance(box, Box)), FULL_STATE)
    choice = options.features or usual
    box: Any = None
    if not isinstance(choice, str):
        function = choice
    elif choice in extras:
        function, box = lambda *given: given[2][choice], offered.get(choice)
    elif choice == FULL_STATE:
        function, box = lambda *given: role.observation.features(given[0]), role.observation
    elif choice in offered:
        raise UserError(f"method.features={choice} does not fit: {offered[choice]}.")
    else:
        function = _import(choice, [*extras, FULL_STATE])

    def vector(observation: Any, action: Array, extras: dict[str, Array]) -> Array:
        return jnp.ravel(jnp.asarray(function(observation, action, extras), jnp.float32))

    def read(transition: Transition) -> Array:
        step = trees.take(transition.roles[role_name], 0)
        return vector(step.next_view.observation, role.action.clip(step.action), transition.extras)

    try:
        size = jax.eval_shape(
            vector, role.observation.template(), role.action.template(), extras
        ).size
    except Exception as error:
        raise UserError(
            f"method.features failed ({first_line(error)[:120]}).\nIt must be a function of "
            "(observation, action, extras) that JAX can compile: use jnp, and jnp.where in place "
            f"of if. The extras here: {', '.join(extras) or 'none'}."
        ) from error
    if not 1 <= size <= MOST_FEATURES:
        raise UserError(f"method.features gives {size:,} numbers; give 1 to {MOST_FEATURES:,}.")
    return Features(read, size, _bounds(options.bounds, box, size))


def is_lost(options: DiverseOptions) -> bool:
    """Whether the features were a Python object, of which a saved run has only the name."""
    return isinstance(options.features, str) and options.features.startswith(IN_PYTHON)


def _import(path: str, names: list[str]) -> FeatureFunction:
    if path.startswith(IN_PYTHON):
        raise UserError(f"method.features: {path} was passed from Python. Pass it again.")
    if ":" not in path:
        raise UserError(
            f"method.features: this environment has no feature {path!r}. "
            f"{suggestion(path, names)}\nYour own is written as module:function."
        )
    function = imported(path, "method.features")
    if not callable(function) or inspect.isclass(function):
        raise UserError(f"method.features: {path} is not a function.")
    return function


def _bounds(given: Any, box: Any, size: int) -> np.ndarray | None:
    if given is None:
        if not (isinstance(box, Box) and box.bounded and (box.low < box.high).all()):
            return None
        if box.width != size:
            raise UserError(
                f"env: feature_bounds has length {box.width}, but the feature has length {size}."
            )
        scale = 255 if box.dtype == "uint8" else 1
        return np.stack([box.low.ravel(), box.high.ravel()], 1).astype(float) / scale
    pairs = np.array(given, float)
    if pairs.ndim == 2 and len(pairs) != size:
        raise UserError(
            f"method.bounds has length {len(pairs)}, but the features have length {size}. "
            "Give one [low, high] for each, or a single pair for all."
        )
    if not (pairs[..., 0] < pairs[..., 1]).all():
        raise UserError("method.bounds: each pair must be [low, high], with low below high.")
    return np.broadcast_to(pairs, (size, 2))
