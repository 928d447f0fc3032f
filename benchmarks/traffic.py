"""What a round of training sends between hosts, read from its traced program."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jax.extend.core import jaxprs_in_params

from coterie.core import trees
from coterie.core.clock import Clock
from coterie.core.devices import seed_key
from coterie.core.layout import Layout, plan_layout
from coterie.runs.guests import Guests
from coterie.runs.setup import build_setup
from coterie.runs.sources import overlaid, read_overrides, read_source

_LAPS = {"all_gather": 1, "psum": 2}  # around a ring of hosts


@dataclass(frozen=True)
class Traffic:
    """Of one host in one round."""

    collectives: float
    hops: float
    received_bytes: float


class Round:
    """One round of a preset, for one seed, on hosts with one device each."""

    def __init__(self, preset: str, *overrides: str) -> None:
        setup = build_setup(overlaid(read_source(preset), read_overrides(overrides)))
        env = setup.method.prepared(setup.env, Guests(setup.env))
        self.learner = setup.learner
        self.trainer = setup.method.trainer(env, setup.learner, Guests(env))

    def layout(self, hosts: int) -> Layout:
        return plan_layout(self.trainer.work(), 1, hosts, hosts=hosts)

    def arithmetic(self, hosts: int) -> float:
        """One host's, in the planner's rough seconds. Only ratios of it are used."""
        silent = {"batch_exchanges": 0, "member_exchanges": 0}
        stacks = [trees.replace(stack, **silent) for stack in self.trainer.work()]
        return sum(stack.seconds(self.layout(hosts), 1) for stack in stacks)

    def traffic(self, hosts: int, updates: float) -> Traffic:
        """`updates` is how often the outermost loop of unknown length repeats."""
        trainer, layout = self.trainer, self.layout(hosts)
        tick = trees.take(
            trainer.timetable(Clock(np.arange(1), trainer.round_steps, np.ones(1))), 0
        )

        def one_round(key: Any, tick: Any) -> Any:
            return trainer.advance(trainer.init(key, layout), tick, key, layout)

        program = jax.make_jaxpr(one_round, axis_env=list(layout.shape.items()))(seed_key(0), tick)
        each = _collectives(program.jaxpr, layout, 1, updates)
        return Traffic(*sum(each, np.zeros(3)))


def _collectives(jaxpr: Any, layout: Layout, repeats: float, updates: float) -> Iterator[Any]:
    for equation in jaxpr.eqns:
        name, params = equation.primitive.name, equation.params
        if name in _LAPS:
            axes = np.ravel(params.get("axis_name") or params["axes"])
            ring = math.prod(layout.shape[axis] for axis in axes)
            size = trees.size_in_bytes([result.aval for result in equation.outvars])
            hops = _LAPS[name] * (ring - 1)
            yield repeats * np.array([1, hops, hops * size / ring])
        times = {"scan": params.get("length"), "while": updates}.get(name, 1)
        for inner in jaxprs_in_params(params):
            yield from _collectives(
                inner, layout, repeats * times, 1 if name == "while" else updates
            )
