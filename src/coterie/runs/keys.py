"""Every random key of a run derives from its seed, a purpose and a count. None is stored."""

import enum
from typing import Any

import jax
import numpy as np
from jax import Array

from coterie.core.devices import seed_key
from coterie.core.layout import SEED, Layout


class Purpose(enum.IntEnum):
    INIT = 0
    TRAIN = 1
    EVALUATE = 2


def as_words(count: Any) -> np.ndarray:
    """A 64-bit count as `[..., 2]` of 32 bits, which is all that JAX holds."""
    return np.stack(np.divmod(np.asarray(count, np.int64), 2**32), -1).astype(np.uint32)


def key_for(seed: Any, purpose: Purpose, words: Any) -> Array:
    key = jax.random.fold_in(seed_key(seed), words[0] * len(Purpose) + int(purpose))
    return jax.random.fold_in(key, words[1])


def padded_seeds(seeds: range, layout: Layout) -> np.ndarray:
    """The seeds, with the last repeated for any ghosts."""
    split = layout.split(SEED, len(seeds))
    return np.pad(seeds, (0, split.local * split.devices - split.count), "edge").astype(np.uint32)
