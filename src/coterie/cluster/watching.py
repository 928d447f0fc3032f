"""The caller's side of a run on several hosts: progress, the callback, signals and the outcome."""

from collections.abc import Callable
from pathlib import Path

from coterie.cluster.launchers import Rank
from coterie.cluster.process import Event, HostProcess, Job
from coterie.core.errors import UserError
from coterie.runs.interrupts import Interrupted, held_signals
from coterie.runs.loop import Callback
from coterie.runs.progress import ProgressBar

Poll = Callable[[bool | None, bool], list[Event]]  # as `HostProcess.poll`


class HostLost(UserError):
    def __init__(self, folder: Path, cause: str = "") -> None:
        super().__init__(
            f"A host was lost, so the run has stopped.{f' ({cause[:300]})' if cause else ''}\n"
            f"Any checkpoint in {folder} is whole. Run the command again, on any number of hosts."
        )


def watch_own(job: Job, rank: Rank, bar: ProgressBar, callback: Callback | None) -> None:
    """Do this process's part, under mpirun or srun."""
    host = HostProcess()
    host.start(job, rank)
    try:
        watch(host.poll, job.folder, bar, callback)
    finally:
        host.close()


def watch(poll: Poll, folder: Path, bar: ProgressBar, callback: Callback | None) -> None:
    """Return when the run has finished, or raise what stopped it."""
    answer, joined, signalled = None, False, False
    with held_signals() as signals:
        while True:
            stop, signalled = bool(signals) and not signalled, bool(signals)
            events, answer = poll(answer, stop), None
            for event in events:
                match event:
                    case ("joined",):
                        joined = True
                    case ("bar", method, *arguments):
                        getattr(bar, method)(*arguments)
                    case ("row", row) if callback:
                        answer = bool(callback(row))
                    case ("ended", "done"):
                        return
                    case ("ended", *outcome):
                        raise _failure(outcome, folder, signals, joined=joined)


def _failure(outcome: list, folder: Path, signals: list[int], *, joined: bool) -> BaseException:
    kind, *details = outcome
    if kind == "interrupted":
        return Interrupted(signals[0] if signals else details[0], details[1])
    if kind == "refused":
        return UserError(*details)
    if kind == "crashed":
        return RuntimeError(f"Training raised an exception in its own process:\n{details[0]}")
    if signals:  # which came before training could hold it back
        return Interrupted(signals[0], "Interrupted.")
    if joined:
        return HostLost(folder, *details)
    return UserError(
        "The hosts did not all meet. Check that each has started and can reach the first, "
        "or allow longer than 20 s with COTERIE_JOIN_SECONDS=120.\nTo train alone, add --hosts 1."
    )
