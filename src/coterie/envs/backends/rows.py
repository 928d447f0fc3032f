"""Between float32 and a row's float64, bit by bit, since programs here have no 64-bit types."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

_SIGN = np.uint32(1 << 31)
_REBIAS = (1023 - 127) << 20  # between the two exponents, as placed in a float64's high word
_LEAST, _TOO_LARGE = _REBIAS + (1 << 20), _REBIAS + (255 << 20)  # for a normal float32


def as_row(values: Array) -> Array:
    """Exact for every normal number."""
    bits = lax.bitcast_convert_type(values, jnp.uint32)
    size = jnp.where(values == 0, 0, ((bits & ~_SIGN) >> 3) + _REBIAS)
    return jnp.stack([bits << 29, (bits & _SIGN) | size], axis=1).ravel()


def from_row(row: Array) -> Array:
    """Rounds towards zero. What is too large becomes NaN."""
    low, high = row.reshape(-1, 2).T
    size = high & ~_SIGN
    bits = (high & _SIGN) | jnp.where(size < _LEAST, 0, ((size - _REBIAS) << 3) | (low >> 29))
    return jnp.where(size < _TOO_LARGE, lax.bitcast_convert_type(bits, jnp.float32), jnp.nan)
