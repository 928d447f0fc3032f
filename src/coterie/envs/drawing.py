"""Flat pictures of the small worlds."""

from typing import Any

import numpy as np
from PIL import Image, ImageColor, ImageDraw

_PAPER, _LINE, _AGENT, _GOAL = "#fafaf7", "#d8d8d2", "#2f6fb3", "#e69f00"


def grid(sides: np.ndarray, position: Any, goal: Any) -> np.ndarray:
    """The first two axes: the first runs to the right and the second upwards."""
    columns, rows = [*sides.tolist(), 1][:2]
    cell = 352 / max(columns, rows)
    image = Image.new("RGB", (round(columns * cell) + 1, round(rows * cell) + 1), _PAPER)
    pen = ImageDraw.Draw(image)

    def corners(place: np.ndarray, margin: float) -> list[float]:
        x, y = [*place.tolist(), 0][:2]
        left, top = x * cell, (rows - 1 - y) * cell
        return [left + margin, top + margin, left + cell - margin, top + cell - margin]

    if cell >= 4:
        for offset in np.arange(max(columns, rows) + 1) * cell:
            pen.line([offset, 0, offset, image.height], _LINE)
            pen.line([0, offset, image.width, offset], _LINE)
    pen.rectangle(corners(goal, 0), _GOAL)
    pen.ellipse(corners(position, cell / 7), _AGENT)
    return np.asarray(image)


def pole(x: float, angle: float, *, reach: float, cart: bool) -> np.ndarray:
    """A pole of length 1 at `x`, `angle` clockwise from upright; the picture spans ±`reach`."""
    image = Image.new("RGB", (480, 320), _PAPER)
    pen, scale = ImageDraw.Draw(image), image.width / (2 * reach)
    hinge = np.array([image.width / 2 + x * scale, image.height * (0.7 if cart else 0.5)])
    if cart:
        pen.line([0, hinge[1], image.width, hinge[1]], _LINE, 3)
        pen.rounded_rectangle([*(hinge - (28, 13)), *(hinge + np.array([28, 13]))], 4, _AGENT)
    tip = hinge + scale * np.array([np.sin(angle), -np.cos(angle)])
    pen.line([*hinge, *tip], _GOAL, 9)
    pen.circle(hinge.tolist(), 6, "#333333")
    return np.asarray(image)


def arrow(tip: np.ndarray, goal: np.ndarray) -> np.ndarray:
    """From the origin to `tip`, in the square of ±1."""
    image = Image.new("RGB", (240, 240), _PAPER)
    pen, middle = ImageDraw.Draw(image), image.width / 2
    pen.line([0, middle, image.width, middle], _LINE)
    pen.line([middle, 0, middle, image.height], _LINE)
    end, wanted = ((middle * (1 + point * (1, -1))).tolist() for point in (tip, goal))
    pen.circle(wanted, 9, _GOAL)
    pen.line([middle, middle, *end], _AGENT, 3)
    pen.circle(end, 6, _AGENT)
    return np.asarray(image)


def heat(values: np.ndarray, position: np.ndarray) -> np.ndarray:
    """A table of values from 0 to 1, darker where they are higher, and a marker on one cell."""
    shades = 250 + values.T[::-1, :, None] * (np.array(ImageColor.getrgb(_AGENT)) - 250)
    image = Image.fromarray(np.uint8(shades)).resize((352, 352), Image.Resampling.NEAREST)
    cell = image.width / len(values)
    centre = ((position[0] + 0.5) * cell, image.height - (position[1] + 0.5) * cell)
    ImageDraw.Draw(image).circle(centre, max(cell / 4, 2), _GOAL)
    return np.asarray(image)
