"""From the plain data of an instance file to an Instance, naming the place of any fault."""

import difflib
import functools
import math
import re
import reprlib
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from coterie.core.errors import UserError, suggestion
from coterie.core.json_text import parse_json
from coterie.scheduling import instance as limits
from coterie.scheduling.instance import USUAL_SPEED, Instance

LARGEST_FILE = 128 * 2**20
LARGEST_NUMBER, LEAST_SPEED = 1e30, 1e-30
LONGEST_NAME, MOST_KEYS = 1000, 1000

_TOP_KEYS = ("skills", "species", "tasks", "distances")
_SPECIES_KEYS = ("name", "count", "depot", "skills", "speed")
_TASK_KEYS = ("name", "location", "duration", "requires", "after", "release")


def read_bytes(path: Path) -> bytes:
    if not path.is_file():
        raise UserError(f"There is no file {path}.")
    if path.stat().st_size > LARGEST_FILE:
        raise UserError(f"{path} is over {LARGEST_FILE >> 20} MB, the limit.")
    return path.read_bytes()


def read_json(path: Path) -> Any:
    return parse_json(read_bytes(path), str(path))


def read_instance(path: Path) -> Instance:
    document = read_json(path)
    try:
        return build_instance(document)
    except UserError as error:
        raise UserError(f"{path}: {error}") from None


def build_instance(document: Any) -> Instance:
    top = fields_of(document, "the instance", _TOP_KEYS)
    skills = _unique(
        (name_at(x, "skills") for x in list_at(top.get("skills"), "skills", limits.MOST_SKILLS)),
        "skills",
    )
    species, species_names = _entries(top, "species", _SPECIES_KEYS, limits.MOST_SPECIES)
    tasks, task_names = _entries(top, "tasks", _TASK_KEYS, limits.MOST_TASKS)
    for name in (name for name in species_names if "/" in name):
        raise UserError(f"species {name}: a name cannot hold /, which numbers its robots.")

    def column(entries: Mapping[str, Any], key: str, usual: Any = None, least: float = 0) -> Any:
        values = [number_at(x.get(key, usual), f"{at}: {key}", least) for at, x in entries.items()]
        return np.array(values, float)

    def amounts(entries: Mapping[str, Any], key: str) -> np.ndarray:
        rows = np.zeros((len(entries), len(skills)))
        for row, (at, entry) in zip(rows, entries.items(), strict=True):
            for skill, amount in fields_of(entry.get(key), f"{at}: {key}").items():
                row[index_in(skills, skill, f"{at}: {key}", "skill")] = number_at(
                    amount, f"{at}: {key}.{skill}"
                )
        return rows

    counts, requires = column(species, "count"), amounts(tasks, "requires")
    for at, count in zip(species, counts, strict=True):
        if count % 1:
            raise UserError(f"{at}: count is {count:g}, but should be a whole number.")
    if counts.sum() > limits.MOST_ROBOTS:
        raise UserError(
            f"species: {counts.sum():,.0f} robots in all; the limit is {limits.MOST_ROBOTS:,}."
        )
    for at in (at for at, row in zip(tasks, requires, strict=True) if not row.any()):
        raise UserError(f"{at}: requires nothing. Give it an amount above 0 of some skill.")
    measured = top.get("distances") is not None
    spots = [(x.get("location"), f"{at}: location") for at, x in tasks.items()]
    spots += [(x.get("depot"), f"{at}: depot") for at, x in species.items()]
    unread = {key for entry in tasks.values() for key in entry.keys() - _TASK_KEYS}
    unread |= {key for entry in species.values() for key in entry.keys() - _SPECIES_KEYS}
    unread |= top.keys() - _TOP_KEYS
    built = Instance(
        skills=tuple(skills),
        species=tuple(species_names),
        counts=counts.astype(int),
        speeds=column(species, "speed", USUAL_SPEED, LEAST_SPEED),
        abilities=amounts(species, "skills"),
        tasks=tuple(task_names),
        durations=column(tasks, "duration"),
        requires=requires,
        releases=column(tasks, "release", 0),
        after=tuple(
            _earlier(x.get("after", ()), f"{at}: after", task_names) for at, x in tasks.items()
        ),
        places=np.array([_point(*spot, optional=measured) for spot in spots]).reshape(-1, 2),
        table=_table(top["distances"], [*task_names, *species_names]) if measured else None,
        ignored=tuple(sorted(map(str, unread))),
    )
    built.check_solvable()
    return built


def fields_of(value: Any, where: str, known: Sequence[str] = ()) -> Mapping[str, Any]:
    """Keys that are not `known` are the user's own notes, unless they look like slips."""
    if not isinstance(value, Mapping):
        raise _wrong(value, where, "an object, in { }")
    if known and len(value) > MOST_KEYS:
        raise UserError(f"{where}: there are {len(value):,} keys; the limit is {MOST_KEYS:,}.")
    absent = [key for key in known if key not in value]
    for key in value.keys() - set(known) if absent else ():
        refuse_slip(str(key), absent, f"{where}: unknown key")
    return {key: item for key, item in value.items() if item is not None}


def refuse_slip(key: str, absent: Sequence[str], lead: str) -> None:
    """A misspelt optional key would otherwise be taken for a note, and dropped."""
    if near := _meant(key[:100].lower(), tuple(absent)):
        raise UserError(f"{lead} {key[:100]!r}. Did you mean {near[0]}?")


@functools.lru_cache(4 * MOST_KEYS)
def _meant(key: str, absent: tuple[str, ...]) -> list[str]:
    words = re.findall("[a-z]{5,}", key)
    return difflib.get_close_matches(key, absent, 1, 0.75) or [x for x in words if x in absent]


