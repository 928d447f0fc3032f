"""A trainer, compiled for many seeds on many devices."""

import functools
import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.sharding import NamedSharding, PartitionSpec

from coterie.core import trees
from coterie.core.clock import Clock
from coterie.core.devices import compile_tuned, on_every_host, usable_memory, without_collecting
from coterie.core.errors import UserError
from coterie.core.host import finish
from coterie.core.layout import SEED, Layout, Placement, placements, plan_layout
from coterie.core.rollout import Ending
from coterie.core.tally import Tally
from coterie.methods.base import Trainer
from coterie.runs.hosts import ALONE, Hosts
from coterie.runs.keys import Purpose, as_words, key_for, padded_seeds

_LONGEST_CHUNK_SECONDS = 1.0  # by the rough estimate of a round's cost
_MOST_CHUNK_STEPS = 2**16


class Engine:
    def __init__(
        self,
        trainer: Trainer,
        seeds: range,
        devices: Sequence[Any],
        *,
        keep_endings: bool = False,
        layout: Layout | None = None,
        hosts: Hosts = ALONE,
    ) -> None:
        """`devices` are this host's."""
        self.trainer, self.keep_endings, work = trainer, keep_endings, trainer.work()
        self.hosts, everyones = hosts, on_every_host(devices, hosts.count)
        on_gpu = devices[0].platform != "cpu"
        layout = layout or plan_layout(
            work, len(seeds), len(everyones), on_gpu=on_gpu, hosts=hosts.count
        )
        self.layout = layout.on(devices)
        self.mesh = self.layout.mesh(everyones)
        self.devices = self.mesh.local_devices
        self._large = any(stack.large_products for stack in work)
        self.round_seconds = sum(stack.seconds(self.layout, len(seeds)) for stack in work)
        by_size = _MOST_CHUNK_STEPS * work[0].envs // trainer.round_steps
        self.most_rounds = max(1, min(int(_LONGEST_CHUNK_SECONDS / self.round_seconds), by_size))
        numbers = padded_seeds(seeds, self.layout)
        self._seeds = _placed(numbers, NamedSharding(self.mesh, PartitionSpec(SEED)))
        # What one device would hold: the state without ghosts, as checkpoints store it.
        self.shapes = jax.eval_shape(self._init_for(Layout()), numbers[: len(seeds)], as_words(0))
        self.placements = placements(self.shapes, Placement((SEED,)))
        self._specs = jax.tree.map(lambda place: PartitionSpec(*place.axes), self.placements)
        self.padded_shapes = jax.tree.map(self._padded, self.shapes, self.placements)
        self._init: Any = None
        self._advance: Any = None

    def check_memory(self) -> int:
        """The bytes that the state takes on this host, if they fit."""
        each = sum(
            math.prod(leaf.sharding.shard_shape(leaf.shape)) * leaf.dtype.itemsize
            for leaf in jax.tree.leaves(self.padded_shapes)
        )
        if self._advance is not None:
            each += self._advance.memory_analysis().temp_size_in_bytes
        needed = each * len(self.devices)
        if needed > (free := usable_memory(self.devices)):
            leaves = zip(
                jax.tree.leaves(self.shapes), jax.tree.leaves(self.placements), strict=True
            )
            bulk = trees.size_in_bytes([shape for shape, place in leaves if place.bulk])
            mend = "The replay buffers take most: lower learner.replay_size or seeds."
            if bulk / self.hosts.count < needed / 2:
                mend = f"Lower {self.trainer.sized_by}."
            raise UserError(
                f"This run needs {needed / 1e9:,.1f} GB of memory, but {free / 1e9:,.1f} GB "
                f"is free.\n{mend}"
            )
        return needed

    @without_collecting()
    def compile(self, submit: Callable[..., Any]) -> Callable[[], None]:
        """Trace here and hand the compiling to `submit`. The function returned waits for it."""
        everywhere, by_seed = PartitionSpec(), PartitionSpec(SEED)
        chunk = self._spread(
            self._chunk, (self._specs, by_seed, everywhere), (self._specs, by_seed)
        )
        order = self._order(Clock(np.arange(1), self.trainer.round_steps, np.zeros(1)), clear=False)
        program = jax.jit(chunk, donate_argnums=0).lower(self.padded_shapes, self._seeds, order)
        advance = submit(compile_tuned, program, self.devices, large_products=self._large)
        init = jax.jit(
            self._spread(self._init_for(self.layout), (by_seed, everywhere), self._specs)
        )
        begin = submit(init.lower(self._seeds, as_words(0)).compile)

        def wait() -> None:
            self._init, self._advance = begin.result(), advance.result()

        return wait

    def compile_now(self) -> None:
        self.check_memory()
        with ThreadPoolExecutor() as pool:
            self.compile(pool.submit)()
        self.check_memory()  # which now counts the program's own needs

    def init(self, rounds: int = 0) -> Any:
        """A new state. Another `rounds` gives other random draws."""
        return finish(self._init(self._seeds, as_words(rounds)))

    def advance(self, state: Any, clock: Clock, *, clear: bool) -> tuple[Any, Ending | None]:
        """Run the clock's rounds, consuming `state`. `clear` zeroes its tallies first.

        The result does not depend on how rounds are grouped into calls.
        """
        state, endings = finish(self._advance(state, self._seeds, self._order(clock, clear=clear)))
        seeds = jax.tree.leaves(self.shapes)[0].shape[0]
        endings = jax.device_get(self.hosts.whole(endings))
        return state, trees.take(endings, np.s_[:seeds, : len(clock.rounds)])

    def fetch(self, state: Any) -> Any:
        """A NumPy copy of the state without its ghosts. Bulk fields are None."""

        def light(leaf: Array, place: Placement) -> Array | None:
            return None if place.bulk else without_key_type(leaf)

        def copy(shape: Any, leaf: Array | None) -> np.ndarray | None:
            return None if leaf is None else np.array(leaf)[tuple(map(slice, shape.shape))]

        whole = self.hosts.whole(jax.tree.map(light, state, self.placements))
        return jax.tree.map(copy, self.shapes, whole)

    def put(self, state: Any, fetched: Any) -> Any:
        """Undo `fetch`. Where `fetched` has None, the leaf of `state` stays."""

        def place(leaf: Array, value: np.ndarray | None) -> Array:
            if value is None:
                return leaf
            full = without_key_type(leaf).shape
            ghosts = [(0, size - real) for size, real in zip(full, value.shape, strict=True)]
            padded: Any = np.pad(value, ghosts, mode="edge")
            if full != leaf.shape:
                padded = jax.random.wrap_key_data(padded, impl=jax.random.key_impl(leaf))
            return _placed(padded, leaf.sharding)

        return jax.tree.map(place, state, fetched)

    def _init_for(self, layout: Layout) -> Callable[..., Any]:
        def init(seed: Array, rounds: Array) -> Any:
            return self.trainer.init(key_for(seed, Purpose.INIT, rounds), layout)

        return trees.stacked(init, (0, None))

    def _chunk(self, state: Any, seeds: Array, order: Any) -> tuple[Any, Ending | None]:
        count, clear, rounds, timetable = order

        def keys_of(words: Array) -> Array:
            return jax.vmap(lambda seed: key_for(seed, Purpose.TRAIN, words))(seeds)

        keys = jax.vmap(keys_of)(rounds)  # all at once: much cheaper than one in each round

        def cleared(node: Any) -> Any:
            return trees.select(clear, trees.zeros_like(node), node) if _is_tally(node) else node

        def one_round(index: Any, state: Any) -> tuple[Any, Ending]:
            tick = trees.take(timetable, index)  # outside `vmap`, so branches on it are real
            advance = functools.partial(self.trainer.advance, layout=self.layout)
            return trees.stacked(advance, (0, None, 0))(state, tick, keys[index])

        def logged_round(index: Array, carry: tuple[Any, Any]) -> tuple[Any, Any]:
            state, ending = one_round(index, carry[0])
            return state, jax.tree.map(lambda log, new: log.at[:, index].set(new), carry[1], ending)

        state = jax.tree.map(cleared, state, is_leaf=_is_tally)
        if not self.keep_endings:
            return lax.fori_loop(
                0, count, lambda index, state: one_round(index, state)[0], state
            ), None
        blank = jax.tree.map(
            lambda x: jnp.zeros((len(seeds), self.most_rounds, *x.shape[1:]), x.dtype),
            jax.eval_shape(one_round, 0, state)[1],
        )
        return lax.fori_loop(0, count, logged_round, (state, blank))

    def _order(self, clock: Clock, *, clear: bool) -> Any:
        """The chunk's inputs, padded to one shape so that it compiles once."""

        def padded(table: np.ndarray) -> np.ndarray:
            full = np.zeros(
                (self.most_rounds, *table.shape[1:]), jax.dtypes.canonicalize_dtype(table.dtype)
            )
            full[: len(table)] = table
            return full

        tables = jax.tree.map(padded, (as_words(clock.rounds), self.trainer.timetable(clock)))
        return np.int32(len(clock.rounds)), np.bool_(clear), *tables

    def _spread(self, function: Callable[..., Any], inputs: Any, outputs: Any) -> Any:
        return jax.shard_map(
            function, mesh=self.mesh, in_specs=inputs, out_specs=outputs, check_vma=False
        )

    def _padded(self, shape: Any, place: Placement) -> jax.ShapeDtypeStruct:
        sizes = list(shape.shape)
        for position, axis in enumerate(place.axes):
            devices = getattr(self.layout, axis) if axis else 1
            sizes[position] = math.ceil(sizes[position] / devices) * devices
        sharding = NamedSharding(self.mesh, PartitionSpec(*place.axes))
        return jax.ShapeDtypeStruct(tuple(sizes), shape.dtype, sharding=sharding)


def without_key_type(leaf: Any) -> Any:
    """A random key, which an environment may keep in its state, as its integers."""
    if not jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key):
        return leaf
    shape_only = isinstance(leaf, jax.ShapeDtypeStruct)
    return jax.eval_shape(jax.random.key_data, leaf) if shape_only else jax.random.key_data(leaf)


def _placed(whole: Any, sharding: Any) -> Array:
    """A copy on the devices. Each host places its own part, and asks nothing of the others."""
    places = sharding.addressable_devices_indices_map(whole.shape)
    shards = [jax.device_put(whole[at], device, may_alias=False) for device, at in places.items()]
    return jax.make_array_from_single_device_arrays(whole.shape, sharding, shards)


def _is_tally(node: Any) -> bool:
    return isinstance(node, Tally)
