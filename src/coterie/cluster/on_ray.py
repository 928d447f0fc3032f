"""A sweep as Ray tasks, and one run as Ray actors."""

import contextlib
import socket
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from coterie.cluster.launchers import Rank
from coterie.cluster.process import HostProcess, Job
from coterie.cluster.ray_cluster import Share, check_nodes, joined, nodes_for
from coterie.cluster.storage import enter_if_shared, is_visible, marked, not_shared
from coterie.cluster.watching import HostLost, watch
from coterie.core.errors import UserError, first_line
from coterie.core.options import Count, Index, Options, parse
from coterie.runs.loop import Callback
from coterie.runs.progress import ProgressBar

_RETRIES = 3
_RESERVING_SECONDS = 15


class Where(Options):
    """The flags that move work to other machines."""

    ray: str | None = None
    hosts: Count | None = None
    cpus: Count | None = None
    gpus: Index | None = None

    @classmethod
    def checked(cls, **flags: Any) -> "Where":
        where = parse(cls, flags)
        if where.ray is None and (where.cpus, where.gpus) != (None, None):
            raise UserError(
                "--cpus and --gpus reserve part of a Ray cluster. Add --ray ADDRESS, "
                "or on this machine set device= and devices=."
            )
        return where

    def share(self, *, needs_gpu: bool) -> Share:
        """The least that was asked for."""
        if needs_gpu and self.gpus == 0:
            raise UserError("device=gpu, but --gpus 0 reserves none. Drop one of the two.")
        return Share(self.cpus or 1, self.gpus or int(needs_gpu))


def each_on_ray(
    tasks: Mapping[Path, Callable[[], Any]],
    home: Path,
    where: Where,
    bar: ProgressBar,
    *,
    needs_gpu: bool,
) -> Iterator[tuple[Path, Any]]:
    """Each task's result as it finishes, or a UserError in its place. A task may be repeated."""
    share = where.share(needs_gpu=needs_gpu)
    with joined(where.ray or "") as ray, marked(home) as mark:
        check_nodes(ray, nodes := nodes_for(ray, share, 1), home)
        bar.note(f"The cluster has room for {sum(map(share.fits, nodes))} of these runs at a time.")
        remote = ray.remote(max_retries=_RETRIES, **share.options)(_on_node)
        pending = {
            remote.remote(task, Path.cwd(), home, mark): name for name, task in tasks.items()
        }
        try:
            while pending:
                (finished,), _ = ray.wait(list(pending))
                try:
                    result = ray.get(finished)
                except ray.exceptions.RayError as error:
                    cause = first_line(getattr(error, "cause", error))
                    result = UserError(f"Ray gave up on it ({cause}). Repeat the sweep to resume.")
                yield pending.pop(finished), result
        finally:
            for unfinished in pending:
                ray.cancel(unfinished)


def watch_on_ray(
    job: Job, where: Where, bar: ProgressBar, callback: Callback | None, *, needs_gpu: bool
) -> None:
    """One run, on `where.hosts` actors."""
    count, share = where.hosts or 1, where.share(needs_gpu=needs_gpu)
    with joined(where.ray or "") as ray:
        nodes = nodes_for(ray, share, count)
        share = share if where.cpus else _widest(share, nodes, count)
        check_nodes(ray, nodes_for(ray, share, count), job.folder)
        with _reserved(ray, share, count) as (hosts, first_address):
            try:
                address = f"{first_address}:{ray.get(hosts[0].free_port.remote())}"
                ranks = [Rank(count, index, address=address) for index in range(count)]
                ray.get([hosts[x.index].start.remote(job, x) for x in ranks])
                # The first host speaks for all, since another's error or loss stops it too.
                watch(lambda *told: ray.get(hosts[0].poll.remote(*told)), job.folder, bar, callback)
            except ray.exceptions.RayActorError:
                raise HostLost(job.folder) from None


def _widest(share: Share, nodes: list[dict[str, Any]], count: int) -> Share:
    """With as many CPUs as each of `count` hosts can have."""
    most = int(max(node["Resources"]["CPU"] for node in nodes))
    shares = (Share(cpus, share.gpus) for cpus in range(most, 0, -1))
    return next(wide for wide in shares if sum(map(wide.fits, nodes)) >= count)


@contextlib.contextmanager
def _reserved(ray: Any, share: Share, count: int) -> Iterator[tuple[list[Any], str]]:
    """Actors, all or none, and the address of the first one's node."""
    group = ray.util.placement_group([share.bundle] * count, strategy="SPREAD")
    try:
        if not group.wait(_RESERVING_SECONDS):
            raise UserError(
                f"The cluster is too busy for --hosts {count} --cpus {share.cpus} --gpus "
                f"{share.gpus}. Ask for less, or wait for its other work; see `ray status`."
            )
        actor = ray.remote(**share.options)(HostProcess)
        inside = ray.util.scheduling_strategies.PlacementGroupSchedulingStrategy
        hosts = [actor.options(scheduling_strategy=inside(group, i)).remote() for i in range(count)]
        first = ray.util.placement_group_table(group)["bundles_to_node_id"][0]
        yield hosts, next(x["NodeManagerAddress"] for x in ray.nodes() if x["NodeID"] == first)
    finally:
        ray.util.remove_placement_group(group)  # which ends the actors, and so their processes


def _on_node(task: Callable[[], Any], cwd: Path, home: Path, mark: Path) -> Any:
    if not is_visible(mark):  # this node has joined since the check
        return not_shared(home, f"the node {socket.gethostname()}")
    enter_if_shared(cwd)
    return task()
