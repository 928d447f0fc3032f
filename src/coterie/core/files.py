"""Files that are whole or absent, and CSV that a spreadsheet will not run."""

import contextlib
import csv
import io
import math
import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from coterie.core.errors import UserError

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_PICKLE_SUFFIXES = (".pkl", ".pickle", ".pt", ".pth")
_PICKLE_STARTS = [bytes([0x80, protocol]) for protocol in range(2, 6)]


class PickleRefused(UserError):
    def __init__(self, path: Path) -> None:
        super().__init__(
            f"{path} holds a pickle, which could run any code, so Coterie does not load it.\n"
            "Give a run folder, or for an opponent the weights as plain arrays in an .npz file."
        )


@contextlib.contextmanager
def atomically(path: Path) -> Iterator[Path]:
    """A scratch path, for a file or a new folder, that becomes `path` once it is safely on disk."""
    scratch = path.with_name(f".{path.name}.partial")
    _remove(scratch)
    try:
        yield scratch
        for written in (*scratch.glob("*"), scratch) if scratch.is_dir() else (scratch,):
            _sync(written)
        scratch.replace(path)
        _sync(path.parent)
    finally:
        _remove(scratch)


def write_text(path: Path, text: str) -> None:
    with atomically(path) as scratch:
        scratch.write_text(text, "utf-8", newline="")


def refuse_pickle(path: Path) -> None:
    with path.open("rb") as file:
        start = file.read(2)
    if path.suffix.lower() in _PICKLE_SUFFIXES or (
        start in _PICKLE_STARTS and path.suffix != ".safetensors"
    ):
        raise PickleRefused(path)


def as_csv(rows: Iterable[Sequence[Any]]) -> str:
    def cell(value: Any) -> Any:
        if isinstance(value, str):  # a spreadsheet would run text that starts like a formula
            return "'" + value if value.startswith(_FORMULA_STARTS) else value
        return "" if value is None or math.isnan(value) else value

    text = io.StringIO()
    csv.writer(text).writerows(map(cell, row) for row in rows)
    return text.getvalue()


def from_cell(text: str) -> str:
    """Undo what `as_csv` does to text."""
    return text[1:] if text.startswith("'") and text[1:].startswith(_FORMULA_STARTS) else text


def _sync(path: Path) -> None:
    if path.is_dir() and os.name == "nt":  # Windows cannot open a folder
        return
    descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
