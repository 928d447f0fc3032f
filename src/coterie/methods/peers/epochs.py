"""Which epochs are peer epochs. Plain NumPy on step counts, so runs of any length are exact."""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np


@dataclass(frozen=True)
class Epochs:
    length: int
    switch_ratio: float
    budget: int | None

    def peer_epochs_before(self, epoch: np.ndarray) -> np.ndarray:
        """The rarer kind of epoch is spread evenly, and first falls on epoch 1."""
        count = epoch
        if self.switch_ratio:
            ratio = Fraction(self.switch_ratio).limit_denominator(10_000) or Fraction(
                self.switch_ratio
            )
            share = min(ratio, Fraction(1)) / (1 + ratio)
            rare = np.maximum(
                -(-(epoch - 1).astype(object) * share.numerator // share.denominator), 0
            )
            count = (epoch - rare if ratio >= 1 else rare).astype(np.int64)
        return count if self.budget is None else np.minimum(count, self.budget)

    def is_peer(self, epoch: np.ndarray) -> np.ndarray:
        return self.peer_epochs_before(epoch + 1) > self.peer_epochs_before(epoch)

    def peer_steps_before(self, step: np.ndarray) -> np.ndarray:
        epoch, into = np.divmod(step, self.length)
        return self.peer_epochs_before(epoch) * self.length + self.is_peer(epoch) * into
