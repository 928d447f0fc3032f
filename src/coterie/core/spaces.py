"""What one agent observes and does. Spaces are hashable, so they can be static under `jit`."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike


class Space(ABC):
    @property
    @abstractmethod
    def width(self) -> int:
        """The length of `features`, which for a discrete space is also that of its mask."""

    @abstractmethod
    def template(self) -> Any:
        """The shape and dtype of a value."""

    @abstractmethod
    def features(self, value: Any) -> Array:
        """A value as the flat float vector that networks read."""

    @abstractmethod
    def to_json(self) -> dict[str, Any]: ...

    @property
    def plain(self) -> "Space":
        """The same values, without any special way of reading them."""
        return self

    def own_action(self, value: Any, action: Array) -> Array:
        """An action in the frame that `features` chose for `value`, if it chooses one."""
        return action

    def world_action(self, value: Any, action: Array) -> Array:
        """Undo `own_action`."""
        return action

    def zeros(self) -> Any:
        return jax.tree.map(lambda leaf: jnp.zeros(leaf.shape, leaf.dtype), self.template())

    def cast(self, value: Any) -> Any:
        """A value from outside JAX, in this space's dtype."""
        return np.asarray(value, self.template().dtype)


class ActionSpace(Space):
    @abstractmethod
    def sample(self, key: Array, mask: Array | None = None) -> Array:
        """A uniformly random allowed action."""

    def first(self, mask: Array | None = None) -> Array:
        """Zero, or the allowed action nearest to it."""
        return self.clip(self.zeros())

    def clip(self, action: Array) -> Array:
        return action


def allowed(mask: Array) -> Array:
    """An empty mask allows everything, so that no choice is ever undefined."""
    return mask | ~mask.any()


@dataclass(frozen=True, init=False, repr=False)
class Box(ActionSpace):
    """Real arrays between bounds, or with `dtype="uint8"` images, which networks read as 0-1."""

    shape: tuple[int, ...]
    dtype: str
    bounds: tuple[tuple[float, ...], tuple[float, ...]]  # flat; a single number where all agree

    def __init__(
        self,
        low: ArrayLike = -math.inf,
        high: ArrayLike = math.inf,
        shape: Sequence[int] | None = None,
        dtype: str = "float32",
    ) -> None:
        if shape is None:
            shape = np.broadcast_shapes(np.shape(low), np.shape(high))
        shape = tuple(int(size) for size in shape)

        def flat(bound: ArrayLike) -> tuple[float, ...]:
            values = np.asarray(bound, np.float32).ravel()
            if (values == values[0]).all():
                return (float(values[0]),)
            return tuple(np.broadcast_to(np.asarray(bound, np.float32), shape).ravel().tolist())

        object.__setattr__(self, "shape", shape)
        object.__setattr__(self, "dtype", "uint8" if np.dtype(dtype) == np.uint8 else "float32")
        object.__setattr__(self, "bounds", (flat(low), flat(high)))

    def __repr__(self) -> str:
        return f"Box({min(self.bounds[0]):g}, {max(self.bounds[1]):g}, {self.shape})"

    @property
    def low(self) -> np.ndarray:
        return np.resize(np.array(self.bounds[0], np.float32), self.shape)

    @property
    def high(self) -> np.ndarray:
        return np.resize(np.array(self.bounds[1], np.float32), self.shape)

    @property
    def bounded(self) -> bool:
        return all(math.isfinite(value) for bound in self.bounds for value in bound)

    @property
    def width(self) -> int:
        return math.prod(self.shape)

    def template(self) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct(self.shape, self.dtype)

    def features(self, value: Array) -> Array:
        return jnp.ravel(value) / 255.0 if self.dtype == "uint8" else jnp.ravel(value)

    def sample(self, key: Array, mask: Array | None = None) -> Array:
        if self.bounded:
            return self.from_unit(jax.random.uniform(key, (self.width,), minval=-1.0))
        return self.clip(jax.random.normal(key, self.shape))

    def clip(self, action: Array) -> Array:
        return jnp.clip(action, self.low, self.high)

    def from_unit(self, unit: Array) -> Array:
        """A flat vector in [-1, 1], as an action."""
        return (self.high + self.low) / 2 + (self.high - self.low) / 2 * unit.reshape(self.shape)

    def to_unit(self, action: Array) -> Array:
        reach = np.where(self.high > self.low, (self.high - self.low) / 2, np.float32(1))
        return jnp.ravel((action - (self.high + self.low) / 2) / reach)

    def to_json(self) -> dict[str, Any]:
        low, high = ([str(value) for value in bound] for bound in self.bounds)  # JSON has no inf
        return {"kind": "box", "low": low, "high": high, "shape": self.shape, "dtype": self.dtype}


