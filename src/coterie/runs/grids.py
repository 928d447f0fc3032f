"""One config that stands for several runs: `{SWEEP: [...]}` values, and `key=a,b,c` words."""

import itertools
import json
import math
import re
import zlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from coterie.core.errors import UserError, suggestion
from coterie.core.options import described
from coterie.runs.original import config as original
from coterie.runs.original.sections import Remarks
from coterie.runs.sources import Settings, overlaid, read_overrides

SWEEP, MOST_RUNS = "SWEEP", 10_000
_LONGEST_NAME = 100


@dataclass(frozen=True)
class Point:
    values: dict[str, Any]  # of the keys that vary
    settings: Settings

    @property
    def name(self) -> str:
        """For its folder."""
        words = ",".join(f"{key}={_text(value)}" for key, value in self.values.items()) or "run"
        safe = re.sub(r"[^\w.,=+-]", "_", words)[:_LONGEST_NAME]
        return safe if safe == words else f"{safe}-{zlib.crc32(words.encode()):08x}"


@dataclass(frozen=True)
class Grid:
    points: list[Point]
    remarks: Remarks | None  # for a config of the original's


def read_axes(words: Iterable[str]) -> Settings:
    """`key=a,b,c` words as changes. A list that is one value goes in brackets."""
    changes = {}
    for word in words:
        key, _, text = word.partition("=")
        ((key, values),) = read_overrides([f"{key}=[{text}]" if text.strip() else word]).items()
        if len({_text(value) for value in values}) < len(values):
            raise UserError(f"{word} repeats a value. For one list, write {key}=[{text}].")
        changes[key] = {SWEEP: values} if values[1:] else values[0]
    return changes


def dotted(settings: Mapping[str, Any], prefix: str = "") -> Settings:
    """Nested settings by their dotted keys. A SWEEP is one value."""
    flat: Settings = {}
    for key, value in settings.items():
        nested = isinstance(value, Mapping) and SWEEP not in value
        flat |= dotted(value, f"{prefix}{key}.") if nested else {prefix + key: value}
    return flat


def expand(base: Settings, changes: Iterable[Mapping[str, Any]], bind: Mapping[str, str]) -> Grid:
    """`changes` are laid over `base` in turn; those in the original's keys, before translating."""
    remarks, layers = None, list(changes)
    if original.is_original(base):
        remarks = Remarks()
        for index, layer in enumerate(layers):
            theirs = {key: value for key, value in layer.items() if _is_theirs(key, base)}
            layers[index] = {key: value for key, value in layer.items() if key not in theirs}
            base = overlaid(base, theirs)
    axes = [axis for layer in (base, *layers) for axis in _axes(layer, ())]
    if (count := math.prod(len(values) for _, values in axes)) > MOST_RUNS:
        raise UserError(f"This grid has {count:,} runs; the limit is {MOST_RUNS:,}. Split it.")
    points: dict[str, Point] = {}
    for choice in itertools.product(*(values for _, values in axes)):
        chosen = iter(choice)
        settings, *filled = (_filled(each, chosen) for each in (base, *layers))
        settings = original.translated(settings, bind, remarks) if remarks else settings
        for layer in filled:
            settings = overlaid(settings, layer)
        values = {".".join(path): x for (path, _), x in zip(axes, choice, strict=True)}
        points.setdefault(_text(settings) if axes else "", Point(values, settings))
    for name in bind.keys() - (remarks.bound if remarks else set()):
        hint = suggestion(name, remarks.unbound) if remarks and remarks.unbound else "Drop it."
        raise UserError(f"--bind {name}: the config has no such placeholder. {hint}")
    return Grid(_by_what_varies(list(points.values())), remarks)


def _is_theirs(key: str, base: Settings) -> bool:
    section, _, rest = key.partition(".")
    return section in original.SECTIONS or (section == "env" and rest in (base.get("env") or ()))


def _axes(node: Any, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], list[Any]]]:
    if isinstance(node, Mapping) and SWEEP in node:
        if len(node) > 1 or not isinstance(node[SWEEP], list | tuple) or not node[SWEEP]:
            raise UserError(f"{'.'.join(path)}: SWEEP stands alone, with a list such as [1, 2].")
        yield path, list(node[SWEEP])
    elif isinstance(node, Mapping):
        for key, value in node.items():
            yield from _axes(value, (*path, str(key)))
    elif isinstance(node, list):
        for index, value in enumerate(node):
            yield from _axes(value, (*path, str(index)))


def _filled(node: Any, chosen: Iterator[Any]) -> Any:
    if isinstance(node, Mapping):
        return next(chosen) if SWEEP in node else {k: _filled(x, chosen) for k, x in node.items()}
    return [_filled(value, chosen) for value in node] if isinstance(node, list) else node


def _by_what_varies(points: list[Point]) -> list[Point]:
    keys = [key for key in points[0].values if len({_text(x.values[key]) for x in points}) > 1]
    return [Point({key: x.values[key] for key in keys}, x.settings) for x in points]


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(described(value), separators=(",", ":"))
