"""A run's state on its devices. The first host gives the orders, and any others follow them.

So whatever depends on a clock, a signal, a callback or the disk is decided in one place.
"""

import contextlib
import json
import zlib
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from coterie.core.clock import Clock
from coterie.core.errors import UserError
from coterie.core.rollout import Ending
from coterie.runs.best import Best
from coterie.runs.checkpoints import state_arrays
from coterie.runs.folder import RunFolder
from coterie.runs.hosts import Hosts
from coterie.runs.interrupts import held_signals
from coterie.runs.plan import Plan, make_plan
from coterie.runs.position import Calendar, Position
from coterie.runs.sources import Settings
from coterie.runs.warm_start import with_borrowed


class LiveState:
    """Each method takes all the hosts. On the first, it calls the others to it."""

    def __init__(self, plan: Plan) -> None:
        """New or from the plan's checkpoint. The engine must have compiled."""
        self._engine, self._hosts = plan.engine, plan.engine.hosts
        self._calendar = Calendar(plan.setup.config, plan.engine.trainer.round_steps)
        self.signals: list[int] = []  # that the other hosts have received
        _check_alike(plan)
        self._state, self.first_best = _resumed(plan) if plan.checkpoint else _begun(plan)

    def advance(self, position: Position, most_rounds: int) -> tuple[Clock, Ending | None]:
        """One chunk."""
        self._order("advance", position.rounds, position.episodes, position.seconds, most_rounds)
        clock = self._calendar.next_chunk(position, most_rounds)
        clear = self._calendar.logs(position.rounds)
        self._state, endings = self._engine.advance(self._state, clock, clear=clear)
        return clock, endings

    def fetch(self) -> Any:
        self._order("fetch")
        return self._engine.fetch(self._state)

    def arrays(self) -> dict[str, np.ndarray]:
        """What a checkpoint holds."""
        self._order("arrays")
        return state_arrays(self._engine, self._state)

    def _order(self, *order: Any) -> None:
        if self._hosts.first:
            self.signals += [n for received in self._hosts.gather(order)[1:] for n in received]


@contextlib.contextmanager
def leading(hosts: Hosts) -> Iterator[None]:
    """On the first host, under the folder's lock. The others `follow` for as long as this lasts."""
    hosts.gather("plan")
    yield
    hosts.gather("finish")


def follow(settings: Settings, folder: RunFolder, hosts: Hosts) -> None:
    hosts.gather(None)  # the folder may change until the first host has locked it
    plan = make_plan(settings, folder, hosts)
    plan.engine.compile_now()
    live = LiveState(plan)
    with held_signals() as signals:
        while True:
            match hosts.gather(signals)[0]:
                case ["advance", rounds, episodes, seconds, most_rounds]:
                    live.advance(Position(rounds, episodes, seconds=seconds), most_rounds)
                case ["fetch"]:
                    live.fetch()
                case ["arrays"]:
                    live.arrays()
                case _:
                    return


def _check_alike(plan: Plan) -> None:
    """Hosts that compiled different programs would hang, or pool numbers that do not belong."""
    config = json.dumps(plan.setup.config.as_dict(), sort_keys=True, default=str)
    ours = {
        "version of JAX": jax.__version__,
        "config": zlib.crc32(config.encode()),
        "checkpoint": plan.checkpoint and plan.checkpoint.position.rounds,
    }
    first, *others = plan.engine.hosts.gather(ours)
    for host, theirs in enumerate(others, 1):
        for name in (name for name in first if first[name] != theirs[name]):
            raise UserError(
                f"Host {host} has another {name} than host 0. Give all the same command and "
                "packages, or for separate runs add --hosts 1."
            )


def _begun(plan: Plan) -> tuple[Any, Best]:
    engine, trainer = plan.engine, plan.engine.trainer
    view = engine.fetch(state := engine.init())
    teams = with_borrowed(trainer.teams(view), plan.borrowed)
    if plan.borrowed:
        state = engine.put(state, trainer.adopt(view, teams))
    return state, Best.before_any_evaluation(teams)


def _resumed(plan: Plan) -> tuple[Any, Best]:
    assert plan.checkpoint
    state = plan.engine.init(plan.checkpoint.position.rounds)
    return plan.checkpoint.restore(plan.engine, state, episodes=plan.setup.env.saveable)