@dataclass(frozen=True)
class Discrete(ActionSpace):
    """One of the integers 0 to `size` - 1."""

    size: int

    @property
    def width(self) -> int:
        return self.size

    def template(self) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct((), jnp.int32)

    def features(self, value: Array) -> Array:
        return jax.nn.one_hot(value, self.size)

    def sample(self, key: Array, mask: Array | None = None) -> Array:
        draws = jax.random.uniform(key, (self.size,))
        return jnp.argmax(draws if mask is None else jnp.where(allowed(mask), draws, -1.0))

    def first(self, mask: Array | None = None) -> Array:
        return self.zeros() if mask is None else jnp.argmax(mask)

    def contains(self, value: Any) -> Any:
        return (value >= 0) & (value < self.size)

    def to_json(self) -> dict[str, Any]:
        return {"kind": "discrete", "size": self.size}


@dataclass(frozen=True)
class MultiDiscrete(ActionSpace):
    """One integer for each of several choices. Its mask is theirs, end to end."""

    sizes: tuple[int, ...]

    def __post_init__(self) -> None:
        object.__setattr__(self, "sizes", tuple(int(size) for size in self.sizes))

    @property
    def width(self) -> int:
        return sum(self.sizes)

    def template(self) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct((len(self.sizes),), jnp.int32)

    def features(self, value: Array) -> Array:
        starts = np.cumsum((0, *self.sizes[:-1]))
        return jax.nn.one_hot(value + starts, self.width).sum(0)

    def contains(self, value: Any) -> Any:
        return ((value >= 0) & (value < np.array(self.sizes))).all(-1)

    def as_rows(self, flat: Array, fill: Any) -> Array:
        """`[width]` as `[choices, largest size]`, with short rows filled out."""
        if len(set(self.sizes)) == 1:
            return flat.reshape(len(self.sizes), -1)
        columns = np.arange(max(self.sizes))
        index = np.cumsum((0, *self.sizes[:-1]))[:, None] + columns
        exists = columns < np.array(self.sizes)[:, None]
        return jnp.where(exists, flat[np.where(exists, index, 0)], fill)

    def allowed_rows(self, mask: Array | None) -> Array:
        exists = self.as_rows(jnp.ones(self.width, bool), False)
        return exists if mask is None else jax.vmap(allowed)(self.as_rows(mask, False)) & exists

    def sample(self, key: Array, mask: Array | None = None) -> Array:
        rows = self.allowed_rows(mask)
        return jnp.argmax(jnp.where(rows, jax.random.uniform(key, rows.shape), -1.0), axis=1)

    def first(self, mask: Array | None = None) -> Array:
        return jnp.argmax(self.allowed_rows(mask), axis=1)

    def to_json(self) -> dict[str, Any]:
        return {"kind": "multi_discrete", "sizes": self.sizes}


@dataclass(frozen=True)
class Board(Space):
    """Bytes, `[flags + layers, rows, columns]`: channels of 0 or 1, then layers of ids.

    Networks embed the ids, and read it all through unpadded 3×3 convolutions of stride 2.
    """

    flags: int
    layers: int
    rows: int
    columns: int
    ids: int

    @property
    def width(self) -> int:
        return math.prod(self.template().shape)

    def template(self) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct((self.flags + self.layers, self.rows, self.columns), jnp.uint8)

    def features(self, value: Array) -> Array:
        return jnp.float32(jnp.ravel(value))

    @property
    def box(self) -> Box:
        return Box(0, self.ids - 1, self.template().shape, "uint8")

    def to_json(self) -> dict[str, Any]:
        return {"kind": "board", **asdict(self)}


@dataclass(frozen=True, init=False)
class Composite(Space):
    """A dict or a tuple of observations."""

    names: tuple[str, ...] | None  # None for a tuple
    parts: tuple[Space, ...]

    def __init__(self, parts: Mapping[str, Space] | Sequence[Space]) -> None:
        if isinstance(parts, Mapping):
            object.__setattr__(self, "names", tuple(sorted(parts)))
            object.__setattr__(self, "parts", tuple(parts[name] for name in sorted(parts)))
        else:
            object.__setattr__(self, "names", None)
            object.__setattr__(self, "parts", tuple(parts))

    def pairs(self, value: Any) -> list[tuple[Space, Any]]:
        """Each part's space beside its share of `value`."""
        keys = range(len(self.parts)) if self.names is None else self.names
        return [(part, value[key]) for part, key in zip(self.parts, keys, strict=True)]

    def join(self, values: Sequence[Any]) -> Any:
        return tuple(values) if self.names is None else dict(zip(self.names, values, strict=True))

    @property
    def width(self) -> int:
        return sum(part.width for part in self.parts)

    def template(self) -> Any:
        return self.join([part.template() for part in self.parts])

    def features(self, value: Any) -> Array:
        return jnp.concatenate([part.features(share) for part, share in self.pairs(value)])

    def cast(self, value: Any) -> Any:
        return self.join([part.cast(share) for part, share in self.pairs(value)])

    def to_json(self) -> dict[str, Any]:
        return {"kind": "composite", "parts": self.join([part.to_json() for part in self.parts])}
