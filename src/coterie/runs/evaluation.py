"""Scoring policies in environments of their own, with keys of their own."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import numpy as np
from jax import Array
from jax.sharding import PartitionSpec

from coterie.analysis.history import Row, plain
from coterie.core import trees
from coterie.core.bouts import Side
from coterie.core.devices import without_collecting
from coterie.core.env import Env
from coterie.core.host import finish
from coterie.core.layout import BATCH, SEED, Layout
from coterie.methods.base import Method
from coterie.methods.team import Team, as_trained
from coterie.runs.config import Scoring
from coterie.runs.keys import Purpose, as_words, key_for, padded_seeds
from coterie.runs.referee import Challenger


class Evaluator:
    def __init__(
        self, method: Method, env: Env, options: Scoring, seeds: range, devices: Sequence[Any]
    ) -> None:
        self._env, self._count = env.fork(), len(seeds)
        cores = len(devices) if env.saveable else 1  # Python environments take turns anyway
        by_seed = min(len(seeds), cores)
        layout = Layout(seed=by_seed, batch=min(cores // by_seed, options.episodes)).on(devices)
        episodes = layout.split(BATCH, options.episodes)
        self._seeds = padded_seeds(seeds, layout)

        def one_seed(teams: Sequence[Team], seed: Array, step: Array) -> dict[str, Array]:
            key, world = key_for(seed, Purpose.EVALUATE, step), as_trained(self._env, teams)
            return method.evaluate(world, teams, episodes, key, greedy=options.greedy)

        split = PartitionSpec(SEED)
        self._evaluate: Any = jax.jit(
            jax.shard_map(
                trees.stacked(one_seed, (0, 0, None)),
                mesh=layout.mesh(devices),
                in_specs=(split, split, PartitionSpec()),
                out_specs=split,
                check_vma=False,
            )
        )

    @without_collecting()
    def compile(self, shapes: Sequence[Team], submit: Callable[..., Any]) -> Callable[[], None]:
        """Compile ahead of the first call, as `Engine.compile` does."""
        padded = jax.tree.map(
            lambda x: jax.ShapeDtypeStruct((len(self._seeds), *x.shape[1:]), x.dtype), shapes
        )
        compiled = submit(self._evaluate.lower(padded, self._seeds, as_words(0)).compile)

        def wait() -> None:
            self._evaluate = compiled.result()

        return wait

    def __call__(self, teams: Sequence[Team], step: int) -> list[Row]:
        """One result for each seed. The same step always plays the same episodes."""
        padded = trees.take(teams, np.minimum(np.arange(len(self._seeds)), self._count - 1))
        results = jax.device_get(finish(self._evaluate(padded, self._seeds, as_words(step))))
        self._env.release()
        return [spelled_out(plain(trees.take(results, seed))) for seed in range(self._count)]


def spelled_out(result: Row) -> Row:
    named: Row = {}
    for name, value in result.items():
        each = enumerate(value) if "{}" in name else [(0, value)]
        named |= {name.replace("{}", str(index)): entry for index, entry in each}
    return named


def evaluator_for(
    method: Method,
    env: Env,
    options: Scoring,
    seeds: range,
    devices: Sequence[Any],
    opponents: Mapping[str, Side],
) -> Evaluator | Challenger:
    if opponents:
        return Challenger(method, env, options, seeds, devices, opponents)
    return Evaluator(method, env, options, seeds, devices)


def summarised(result: Row) -> Row:
    return {key: value for key, value in result.items() if key != "each_return"}


def final_results(
    method: Method, seeds: range, results: Sequence[Row], histories: Sequence[Sequence[Row]]
) -> list[Row]:
    """Each seed's evaluation, with what the method concludes from its log, if it has one yet."""
    conclusions: list[Row] = [{} for _ in seeds]
    for conclusion, rows in zip(conclusions, histories, strict=False):
        conclusion |= plain(method.conclude(rows)) if rows else {}
    return [
        {"seed": seed, "return": result["return"], **summarised(result), **conclusion}
        for seed, result, conclusion in zip(seeds, results, conclusions, strict=True)
    ]
