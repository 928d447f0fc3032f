"""From the `env` section of a config, or a Python object, to an environment."""

import copy
import functools
import importlib.util
import inspect
import sys
from collections.abc import Mapping
from typing import Any

from coterie.core.catalogue import IN_PYTHON, import_path, imported
from coterie.core.env import Env
from coterie.core.errors import UserError, first_line, suggestion
from coterie.core.options import described, parse
from coterie.envs import ENVS

_ADAPTER_OPTIONS = ("time_limit", "winner_info")


def build_env(
    section: Mapping[str, Any], elsewhere: tuple[str, ...] = ()
) -> tuple[Env, dict[str, Any]]:
    """The environment, and the section written out in full. `name` may be a class or a factory."""
    options = dict(section)
    name = options.pop("name")
    made: Any = _find(name) if isinstance(name, str) else name
    if isinstance(made, type) and issubclass(made, Env):
        return _native(made, options, elsewhere)
    if isinstance(made, Env):
        return _native(type(made), dict(made) | options, elsewhere)
    if not callable(made) and hasattr(made, "observation_space"):
        return _from_factory(name, lambda: copy.deepcopy(made), options)  # a run needs several
    if not callable(made):
        raise UserError(
            f"env: got {type(made).__name__}. Pass a name, an environment, its class, or a "
            "function that makes one."
        )
    return _from_factory(name, made, options)


def require_pettingzoo() -> None:
    if not importlib.util.find_spec("pettingzoo"):
        raise UserError("This needs the package pettingzoo. Run: pip install 'pettingzoo[classic]'")


def _native(
    kind: type[Env], options: Mapping[str, Any], elsewhere: tuple[str, ...] = ()
) -> tuple[Env, dict[str, Any]]:
    if inspect.isabstract(kind):
        missing = ", ".join(sorted(kind.__abstractmethods__))
        raise UserError(f"env: {kind.__name__} must also define {missing}.")
    env = parse(kind, options, "env", elsewhere)
    return env, {"name": ENVS.name_of(kind), **dict(env)}


def _find(name: str) -> Any:
    if name.startswith(IN_PYTHON):
        raise UserError("This run's environment was passed from Python. Pass it again, as env=...")
    if name.startswith("gymnasium:"):
        import gymnasium

        return functools.partial(gymnasium.make, name.removeprefix("gymnasium:"))
    if name.startswith("pettingzoo:"):
        require_pettingzoo()
        from coterie.envs.pettingzoo_env import find_factory

        return find_factory(name.removeprefix("pettingzoo:"))
    if ":" not in name:
        if name not in ENVS.paths and "-v" in name:
            raise UserError(f"Unknown env.name {name!r}. Did you mean gymnasium:{name}?")
        return ENVS.find(name)
    found = imported(name, "env.name")
    bases = (Env, *_loaded("gymnasium", "Env"), *_loaded("pettingzoo", "AECEnv", "ParallelEnv"))
    if not (isinstance(found, type) and issubclass(found, bases)):
        raise UserError(
            f"env.name: {name} is not a subclass of coterie.Env or gymnasium.Env, "
            "or of PettingZoo's."
        )
    return found


def _loaded(module: str, *classes: str) -> tuple[type, ...]:
    """Nothing can be a subclass of those of a library that has not been imported."""
    return tuple(getattr(sys.modules[module], name) for name in classes if module in sys.modules)


def _from_factory(name: Any, factory: Any, options: dict[str, Any]) -> tuple[Env, dict[str, Any]]:
    ours = {key: value for key, value in options.items() if key in _ADAPTER_OPTIONS}
    arguments = {key: value for key, value in options.items() if key not in ours}
    if "time_limit" in ours and str(name).startswith("gymnasium:"):
        arguments["max_episode_steps"] = -1  # the registered limit may be the shorter
    make = functools.partial(factory, **arguments)
    try:
        made = make()
    except Exception as error:
        hint = _keyword_hint(factory, arguments) if isinstance(error, TypeError) else ""
        raise UserError(f"env: could not be made: {first_line(error)}{hint}") from error
    if isinstance(made, Env):
        return _native(type(made), dict(made) | ours)
    if not hasattr(made, "observation_space"):
        raise UserError(f"env: the function made a {type(made).__name__}, not an environment.")
    made.close()
    if isinstance(made, _loaded("pettingzoo", "AECEnv", "ParallelEnv")):
        from coterie.envs.pettingzoo_env import adapter_for

        env: Env = parse(adapter_for(made), ours | {"make": make}, "env")
        about = f"{made} {' '.join(env.roles)}"
    else:
        from coterie.envs.gymnasium_env import GymnasiumEnv

        own_limit = {"time_limit": made.spec.max_episode_steps if made.spec else None}
        env = parse(GymnasiumEnv, own_limit | ours | {"make": make}, "env")
        given = described(made.spec.kwargs) if made.spec else ""
        about = f"{made} {given} {made.observation_space} {made.action_space}"
    if isinstance(name, type):
        name = import_path(name)
    elif not isinstance(name, str):  # a function's name says little, so record what it made
        name = IN_PYTHON + about
    return env, {"name": name, **options}


def _keyword_hint(factory: Any, arguments: Mapping[str, Any]) -> str:
    known = inspect.signature(factory).parameters
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in known.values()):
        return ""
    return "".join(f". {suggestion(key, known)}" for key in arguments if key not in known)
