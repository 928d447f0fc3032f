"""One annealing chain on each core, under a budget of time or of iterations."""

import sys
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numba.core import event

from coterie.core.cores import usable_cores
from coterie.scheduling.instance import Instance
from coterie.scheduling.schedule import Routes
from coterie.scheduling.search.anneal import BEST, ENOUGH, LONGEST_STRIDE, anneal
from coterie.scheduling.search.encoding import encode, skipped_time
from coterie.scheduling.search.recreate import append_all
from coterie.scheduling.search.state import Problem, blank_plan, blank_scratch

for _entry in (append_all, anneal):
    # Before it reads its cache, Numba spends a second loading all that compiling could need.
    # These kernels call nothing from there, and a compilation loads it for itself.
    _entry._cache.load_overload = _entry._cache._load_overload

_HOT, _COLD = 0.4, 0.02  # in typical tasks' times of one robot
_REPEATABLE_WORKERS = 2  # with a budget of iterations, so that every machine gives one result
_MEETINGS = (0.4, 0.55, 0.7, 0.8, 0.9, 1.0)  # shares of the budget, after which all join the leader
_BLOCK = 100  # iterations at one temperature
_BURST_SECONDS = 0.02  # between looks at the clock


class Chain:
    def __init__(self, problem: Problem, seed: np.random.SeedSequence) -> None:
        self.problem, self.scratch = problem, blank_scratch(problem, seed)
        self.plans = tuple(blank_plan(problem) for _ in range(3))
        self.standing, self.iterations = np.array([np.inf, 0.0, LONGEST_STRIDE, 0.0]), 0

    def begin(self, order: Sequence[int], enough: float) -> None:
        """With the tasks taken in this order. It will stop on reaching the makespan `enough`."""
        plan, self.standing[ENOUGH] = self.plans[0], enough
        plan.order[:], plan.rank[list(order)] = order, np.arange(len(order))
        append_all(self.problem, plan, self.scratch)
        self.run(0, 0.0)

    @property
    def best(self) -> float:
        return self.standing[BEST]

    @property
    def finished(self) -> bool:
        return self.best <= self.standing[ENOUGH]

    def run(self, iterations: int, progress: float) -> None:
        temperature = _HOT * (_COLD / _HOT) ** progress
        anneal(self.problem, *self.plans, self.scratch, self.standing, iterations, temperature)
        self.iterations += iterations

    def adopt(self, other: "Chain") -> None:
        for ours, theirs in zip(self.plans, other.plans, strict=True):
            ours.floats[:], ours.ints[:] = theirs.floats, theirs.ints
        self.standing[:] = other.standing
        for name in ("price", "weight", "absence"):
            getattr(self.scratch, name)[:] = getattr(other.scratch, name)

    def routes(self) -> Routes:
        routes: list[list[int]] = [[] for _ in self.problem.species]
        first, best = self.problem.first_seat, self.plans[-1]
        for task in best.order.tolist():
            for robot in best.robot[first[task] : first[task] + best.size[task]]:
                routes[robot].append(task)
        return routes


def search(
    instance: Instance,
    bound: float,
    spent: float,
    *,
    seconds: float | None,
    iterations: int | None,
    workers: int | None,
    seed: int,
) -> tuple[Routes, dict[str, Any]]:
    """Until either budget is spent, `bound` is reached, or Ctrl-C. Each chain gets `iterations`.

    The seconds `spent` already and in setting up count, apart from compiling and half a second.
    """
    begun = time.perf_counter() - spent
    usual = np.inf if iterations else np.clip(len(instance.tasks) / 25, 0.1, 60)
    most_seconds, most_iterations = seconds or usual, iterations or 2**62
    workers = workers or (_REPEATABLE_WORKERS if iterations else usable_cores())
    problem, enough = (
        encode(instance),
        (bound - skipped_time(instance).max()) / instance.typical_time,
    )
    chains = [Chain(problem, own) for own in np.random.SeedSequence(seed).spawn(workers)]
    with event.install_listener("numba:run_pass", first_use := _FirstUse()):
        chains[0].begin(instance.order, enough * (1 + 1e-6))
    started = min(time.perf_counter(), np.inf if first_use.told else begun + 0.5)
    stop, interrupted = threading.Event(), False

    def work(chain: Chain, until: float) -> None:
        burst = 1
        while not (stop.is_set() or chain.finished):
            now, done, within = time.perf_counter(), chain.iterations, chain.iterations % _BLOCK
            share = max((now - started) / most_seconds, (done - within) / most_iterations)
            if share >= until or done == most_iterations:
                return
            chain.run(min(burst, _BLOCK - within, most_iterations - done), share)
            burst = (
                min(2 * burst, _BLOCK)
                if time.perf_counter() - now < _BURST_SECONDS
                else -(-burst // 2)
            )
        if not iterations:
            stop.set()

    with ThreadPoolExecutor(workers) as pool:
        try:
            for until in _MEETINGS:
                leader = min(chains, key=lambda chain: chain.best)
                for chain in chains:
                    chain.adopt(leader)
                list(pool.map(work, chains, [until] * workers))
        except KeyboardInterrupt:
            interrupted = True
            stop.set()
    about = {"method": "search", "iterations": chains[0].iterations, "interrupted": interrupted}
    return min(chains, key=lambda chain: chain.best).routes(), about


class _FirstUse(event.Listener):
    told = False

    def on_start(self, _: Any) -> None:
        if not self.told:
            print("Compiling the search. This happens once, in half a minute.", file=sys.stderr)
        self.told = True

    def on_end(self, _: Any) -> None:
        pass
