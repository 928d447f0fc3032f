"""What every method logs."""

from collections.abc import Sequence

import numpy as np

from coterie.analysis.history import Row, known_mean
from coterie.core.rollout import Record
from coterie.learners.base import LearnerState


def episode_row(returns: np.ndarray, records: Sequence[Record], copies: int = 1) -> Row:
    """The episodes, given each member's mean return."""
    lengths = [record.lengths for record in records]
    with np.errstate(invalid="ignore"):
        length = np.sum([x.total.sum() for x in lengths]) / np.sum([x.count.sum() for x in lengths])
    return {
        "episodes": sum(int(record.finished.sum()) for record in records) // copies,
        "failed_episodes": sum(int(record.failed.sum()) for record in records),
        "train/return": known_mean(returns),
        "train/returns": returns,
        "train/length": length,
    }


def loss_row(states: Sequence[LearnerState], members: Sequence[Sequence[int]]) -> Row:
    """Each loss term as a list over members; NaN for one without it, or without an update."""
    row: Row = {}
    for state, numbers in zip(states, members, strict=True):
        for name, tally in state.losses.items():
            values = row.setdefault(f"loss/{name}", np.full(sum(map(len, members)), np.nan))
            values[list(numbers)] = tally.mean()
    return row
