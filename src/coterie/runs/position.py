"""How far a run has come. Counted on the host, so no counter can wrap."""

import math
from dataclasses import dataclass, field

import numpy as np

from coterie.core.clock import Clock
from coterie.runs.config import Config


@dataclass
class Position:
    rounds: int = 0
    episodes: int = 0  # of the slowest seed
    recorded_rounds: int = 0  # the rounds whose rows and policies have been written
    seconds: float = 0.0
    training_seconds: float = 0.0
    compile_seconds: float = 0.0
    log_sizes: dict[str, int] = field(default_factory=dict)  # bytes, by file name
    evaluated_at: list[float] = field(default_factory=list)  # seconds; for a repertoire only


@dataclass(frozen=True)
class Calendar:
    """When things fall due: at the first round to reach each multiple of their period."""

    config: Config
    round_steps: int

    def spent(self, position: Position) -> float:
        """In the budget's unit."""
        steps = position.rounds * self.round_steps
        spent = {"steps": steps, "episodes": position.episodes, "minutes": position.seconds / 60}
        return spent[self.config.unit]

    def finished(self, position: Position) -> bool:
        return position.rounds > 0 and self.spent(position) >= self.config.budget

    def due(self, period: int | None, rounds: int) -> bool:
        return bool(period and rounds and rounds * self.round_steps % period < self.round_steps)

    def logs(self, rounds: int) -> bool:
        return self.due(self.config.log.every, rounds) or self.due(self.config.eval.every, rounds)

    @property
    def census_period(self) -> int | None:
        """Steps between counts of episodes. A fixed period keeps such a budget repeatable."""
        return math.ceil(self.horizon / 10) if self.config.unit == "episodes" else None

    @property
    def horizon(self) -> float:
        return self.config.horizon or self.config.budget

    def next_chunk(self, position: Position, most: int) -> Clock:
        """At most `most` rounds, stopping at the next event or the end of the budget."""
        config, steps = self.config, position.rounds * self.round_steps
        periods = (config.log.every, config.eval.every, config.keep_every, self.census_period)
        stops = [(steps // period + 1) * period for period in periods if period]
        until = min(*stops, config.steps or math.inf)
        ahead = np.arange(min(most, -(-(int(until) - steps) // self.round_steps)))
        spent = self.spent(position) + ahead * (self.round_steps if config.steps else 0)
        return Clock(
            position.rounds + ahead, self.round_steps, np.minimum(spent / self.horizon, 1.0)
        )
