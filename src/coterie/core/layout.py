"""How a run's seeds, members and batches are spread over devices.

A method is written for one seed, as one device sees it. A count that does not divide is
padded with *ghosts*: they are computed like the rest, and never read. Random draws follow
global indices, so the layout changes results only by rounding.
"""

import dataclasses
import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from coterie.core import trees
from coterie.core.packing import pack, unpack
from coterie.core.trees import Tree

SEED, MEMBER, BATCH = AXES = ("seed", "member", "batch")

_EXCHANGE_SECONDS = 4e-5  # one collective between two cores, waiting included
_NETWORK_EXCHANGE_SECONDS = 2e-4  # and between two hosts
_CORES_IN_A_GPU = 30  # a guess, which keeps small work on one GPU and chunks long


@dataclass(frozen=True)
class Placement:
    axes: tuple[str | None, ...] = ()
    bulk: bool = False
    episodic: bool = False

    def around(self, inner: "Placement") -> "Placement":
        bulk, episodic = self.bulk or inner.bulk, self.episodic or inner.episodic
        return Placement(self.axes + inner.axes, bulk, episodic)


def per(*axes: str | None, bulk: bool = False, episodic: bool = False) -> Placement:
    """Declare a state field's leading axes, as in `carry: Annotated[Carry, per(BATCH)]`.

    An axis is MEMBER, BATCH, or None for one that is not split. `bulk` marks a field too large
    to copy, which only checkpoints read. `episodic` marks one that belongs to episodes under
    way, and starts afresh when those cannot be restored.
    """
    return Placement(axes, bulk, episodic)


def placements(tree: Any, outer: Placement) -> Any:
    """For each leaf, the axes that the fields around it declare."""

    def place(path: tuple[Any, ...], _: Any) -> Placement:
        node, placement = tree, outer
        for entry in path:
            if isinstance(entry, jax.tree_util.GetAttrKey):
                fields = dataclasses.fields(node) if dataclasses.is_dataclass(node) else ()
                kind = next((field.type for field in fields if field.name == entry.name), None)
                for declared in getattr(kind, "__metadata__", ()):
                    if isinstance(declared, Placement):
                        placement = placement.around(declared)
                node = getattr(node, entry.name, None)
            elif isinstance(entry, jax.tree_util.DictKey) and isinstance(node, Mapping):
                node = node[entry.key]
            elif isinstance(entry, jax.tree_util.SequenceKey) and isinstance(node, Sequence):
                node = node[entry.idx]
            else:  # a user's own pytree class, which declares nothing
                break
        return placement

    return jax.tree.map_with_path(place, tree)


