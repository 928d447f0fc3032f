"""The `env` block of the original's configs in our keys, with the original's defaults."""

from collections.abc import Mapping
from typing import Any

from coterie.core.errors import UserError, suggestion

_SCENARIOS = {
    "layout_from_file/simple_wood_and_stone": False,
    "split_layout/simple_wood_and_stone": True,
}
_COMPONENTS = {
    "Build": ("payment", "payment_max_skill_multiplier", "skill_dist", "build_labor"),
    "ContinuousDoubleAuction": ("max_bid_ask", "order_duration", "max_num_orders", "order_labor"),
    "Gather": ("move_labor", "collect_labor", "skill_dist"),
    "PeriodicBracketTax": (
        *("tax_model", "disable_taxes", "period", "rate_min", "rate_max", "rate_disc"),
        *("bracket_spacing", "usd_scaling", "n_brackets", "top_bracket_cutoff"),
        *("fixed_bracket_rates", "tax_annealing_schedule", "pareto_weight_type", "saez_fixed_elas"),
    ),
}
_THEIR_DEFAULTS = {
    "observation": "published",
    "env_layout_file": "quadrant_25x25_20each_30clump.txt",
    "fixed_four_skill_and_loc": False,
    "payment_max_skill_multiplier": 1,
    "build_skill_dist": "none",
    "gather_skill_dist": "none",
    "max_num_orders": None,
}
_OTHER_NAMES = {
    "tax_model": {
        "model_wrapper": "planner",
        "us-federal-single-filer-2018-scaled": "us-federal",
        "fixed-bracket-rates": "fixed",
    },
    "planner_reward_type": {
        "inv_income_weighted_coin_endowment": "inv_income_weighted_coin_endowments"
    },
}
WITHOUT_EFFECT = ("env_name", "seed", "flatten_observations", "flatten_masks")


def is_theirs(block: Mapping[str, Any]) -> bool:
    return "scenario_name" in block or "components" in block


def ours(block: Mapping[str, Any]) -> dict[str, Any]:
    """Our own keys may stand beside theirs, and win."""
    values = _flattened(dict(block)) if is_theirs(block) else dict(block)
    if "episode_length" in values:
        later = [key for key in values if key in ("episode_length", "time_limit")][-1]
        values["time_limit"] = values[later]  # an override comes after what it overrides
        del values["episode_length"]
    for key, names in _OTHER_NAMES.items():
        if isinstance(values.get(key), str):
            values[key] = names.get(values[key], values[key])
    return values


def _flattened(block: dict[str, Any]) -> dict[str, Any]:
    scenario = block.pop("scenario_name", next(iter(_SCENARIOS)))
    if not isinstance(scenario, str) or scenario not in _SCENARIOS:
        raise UserError(
            f"env.scenario_name={scenario} is not supported. Use {' or '.join(_SCENARIOS)}.\n"
            "For a generated map, add env.layout=quadrants, open or split."
        )
    inner = _components(block.pop("components", None))
    rates = inner.pop("fixed_bracket_rates", None)
    if inner.pop("disable_taxes", False):
        inner["tax_model"] = "free-market"
    elif inner.get("tax_model") == "fixed-bracket-rates":
        inner["rates"] = rates or ()
    if inner.get("bracket_spacing", "us-federal") == "us-federal":
        inner = {k: x for k, x in inner.items() if k not in ("n_brackets", "top_bracket_cutoff")}
    if "map" in block:
        inner["env_layout_file"] = None
    given = {key: value for key, value in block.items() if key not in WITHOUT_EFFECT}
    return _THEIR_DEFAULTS | {"split": _SCENARIOS[scenario]} | inner | given


def _components(components: Any) -> dict[str, Any]:
    if not isinstance(components, list | tuple) or not all(
        isinstance(entry, Mapping) and len(entry) == 1 for entry in components
    ):
        raise UserError(
            "env.components must be a list of entries such as `- Build: {payment: 10}`."
        )
    values, names = {}, []
    for ((name, options),) in (entry.items() for entry in components):
        if name not in _COMPONENTS:
            raise UserError(
                f"env.components: {name} is not supported. {suggestion(str(name), _COMPONENTS)}"
            )
        if not isinstance(options or {}, Mapping):
            raise UserError(f"env.components: {name} must hold `key: value` lines.")
        names.append(name)
        for key, value in (options or {}).items():
            if key not in _COMPONENTS[name]:
                hint = suggestion(str(key), _COMPONENTS[name])
                raise UserError(f"Unknown option env.components.{name}.{key}. {hint}")
            values[f"{name.lower()}_{key}" if key == "skill_dist" else key] = value
    if names != list(_COMPONENTS):
        raise UserError(
            f"env.components must be {', '.join(_COMPONENTS)}, in that order, but it is "
            f"{', '.join(names) or 'empty'}.\nFor a free market, give the last disable_taxes: true."
        )
    return values
