"""Starting JAX with one device per core and a compilation cache."""

import contextlib
import gc
import os
import platform
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import platformdirs
import psutil
from jax import Array

from coterie.core.cores import CGROUP, usable_cores
from coterie.core.errors import UserError

_COLLECTIVE_TIMEOUTS = ("call_terminate_timeout", "call_warn_stuck_timeout", "timeout")


def start_jax() -> None:
    """Call before making any array. What the user or a notebook has set already stays."""
    if jax.config.values["jax_compilation_cache_dir"] is None:
        cache = platformdirs.user_cache_path("coterie") / "compiled"
        with contextlib.suppress(OSError):  # a read-only home costs speed, nothing more
            cache.mkdir(parents=True, exist_ok=True)
            jax.config.update("jax_compilation_cache_dir", str(cache))
            jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
    flags = os.environ.get("XLA_FLAGS", "")
    if "xla_cpu_collective" not in flags:
        # By default a device that waits a minute for a slow or suspended one aborts the process.
        add_xla_flags(*(f"--xla_cpu_collective_{x}_seconds=604800" for x in _COLLECTIVE_TIMEOUTS))
    if jax.config.values["jax_num_cpu_devices"] < 0 and "host_platform_device_count" not in flags:
        with contextlib.suppress(RuntimeError):  # JAX has started, so its device count is fixed
            jax.config.update("jax_num_cpu_devices", usable_cores())


def add_xla_flags(*flags: str) -> None:
    """The user's own come last, and so win."""
    os.environ["XLA_FLAGS"] = " ".join([*flags, os.environ.get("XLA_FLAGS", "")]).strip()


def find_devices(kind: str, *, on_host: bool) -> list[Any]:
    """This host's, for `device: auto | cpu | gpu`. `on_host` says the environment needs a CPU."""
    start_jax()
    if kind != "gpu":
        return jax.local_devices(backend="cpu" if kind == "cpu" or on_host else None)
    if on_host:
        raise UserError("device=gpu: this environment is stepped on the CPU. Use device=cpu.")
    try:
        return jax.local_devices(backend="gpu")
    except RuntimeError:
        raise UserError(
            "device=gpu: JAX finds no GPU. Install a CUDA build of JAX "
            '(pip install "jax[cuda13]"), or use device=cpu.'
        ) from None


def on_every_host(own: Sequence[Any], hosts: int) -> list[Any]:
    """Devices like `own`, host by host. Each gives as many as the one that has fewest."""
    if hosts == 1:
        return list(own)
    alike = jax.devices(own[0].platform)
    by_host = [[x for x in alike if x.process_index == host] for host in range(hosts)]
    if not (fewest := min(len(own), *map(len, by_host))):
        raise UserError(f"Host {by_host.index([])} has no GPU. Leave it out, or use device=cpu.")
    return [device for devices in by_host for device in devices[:fewest]]


def compile_tuned(program: Any, devices: Sequence[Any], *, large_products: bool) -> Any:
    """Compile a lowered program with the matrix kernels that suit this host's `devices`."""
    options: dict[str, Any] = {}
    if devices[0].platform == "cpu" and len(devices) >= usable_cores():
        options["xla_cpu_multi_thread_eigen"] = False  # every core is busy already
        if platform.machine() in ("x86_64", "AMD64") and large_products:
            # Eigen's kernels beat XLA's default on large matrices, and lose on small ones.
            options["xla_cpu_experimental_ynn_fusion_type"] = ""
    try:
        return program.compile(options)
    except jax.errors.JaxRuntimeError:  # a later XLA may drop the options
        return program.compile()


@contextlib.contextmanager
def without_collecting() -> Iterator[None]:
    """Tracing makes millions of objects, which the garbage collector would search over and over."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def seed_key(seed: Any) -> Array:
    """Philox is faster on a CPU, but earlier JAX cannot compile it for two devices."""
    philox = jax.__version_info__ >= (0, 12, 2)
    return jax.random.key(seed, impl="philox4x32" if philox else "threefry2x32")


def usable_memory(devices: list[Any]) -> int:
    """Bytes that arrays can take, in equal parts on these devices of this host."""
    if devices[0].platform != "cpu":
        # Only JAX's usual allocator knows its limit.
        limits = [(device.memory_stats() or {}).get("bytes_limit", 2**62) for device in devices]
        return min(limits) * len(devices)
    free = psutil.virtual_memory().available
    with contextlib.suppress(OSError, ValueError):
        return min(free, int((CGROUP / "memory.max").read_text()))
    return free
