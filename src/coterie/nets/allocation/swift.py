"""The default network: attention once for each episode, and a small decoder for each decision."""

from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import Array

from coterie.nets.allocation.forecast import (
    CONTEXT_FEATURES,
    SHOWN_SKILLS,
    TASK_FEATURES,
    Forecast,
    forecast,
    loads,
)
from coterie.nets.allocation.policy import LARGEST_LOGIT, Scorer
from coterie.nets.allocation.sight import unpacked
from coterie.nets.attention import Block
from coterie.nets.layers import Dense, dense_layers


class SwiftScorer(Scorer):
    embed_tasks: Dense
    embed_robots: Dense
    read_task: Dense
    read_context: Dense
    compare: Dense
    read_rivals: Dense
    score: Dense
    among_tasks: Block
    tasks_reading: Block

    @classmethod
    def create(cls, skills: int, width: int, heads: int, key: Array) -> Self:
        dense_key, *keys = jax.random.split(key, 3)
        inputs = (SHOWN_SKILLS + 4, SHOWN_SKILLS + 2, TASK_FEATURES, CONTEXT_FEATURES, width, width)
        sizes = [*((count, width) for count in inputs), (width, 1)]
        blocks = (
            Block.create(width, heads, width, cross=bool(index), key=own)
            for index, own in enumerate(keys)
        )
        parts: list[Any] = [
            *dense_layers(sizes, dense_key, [0.5, 0.5, 1.4, 1, 1.4, 1, 0.1]),
            *blocks,
        ]
        return cls(*parts)

    def encode(self, first: Any) -> Array:
        tasks, robots = unpacked(first)
        ranked, real = loads(tasks, robots).ranked, tasks.present > 0
        centre = (tasks.offset @ tasks.present / tasks.present.sum())[:, None]
        places = 3 * (tasks.offset - centre)
        about_tasks = [ranked @ tasks.requires, tasks.duration / 2.5, places, (places**2).sum(0)]
        about_robots = [ranked @ robots.skills, 3 * (robots.offset - centre)]
        rows = self.among_tasks(self.embed_tasks(jnp.vstack(about_tasks).T), real)
        others = self.embed_robots(jnp.vstack(about_robots).T)
        return 0.3 * self.tasks_reading(rows, robots.present > 0, others)

    def digest(self, observation: Any, mask: Array) -> Forecast:
        tasks, context = forecast(*unpacked(observation), mask)
        return Forecast(tasks.T, context)

    def scores(self, encoded: Array, digest: Forecast, mask: Array) -> Array:
        rows = jax.nn.relu(
            encoded + self.read_task(digest.tasks) + self.read_context(digest.context)
        )
        rivals = mask / jnp.maximum(mask.sum(), 1) @ rows
        rows = jax.nn.relu(self.compare(rows) + self.read_rivals(rivals))
        return (rows @ self.score.weight[:, 0] + self.score.bias) * (3 / LARGEST_LOGIT)
