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


@dataclass(frozen=True)
class Calendar:
    """When things fall due: at the first round to reach each multiple of their period."""

    config: Config
    round_steps: int

    def spent(self, position: Position) -> float:
        """In the budget's unit."""
        steps = position.rounds * self.round_steps
        return {"steps": steps, "episodes": position.episodes, "minutes": position.seconds / 60}[
            self.config.unit
        ]

    def finished(self, position: Position) -> bool:
        return position.rounds > 0 and self.spent(position) >= self.config.budget

    def due(self, period: int | None, rounds: int) -> bool:
        return bool(period and rounds and rounds * self.round_steps % period < self.round_steps)

    def logs(self, rounds: int) -> bool:
        return self.due(self.config.log.every, rounds) or self.due(self.config.eval.every, rounds)

    def next_chunk(self, position: Position, most: int) -> Clock:
        """At most `most` rounds, stopping at the next event or the end of the budget."""
        config, steps = self.config, position.rounds * self.round_steps
        periods = filter(None, (config.log.every, config.eval.every, config.keep_every))
        until = min((steps // period + 1) * period for period in periods)
        count = min(most, -(-(until - steps) // self.round_steps))
        spent = self.spent(position)
        if config.unit == "steps":
            pace = float(self.round_steps)
            count = min(count, -(-(int(config.budget) - steps) // self.round_steps))
        else:  # only an estimate, so close in by halves
            pace = max(spent, 1e-9 if config.unit == "minutes" else 1) / max(position.rounds, 1)
            count = max(
                1, min(count, position.rounds, math.floor((config.budget - spent) / pace / 2))
            )
        ahead = np.arange(count)
        progress = np.minimum((spent + ahead * pace) / (config.horizon or config.budget), 1.0)
        return Clock(position.rounds + ahead, self.round_steps, progress)