@dataclass(frozen=True)
class Split:
    """`count` things dealt in equal blocks to the devices along one axis."""

    count: int
    devices: int = 1
    axis: str = BATCH
    on_gpu: bool = False

    @property
    def local(self) -> int:
        return -(-self.count // self.devices)

    def first(self) -> Array | int:
        return lax.axis_index(self.axis) * self.local if self.devices > 1 else 0

    def indices(self) -> Array:
        return self.first() + jnp.arange(self.local)

    def real(self) -> Array:
        return self.indices() < self.count

    def keys(self, key: Array) -> Array:
        return jax.vmap(jax.random.fold_in, (None, 0))(key, self.indices())

    def mine(self, whole: Tree) -> Tree:
        """This device's block of the leading axis. Ghosts repeat the last entry."""
        if self.devices == 1:
            return whole
        if self.count % self.devices:
            return trees.take(whole, jnp.minimum(self.indices(), self.count - 1))
        return jax.tree.map(lambda x: lax.dynamic_slice_in_dim(x, self.first(), self.local), whole)

    def gather(self, block: Tree) -> Tree:
        """Every device's block, joined along the leading axis, without the ghosts."""
        if self.devices == 1:
            return block
        rows = lax.all_gather(jax.vmap(pack)(block), self.axis, tiled=True)[: self.count]
        return jax.vmap(lambda row: unpack(row, trees.take(block, 0)))(rows)

    def map(self, function: Callable[[Array], Any], keys: Array, *, on_a_cpu: int) -> Any:
        """`vmap`, for work of uneven length. A CPU takes a few at a time, so that each few stop
        when they are done."""
        if self.on_gpu:
            return jax.vmap(function)(keys)
        if on_a_cpu == 1:
            return lax.map(function, keys)
        few = min(on_a_cpu, len(keys))  # the last few are filled up, so that one size compiles
        index = np.minimum(np.arange(-(-len(keys) // few) * few), len(keys) - 1).reshape(-1, few)
        results = trees.merge_axes(lax.map(jax.vmap(function), keys[index]), 2)
        return trees.take(results, slice(len(keys)))

    def sum(self, part: Array) -> Array:
        return lax.psum(part, self.axis) if self.devices > 1 else part


@dataclass(frozen=True)
class Layout:
    """The number of devices along each axis. Each host holds an equal, consecutive part."""

    seed: int = 1
    member: int = 1
    batch: int = 1
    on_gpu: bool = False
    hosts: int = 1

    @property
    def shape(self) -> dict[str, int]:
        return {axis: getattr(self, axis) for axis in AXES}

    def on(self, devices: Sequence[Any]) -> "Layout":
        return dataclasses.replace(self, on_gpu=devices[0].platform != "cpu")

    @property
    def devices(self) -> int:
        return self.seed * self.member * self.batch

    def split(self, axis: str, count: int) -> Split:
        return Split(count, getattr(self, axis), axis, self.on_gpu)

    def exchange_seconds(self, axis: str) -> float:
        """A rough cost of one collective along `axis`."""
        span = math.prod(self.shape[inner] for inner in AXES[AXES.index(axis) :])
        between_hosts = self.devices // self.hosts % span != 0
        each = _NETWORK_EXCHANGE_SECONDS if between_hosts else _EXCHANGE_SECONDS
        return each * (self.shape[axis] - 1) ** 0.5

    def mesh(self, devices: Sequence[Any]) -> jax.sharding.Mesh:
        """`devices` come host by host, as many from each."""
        used = np.array(devices).reshape(self.hosts, -1)[:, : self.devices // self.hosts]
        automatic = (jax.sharding.AxisType.Auto,) * len(AXES)
        return jax.sharding.Mesh(used.reshape(*self.shape.values()), AXES, axis_types=automatic)


@dataclass(frozen=True)
class Work:
    """A rough cost of one round for a stack of `members`, from which the layout is chosen."""

    envs: int
    env_seconds: float  # for each environment of each member
    learn_seconds: float  # for each member; divides over the batch axis
    batch_exchanges: float
    members: int = 1
    member_exchanges: float = 0
    widest_layer: int = 0
    update_rows: int = 0

    @property
    def large_products(self) -> bool:
        return self.widest_layer >= (128 if self.update_rows >= 1024 else 192)

    def times(self, repeats: int) -> "Work":
        each = ("env_seconds", "learn_seconds", "batch_exchanges", "member_exchanges")
        return trees.replace(self, **{name: repeats * getattr(self, name) for name in each})

    def seconds(self, layout: Layout, seeds: int) -> float:
        stack = layout.split(SEED, seeds).local * layout.split(MEMBER, self.members).local
        stepping = layout.split(BATCH, self.envs).local * self.env_seconds
        computing = stack * (stepping + self.learn_seconds / layout.batch)
        return (
            computing / (_CORES_IN_A_GPU if layout.on_gpu else 1)
            + self.batch_exchanges * layout.exchange_seconds(BATCH)
            + self.member_exchanges * layout.exchange_seconds(MEMBER)
        )


def plan_layout(
    work: Sequence[Work], seeds: int, devices: int, *, on_gpu: bool = False, hosts: int = 1
) -> Layout:
    """The layout estimated to be fastest. It leaves devices idle that would slow the rest, but
    never a whole host."""
    most_members = max(stack.members for stack in work)
    pairs = itertools.product(
        range(1, min(seeds, devices) + 1), range(1, min(most_members, devices) + 1)
    )
    candidates = [
        Layout(seed, member, batch, on_gpu, hosts)
        for seed, member in pairs
        for batch in range(1, devices // (seed * member) + 1)
        if seed * member * batch % hosts == 0
    ]

    def cost(layout: Layout) -> tuple[float, int]:
        # Splitting a batch repeats the optimiser step on each device and shrinks its matrices.
        overhead = 1.15 if layout.batch > 1 else 1.0
        return overhead * sum(stack.seconds(layout, seeds) for stack in work), layout.devices

    return min(candidates, key=cost)
