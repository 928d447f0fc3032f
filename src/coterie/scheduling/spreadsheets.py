"""An instance from the CSV files that a spreadsheet saves."""

import csv
import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import charset_normalizer

from coterie.core.errors import UserError
from coterie.core.files import from_cell
from coterie.core.json_text import MOST_VALUES
from coterie.scheduling.document import read_bytes, refuse_slip
from coterie.scheduling.instance import MOST_SKILLS, MOST_TASKS

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # those that Excel writes
_OTHER_NAMES = {"task": "name", "species": "name", "robot": "name"}
_TASK_COLUMNS = ("name", "x", "y", "duration", "release", "after")
_ROBOT_COLUMNS = ("name", "x", "y", "count", "speed")
_NOTES = ("id", "no", "no.", "nr", "#", "note", "notes", "comment", "comments", "description")
_TOTALS = ("total", "totals", "total:", "grand total", "sum")
_DELIMITERS = ",;\t|"
_END = "end of file"  # added as a last row, which an open quote swallows with the rest
_HEADER_WITHIN = 30  # rows
_MOST_LINES, _MOST_COLUMNS = 2**20, 2**14  # as in Excel, which may save the empty ones too
_MOST_TITLES, _MOST_CELLS = MOST_SKILLS + 100, 2_000_000  # in a sheet of tasks or robots
_LINE = re.compile(r"[^\r\n]*+(?:\r\n?|\n|\Z)")
_EITHER_WAY = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")  # a decimal mark, or a thousands one
_ONE_WAY = re.compile(r"[0-9]{1,30}(\.([0-9]{1,2}|[0-9]{4,30}))?")
_NUMBERS = {
    mark: re.compile(
        rf"[-+]?(\d*|[1-9]\d{{0,2}}([{group} ']\d{{3}})+)([{mark}]\d*)?(e[-+]?\d+)?", re.I
    )
    for mark, group in (".,", ",.")
}


def read_spreadsheets(tasks: Path, robots: Path, distances: Path | None) -> dict[str, Any]:
    """As the plain data of an instance file. Any further column of the tasks is a skill."""
    jobs, fleet = _Sheet(tasks), _Sheet(robots)
    place = () if distances else ("x", "y")
    jobs.require("name", "duration", *place)
    fleet.require("name", *place)
    skills = {
        key: title
        for key, title in jobs.titles.items()
        if key not in (*_TASK_COLUMNS, *_NOTES)
        and (jobs.has_numbers(key) or fleet.has_numbers(key))
    }
    for key in skills.keys() & set(_ROBOT_COLUMNS):
        raise UserError(f"{tasks}: a skill cannot be called {key}. Rename that column.")
    ignored = [*jobs.others(_TASK_COLUMNS, skills), *fleet.others(_ROBOT_COLUMNS, skills)]
    _check_units(jobs, fleet)
    jobs.refuse_totals()
    fleet.refuse_totals()

    def amounts(sheet: _Sheet, row: int) -> dict[str, float]:
        return {title: sheet.number(row, key) or 0.0 for key, title in skills.items()}

    names = {jobs.text(row, "name") for row in jobs.rows}
    return {
        **dict.fromkeys((f"column {title}" for title in ignored), True),
        "skills": list(skills.values()),
        "species": [
            {
                "name": fleet.text(row, "name"),
                "count": fleet.number(row, "count") if "count" in fleet.titles else 1,
                "depot": fleet.point(row),
                "speed": fleet.number(row, "speed"),
                "skills": amounts(fleet, row),
            }
            for row in fleet.rows
        ],
        "tasks": [
            {
                "name": jobs.text(row, "name"),
                "location": jobs.point(row),
                "duration": jobs.number(row, "duration"),
                "release": jobs.number(row, "release"),
                "after": _listed(jobs.text(row, "after"), names),
                "requires": amounts(jobs, row),
            }
            for row in jobs.rows
        ],
        "distances": _distances(distances) if distances else None,
    }


def read_plan(path: Path) -> dict[str, Any]:
    """A schedule from the columns task, robots and perhaps start; or else in the rows' order."""
    sheet, routes = _Sheet(path), defaultdict(list)
    sheet.require("name", "robots")
    sheet.numeric = ["start"]
    for row in sorted(sheet.rows, key=lambda row: sheet.number(row, "start") or 0.0):
        for robot in filter(None, map(str.strip, from_cell(sheet.text(row, "robots")).split(";"))):
            routes[robot].append(from_cell(sheet.text(row, "name")))
    return {"routes": routes}


