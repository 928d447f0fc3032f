"""Convolutions over the images in a network's input."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import jax.numpy as jnp
from jax import Array, lax

from coterie.core.spaces import Board, Box, Composite, Space

_MOST_COLOURS = 4
EMBEDDING = 4  # numbers that stand for an id on a board


@dataclass(frozen=True)
class Image:
    """A stretch of a flat input that is a picture or a board."""

    start: int
    height: int
    width: int
    channels: int
    channels_first: bool = False
    board: Board | None = None

    @property
    def stop(self) -> int:
        return self.start + self.height * self.width * self.channels

    def pixels(self, inputs: Array) -> Array:
        flat = inputs[self.start : self.stop]
        if self.channels_first:
            return flat.reshape(self.channels, self.height, self.width).transpose(1, 2, 0)
        return flat.reshape(self.height, self.width, self.channels)

    def layers(self, channels: Sequence[int]) -> Iterator[tuple[int, int, int]]:
        """For each layer: its number of patches, the length of one, and its channels."""
        height, width, first = self.height, self.width, self.channels
        if self.board:
            first += (EMBEDDING - 1) * self.board.layers
        for inputs, outputs in itertools.pairwise([first, *channels]):
            if self.board:
                height, width = (max(side - 3, 0) // 2 + 1 for side in (height, width))
                yield height * width, 9 * inputs, outputs
                continue
            stride = _stride(height, width)
            if stride > 1:
                height, width = -(-height // stride) - 1, -(-width // stride) - 1
            yield height * width, inputs * (3 if stride == 1 else 2 * stride) ** 2, outputs


def images_in(space: Space, start: int = 0) -> tuple[Image, ...]:
    """Boxes with three axes, and those of bytes with two, that are at least 3 by 3."""
    if isinstance(space, Composite):
        starts = itertools.accumulate((part.width for part in space.parts), initial=start)
        return tuple(itertools.chain(*map(images_in, space.parts, starts)))
    if isinstance(space, Board):
        return (Image(start, space.rows, space.columns, space.flags + space.layers, True, space),)
    if not isinstance(space, Box):
        return ()
    shape = (*space.shape, 1) if len(space.shape) == 2 and space.dtype == "uint8" else space.shape
    if len(shape) != 3:
        return ()
    if shape[0] <= _MOST_COLOURS < min(shape[1:]):
        return (Image(start, shape[1], shape[2], shape[0], channels_first=True),)
    return (Image(start, shape[0], shape[1], shape[2]),) if min(shape[:2]) >= 3 else ()


def has_board(space: Space) -> bool:
    return any(image.board for image in images_in(space))


def spans_unit_range(space: Space) -> bool:
    """Whether it is an image whose features fill much of 0 to 1. Small ones of bytes hold codes."""
    if not (isinstance(space, Box) and (images := images_in(space))):
        return False
    if space.dtype == "uint8":
        return space.high.max() == 255 and _stride(images[0].height, images[0].width) == 4
    return space.high.max() == 1 and space.low.min() >= -1


def patches(pixels: Array) -> Array:
    """Each window's values along the last axis, so that a convolution is one matrix product.

    XLA's own convolution is many times slower on a CPU once `vmap` stacks its weights.
    """
    height, width, channels = pixels.shape
    if (stride := _stride(height, width)) == 1:
        cells, window = jnp.pad(pixels, ((1, 1), (1, 1), (0, 0))), 3
    else:  # a window is two by two blocks of one stride
        whole = jnp.pad(pixels, ((0, -height % stride), (0, -width % stride), (0, 0)))
        blocks = whole.reshape(math.ceil(height / stride), stride, -1, stride * channels)
        cells, window = blocks.swapaxes(1, 2).reshape(len(blocks), -1, stride**2 * channels), 2
    rows, columns = cells.shape[0] - window + 1, cells.shape[1] - window + 1
    offsets = itertools.product(range(window), repeat=2)
    return jnp.concatenate([cells[y : y + rows, x : x + columns] for y, x in offsets], -1)


def board_patches(pixels: Array) -> Array:
    """`patches` of 3×3, two apart. Only a board too small for one is padded."""
    cells = jnp.pad(pixels, [(0, max(3 - side, 0)) for side in pixels.shape[:2]] + [(0, 0)])
    rows, columns = cells.shape[0] - 2, cells.shape[1] - 2
    corners = itertools.product(range(3), repeat=2)
    return jnp.concatenate(
        [
            lax.slice(cells, (y, x, 0), (y + rows, x + columns, cells.shape[2]), (2, 2, 1))
            for y, x in corners
        ],
        -1,
    )


def with_ids_embedded(pixels: Array, board: Board, table: Array) -> Array:
    """By a product, since the gradient of a gather is slow on a CPU."""
    ids = pixels[..., board.flags :, None] == jnp.arange(board.ids)
    return jnp.dstack([pixels[..., : board.flags], (ids @ table).reshape(*pixels.shape[:2], -1)])


def _stride(height: int, width: int) -> int:
    """Large pictures shrink as in Mnih et al. (2015); boards keep their size."""
    side = min(height, width)
    return 4 if side >= 48 else 2 if side >= 12 else 1
