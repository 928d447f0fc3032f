"""Maps: read from a user's text or generated, and laid out for the rules.

A tile is one integer. The map lies inside a margin of empty tiles and is flattened, so that a
place is one index, and neither a step nor a worker's window can leave the array.
"""

import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from coterie.core.errors import UserError
from coterie.core.options import described

LONGEST_SIDE = 256

# A tile's bits, in the order of the original's channels, then two bytes of ids.
STONE, WOOD, HOUSE, WATER, STONE_SOURCE, WOOD_SOURCE, ON_MAP = (1 << bit for bit in range(7))
OWNER_SHIFT, WORKER_SHIFT, FIRST_ID = 8, 16, 2
UNIT, SOURCE = STONE | WOOD, STONE_SOURCE | WOOD_SOURCE

_BITS = {"S": STONE | STONE_SOURCE, "W": WOOD | WOOD_SOURCE, "@": WATER}
_TILES_PER_SOURCE = 31.25
# Where each good clusters, as (row, column) from 0 to 1, and the share of its sources there.
_CLUSTERS: dict[str, dict[str, Sequence[tuple[float, float, float]]]] = {
    "quadrants": {"W": ((0, 0, 0.55), (0, 1, 0.45)), "S": ((0.2, 0, 0.4), (0.7, 0, 0.6))},
    "open": {"W": ((0.1, 0.2, 0.5), (0.2, 0.8, 0.5)), "S": ((0.8, 0.2, 0.5), (0.9, 0.8, 0.5))},
    "split": {"W": ((0.1, 0.2, 0.5), (0.9, 0.8, 0.5)), "S": ((0.1, 0.8, 0.5), (0.9, 0.2, 0.5))},
}


class Land:
    def __init__(self, rows: Sequence[str], sight: int, water_row: int | None) -> None:
        self.height, self.width, self.margin = len(rows), len(rows[0]), max(sight, 1)
        self.stride, self.water_row = self.width + 2 * self.margin, water_row
        grid = np.array([[_BITS.get(letter, 0) for letter in row] for row in rows], np.int32)
        if water_row is not None:
            if not 0 < water_row < self.height - 1:
                raise ValueError(f"water_row must lie from 1 to {self.height - 2}")
            grid[water_row] = WATER
        self.tiles = np.pad(grid | ON_MAP, self.margin).ravel()
        self.sources = np.flatnonzero(self.tiles & SOURCE).astype(np.int32)
        self.dry = np.flatnonzero(self.tiles & (ON_MAP | WATER) == ON_MAP).astype(np.int32)
        self.steps = np.array([0, -1, 1, -self.stride, self.stride], np.int32)  # by move action
        if not self.sources.size:
            raise ValueError("the map has no source. Mark some tiles with a capital S or W")

    def place(self, row: Any, column: Any) -> Any:
        return (row + self.margin) * self.stride + column + self.margin

    def row_and_column(self, place: Any) -> tuple[Any, Any]:
        return place // self.stride - self.margin, place % self.stride - self.margin

    def unpadded(self, tiles: Any) -> Any:
        inner = slice(self.margin, -self.margin)
        return tiles.reshape(-1, self.stride)[inner, inner]

    def corners(self, workers: int) -> np.ndarray:
        """Where each rank starts: the lowest paid top right, the best bottom right."""
        corner = 4 * np.arange(workers) // workers
        down, across = np.divmod(np.arange(workers) - np.searchsorted(corner, corner), 4)
        rows = np.where(corner % 2, self.height - 1 - down, down)
        columns = np.where(corner % 3, across, self.width - 1 - across)
        places = self.place(rows, columns).astype(np.int32)
        for rank, (row, column) in enumerate(zip(rows, columns, strict=True)):
            inside = 0 <= row < self.height and 0 <= column < self.width
            if not inside or places[rank] in places[:rank] or self.tiles[places[rank]] & WATER:
                cause = "water" if inside and self.tiles[places[rank]] & WATER else "lack of room"
                raise ValueError(
                    f"the start tile at row {row}, column {column} is blocked by {cause}. "
                    "Change the map, or set fixed_four_skill_and_loc=false"
                )
        return places

    def halves(self) -> tuple[np.ndarray, np.ndarray]:
        """The dry tiles above the water row, and those below it."""
        above = self.row_and_column(self.dry)[0] < self.water_row
        return self.dry[above], self.dry[~above]

    def check_split(self, workers: int, top_ranks: Sequence[int]) -> None:
        if max(top_ranks, default=0) >= workers:
            raise ValueError(f"skill_rank_of_top_agents must lie from 0 to {workers - 1}")
        above, (upper, lower) = len(set(top_ranks)), self.halves()
        if upper.size < above or lower.size < workers - above:
            raise ValueError("a side of the water has fewer dry tiles than workers. Enlarge it")

    @cached_property
    def walks(self) -> np.ndarray:
        """`[tiles, goods]`: the steps round any water to the nearest source."""
        far = self.height + self.width
        walks = np.where(self.tiles[:, None] & (STONE_SOURCE, WOOD_SOURCE), 0, far)
        for _ in range(far):
            nearest = walks[self.dry[:, None] + self.steps[1:]].min(1)
            walks[self.dry] = np.minimum(walks[self.dry], nearest + 1)
        return walks