class _Sheet:
    """The rows under the header, by their numbers in the spreadsheet."""

    def __init__(self, path: Path, *, labelled: bool = True) -> None:
        self.path, text = path, _read_text(path)
        try:
            self.delimiter, first = self._find_header(text, labelled)
            rows = _cells(f"{text}\n{_END}", self.delimiter)
            lines = itertools.islice(enumerate(rows, 1), first, None)
            _, header = next(lines)
            keys = self._column_keys(header, labelled)
            self.titles = {key: title for key, title in zip(keys, header, strict=True) if key}
            filled = ((number, cells) for number, cells in lines if any(cells) and cells != header)
            most = min(MOST_TASKS, _MOST_CELLS // len(self.titles)) if labelled else len(header)
            below = dict(itertools.islice(filled, most + 2))
        except csv.Error as error:
            raise UserError(f"{path} is not a valid CSV file: {error}.") from None
        if len(below) > most + 1:
            raise UserError(f"{path} has over {most:,} rows, the limit with these columns.")
        last, cells = below.popitem() if below else (first + 1, header)
        if cells != [_END]:
            raise UserError(f'{path}, row {last}: a cell opens a quote (") and never closes it.')
        for number in (number for number, cells in below.items() if any(cells[len(header) :])):
            raise UserError(f"{path}, row {number}: it has more cells than the header has titles.")
        self.rows = {
            number: dict(zip(keys, cells, strict=False)) for number, cells in below.items()
        }
        self.first_cells = {number: cells[0] for number, cells in below.items()}
        self.numeric: Sequence[str] = ()  # the columns that are read as numbers

    def _column_keys(self, header: list[str], labelled: bool) -> list[str]:
        keys = [_key(title) if labelled else title for title in header]
        if labelled and "name" not in keys:
            keys = [_OTHER_NAMES.get(key, key) for key in keys]
        counts = Counter(filter(None, keys))
        if labelled and len(counts) > _MOST_TITLES:
            raise UserError(f"{self.path} has over {_MOST_TITLES:,} columns, the limit.")
        for title in (title for key, title in zip(keys, header, strict=True) if counts[key] > 1):
            raise UserError(f"{self.path}: the column {title} is a duplicate. Drop one.")
        return keys

    @cached_property
    def _marks(self) -> set[str]:
        """The decimal marks that the file shows, in numbers that can be read only one way."""
        cells = {_plain(row.get(key, "")) for row in self.rows.values() for key in self.numeric}
        return {x[0] for cell in cells if len(x := _readings(cell)) == 1 and x[0] in cell}

    def require(self, *keys: str) -> None:
        for key in (key for key in keys if key not in self.titles):
            raise UserError(
                f"{self.path} has no column {key}. It has: {', '.join(self.titles.values())[:300]}."
            )

    def others(self, known: Sequence[str], skills: Iterable[str]) -> list[str]:
        """Settle which columns are read, and give the titles of the rest."""
        self.numeric = [key for key in (*known, *skills) if key not in ("name", "after")]
        rest = [title for key, title in self.titles.items() if key not in (*known, *skills)]
        for title in rest:
            refuse_slip(
                title, [x for x in known if x not in self.titles], f"{self.path}: unknown column"
            )
        return rest

    def refuse_totals(self) -> None:
        """A last row of sums would be read as one more task, or as robots with every skill."""
        for last in list(self.rows)[1:][-1:]:
            if (name := self.text(last, "name")).casefold() in _TOTALS:
                raise UserError(
                    f"{self.path}, row {last}: {name} looks like a row of sums. Drop or rename it."
                )

    def text(self, row: int, key: str) -> str:
        if key == "name" and not self.rows[row].get(key):
            raise UserError(f"{self.path}, row {row}: the name is missing.")
        return self.rows[row].get(key, "")

    def has_numbers(self, key: str) -> bool:
        return any(_readings(_plain(row.get(key, ""))) for row in self.rows.values())

    def point(self, row: int) -> list[float | None] | None:
        point = [self.number(row, "x"), self.number(row, "y")]
        return None if point == [None, None] else point

    def number(self, row: int, key: str) -> float | None:
        if _ONE_WAY.fullmatch(cell := self.text(row, key)):
            return float(cell)
        if not (cell := _plain(cell)):
            return None
        marks, where = _readings(cell), f"{self.path}, row {row}, column {self.titles[key]}"
        if _EITHER_WAY.fullmatch(cell):
            usual = "," if self.delimiter == ";" else "."
            marks = list(self._marks or {usual} & set(cell))
            if len(marks) != 1:
                raise UserError(
                    f"{where}: {cell} is ambiguous, as its mark could be decimal or for thousands. "
                    f"Write {re.sub('[.,]', '', cell)} or {cell}0."
                )
        if not marks:
            raise UserError(f"{where}: {self.text(row, key)[:40]!r} is not a finite number.")
        return float(re.sub(rf"[^-+\deE{marks[0]}]", "", cell).replace(",", "."))

    def _find_header(self, text: str, labelled: bool) -> tuple[str, int]:
        """Titles and notes may stand above it."""
        best = (1, 0, "")
        for delimiter in _DELIMITERS:
            for index, cells in enumerate(
                itertools.islice(_cells(text, delimiter), _HEADER_WITHIN)
            ):
                keys = {_OTHER_NAMES.get(key, key) for key in map(_key, cells)}
                known = len(keys & {*_TASK_COLUMNS, *_ROBOT_COLUMNS}) + (
                    "name" in keys and len(cells) > 1
                )
                best = max(
                    best, (known if labelled else sum(map(bool, cells[1:])) + 1, -index, delimiter)
                )
        if best[0] < 2:
            wanted = "such as name, x, y" if labelled else "of the places"
            raise UserError(f"{self.path} has no header row with column titles {wanted}.")
        return best[2], -best[1]


def _check_units(jobs: _Sheet, fleet: _Sheet) -> None:
    """Titles such as `Duration (min)` and `Speed (m/s)` must not name two units of time."""
    titles = [
        x.titles.get(key, "")
        for x, key in ((jobs, "duration"), (jobs, "release"), (fleet, "speed"))
    ]
    units = {
        x: found[1] for x in titles if (found := re.search(r"[(\[/]([smhd])[a-z]*[)\]]", x.lower()))
    }
    if len(set(units.values())) > 1:
        raise UserError(f"The columns {' and '.join(units)} have different units of time. Use one.")


def _distances(path: Path) -> dict[str, Any]:
    """A square table, with the places' names along its top and down its first column."""
    sheet = _Sheet(path, labelled=False)
    places = list(sheet.first_cells.values())
    sheet.require(*places)
    sheet.numeric = places
    return {
        "places": places,
        "table": [[sheet.number(row, key) for key in places] for row in sheet.rows],
    }


def _read_text(path: Path) -> str:
    data = read_bytes(path)
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise UserError(f"{path} is a workbook. Save each sheet as CSV.")
    for kind, marks, most in (("lines", "\r\n", _MOST_LINES), ("cells", _DELIMITERS, MOST_VALUES)):
        if max(data.count(mark) for mark in marks.encode()) > most:
            raise UserError(f"{path} has over {most:,} {kind}, the limit. Make it smaller.")
    return str(charset_normalizer.from_bytes(data, cp_isolation=_ENCODINGS, threshold=9).best())


def _cells(text: str, delimiter: str) -> Iterator[list[str]]:
    lines = (line[0] for line in _LINE.finditer(text))  # StringIO takes four bytes a character
    for row in csv.reader(lines, delimiter=delimiter, skipinitialspace=True):
        if len(row) > _MOST_COLUMNS:
            raise csv.Error(f"a row has over {_MOST_COLUMNS:,} cells")
        yield [cell.strip() for cell in row]


def _key(title: str) -> str:
    """`Duration (min)` is the column `duration`."""
    key = " ".join(title.casefold().split())
    bare = re.sub(r"\s*[(\[].*[)\]]$", "", key)
    return bare if bare in (*_TASK_COLUMNS, *_ROBOT_COLUMNS) else key


def _plain(cell: str) -> str:
    return re.sub(r"\s", " ", cell).replace("−", "-").replace("’", "'")


def _readings(cell: str) -> list[str]:
    """The decimal marks with which a cell is a number."""
    numeric = len(cell) < 400 and re.match(r"[-+]?[.,]?\d", cell)
    return [mark for mark, form in _NUMBERS.items() if numeric and form.fullmatch(cell)]


def _listed(cell: str, names: set[str]) -> list[str]:
    parts = [cell] if cell in names else re.split(r"[;,|\n]", cell)
    return [part.strip() for part in parts if part.strip()]
