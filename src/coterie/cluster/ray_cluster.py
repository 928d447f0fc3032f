"""Joining the user's Ray cluster, and checking that it can take the work."""

import contextlib
import importlib.metadata
import importlib.util
import logging
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from coterie.cluster.storage import marked, not_shared
from coterie.core.cores import CORES_VARIABLE
from coterie.core.errors import UserError, first_line

_ANSWER_SECONDS = 20
_CHECK_SECONDS = 120  # a node starts a worker for it
_TRY_JOINING = "import ray, sys; ray.init(sys.argv[1], log_to_driver=False)"


@dataclass(frozen=True)
class Share:
    """What one run of a sweep, or one host of a run, reserves."""

    cpus: int
    gpus: int

    def fits(self, node: dict[str, Any]) -> int:
        """How many times."""
        wanted = self.bundle.items()
        return min(int(node["Resources"].get(kind, 0) // count) for kind, count in wanted)

    @property
    def bundle(self) -> dict[str, float]:
        return {"CPU": self.cpus} | ({"GPU": self.gpus} if self.gpus else {})

    @property
    def options(self) -> dict[str, Any]:
        """For a task or an actor. Ray only counts what is reserved, so JAX has to be told."""
        variables = {CORES_VARIABLE: str(self.cpus)} | (
            {} if self.gpus else {"JAX_PLATFORMS": "cpu"}
        )
        return {
            "num_cpus": self.cpus,
            "num_gpus": self.gpus,
            "runtime_env": {"env_vars": variables},
        }


@contextlib.contextmanager
def joined(address: str) -> Iterator[Any]:
    """The `ray` module, connected. A connection that the caller made is used, and left open."""
    if not importlib.util.find_spec("ray"):
        raise UserError("--ray needs the package ray. Run: pip install ray")
    if address.strip() in ("", "local"):  # Ray would start a cluster
        raise UserError("--ray takes a running cluster's HOST:PORT, or auto. See `ray start`.")
    ray: Any = importlib.import_module("ray")
    if ray.is_initialized():
        yield ray
        return
    _check_answers(address)
    with ray.init(address, log_to_driver=False, logging_level=logging.ERROR):
        yield ray


def nodes_for(ray: Any, share: Share, count: int) -> list[dict[str, Any]]:
    """The nodes with room for a share, if they have room for `count` together."""
    nodes = [node for node in ray.nodes() if node["Alive"] and share.fits(node)]
    if (room := sum(map(share.fits, nodes))) < count:
        has = ray.cluster_resources()
        mend = "Lower --hosts, --cpus or --gpus" if count > 1 else "Lower --cpus or --gpus"
        if share.gpus and not has.get("GPU"):
            mend = "Use device=cpu without --gpus"
        raise UserError(
            f"--cpus {share.cpus} --gpus {share.gpus} fits {room} times in this cluster of "
            f"{has.get('CPU', 0):g} CPUs and {has.get('GPU', 0):g} GPUs, and this needs {count}.\n"
            f"{mend}, or add nodes."
        )
    return nodes


def check_nodes(ray: Any, nodes: list[dict[str, Any]], folder: Path) -> None:
    """Each must have this version of Coterie, and see `folder`."""

    def look(mark: Path) -> tuple[str, bool]:  # nested, so that it is sent by value
        from coterie.cluster import storage

        return importlib.metadata.version("coterie"), storage.is_visible(mark)

    pinned = ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy
    task, ours = ray.remote(num_cpus=0)(look), importlib.metadata.version("coterie")
    with marked(folder) as mark:
        looks = [
            task.options(scheduling_strategy=pinned(node["NodeID"], soft=False)).remote(mark)
            for node in nodes
        ]
        for node, answer in zip(nodes, looks, strict=True):
            name = f"the node {node['NodeManagerAddress']}"
            try:
                version, visible = ray.get(answer, timeout=_CHECK_SECONDS)
            except ray.exceptions.RayError as error:
                version, visible = first_line(getattr(error, "cause", error)), False
            if version != ours:
                raise UserError(f"Install Coterie {ours} on {name}, which gave: {version}")
            if not visible:
                raise not_shared(folder, name)


def _check_answers(address: str) -> None:
    """In a process that can be ended, because `ray.init` keeps trying for many minutes."""
    command = [sys.executable, "-c", _TRY_JOINING, address]
    try:
        trial = subprocess.run(command, capture_output=True, text=True, timeout=_ANSWER_SECONDS)
    except subprocess.TimeoutExpired:
        cause = f"no answer in {_ANSWER_SECONDS} s"
    else:
        if not trial.returncode:
            return
        errors = [line for line in trial.stderr.splitlines() if "Error: " in line]
        cause = errors[-1][:200] if errors else f"exit code {trial.returncode}"
    raise UserError(
        f"--ray {address}: could not join a cluster there ({cause}).\n"
        "Check the address with `ray status`, and run this on one of the cluster's nodes."
    )
