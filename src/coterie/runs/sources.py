"""Presets, files and overrides, merged into one set of settings."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from coterie.core.errors import UserError, suggestion
from coterie.core.yaml_text import DEEPEST, first_comment, parse_yaml, read_yaml
from coterie.learners import LEARNERS
from coterie.methods import METHODS
from coterie.runs.config import BUDGETS, SECTIONS

_PRESETS = Path(__file__).parent / "presets"

Settings = dict[str, Any]
Source = str | Path | Mapping[str, Any] | None


def presets() -> dict[str, str]:
    """Each preset's name, and the comment on its first line."""
    paths = sorted(_PRESETS.glob("*.yaml"), key=lambda path: path.stem)
    return {path.stem: first_comment(path) for path in paths}


def read_source(source: Source) -> Settings:
    """A preset, a file, a run folder or a mapping. Its `preset` key names one to build on."""
    if source is None or isinstance(source, Mapping):
        settings = dict(source or {})
    elif str(source) in presets():
        settings = read_yaml(_PRESETS / f"{source}.yaml")
    elif (path := Path(source)).exists():
        settings = read_yaml(path / "config.yaml" if path.is_dir() else path)
    elif path.suffix or len(path.parts) > 1:
        raise UserError(f"There is no file {source}.")
    else:
        raise UserError(
            f"There is no preset or file {str(source)!r}. {suggestion(str(source), presets())}"
        )
    base = settings.pop("preset", None)
    if base is not None and str(base) not in presets():
        raise UserError(f"Unknown preset {base!r}. {suggestion(str(base), presets())}")
    return overlaid({} if base is None else read_source(base), settings)


def read_overrides(overrides: Iterable[str]) -> Settings:
    """`key=value` words, by their dotted keys. The last of a repeated key wins."""
    settings = {}
    for override in overrides:
        key, equals, text = override.partition("=")
        if not (equals and key.strip()):
            raise UserError(f"{override!r} is not an override. Write key=value, such as seeds=3.")
        if not text.strip():
            raise UserError(f"{override} has no value. Write key=value, with no spaces.")
        settings[key.strip()] = parse_yaml(text, override[:80])
    return settings


def overlaid(base: Settings, changes: Mapping[str, Any]) -> Settings:
    """`base` with `changes`, whose keys may be dotted."""
    base, nested = dict(base), _undotted(changes)
    if given := {unit for unit in BUDGETS if nested.get(unit) is not None}:
        replaced = {unit for unit in BUDGETS if unit in base} - given
        dropped = {*replaced, "horizon"} if replaced else set()  # a horizon is in its budget's unit
        base = {key: value for key, value in base.items() if key not in dropped}
    for section in SECTIONS:
        old, name = base.get(section, {}), nested.get(section, {}).get("name")
        if name is not None and old.get("name", name) is not name and old.get("name") != name:
            base[section] = _carried_over(section, old, name)
    return _merged(base, nested)


def _carried_over(section: str, old: Settings, name: Any) -> Settings:
    """Another learner or method keeps the options that it also has; another environment, none."""
    if section == "env" or not isinstance(name, str):
        return {}
    fields = (LEARNERS if section == "learner" else METHODS).find(name).model_fields
    return {key: value for key, value in old.items() if key in fields and key != "learners"}


def _undotted(changes: Mapping[str, Any]) -> Settings:
    nested: Settings = {}
    for key, value in changes.items():
        path = str(key).split(".")
        if len(path) > DEEPEST:
            raise UserError(f"The key {str(key)[:60]}... is nested over {DEEPEST} deep.")
        if key in SECTIONS and not isinstance(value, Mapping):
            value = {} if value is None else {"name": value}
        if (
            key in ("eval", "log", "checkpoint") and value is None
        ):  # a heading with nothing under it
            value = {}
        for part in reversed(path):
            value = {part: value}
        nested = _merged(nested, value)
    return nested


def _merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> Settings:
    merged = dict(base)
    for key, value in changes.items():
        both = isinstance(value, Mapping) and isinstance(merged.get(key), Mapping)
        merged[key] = _merged(merged[key], value) if both else value
    return merged
