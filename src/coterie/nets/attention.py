"""Attention blocks with gated feed-forward layers (Vaswani et al., 2017; Dauphin et al., 2017)."""

import math
from collections.abc import Sequence
from typing import Self

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from coterie.nets.layers import LayerNorm


def uniform_matrices(shapes: Sequence[tuple[int, int]], key: Array) -> list[Array]:
    """Uniform on ±1, from one draw, since each draw is slow to compile."""
    sizes = [rows * columns for rows, columns in shapes]
    draws = jax.random.uniform(key, (sum(sizes),), minval=-1.0)
    return [draws[sum(sizes[:i]) : sum(sizes[: i + 1])].reshape(x) for i, x in enumerate(shapes)]


class Block(eqx.Module):
    """y' = y + Attn(LN(y), LN(z)), then y' + F(LN(y')). Without a norm for z, z is y."""

    query: Array
    key: Array
    value: Array
    output: Array
    gate: Array
    content: Array
    merge: Array
    own_norm: LayerNorm
    other_norm: LayerNorm | None
    last_norm: LayerNorm
    heads: int = eqx.field(static=True)

    @classmethod
    def create(cls, width: int, heads: int, hidden: int, *, cross: bool, key: Array) -> Self:
        shapes = [(width, width)] * 4 + [(width, hidden)] * 2 + [(hidden, width)]
        fans = [width // heads] * 3 + [width] * 3 + [hidden]
        drawn = zip(uniform_matrices(shapes, key), fans, strict=True)
        norms = (
            LayerNorm.create(width),
            LayerNorm.create(width) if cross else None,
            LayerNorm.create(width),
        )
        return cls(*(matrix / math.sqrt(fan) for matrix, fan in drawn), *norms, heads)  # type: ignore[call-arg,arg-type]

    def __call__(self, rows: Array, visible: Array, others: Array | None = None) -> Array:
        """`[rows, width]`, reading the `visible` ones among `others`, or among themselves."""
        own = self.own_norm(rows)
        read = own if self.other_norm is None or others is None else self.other_norm(others)
        attend = self._attend_once if len(rows) == 1 else self._attend
        rows = rows + attend(own, read, visible).reshape(rows.shape) @ self.output
        own = self.last_norm(rows)
        return rows + (jax.nn.sigmoid(own @ self.gate) * (own @ self.content)) @ self.merge

    def _attend(self, own: Array, read: Array, visible: Array) -> Array:
        queries, keys, values = (
            self._by_head(rows @ matrix)
            for rows, matrix in ((own, self.query), (read, self.key), (read, self.value))
        )
        weights = self._weights(jnp.einsum("qhd,khd->hqk", queries, keys), visible)
        return jnp.einsum("hqk,khd->qhd", weights, values)

    def _attend_once(self, own: Array, read: Array, visible: Array) -> Array:
        """The same for one row, without projecting all that it reads."""
        probe = jnp.einsum(
            "hd,whd->hw", self._by_head(own @ self.query)[0], self._by_head(self.key)
        )
        gathered = self._weights(probe @ read.T, visible) @ read
        return jnp.einsum("hw,whd->hd", gathered, self._by_head(self.value))

    def _by_head(self, rows: Array) -> Array:
        return rows.reshape(len(rows), self.heads, -1)

    def _weights(self, scores: Array, visible: Array) -> Array:
        scaled = scores / math.sqrt(len(self.query) // self.heads)
        return jax.nn.softmax(jnp.where(visible, scaled, -1e30))
