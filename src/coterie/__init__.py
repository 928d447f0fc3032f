"""Train groups of reinforcement-learning agents.

Names are imported on first use, so that `coterie --help` does not wait for JAX.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from coterie.api import (
        audit,
        catalogue,
        check_env,
        evaluate,
        load,
        render,
        report,
        resolve,
        to_gymnasium,
        to_pettingzoo,
        train,
    )
    from coterie.benchmarking import bench
    from coterie.core.env import Env, Role, SingleAgentEnv, Step, Verdict, View
    from coterie.core.errors import UserError
    from coterie.core.spaces import Box, Composite, Discrete, MultiDiscrete
    from coterie.envs.mechanisms.one_shot import NormalForm, OneShot
    from coterie.exporting import export
    from coterie.methods.base import Method, Trainer
    from coterie.runs.saved import Run
    from coterie.solving import solve
    from coterie.sweeping import stress, sweep

__all__ = [
    "Box",
    "Composite",
    "Discrete",
    "Env",
    "Method",
    "MultiDiscrete",
    "NormalForm",
    "OneShot",
    "Role",
    "Run",
    "SingleAgentEnv",
    "Step",
    "Trainer",
    "UserError",
    "Verdict",
    "View",
    "audit",
    "bench",
    "catalogue",
    "check_env",
    "evaluate",
    "export",
    "load",
    "render",
    "report",
    "resolve",
    "solve",
    "stress",
    "sweep",
    "to_gymnasium",
    "to_pettingzoo",
    "train",
]

_HOMES = (
    *("core.errors", "core.spaces", "core.env", "envs.mechanisms.one_shot", "methods.base"),
    *("api", "exporting", "sweeping", "benchmarking"),
)


def __getattr__(name: str) -> Any:
    homes = ("solving",) if name == "solve" else _HOMES  # which leaves JAX out
    for home in homes if name in __all__ else ():
        if hasattr(module := importlib.import_module(f"coterie.{home}"), name):
            return getattr(module, name)
    raise AttributeError(f"module 'coterie' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
