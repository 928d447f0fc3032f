"""A frame of a video: the map, each worker's coin, and the tax rates in force."""

import numpy as np
from PIL import Image, ImageDraw

from coterie.core.colours import COLOURS
from coterie.envs.economy import maps
from coterie.envs.economy.options import Rules
from coterie.envs.economy.state import World

_MAP_SIDE, _PANEL, _MOST_BARS = 400, 230, 8
_PAPER, _INK, _BAR = "#fafaf7", "#333333", "#b9b9b2"
_GROUND = {  # later ones cover earlier ones
    maps.ON_MAP: (238, 234, 220),
    maps.WATER: (176, 210, 235),
    maps.STONE_SOURCE: (212, 210, 206),
    maps.WOOD_SOURCE: (204, 222, 184),
    maps.STONE: (110, 110, 116),
    maps.WOOD: (72, 122, 52),
}
_HOUSE = np.array([(0.5, 0.1), (0.9, 0.45), (0.8, 0.88), (0.2, 0.88), (0.1, 0.45)])


def picture(rules: Rules, state: World) -> np.ndarray:
    """Workers and their houses take their colours from their rank in pay."""
    tiles = rules.land.unpadded(state.tiles)
    cell = max(2, _MAP_SIDE // max(tiles.shape))
    ground = np.zeros((*tiles.shape, 3), np.uint8)
    for bit, shade in _GROUND.items():
        ground[tiles & bit > 0] = shade
    left = cell * tiles.shape[1]
    image = Image.new("RGB", (left + _PANEL, max(cell * len(tiles), _MAP_SIDE)), _PAPER)
    image.paste(Image.fromarray(ground.repeat(cell, 0).repeat(cell, 1)))
    pen, best_first = ImageDraw.Draw(image), np.argsort(-state.workers.pay)
    colours = [COLOURS[rank % len(COLOURS)] for rank in np.argsort(best_first)]
    for row, column in np.argwhere(tiles & maps.HOUSE):
        owner = (tiles[row, column] >> maps.OWNER_SHIFT & 255) - maps.FIRST_ID
        pen.polygon((cell * (_HOUSE + np.array([column, row]))).ravel().tolist(), colours[owner])
    for place, colour in zip(state.workers.place, colours, strict=True):
        row, column = rules.land.row_and_column(place)
        pen.circle(((column + 0.5) * cell, (row + 0.5) * cell), cell * 0.55, colour, "black", 2)
    pen.text((left + 14, 10), f"step {state.time}", _INK, font_size=15)
    _draw_coin(pen, left + 14, state, best_first[:: -(-len(best_first) // _MOST_BARS)], colours)
    _draw_rates(pen, left + 14, rules, state)
    return np.asarray(image)


def _draw_coin(
    pen: ImageDraw.ImageDraw, left: int, state: World, shown: np.ndarray, colours: list[str]
) -> None:
    pen.text((left, 42), "pay for a house, and coin", _INK, font_size=13)
    wealth = np.asarray(state.workers.wealth)
    for index, worker in enumerate(shown):
        top, length = 64 + 22 * index, 125 * max(wealth[worker], 0) / max(wealth.max(), 100)
        pen.text((left, top), f"{state.workers.pay[worker]:.0f}", _INK, font_size=13)
        pen.rectangle((left + 28, top, left + 28 + length, top + 15), colours[worker])
        pen.text((left + 33 + length, top), f"{wealth[worker]:.0f}", _INK, font_size=13)


def _draw_rates(pen: ImageDraw.ImageDraw, left: int, rules: Rules, state: World) -> None:
    pen.text((left, 248), "tax rate (%), by income", _INK, font_size=13)
    floor, width = 375, 203 / len(rules.brackets)
    for index, (cutoff, rate) in enumerate(zip(rules.brackets, state.taxes.rates, strict=True)):
        start, top = left + index * width, floor - 90 * float(rate)
        pen.rectangle((start, top, start + width * 0.92, floor), _BAR)
        if width > 20:
            pen.text((start + 3, top - 15), f"{100 * rate:.0f}", _INK, font_size=11)
            pen.text((start, floor + 4), f"{cutoff:.0f}", _INK, font_size=11)
