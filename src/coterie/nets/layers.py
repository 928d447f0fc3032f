"""Dense layers, the convolutional stem, MLPs and the LSTM. Each handles one example."""

import itertools
import math
from collections.abc import Sequence
from typing import Any, Literal, Self

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array, lax

from coterie.core import trees
from coterie.nets.convolution import EMBEDDING, Image, board_patches, patches, with_ids_embedded

Activation = Literal["relu", "tanh"]


class Dense(eqx.Module):
    weight: Array  # [inputs, outputs], which under `vmap` is a product without a transpose
    bias: Array

    def __call__(self, x: Array) -> Array:
        if jnp.issubdtype(x.dtype, jnp.integer):  # stands for a one-hot vector
            return self.weight.at[x[0]].get(mode="clip") + self.bias
        return x @ self.weight + self.bias

    def on_rows(self, rows: Array) -> Array:
        """The same as `vmap`, with a gradient that is faster on a CPU."""
        return _product(rows, self.weight) + self.bias


@jax.custom_vjp
def _product(rows: Array, weight: Array) -> Array:
    return rows @ weight


def _product_backwards(given: tuple[Array, Array], slope: Array) -> tuple[Array, Array]:
    """JAX's own rule transposes the weights and their gradient. This transposes only rows."""
    rows, weight = given
    by_row, by_input = trees.settled((slope.T, rows.T))
    return trees.settled(weight @ by_row).T, by_input @ slope


_product.defvjp(lambda rows, weight: (rows @ weight, (rows, weight)), _product_backwards)


def dense_layers(
    sizes: Sequence[tuple[int, int]], key: Array, gains: Sequence[float] | None = None
) -> tuple[Dense, ...]:
    """Layers of the given (inputs, outputs), from one draw, since each draw is slow to compile.

    Weights and biases are uniform in ±1/√inputs. With `gains`, biases are zero and weights have
    the variance of an orthogonal matrix times its gain.
    """
    counts = [(inputs + 1) * outputs for inputs, outputs in sizes]
    draws = jax.random.uniform(key, (sum(counts),), minval=-1.0)
    layers = []
    for index, (inputs, outputs) in enumerate(sizes):
        block = draws[sum(counts[:index]) : sum(counts[: index + 1])].reshape(inputs + 1, outputs)
        if gains is None:
            layers.append(Dense(block[:-1] / math.sqrt(inputs), block[-1] / math.sqrt(inputs)))
        else:
            bound = gains[index] * math.sqrt(3 / max(inputs, outputs))
            layers.append(Dense(block[:-1] * bound, jnp.zeros(outputs)))
    return tuple(layers)


class Stem(eqx.Module):
    """Replaces each image in a flat input by what its convolutions make of it."""

    filters: tuple[tuple[Dense, ...], ...]
    images: tuple[Image, ...] = eqx.field(static=True)
    embedding: Array | None = None  # [ids, EMBEDDING], for boards

    @classmethod
    def create(cls, images: Sequence[Image], channels: Sequence[int], key: Array) -> Self:
        def filters(image: Image, key: Array) -> tuple[Dense, ...]:
            sizes = [layer[1:] for layer in image.layers(channels)]
            # He et al.'s variance, 2 / inputs, whichever side of the matrix is the longer.
            return dense_layers(sizes, key, [math.sqrt(2 * max(a, b) / a) for a, b in sizes])

        made, table = tuple(map(filters, images, jax.random.split(key, len(images)))), None
        if ids := max(image.board.ids if image.board else 0 for image in images):
            table = jax.random.uniform(key, (ids, EMBEDDING), minval=-0.05, maxval=0.05)
        return cls(made, tuple(images), table)

    def __call__(self, x: Array) -> Array:
        parts, done = [], 0
        for image, filters in zip(self.images, self.filters, strict=True):
            pixels, cut = image.pixels(x), board_patches if image.board else patches
            if image.board and self.embedding is not None:
                pixels = with_ids_embedded(pixels, image.board, self.embedding[: image.board.ids])
            for layer in filters:
                pixels = jax.nn.relu(layer(cut(pixels)))
            parts += [x[done : image.start], pixels.ravel()]
            done = image.stop
        return jnp.concatenate([*parts, x[done:]])


class LayerNorm(eqx.Module):
    scale: Array
    shift: Array

    @classmethod
    def create(cls, width: int) -> Self:
        return cls(jnp.ones(width), jnp.zeros(width))

    def __call__(self, x: Array) -> Array:
        return jax.nn.standardize(x) * self.scale + self.shift


