"""The one way from a compiled program into Python: MuJoCo's C engine, Gymnasium."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax import Array
from jax.experimental.buffer_callback import buffer_callback

from coterie.core.errors import UserError, located

_failures: list[Exception] = []


def call_host(
    function: Callable[..., None],
    results: list[jax.ShapeDtypeStruct],
    *arguments: Array,
    stateful: bool = False,
) -> list[Array]:
    """Run `function(*outputs, *inputs)`, which fills the outputs, once for all of a `vmap`.

    Every array reaches it with one leading batch axis. An exception would abort the process
    from another device's collective, so it is kept for `finish` to raise.
    """
    shapes = [(-1, *shape) for shape in [r.shape for r in results] + [a.shape for a in arguments]]

    def callback(_: Any, outputs: list[Any], *inputs: Any) -> None:
        buffers = (*outputs, *inputs)
        arrays = [np.asarray(b).reshape(shape) for b, shape in zip(buffers, shapes, strict=True)]
        try:
            if not _failures:
                return function(*arrays)
        except Exception as error:
            _failures.append(error)
        for output in arrays[: len(results)]:
            output[...] = 0
        return None

    call = buffer_callback(callback, results, has_side_effect=stateful, vmap_method="broadcast_all")
    return call(*arguments)


def finish(result: Any) -> Any:
    """Wait for a compiled call, then raise whatever went wrong in Python during it."""
    jax.block_until_ready(result)
    if _failures:
        error = _failures[0]
        _failures.clear()
        raise UserError(f"The environment raised {located(error)}") from error
    return result
