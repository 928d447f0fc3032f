"""The checks that every environment must pass, with their failures in plain words."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from coterie.core import trees
from coterie.core.devices import seed_key
from coterie.core.env import Env, Role, Step, View
from coterie.core.errors import UserError, located
from coterie.core.host import finish
from coterie.core.rollout import is_over
from coterie.core.spaces import ActionSpace, Board, Box, Composite, Discrete, MultiDiscrete, Space

_WORLDS, _STEPS = 4, 200


def check_shapes(env: Env) -> None:
    """Structure, shapes and dtypes. It compiles nothing, so every run starts with it."""
    roles = _attempt("roles", lambda: env.roles)
    for name, role in roles.items():
        if not isinstance(role.observation, Space) or not isinstance(role.action, ActionSpace):
            raise UserError(
                f"env: the spaces of role {name!r} must be coterie.Box, Discrete or "
                "MultiDiscrete; an observation may also be a Composite."
            )
    key = jax.eval_shape(lambda: seed_key(0))
    actions = {name: _for_agents(role.action.template(), role) for name, role in roles.items()}
    state = _attempt("reset", lambda: jax.eval_shape(env.reset, key))
    views = _attempt("observe", lambda: jax.eval_shape(env.observe, state))
    after, step = _attempt(
        "step", lambda: jax.eval_shape(lambda *a, k: env.step(*a, key=k), state, actions, k=key)
    )
    _expect("the state after a step", after, state, "as reset made it")
    if not isinstance(step, Step):
        raise UserError("env: transition must return the next state and a coterie.Step.")
    for field, found in (
        ("observe", views),
        ("reward", step.reward),
        ("terminated", step.terminated),
    ):
        if not isinstance(found, dict) or found.keys() != roles.keys():
            raise UserError(f"env: {field} must give a dict with the keys {list(roles)}.")
    _expect("truncated", step.truncated, jax.ShapeDtypeStruct((), bool))
    for name, role in roles.items():
        _check_role(
            f"{name}'s " * (len(roles) > 1),
            role,
            views[name],
            step.reward[name],
            step.terminated[name],
        )


def extras_of(env: Env) -> dict[str, Any]:
    """The shapes of a step's extra fields."""

    def extras() -> dict[str, Array]:
        roles = env.roles.items()
        actions = {name: trees.repeat(role.action.zeros(), role.agents) for name, role in roles}
        return env.step(env.reset(seed_key(0)), actions, key=seed_key(0))[1].extras

    return _attempt("step", lambda: jax.eval_shape(extras))


def check_values(env: Env) -> None:
    """Bounds, finiteness, masks and repeatability, under random actions."""
    env, roles = env.fork(), env.roles

    def one_step(carry: tuple[Any, Array], key: Array) -> tuple[tuple[Any, Array], Any]:
        state, length = carry
        action_key, step_key, restart_key = jax.random.split(key, 3)
        views = env.observe(state)
        actions = {
            name: jax.vmap(role.action.sample)(
                jax.random.split(action_key, role.agents), views[name].mask
            )
            for name, role in roles.items()
        }
        state, step = env.step(state, actions, key=step_key)
        ended = is_over(env, step, length + 1)
        seen = (views, env.observe(state), step.reward)
        return (env.restart(state, ended, restart_key), jnp.where(ended, 0, length + 1)), seen

    @jax.jit
    @jax.vmap
    def play(key: Array) -> Any:
        return lax.scan(one_step, (env.reset(key), jnp.array(0)), jax.random.split(key, _STEPS))[1]

    keys = jax.random.split(seed_key(0), _WORLDS)
    first, second = (jax.device_get(finish(play(keys))) for _ in range(2))
    views, next_views, rewards = first
    for name, role in roles.items():
        owner, view = f"{name}'s " * (len(roles) > 1), views[name]
        for seen in (view, next_views[name]):
            _check_within(
                f"{owner}observation", role.observation, trees.take(seen.observation, seen.active)
            )
        if env.saveable and not env.turn_based and (next_views[name].active & ~view.active).any():
            raise UserError(f"env: {owner}active turns on mid-episode. Set turn_based = True.")
        if not np.isfinite(rewards[name][view.active]).all():
            raise UserError(f"env: {owner}reward is not always finite.")
        if view.mask is not None and not view.mask[view.active].any(-1).all():
            raise UserError(f"env: {owner}mask sometimes allows no action. Always allow one.")
    if not jax.tree.all(
        jax.tree.map(lambda a, b: np.array_equal(a, b, equal_nan=True), first, second)
    ):
        raise UserError(
            "env: the same seed gave different episodes. Draw all randomness from the key, "
            "or in Gymnasium from self.np_random."
        )


