"""Where a stretch of training stands in its run. Counted on the host, in 64 bits."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Clock:
    """Consecutive rounds of one run. Schedules are NumPy functions of it."""

    rounds: np.ndarray  # [rounds]: how many came before each
    round_steps: int
    progress: np.ndarray  # [rounds]: the share of the horizon spent before each, at most 1

    @property
    def steps(self) -> np.ndarray:
        """Environment steps taken before each round."""
        return self.rounds * self.round_steps

    def ramp(self, share: float) -> np.ndarray:
        """From 0 to 1 over this share of the horizon."""
        return np.minimum(self.progress / share, 1.0) if share else np.ones_like(self.progress)
