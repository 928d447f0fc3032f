"""What can be named in a config, and its options, read from their declarations."""

import inspect
from typing import Any

from coterie.core.errors import UserError, suggestion
from coterie.core.options import Options, described
from coterie.envs import ENVS
from coterie.learners import LEARNERS
from coterie.methods import METHODS
from coterie.runs.config import SECTIONS, Checkpointing, Config, Evaluation, Logging, WandB
from coterie.runs.saved import pretrained
from coterie.runs.sources import presets

_CATALOGUES: dict[str, Any] = {"environments": ENVS, "learners": LEARNERS, "methods": METHODS}
_GENERAL: dict[str, type[Options]] = {
    "": Config,
    "eval.": Evaluation,
    "log.": Logging,
    "log.wandb.": WandB,
    "checkpoint.": Checkpointing,
}


def contents() -> dict[str, dict[str, str]]:
    """Names with a line about each, by kind."""
    listed = {
        kind: {
            name: (inspect.getdoc(catalogue.find(name)) or "").partition("\n")[0]
            for name in catalogue.paths
        }
        for kind, catalogue in _CATALOGUES.items()
    }
    listed["environments"] |= {
        "gymnasium:ID": "Any registered Gymnasium environment.",
        "pettingzoo:MODULE": "Any PettingZoo environment, by its id or its module.",
        "MODULE:CLASS": "Your own subclass of coterie.Env, or of Gymnasium's or PettingZoo's.",
    }
    return {"presets": presets(), **listed, "pretrained": pretrained()}


def options_of(name: str) -> list[dict[str, Any]]:
    """The options of an environment, a learner or a method; of `config`, the general ones."""
    if name == "config":
        rows = [row for prefix, kind in _GENERAL.items() for row in _rows(kind, prefix)]
        return [row for row in rows if row["description"] and row["key"] not in SECTIONS]
    for catalogue in _CATALOGUES.values():
        if name in catalogue.paths:
            return _rows(catalogue.find(name), f"{catalogue.section}.")
    names = ["config", *(name for catalogue in _CATALOGUES.values() for name in catalogue.paths)]
    if name in presets():
        raise UserError(
            f"{name} is a preset. See its settings with: coterie train {name} --dry-run"
        )
    raise UserError(f"Nothing is called {name!r}. {suggestion(name, names)}")


def _rows(kind: type[Options], prefix: str) -> list[dict[str, Any]]:
    kind.model_rebuild()
    return [
        {
            "key": prefix + key,
            "default": None if field.is_required() else described(field.default),
            "description": " ".join(
                f"{field.description or ''} {'Required.' * field.is_required()}".split()
            ),
        }
        for key, field in kind.model_fields.items()
    ]