def generated(
    layout: str, size: tuple[int, int], sources: int | None, seed: int, water_row: int | None
) -> list[str]:
    grid = np.full(size, " ")
    if layout == "quadrants":  # a cross of water, with a ford in each arm
        grid[size[0] // 2, _beside_fords(size[1])] = "@"
        grid[_beside_fords(size[0]), size[1] // 2] = "@"
    if water_row is not None:
        grid[water_row : water_row + 1] = "@"
    count = sources or max(2, round(grid.size / _TILES_PER_SOURCE))
    if 2 * count >= np.sum(grid == " "):
        raise ValueError(f"{count} sources of each good leave no room on this map. Lower sources")
    rows, columns = np.meshgrid(*(np.linspace(0, 1, side) for side in size), indexing="ij")
    random = np.random.RandomState(seed)  # whose stream never changes
    for letter, clusters in _CLUSTERS[layout].items():
        ends = np.round(count * np.cumsum([0, *(share for *_, share in clusters)])).astype(int)
        for (row, column, _), wanted in zip(clusters, np.diff(ends), strict=True):
            appeal = random.gumbel(size=size) - 16 * np.hypot(rows - row, columns - column)
            grid.flat[np.argsort(np.where(grid == " ", -appeal, np.inf), None)[:wanted]] = letter
    return ["".join(row) for row in grid]


def checked(rows: Sequence[str], size: tuple[int, int] | None) -> list[str]:
    if not rows or max(len(rows), len(rows[0])) > LONGEST_SIDE:
        raise ValueError(f"a map has 1 to {LONGEST_SIDE} rows and columns")
    for number, row in enumerate(rows, 1):
        if len(row) != len(rows[0]) or "\t" in row:
            fault = "a tab" if "\t" in row else f"{len(row)} tiles, but row 1 has {len(rows[0])}"
            raise ValueError(f"row {number} of the map has {fault}. Write land as spaces or dots")
    if size and (len(rows), len(rows[0])) != size:
        raise ValueError(
            f"world_size is {list(size)}, but the map has {len(rows)} rows and {len(rows[0])} "
            f"columns. Set world_size=[{len(rows)},{len(rows[0])}]"
        )
    return list(rows)


def with_file_read(values: dict[str, Any]) -> dict[str, Any]:
    """The options, with the rows of any map file in place of its name."""
    name, folder = (described(values.get(key)) for key in ("env_layout_file", "map_folder"))
    if name is None:
        if folder is not None:
            raise UserError("env.map_folder does nothing without env.env_layout_file. Add that.")
        return values
    path, values = Path(str(folder or "")).expanduser() / Path(str(name)).expanduser(), dict(values)
    if path.is_file():
        values["map"] = parsed(_text_of(path))
    elif folder or not (values.get("layout") and _their_layout(str(name))):
        raise UserError(_missing(path))
    return values | {"env_layout_file": None, "map_folder": None}


def parsed(text: str) -> list[str]:
    """Rows end in semicolons, or else in line ends."""
    lines = text.splitlines()
    rows = "".join(lines).split(";") if ";" in text else lines
    while rows and not rows[-1].strip() and len(rows[-1]) < max(len(rows[0]), 1):
        rows.pop()
    return rows


def _text_of(path: Path) -> str:
    if path.stat().st_size > 2 * LONGEST_SIDE**2:
        raise UserError(f"env.env_layout_file: {path} is larger than a map of {LONGEST_SIDE} rows.")
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise UserError(
            f"env.env_layout_file: {path} is not UTF-8 text. Save it as that."
        ) from None


def _their_layout(name: str) -> str | None:
    """For the name of one of the original's maps, our nearest layout."""
    kinds = r"(closed_)?quadrant_|uniform_|env-pure_and_mixed-|top_wood_bottom_stone_"
    if not re.fullmatch(rf"({kinds})\d+x\d+\w*\.txt", name):
        return None
    return "open" if re.search("no_water|uniform|top_wood|mixed-40", name) else "quadrants"


def _missing(path: Path) -> str:
    if layout := _their_layout(path.name):
        return (
            f"env.env_layout_file: there is no {path}. The original's maps do not come with "
            f"Coterie.\nAdd env.map_folder=FOLDER to use your copy, or env.layout={layout} for "
            "a generated map like it."
        )
    return f"env.env_layout_file: there is no file {path}. Mend its name, or add env.map_folder."


def _beside_fords(length: int) -> np.ndarray:
    from_edge = np.minimum(np.arange(length), np.arange(length)[::-1])
    return np.abs(from_edge - length // 4) > length // 14
