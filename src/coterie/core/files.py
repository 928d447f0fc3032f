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


def as_csv(rows: Iterable[Sequence[Any]]) -> str:
    def cell(value: Any) -> Any:
        if isinstance(value, str):  # a spreadsheet would run text that starts like a formula
            return "'" + value if value.startswith(("=", "+", "-", "@", "\t", "\r")) else value
        return "" if value is None or math.isnan(value) else value

    text = io.StringIO()
    csv.writer(text).writerows(map(cell, row) for row in rows)
    return text.getvalue()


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
