"""From settings to validated objects, and the config that records them in full."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from coterie.core.catalogue import Catalogue
from coterie.core.env import Env
from coterie.core.errors import UserError
from coterie.core.options import Options, described, parse
from coterie.envs.building import build_env
from coterie.envs.check import check_shapes
from coterie.learners import LEARNERS
from coterie.learners.base import BaseLearner
from coterie.methods import METHODS
from coterie.methods.base import Method
from coterie.nets.convolution import has_board, images_in, spans_unit_range
from coterie.runs.config import BUDGETS, SECTIONS, Config
from coterie.runs.grids import dotted
from coterie.runs.sources import Settings

# These may change between two starts of a run, because its results do not depend on them.
_FREE_TO_CHANGE = (
    *BUDGETS,
    "device",
    "devices",
    "env.backend",
    "keep_every",
    "checkpoint.",
    "log.report",
    "log.beside",
    "log.tensorboard",
    "log.wandb",
)

Part = TypeVar("Part", bound=Options)


@dataclass(frozen=True)
class Setup:
    config: Config
    env: Env
    learner: BaseLearner
    method: Method


def build_setup(settings: Settings, earlier: Config | None = None) -> Setup:
    """`earlier` is the config of the run that this will continue, or start from."""
    given = {section: dict(settings.get(section, {})) for section in SECTIONS}
    given["method"].setdefault("name", "solo")
    kinds: dict[str, type[Options]] = {
        "learner": _kind(LEARNERS, given["learner"].get("name", "ppo")),
        "method": _kind(METHODS, given["method"]["name"]),
    }
    keys = tuple(f"{section}.{key}" for section, kind in kinds.items() for key in kind.model_fields)
    config = parse(Config, settings | given, elsewhere=keys)
    if "name" not in config.env:
        raise UserError("env.name is required. `coterie list` shows the choices.")
    method, method_section = build_part(METHODS, config.method, keys)
    env, env_section = build_env(config.env, keys)
    env = env.for_device(config.device)
    check_shapes(env)
    usual = {"name": method.usual_learner(env), **_for_images(env, given["learner"], earlier)}
    if issubclass(_kind(LEARNERS, (usual | given["learner"])["name"]), method.learns_with):
        usual |= method.usual_learning
    learner, learner_section = build_part(LEARNERS, usual | given["learner"], keys)
    if not isinstance(learner, method.learns_with):
        raise UserError(
            f"learner.name={learner_section['name']} does not suit method.name="
            f"{method_section['name']}. Try {method.usual_learner(env)}."
        )
    full = {"env": env_section, "learner": learner_section, "method": method_section}
    scoring = env.usual_evaluation | method.usual_evaluation
    unset = {key: x for key, x in scoring.items() if key not in config.eval.model_fields_set}
    full = described(full) | {"eval": config.eval.model_copy(update=unset)}
    return Setup(config.model_copy(update=full), env, learner, method)


def build_part(
    catalogue: Catalogue[Part], section: Mapping[str, Any], elsewhere: tuple[str, ...] = ()
) -> tuple[Part, dict[str, Any]]:
    """A learner or method, and its section written out in full."""
    options = {key: value for key, value in section.items() if key != "name"}
    kind = _kind(catalogue, section["name"])
    part = parse(kind, options, catalogue.section, elsewhere)
    return part, {"name": catalogue.name_of(kind), **dict(part)}


def with_cadence(
    config: Config, stored: Config | None, steps_per_unit: float, round_steps: int
) -> Config:
    """Fill in what follows from the budget. A run that exists keeps what it began with."""
    began = stored or config
    horizon = config.horizon or began.horizon or config.budget
    tenth = horizon * steps_per_unit / 10
    if not (config.unit == "steps" and tenth.is_integer()):
        tenth = math.ceil(tenth / round_steps) * round_steps
    eval_every = config.eval.every or began.eval.every or int(tenth)
    rows = next(n for n in (5, 4, 2, 1) if eval_every % n == 0)
    log_every = config.log.every or began.log.every or eval_every // rows
    return config.model_copy(
        update={
            "horizon": horizon,
            "eval": config.eval.model_copy(update={"every": eval_every}),
            "log": config.log.model_copy(update={"every": log_every}),
        }
    )


def first_difference(setup: Setup, stored: Config) -> str | None:
    """Why this setup cannot continue the stored run, if it cannot."""
    if setup.config.unit != stored.unit:
        return f"its budget is in {stored.unit}, not {setup.config.unit}"
    before = stored.as_dict()
    for section in SECTIONS:  # an option added since then had its default
        fields = type(getattr(setup, section)).model_fields
        defaults = {
            key: field.default
            for key, field in fields.items()
            if key in getattr(setup.config, section)
        }
        before[section] = described(defaults) | before[section]
    old, new = dotted(before), dotted(setup.config.as_dict())
    for key in new | old:
        if not key.startswith(_FREE_TO_CHANGE) and old.get(key) != new.get(key):
            return f"it has {key}={old.get(key)}, not {new.get(key)}"
    return None


def _for_images(env: Env, given: Settings, earlier: Config | None) -> dict[str, Any]:
    """The learner's defaults where observations hold images. An earlier run's network stays."""
    spaces = [role.observation for role in env.roles.values()]
    if not any(map(images_in, spaces)):
        return {}
    if earlier:
        keys = {"conv", "normalise_observations"} & earlier.learner.keys()
        return {key: earlier.learner[key] for key in keys}
    # Statistics for each pixel would make one shape look different in each place.
    as_it_is = given.get("conv", True) and (
        all(map(spans_unit_range, spaces)) or any(map(has_board, spaces))
    )
    return {"conv": (16, 32), **({"normalise_observations": False} if as_it_is else {})}


def _kind(catalogue: Catalogue[Part], name: Any) -> type[Part]:
    return (
        name
        if isinstance(name, type) and issubclass(name, catalogue.base)
        else catalogue.find(str(name))
    )
