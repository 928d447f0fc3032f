"""How large an MJCF model would be, found before MuJoCo builds it.

A few bytes can ask for a billion geoms, and MuJoCo expands them as it parses. This scans tags
rather than parsing XML, because MuJoCo accepts files that a strict parser refuses.
"""

import math
import re
from collections.abc import Iterator
from pathlib import Path

from coterie.envs.from_file import LARGEST_FILE

MOST_FREEDOMS = 1000

_LIMITS = (
    ("tags", 50_000),
    ("joints", 2 * MOST_FREEDOMS),  # tendons and defaults use the same tag
    ("pixels of textures and terrain", 10**8),
)
_TAG = re.compile(rb"<!--.*?(?:-->|\Z)|<(/?\w+)([^<>]*)", re.DOTALL)


def excess(path: Path) -> str | None:
    """What the model has too much of, if anything."""
    totals, copies = [0.0] * len(_LIMITS), [1.0]
    for tag, rest in _tags(path, path.parent, set()):
        if tag == b"/replicate" and copies[1:]:
            copies.pop()
        totals = [x + copies[-1] * more for x, more in zip(totals, _sizes(tag, rest), strict=True)]
        for total, (kind, most) in zip(totals, _LIMITS, strict=True):
            if total > most:
                return f"would have over {most:,} {kind}, the limit. Simplify it"
        if tag == b"replicate" and not rest.endswith(b"/"):
            copies.append(copies[-1] * _product(rest, b"count"))
    return None


def _sizes(tag: bytes, rest: bytes) -> tuple[float, float, float]:
    """What one tag adds towards each of the limits."""
    match tag:
        case b"joint" | b"freejoint":
            return 1, 1, 0
        case b"composite" | b"flexcomp":
            return 1, _product(rest, b"count"), 0
        case b"hfield":
            return 1, 0, _product(rest, b"nrow") * _product(rest, b"ncol")
        case b"texture":
            width, flat = _product(rest, b"width"), _attribute(rest, b"type") == b"2d"
            return 1, 0, width * (_product(rest, b"height") if flat else 6 * width)
    return 1, 0, 0


def _tags(path: Path, folder: Path, seen: set[Path]) -> Iterator[tuple[bytes, bytes]]:
    """Each tag's name and the rest of it, with those of included files in their places."""
    if path.resolve() in seen or not path.is_file():  # MuJoCo names those faults
        return
    seen.add(path.resolve())
    with path.open("rb") as file:
        text = file.read(LARGEST_FILE)
    for tag, rest in (found.groups() for found in _TAG.finditer(text) if found[1]):
        yield tag, rest
        if tag in (b"include", b"model"):
            name = _attribute(rest, b"file").decode(errors="ignore")
            yield from _tags(folder / name, folder, seen)


def _attribute(rest: bytes, name: bytes) -> bytes:
    found = re.search(rb"""\b%b\s*=\s*["']([^"'\0]{0,250})""" % name, rest)
    return found[1] if found else b""


def _product(rest: bytes, name: bytes) -> float:
    return math.prod(max(1.0, float(x)) for x in re.findall(rb"\d+", _attribute(rest, name)))
