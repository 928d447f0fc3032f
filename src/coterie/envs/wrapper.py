"""An environment around another, whose state holds the other's as `game`."""

from typing import Any, Self

import numpy as np

from coterie.core import trees
from coterie.core.clock import Clock
from coterie.core.env import Env
from coterie.core.layout import Split


class Wrapper(Env):
    game: Env

    on_host = property(lambda self: self.game.on_host)
    saveable = property(lambda self: self.game.saveable)
    turn_based = property(lambda self: self.game.turn_based)
    step_seconds = property(lambda self: self.game.step_seconds)

    @property
    def seconds_per_step(self) -> float:
        return self.game.seconds_per_step

    def pooling_timetable(self, clock: Clock) -> Any:
        return self.game.pooling_timetable(clock)

    def pool_worlds(self, states: Any, tick: Any, worlds: Split) -> Any:
        return trees.replace(states, game=self.game.pool_worlds(states.game, tick, worlds))

    def render(self, state: Any) -> np.ndarray:
        return self.game.render(state.game)

    def fork(self, *, drawn: bool = False) -> Self:
        return type(self)(**dict(self) | {"game": self.game.fork(drawn=drawn)})

    def discard(self, state: Any) -> None:
        self.game.discard(state.game)

    def release(self) -> None:
        self.game.release()
