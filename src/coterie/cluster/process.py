"""One host's training, in a process of its own.

JAX aborts a process whose peer is lost, and joins others only before its first array. So the
caller stays outside, where it can say what happened.
"""

import contextlib
import multiprocessing
import os
import socket
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cloudpickle

from coterie.cluster.launchers import Rank

Event = tuple[Any, ...]  # its kind, then its details

_PATIENCE_SECONDS = 0.2
_STANDARD_ERROR = 2


@dataclass(frozen=True)
class Job:
    work: bytes  # a pickled function of the hosts, a progress bar and a callback
    folder: Path
    has_callback: bool
    cwd: Path

    @classmethod
    def of(cls, work: Callable[..., Any], folder: Path, *, has_callback: bool) -> "Job":
        return cls(cloudpickle.dumps(work), folder, has_callback, Path.cwd())


class HostProcess:
    """The handle on that process. Under Ray it is an actor."""

    def start(self, job: Job, rank: Rank) -> None:
        self._pipe, theirs = multiprocessing.Pipe()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-m", "coterie.cluster.worker", str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=_STANDARD_ERROR,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
                start_new_session=True,  # so that Ctrl-C reaches it once, through `poll`
            )
        self._pipe.send((job, rank))

    def poll(self, answer: bool | None, stop: bool) -> list[Event]:
        """Pass on the callback's answer or a signal, and give what has happened since."""
        if stop:
            self._process.terminate()
        if answer is not None:
            with contextlib.suppress(ConnectionError):  # reading will tell
                self._pipe.send(answer)
        events: list[Event] = []
        try:
            while self._pipe.poll(0 if events else _PATIENCE_SECONDS):
                events.append(self._pipe.recv())
        except (EOFError, ConnectionError):
            events.append(("ended", "gone"))
        return events

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self._pipe.close()

    def free_port(self) -> int:
        with socket.create_server(("127.0.0.1", 0)) as server:
            return server.getsockname()[1]
