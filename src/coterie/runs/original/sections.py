"""Reading a section key by key, and noting what had no effect."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from coterie.core.errors import UserError, suggestion
from coterie.runs.sources import Settings

_WITHOUT_EFFECT = {
    "env": ("scale", "random_perturb", "planner_ref", "planner_norm", "dense_log_frequency"),
    "ermas": ("parallel", "penalty"),
    "general": ("cpus", "gpus", "remap"),
    "agent_policy": ("vf_share_layers",),
    "planner_policy": ("vf_share_layers",),
    "trainer": (
        *("env_config", "multiagent", "metrics_smoothing_episodes", "evaluation_num_workers"),
        *("num_gpus", "num_gpus_per_worker", "tf_session_args", "local_tf_session_args"),
    ),
}


@dataclass
class Remarks:
    """What a translation leaves for the user to read, each thing once."""

    ignored: set[str] = field(default_factory=set)
    unbound: set[str] = field(default_factory=set)
    bound: set[str] = field(default_factory=set)


class Section:
    """Keys are taken one by one, so that any left over can be refused."""

    def __init__(self, name: str, values: Any, remarks: Remarks) -> None:
        if not isinstance(values, Mapping):
            raise UserError(f"{name} must hold `key: value` lines.")
        self.name, self.left, self.remarks, self._known = name, dict(values), remarks, list[str]()
        self.ignore(*_WITHOUT_EFFECT.get(name, ()))

    def take(self, key: str, usual: Any = ...) -> Any:
        self._known.append(key)
        if usual is ... and key not in self.left:
            raise UserError(f"{self.name}.{key} is missing. Add it.")
        return self.left.pop(key, usual)

    def switch(self, key: str, usual: bool) -> bool:
        if not isinstance(value := self.take(key, usual), bool):
            raise UserError(f"{self.name}.{key}={value!r}: should be true or false.")
        return value

    def renamed(self, table: Mapping[str, tuple[str, Any]]) -> Settings:
        return {ours: self.take(theirs, usual) for theirs, (ours, usual) in table.items()}

    def inner(self, key: str, usual: Any = ...) -> "Section":
        return Section(f"{self.name}.{key}", self.take(key, usual) or {}, self.remarks)

    def ignore(self, *keys: str) -> None:
        self.remarks.ignored |= {f"{self.name}.{key}" for key in keys if key in self.left}
        for key in keys:
            self.take(key, None)

    def finish(self) -> None:
        for key in self.left:
            raise UserError(
                f"Unknown option {self.name}.{key}. {suggestion(str(key), self._known)}"
            )