def list_at(value: Any, where: str, most: int = 2**31) -> Sequence[Any]:
    if not isinstance(value, list | tuple | np.ndarray):
        raise _wrong(value, where, "a list, in [ ]")
    if len(value) > most:
        raise UserError(f"{where}: there are {len(value):,}; the limit is {most:,}.")
    return value  # type: ignore[return-value]


def name_at(value: Any, where: str) -> str:
    if isinstance(value, str) and len(value) > LONGEST_NAME:
        raise _wrong(value, where, f"at most {LONGEST_NAME:,} characters long")
    if not (isinstance(value, str) and value.strip()) or any(
        "\ud800" <= c <= "\udfff" for c in value
    ):
        raise _wrong(value, where, "a name, in quotes")
    return value


def number_at(value: Any, where: str, least: float = 0) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float | np.number):
        raise _wrong(value, where, "a number")
    if not -LARGEST_NUMBER <= value <= LARGEST_NUMBER:
        raise _wrong(value, where, f"finite, and at most {LARGEST_NUMBER:g} in size")
    if value < least:
        raise _wrong(value, where, "above 0" if least else "0 or more, not negative")
    return float(value)


def index_in(names: Mapping[str, int], name: Any, where: str, kind: str) -> int:
    """Systems differ in how they store an accent, so either way finds the name."""
    for form in ("NFC", "NFD") if name_at(name, where) not in names else ():
        if (other := unicodedata.normalize(form, name)) in names:
            return names[other]
    if name not in names:
        hint = repr(suggestion(name, names))[1:-1]  # which shows a no-break space or a tab
        raise UserError(
            f"{where}: unknown {kind} {name!r}. {hint if len(hint) < 200 else ''}".rstrip()
        )
    return names[name]


def _entries(
    top: Mapping[str, Any], key: str, known: Sequence[str], most: int
) -> tuple[dict[str, Mapping[str, Any]], dict[str, int]]:
    """The entries by how messages name them, and their numbers by name."""
    listed = list_at(top.get(key), key, most)
    if len({name for x in listed if isinstance(x, Mapping) for name in x}) > MOST_KEYS:
        raise UserError(f"{key}: they use over {MOST_KEYS:,} different keys, the limit.")
    entries = [fields_of(entry, f"{key}[{i}]", known) for i, entry in enumerate(listed)]
    names = _unique(
        (name_at(x.get("name"), f"{key}[{i}]: name") for i, x in enumerate(entries)), key
    )
    kind = "task" if key == "tasks" else key
    return {f"{kind} {name}": entry for name, entry in zip(names, entries, strict=True)}, names


def _unique(names: Iterable[str], where: str) -> dict[str, int]:
    numbers: dict[str, int] = {}
    for name in names:
        if name in numbers:
            raise UserError(
                f"{where}: {name!r} is a duplicate; it appears twice. Rename or drop one."
            )
        numbers[name] = len(numbers)
    return numbers


def _earlier(value: Any, where: str, tasks: Mapping[str, int]) -> tuple[int, ...]:
    names = [value] if isinstance(value, str) else list_at(value, where)
    return tuple(dict.fromkeys(index_in(tasks, name, where, "task") for name in names))


def _point(value: Any, where: str, *, optional: bool) -> list[float]:
    if value is None and optional:
        return [math.nan, math.nan]
    if not isinstance(value, list | tuple | np.ndarray) or len(value) != 2:
        raise _wrong(value, where, "two numbers, [x, y]")
    return [number_at(number, where, -math.inf) for number in value]


def _table(value: Any, places: Sequence[str]) -> np.ndarray:
    """`places` names the rows and columns of `table`. A species' name stands for its depot."""
    given = fields_of(value, "distances", ("places", "table"))
    listed = list_at(
        given.get("places"), "distances.places", limits.MOST_TASKS + limits.MOST_SPECIES
    )
    names = _unique((name_at(name, "distances.places") for name in listed), "distances.places")
    _unique(places, "distances needs tasks and species to have different names")
    rows: Any = list_at(given.get("table"), "distances.table")
    for name, row in zip(names, rows, strict=False):
        if len(list_at(row, f"distances from {name}")) != len(names):
            raise UserError(
                f"distances from {name}: there are {len(row)}, for {len(names)} places."
            )
        plain = set(map(type, row)) <= {int, float} and all(0 <= x <= LARGEST_NUMBER for x in row)
        for other, number in () if plain else zip(names, row, strict=True):
            number_at(number, f"distances from {name} to {other}")
    if len(rows) != len(names):
        raise UserError(f"distances.table has {len(rows)} rows, for {len(names)} places.")
    table = np.array(rows, float).reshape(len(names), len(names))
    for a, b in np.argwhere(
        ~np.isclose(table, table.T, rtol=1e-9, atol=0) | np.diag(table.diagonal() > 0)
    )[:1]:
        problem = (
            "should be 0"
            if a == b
            else f"the way back is {table[b, a]:g}; the table must be symmetric"
        )
        raise UserError(
            f"distances from {listed[a]} to {listed[b]} is {table[a, b]:g}, but {problem}."
        )
    for name in (name for name in places if name not in names):
        raise UserError(f"distances.places lacks {name!r}. List every task and every species.")
    order = [names[name] for name in places]
    return np.maximum(table, table.T)[np.ix_(order, order)]


def _wrong(value: Any, where: str, wanted: str) -> UserError:
    found = "missing" if value is None else reprlib.repr(value)
    return UserError(f"{where} is {found}, but should be {wanted}.")
