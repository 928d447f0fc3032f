"""Progress on standard error: a live bar in a terminal or notebook, plain lines in a log file."""

import datetime
import math
import time
from types import TracebackType
from typing import Protocol, Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

_SECONDS_BETWEEN_LINES = 10.0
_SETTLING_SECONDS = 0.2  # before this, the rate is mostly the first call's overhead
_MEMORY_SECONDS = 5.0  # of the running averages behind the rate and the time left


class Reporter(Protocol):
    """A `ProgressBar`, or a way to one in another process."""

    def note(self, text: str) -> None: ...

    def begin(self, share: float, work: int) -> None: ...

    def update(self, share: float, steps: int, work: int, figure: str) -> None: ...


class ProgressBar:
    def __init__(self, *, shown: bool) -> None:
        self._console = Console(
            stderr=True, quiet=not shown, markup=False, highlight=False, soft_wrap=True
        )
        self._live = shown and (self._console.is_terminal or self._console.is_jupyter)
        self._bar = Progress(
            BarColumn(bar_width=None),
            TextColumn("{task.description}", markup=False),
            console=self._console,
            auto_refresh=False,
            disable=not self._live,
            redirect_stdout=False,
        )
        self._task = self._bar.add_task("compiling", total=1.0)
        self._entered, self._next_line = False, 0.0
        self._last: tuple[float, float, float] | None = None
        self._recent = (0.0, 0.0, 0.0)

    def __enter__(self) -> Self:
        """The bar appears with the first note or `begin`, so a refused config leaves none."""
        self._entered = True
        return self

    def __exit__(self, kind: object, error: object, trace: TracebackType | None) -> None:
        if self._bar.live.is_started:
            self._bar.stop()

    def note(self, text: str) -> None:
        self._appear()
        self._console.print(text)

    def begin(self, share: float, work: int) -> None:
        self._appear()
        self._last = (time.monotonic(), share, work)
        self._next_line = self._last[0] + _SETTLING_SECONDS

    def update(self, share: float, steps: int, work: int, figure: str) -> None:
        """`share` of the budget is spent, after `work` steps of all members and seeds."""
        now = (time.monotonic(), share, work)
        changes = [new - old for new, old in zip(now, self._last or now, strict=True)]
        fading = math.exp(-changes[0] / _MEMORY_SECONDS)
        seconds, gained, worked = (
            fading * a + b for a, b in zip(self._recent, changes, strict=True)
        )
        self._last, self._recent = now, (seconds, gained, worked)
        left = (
            "?"
            if gained <= 0
            else datetime.timedelta(seconds=round(min(max(1 - share, 0) / gained * seconds, 1e9)))
        )
        line = (
            f"{min(share, 1):4.0%}  {steps:,} steps  {worked / max(seconds, 1e-9):,.0f} steps/s  "
            f"{left} left  {figure}"
        ).rstrip()
        if self._live:
            self._bar.update(self._task, completed=share, description=line, refresh=True)
        elif share >= 1 or now[0] >= self._next_line:
            self._next_line = now[0] + _SECONDS_BETWEEN_LINES
            self.note(line)

    def _appear(self) -> None:
        if self._live and self._entered:
            self._bar.start()
