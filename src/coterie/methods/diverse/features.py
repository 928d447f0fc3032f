"""What skills should differ in: a vector read from each step, and its bounds."""

import inspect
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from coterie.core import trees
from coterie.core.catalogue import IN_PYTHON, imported
from coterie.core.env import Env, Role
from coterie.core.errors import UserError, first_line, suggestion
from coterie.core.rollout import Gauge, Transition
from coterie.core.spaces import Box
from coterie.envs.check import extras_of
from coterie.methods.diverse.options import DiverseOptions

MOST_FEATURES = 10_000
FULL_STATE = "full_state"

FeatureFunction = Callable[[Any, Array, dict[str, Array]], Any]  # observation, action, extras


def find_features(options: DiverseOptions, env: Env) -> Gauge:
    ((role_name, role),), extras = env.roles.items(), extras_of(env)
    function = _function(_choice(options, env), env, role, extras)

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
    return Gauge(read, size)


def find_bounds(options: DiverseOptions, env: Env, size: int) -> np.ndarray | None:
    """`[size, 2]`. Unlike `find_features`, it traces nothing."""
    choice, (role,) = _choice(options, env), env.roles.values()
    boxes = {FULL_STATE: role.observation, **env.feature_bounds()}
    return _bounds(options.bounds, boxes.get(choice) if isinstance(choice, str) else None, size)


def is_lost(options: DiverseOptions) -> bool:
    """Whether the features were a Python object, of which a saved run has only the name."""
    return isinstance(options.features, str) and options.features.startswith(IN_PYTHON)


def _choice(options: DiverseOptions, env: Env) -> str | FeatureFunction:
    usual = (name for name, box in env.feature_bounds().items() if isinstance(box, Box))
    return options.features or next(usual, FULL_STATE)


def _function(
    choice: str | FeatureFunction, env: Env, role: Role, extras: dict[str, Any]
) -> FeatureFunction:
    if not isinstance(choice, str):
        return choice
    if choice in extras:
        return lambda observation, action, extras: extras[choice]
    if choice == FULL_STATE:
        return lambda observation, action, extras: role.observation.features(observation)
    if why := env.feature_bounds().get(choice):
        raise UserError(f"method.features={choice} does not fit: {why}.")
    return _import(choice, [*extras, FULL_STATE])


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
