"""Whole episodes of the economy as JSON, for the plotting code that users of the original have."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
from jax import Array

from coterie.core.env import Env
from coterie.core.errors import UserError
from coterie.core.files import write_text
from coterie.envs.economy import dense_log
from coterie.envs.economy.env import Economy
from coterie.methods.base import Method
from coterie.methods.team import Team, as_trained


class DenseLogger:
    def __init__(self, method: Method, env: Env, *, greedy: bool) -> None:
        if not isinstance(env, Economy):
            raise UserError("Only the economy has dense logs. Give --out a .gif or .mp4 file.")

        def record(teams: Sequence[Team], key: Array) -> Any:
            world: Any = as_trained(env, teams)
            lineup = method.lineup(world, teams, 0, greedy=greedy)
            return dense_log.record(world, lineup.actor, lineup.memory, key)

        self._env, self._record = env, jax.jit(record)

    def write(self, teams: Sequence[Team], key: Array, path: Path) -> dict[str, Any]:
        """Of an episode that one seed's teams play."""
        log = dense_log.as_json(self._env, *jax.device_get(self._record(teams, key)))
        path.parent.mkdir(parents=True, exist_ok=True)
        write_text(path, json.dumps(log))
        welfare = sum(rewards["p"] for rewards in log["rewards"])
        return {"dense_log": str(path), "steps": len(log["rewards"]), "return": welfare}


def dense_log_period(env: Env) -> int | None:
    """Steps between those that training writes."""
    if not (isinstance(env, Economy) and env.dense_log_frequency):
        return None
    return env.dense_log_frequency * env.time_limit * env.fade_worlds
