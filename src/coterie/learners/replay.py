"""Experience kept for reuse."""

from typing import Annotated, Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from coterie.core import trees
from coterie.core.layout import BATCH, Split, per
from coterie.core.packing import pack, unpack
from coterie.core.rollout import Experience


class Sample(eqx.Module):
    """The part of a step that off-policy updates read."""

    observation: Any
    action: Array
    reward: Array  # [streams]
    next_observation: Any
    next_mask: Array | None
    terminated: Array
    usable: Array

    @classmethod
    def of(cls, step: Experience) -> Self:
        return cls(
            observation=step.view.observation,
            action=step.action,
            reward=step.reward[..., None],
            next_observation=step.next_view.observation,
            next_mask=step.next_view.mask,
            terminated=step.terminated,
            usable=step.view.active & ~step.failed,
        )


class Ring(eqx.Module):
    """The newest rows, each packed so that a read or a write is one operation.

    `slots` says how many rows there are, and how they are dealt over devices.
    """

    rows: Array
    cursor: Array
    size: Array

    @classmethod
    def empty(cls, example: Any, slots: Split) -> Self:
        width = jax.eval_shape(pack, example).size
        zero = jnp.zeros((), jnp.int32)
        return cls(jnp.zeros((slots.local, width), jnp.uint32), zero, zero)

    def added(self, batch: Any, keep: Array, slots: Split) -> "Ring":
        """With `batch[keep]` written over the oldest rows. Every device passes the whole batch."""
        places = (self.cursor + jnp.cumsum(keep) - 1) % slots.count - slots.first()
        places = jnp.where(keep & (places >= 0), places, slots.local)
        return Ring(
            rows=self.rows.at[places].set(jax.vmap(pack)(batch), mode="drop"),
            cursor=(self.cursor + keep.sum()) % slots.count,
            size=jnp.minimum(self.size + keep.sum(), slots.count),
        )

    def random_places(self, count: int, key: Array) -> Array:
        """Uniform to within size / 2³², from one hash where `randint` takes three."""
        places = jax.random.bits(key, (count,)) % jnp.uint32(jnp.maximum(self.size, 1))
        return trees.settled(jnp.int32(places))

    def read(self, places: Array, example: Any, slots: Split) -> Any:
        """The rows at `places`, on every device, shaped like `example`."""
        local = places - slots.first()
        rows = self.rows.at[local].get(mode="clip")
        if slots.devices > 1:
            held = (local >= 0) & (local < slots.local)
            rows = slots.sum(jnp.where(held[:, None], rows, 0))
        return jax.vmap(lambda row: unpack(row, example))(rows)


class Replay(eqx.Module):
    """A ring whose rows are dealt over the batch axis, so that more devices take no more memory."""

    rows: Annotated[Array, per(BATCH, bulk=True)]
    cursor: Array
    size: Array

    @classmethod
    def of(cls, ring: Ring) -> Self:
        return cls(ring.rows, ring.cursor, ring.size)

    @property
    def ring(self) -> Ring:
        return Ring(self.rows, self.cursor, self.size)
