"""What the processes of one run tell each other between chunks.

Training pools its own numbers, inside the compiled program. All else goes through `Hosts.gather`,
on the CPUs. Every host must call the methods here in the same order.
"""

import contextlib
import functools
import json
import struct
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
import safetensors.numpy
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from coterie.core.errors import UserError, explained
from coterie.core.trees import Tree
from coterie.runs.interrupts import Interrupted

_HEADER = struct.Struct("<Q?")  # a message's length, and whether it tells of a failure
_FIRST_BLOCK_BYTES = 512  # an order fits, and so takes one collective


class HostFailed(UserError):
    """Another host met an error, and all have heard of it."""


class HostInterrupted(Interrupted):
    """The first host has stopped for a signal, and all have heard of it."""


@dataclass(frozen=True)
class Hosts:
    """By default there is one, which has nobody to tell."""

    count: int = 1
    index: int = 0

    @property
    def first(self) -> bool:
        """Whether this is the host that decides, evaluates and writes."""
        return self.index == 0

    def gather(self, value: Any) -> list[Any]:
        """Every host's value, which must suit JSON."""
        if self.count == 1:
            return [value]
        return [json.loads(message) for message in self._heard(json.dumps(value).encode())]

    def pooled(self, arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """The union of every host's named arrays."""
        if self.count == 1:
            return dict(arrays)
        ours = safetensors.numpy.save({k: np.asarray(x, order="C") for k, x in arrays.items()})
        parts = map(safetensors.numpy.load, self._heard(ours))
        return {name: array for part in parts for name, array in part.items()}

    def whole(self, tree: Tree) -> Tree:
        """The same arrays, each of which this host can then read in full."""
        if self.count == 1 or tree is None:
            return tree
        leaves, structure = jax.tree.flatten(tree)
        shards = {
            json.dumps([number, *(part.start or 0 for part in shard.index)]): shard.data
            for number, leaf in enumerate(leaves)
            for shard in leaf.addressable_shards
            if not (leaf.is_fully_replicated or shard.replica_id)
        }
        copies = [
            np.array(x) if x.is_fully_replicated else np.empty(x.shape, x.dtype) for x in leaves
        ]
        for name, block in self.pooled(shards).items():
            number, *origin = json.loads(name)
            copies[number][tuple(map(slice, origin, np.add(origin, block.shape)))] = block
        return jax.tree.unflatten(structure, copies)

    @contextlib.contextmanager
    def failing_together(self) -> Iterator[None]:
        """An error on one host is raised on the others too, at their next message."""
        try:
            yield
        except (HostFailed, HostInterrupted, jax.errors.JaxRuntimeError):
            raise  # the others know, or cannot be reached
        except (Exception, Interrupted) as error:
            text = str(error) if isinstance(error, Interrupted) else explained(error)
            failure = [text, getattr(error, "signal_number", None)]
            self._exchange(json.dumps(failure).encode(), failed=True)
            raise

    def _heard(self, message: bytes) -> list[bytes]:
        messages, failures = self._exchange(message, failed=False)
        if not any(failures):
            return messages
        host = failures.index(True)
        text, signal_number = json.loads(messages[host])
        if signal_number:
            raise HostInterrupted(signal_number, text)
        raise HostFailed(f"On host {host}: {text}" if host else text)

    def _exchange(self, message: bytes, *, failed: bool) -> tuple[list[bytes], list[bool]]:
        framed = _HEADER.pack(len(message), failed) + message
        blocks = _all_gather(framed[:_FIRST_BLOCK_BYTES], _FIRST_BLOCK_BYTES)
        lengths, failures = zip(*map(_HEADER.unpack_from, blocks), strict=True)
        if (longest := _HEADER.size + max(lengths)) > _FIRST_BLOCK_BYTES:
            blocks = _all_gather(framed, _one_of_few_sizes(longest))
        bodies = blocks[:, _HEADER.size :]
        return [body[:n].tobytes() for body, n in zip(bodies, lengths, strict=True)], list(failures)


def _one_of_few_sizes(least: int) -> int:
    """Each size compiles once. Four to an octave waste at most a fifth."""
    step = 2 ** (least.bit_length() - 3)
    return -(-least // step) * step


def _all_gather(data: bytes, size: int) -> np.ndarray:
    """`[hosts, size]`, padded with zeros."""
    by_host, spread = _channel()
    row = np.frombuffer(data.ljust(size, b"\0"), np.uint8)[None]
    rows = jax.make_array_from_callback((by_host.num_devices, size), by_host, lambda _: row)
    return np.asarray(spread(rows))


@functools.cache
def _channel() -> tuple[NamedSharding, Any]:
    one_each = {device.process_index: device for device in jax.devices("cpu")}
    mesh = Mesh(np.array([one_each[host] for host in sorted(one_each)]), ("host",))
    spread = jax.jit(lambda rows: rows, out_shardings=NamedSharding(mesh, PartitionSpec()))
    return NamedSharding(mesh, PartitionSpec("host")), spread


ALONE = Hosts()
