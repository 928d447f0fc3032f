"""What a `HostProcess` runs: it joins the other hosts, does its job, and reports to its parent."""

import contextlib
import os
import pickle
import queue
import sys
import threading
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NoReturn

import jax

from coterie.analysis.history import Row
from coterie.cluster.launchers import Rank
from coterie.cluster.process import Job
from coterie.cluster.storage import enter_if_shared, is_visible, marked, not_shared
from coterie.core.devices import add_xla_flags, start_jax
from coterie.core.errors import UserError, first_line
from coterie.runs.hosts import Hosts
from coterie.runs.interrupts import Interrupted

_USUAL_JOIN_SECONDS = 20
_SILENCE_SECONDS = 30  # after which a host counts as lost


class Parent:
    """Stands in for the caller's progress bar and callback."""

    def __init__(self, pipe: Connection) -> None:
        self._pipe, self._answers = pipe, queue.SimpleQueue[bool]()
        threading.Thread(target=self._listen, daemon=True).start()

    def tell(self, *event: Any) -> None:
        self._pipe.send(event)

    def note(self, text: str) -> None:
        self.tell("bar", "note", text)

    def begin(self, share: float, work: int) -> None:
        self.tell("bar", "begin", share, work)

    def update(self, share: float, steps: int, work: int, figure: str) -> None:
        self.tell("bar", "update", share, steps, work, figure)

    def callback(self, row: Row) -> bool:
        self.tell("row", row)
        return self._answers.get()

    def _listen(self) -> None:
        with contextlib.suppress(EOFError, ConnectionError):
            while True:
                self._answers.put(self._pipe.recv())
        os._exit(1)  # an orphan would keep the folder's lock and the devices


def main() -> NoReturn:
    pipe = Connection(int(sys.argv[1]))
    job, rank = pipe.recv()
    parent = Parent(pipe)
    try:
        _join(rank)
        parent.tell("joined")
        outcome = _outcome(lambda: _work(job, Hosts(rank.count, rank.index), parent))
        jax.distributed.shutdown()  # waits for all, so that none takes another's exit for a loss
    except jax.errors.JaxRuntimeError as error:
        outcome = ("gone", first_line(error))
    parent.tell("ended", *outcome)
    sys.stdout.flush()
    os._exit(0)  # JAX's handlers would wait for a lost host


def _join(rank: Rank) -> None:
    if sys.platform == "linux":
        # Gloo's socket thread would interrupt the sender, and then spin on the lock that it holds:
        # milliseconds for each collective. A thread of this class waits its turn as it wakes.
        with contextlib.suppress(PermissionError):
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    start_jax()
    add_xla_flags("--xla_gpu_shard_autotuning=false")  # only the first host compiles evaluations
    jax.config.update("jax_enable_preemption_service", False)  # it would take SIGTERM from us
    jax.distributed.initialize(
        rank.address,
        rank.count,
        rank.index,
        cluster_detection_method=rank.launcher,
        coordinator_bind_address=rank.address,
        initialization_timeout=int(os.environ.get("COTERIE_JOIN_SECONDS", _USUAL_JOIN_SECONDS)),
        heartbeat_timeout_seconds=_SILENCE_SECONDS,
    )


def _work(job: Job, hosts: Hosts, parent: Parent) -> None:
    enter_if_shared(job.cwd)
    with hosts.failing_together():
        _check_shared(job.folder, hosts)
        pickle.loads(job.work)(hosts, parent, parent.callback if job.has_callback else None)


def _check_shared(folder: Path, hosts: Hosts) -> None:
    with marked(folder) if hosts.first else contextlib.nullcontext() as own:
        mark, theirs = hosts.gather([str(own), str(folder)])[0]
        if theirs != str(folder):
            raise UserError(
                f"--out is {folder}, but {theirs} on host 0. For separate runs, add --hosts 1."
            )
        seen = hosts.gather(is_visible(Path(mark)))
    if not all(seen):
        raise not_shared(folder, f"host {seen.index(False)}")


def _outcome(work: Callable[[], None]) -> tuple[Any, ...]:
    try:
        work()
    except Interrupted as stop:
        return "interrupted", stop.signal_number, str(stop)
    except (UserError, OSError) as error:
        return "refused", str(error)
    except jax.errors.JaxRuntimeError:
        raise
    except Exception:
        return "crashed", traceback.format_exc()
    return ("done",)


if __name__ == "__main__":
    main()
