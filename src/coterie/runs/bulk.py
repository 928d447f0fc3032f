"""Saving and loading replay buffers piece by piece, so that neither ever holds a second copy.

A bulk array is `[..., rows, width]`. A piece is named `FIELD@i,j,first_row`, by indices that do
not depend on the devices. Rows that were never written are zero, and are left out.
"""

import functools
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from coterie.runs.files import ArrayFile

_PIECE_BYTES = 2**25


def pieces(name: str, array: Array, shape: tuple[int, ...]) -> Iterator[tuple[str, np.ndarray]]:
    """Views of `array`, whose shape without ghosts is `shape`."""
    rows_per_piece = max(1, _PIECE_BYTES // (shape[-1] * array.dtype.itemsize))
    for shard in array.addressable_shards:
        if shard.replica_id:
            continue
        origin = [part.start or 0 for part in shard.index]
        real = np.asarray(shard.data)[
            tuple(slice(max(n - o, 0)) for n, o in zip(shape, origin, strict=True))
        ]
        for index in np.ndindex(real.shape[:-2]):
            for start in range(0, real.shape[-2], rows_per_piece):
                piece = real[index][start : start + rows_per_piece]
                if piece.any():
                    end = len(piece) if piece[-1].any() else np.flatnonzero(piece.any(1))[-1] + 1
                    place = np.add((*index, start), origin[:-1])
                    yield f"{name}@{','.join(map(str, place))}", piece[:end]


def assemble(name: str, file: ArrayFile, like: Any) -> Array:
    """The array whose pieces are in `file`, with the shape and sharding of `like`."""
    names = [piece for piece in file.checksums if piece.startswith(f"{name}@")]
    size, shards = like.sharding.shard_shape(like.shape), []
    for device, index in like.sharding.addressable_devices_indices_map(like.shape).items():
        here = jax.device_put(0, device).sharding  # `jnp.zeros(device=)` would make a copy
        shard = jax.jit(functools.partial(jnp.zeros, size, like.dtype), out_shardings=here)()
        for piece_name in names:
            place = [int(n) for n in piece_name.rpartition("@")[2].split(",")]
            *leading, first = (n - (part.start or 0) for n, part in zip(place, index, strict=False))
            if (
                all(0 <= n < most for n, most in zip(leading, size, strict=False))
                and first < size[-2]
            ):
                piece = file.read(piece_name)[max(-first, 0) : size[-2] - first]
                if len(piece):
                    shard = _written(shard, piece, (*leading, max(first, 0), 0)).block_until_ready()
        shards.append(shard)
    return jax.make_array_from_single_device_arrays(like.shape, like.sharding, shards)


@functools.partial(jax.jit, donate_argnums=0)
def _written(shard: Array, piece: Array, place: tuple[int, ...]) -> Array:
    return lax.dynamic_update_slice(
        shard, piece.reshape(*[1] * (shard.ndim - 2), *piece.shape), place
    )