class Network(eqx.Module):
    """Optionally convolutions, then hidden layers, optionally an LSTM, and a linear output."""

    layers: tuple[Dense, ...]
    lstm: Dense | None  # [input, hidden state] -> input, forget, candidate and output gates
    output: Dense
    activation: Activation = eqx.field(static=True)
    layer_norm: bool = eqx.field(static=True)
    stem: Stem | None = None
    norm: LayerNorm | None = None  # of the LSTM's input

    @classmethod
    def create(
        cls,
        inputs: int,
        hidden: Sequence[int],
        outputs: int,
        *,
        key: Array,
        activation: Activation = "relu",
        lstm: int | None = None,
        layer_norm: bool = False,
        output_gain: float | None = None,
        images: Sequence[Image] = (),
        conv: Sequence[int] = (),
        glorot: bool = False,
        lstm_norm: bool = False,
    ) -> Self:
        stem = None
        if images and conv:
            stem = Stem.create(images, conv, jax.random.fold_in(key, 1))
            inputs = jax.eval_shape(Stem.__call__, stem, jnp.zeros(inputs)).size
        widths = [inputs, *hidden]
        sizes = list(itertools.pairwise(widths))
        gains = [math.sqrt(2)] * len(sizes)
        if lstm:
            sizes, gains = [*sizes, (widths[-1] + lstm, 4 * lstm)], [*gains, 1.0]
        sizes.append((lstm or widths[-1], outputs))
        chosen = None if output_gain is None else [*gains, output_gain]
        if glorot:  # variance 2 / (inputs + outputs)
            chosen = [math.sqrt(2 * max(a, b) / (a + b)) for a, b in sizes]
        made = dense_layers(sizes, key, chosen)
        cell = made[-2] if lstm else None
        norm = LayerNorm.create(widths[-1]) if lstm_norm else None
        return cls(made[: len(hidden)], cell, made[-1], activation, layer_norm, stem, norm)

    def blank_memory(self) -> Array | None:
        """The LSTM's hidden and cell states, `[2, width]`."""
        return None if self.lstm is None else jnp.zeros((2, self.lstm.bias.shape[-1] // 4))

    def __call__(self, x: Array) -> Array:
        """The output of a network without memory."""
        return self.output(self.embed(x))

    def embed(self, x: Array) -> Array:
        if self.stem is not None:
            x = self.stem(x)
        for layer in self.layers:
            x = self._activated(layer(x))
        return self.norm(x) if self.norm else x

    def embed_rows(self, rows: Array) -> Array:
        """`embed` for a batch that is differentiated."""
        if self.stem is not None:
            rows = jax.vmap(self.stem)(rows)
        for layer in self.layers:
            rows = self._activated(layer.on_rows(rows))
        return rows

    def _activated(self, x: Array) -> Array:
        if self.layer_norm:
            x = jax.nn.standardize(x)
        return jax.nn.relu(x) if self.activation == "relu" else jnp.tanh(x)

    def recall(self, memory: Any, x: Array) -> tuple[Any, Array]:
        """The next memory, and the features that `output` reads."""
        return self._remember(memory, self.embed(x))

    def recall_sequence(self, memory: Any, xs: Array, ended: Array) -> tuple[Any, Array]:
        """`recall` along `[time]`: the memory after each step, before any episode end clears it."""
        embedded = jax.vmap(self.embed)(xs)
        if self.lstm is None:
            return None, embedded

        def advance(memory: Array, step: tuple[Array, Array]) -> tuple[Array, tuple[Array, Array]]:
            memory, features = self._remember(memory, step[0])
            return forget(memory, step[1]), (memory, features)

        return lax.scan(advance, memory, (embedded, ended))[1]

    def _remember(self, memory: Any, x: Array) -> tuple[Any, Array]:
        if self.lstm is None:
            return None, x
        write, keep, candidate, read = jnp.split(self.lstm(jnp.concatenate([x, memory[0]])), 4)
        # The 1 makes a new cell keep most of what it holds (Jozefowicz et al., 2015).
        cell = jax.nn.sigmoid(keep + 1) * memory[1] + jax.nn.sigmoid(write) * jnp.tanh(candidate)
        hidden = jax.nn.sigmoid(read) * jnp.tanh(cell)
        return jnp.stack([hidden, cell]), hidden


def forget(memory: Any, ended: Array) -> Any:
    return trees.select(ended, trees.zeros_like(memory), memory)


def multiplications(
    inputs: int,
    hidden: Sequence[int],
    outputs: int,
    images: Sequence[Image] = (),
    conv: Sequence[int] = (),
) -> int:
    """In one forward pass of one example."""
    total = 0
    for image in images if conv else ():
        layers = list(image.layers(conv))
        total += sum(map(math.prod, layers))
        inputs += layers[-1][0] * conv[-1] - (image.stop - image.start)
    return total + sum(a * b for a, b in itertools.pairwise([inputs, *hidden, outputs]))
