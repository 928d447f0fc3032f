"""Training that only answers a question, and so has no folder, log or checkpoint."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from coterie.core.clock import Clock
from coterie.methods.base import Trainer
from coterie.methods.team import Team
from coterie.runs.engine import Engine
from coterie.runs.progress import ProgressBar


def run_errand(
    trainer: Trainer,
    teams: Sequence[Team],
    seeds: range,
    devices: Sequence[Any],
    steps: int,
    bar: ProgressBar,
) -> Any:
    """The state of a trainer that adopts `teams`, after `steps` and a round at progress 1."""
    engine, rounds = Engine(trainer, seeds, devices), -(-steps // trainer.round_steps)
    engine.compile_now()
    state = engine.init()
    state = engine.put(state, trainer.adopt(engine.fetch(state), teams))
    bar.begin(0.0, 0)
    for first in range(0, rounds + 1, engine.most_rounds):
        numbers = np.arange(first, min(first + engine.most_rounds, rounds + 1))
        clock = Clock(numbers, trainer.round_steps, numbers / rounds)
        state, _ = engine.advance(state, clock, clear=False)
        taken = int(numbers[-1]) * trainer.round_steps
        bar.update(clock.progress[-1], taken, taken * trainer.copies * len(seeds), "")
    return engine.fetch(state)