def _check_role(owner: str, role: Role, view: View, reward: Any, terminated: Any) -> None:
    if not isinstance(view, View):
        raise UserError("env: observe must give a coterie.View for each role.")
    flags = _for_agents(jax.ShapeDtypeStruct((), bool), role)
    wanted = _for_agents(role.observation.template(), role)
    _expect(f"{owner}observation", view.observation, wanted, "as its space says", agents=True)
    _expect(f"{owner}active", view.active, flags, agents=True)
    _expect(
        f"{owner}reward",
        reward,
        _for_agents(jax.ShapeDtypeStruct((), jnp.float32), role),
        agents=True,
    )
    _expect(f"{owner}terminated", terminated, flags, agents=True)
    if view.mask is not None:
        if isinstance(role.action, Box):
            raise UserError(f"env: {owner}mask must be None, since the actions are continuous.")
        wanted = _for_agents(jax.ShapeDtypeStruct((role.action.width,), bool), role)
        _expect(f"{owner}mask", view.mask, wanted, agents=True)


def _check_within(field: str, space: Space, values: Any) -> None:
    if isinstance(space, Composite):
        for label, (part, share) in zip(
            space.names or range(len(space.parts)), space.pairs(values), strict=True
        ):
            _check_within(f"{field}[{label!r}]", part, share)
        return
    if not np.isfinite(values).all():
        raise UserError(f"env: {field} is not always finite.")
    low: Any = 0
    space = space.box if isinstance(space, Board) else space
    if isinstance(space, Box):
        low, high = space.low - 1e-5, space.high + 1e-5
    else:
        assert isinstance(space, Discrete | MultiDiscrete)
        high = np.array(space.size if isinstance(space, Discrete) else space.sizes) - 1
    if (outside := (values < low) | (values > high)).any():
        raise UserError(
            f"env: {field} reached {values[outside][0]:g}, outside the bounds of {space}. "
            "Widen the space or clip the value."
        )


def _for_agents(template: Any, role: Role) -> Any:
    return jax.tree.map(lambda x: jax.ShapeDtypeStruct((role.agents, *x.shape), x.dtype), template)


def _expect(field: str, found: Any, wanted: Any, why: str = "", *, agents: bool = False) -> None:
    structure: Any = jax.tree.structure(found)
    if structure != jax.tree.structure(wanted):
        raise UserError(
            f"env: {field} has the parts {list(trees.named_leaves(found))}, but should have "
            f"{list(trees.named_leaves(wanted))} {why}".rstrip()
            + "."
        )
    for (name, have), want in zip(
        trees.named_leaves(found).items(), jax.tree.leaves(wanted), strict=True
    ):
        if (have.shape, have.dtype) != (want.shape, want.dtype):
            skip = int(agents and have.shape[:1] == want.shape[:1] == (1,))  # a lone agent's axis
            raise UserError(
                f"env: {field}{f' ({name})' * bool(name)} is {have.dtype} of shape "
                f"{have.shape[skip:]}, but should be {want.dtype} of shape {want.shape[skip:]} "
                f"{why}".rstrip()
                + "."
            )


def _attempt(field: str, action: Callable[[], Any]) -> Any:
    try:
        return action()
    except UserError:
        raise
    except jax.errors.JAXTypeError as error:
        raise UserError(
            f"env: {field} branches on an array or passes one to NumPy, so it cannot be compiled. "
            "Use jnp and jnp.where, or write it as a gymnasium.Env."
        ) from error
    except Exception as error:
        raise UserError(f"env: {field} raised {located(error)}") from error
