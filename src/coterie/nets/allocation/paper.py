"""The network of Dai et al. (2025), all of which runs at every decision."""

import math
from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import Array

from coterie.nets.allocation.policy import Scorer
from coterie.nets.allocation.sight import skills_in, unpacked
from coterie.nets.attention import Block, uniform_matrices
from coterie.nets.layers import Dense, dense_layers


class PaperScorer(Scorer):
    embed_tasks: Dense
    embed_robots: Dense
    fuse: Dense
    among_tasks: Block
    among_robots: Block
    tasks_reading: tuple[Block, ...]
    robot_reading: tuple[Block, ...]
    deciding: tuple[Block, ...]
    query: Array
    key: Array

    @classmethod
    def create(cls, skills: int, width: int, heads: int, key: Array) -> Self:
        dense_key, pointer_key, *keys = jax.random.split(key, 10)
        sizes = [(2 * skills + 5, width), (skills + 6, width), (3 * width, width)]
        blocks = [
            Block.create(width, heads, 4 * width, cross=index >= 2, key=own)
            for index, own in enumerate(keys)
        ]
        stacks = (*blocks[:2], *(tuple(blocks[first : first + 2]) for first in (2, 4, 6)))
        pointer = [
            x / math.sqrt(width) for x in uniform_matrices([(width, width)] * 2, pointer_key)
        ]
        parts: list[Any] = [*dense_layers(sizes, dense_key), *stacks, *pointer]
        return cls(*parts)

    def encode(self, first: Any) -> None:
        return None

    def digest(self, observation: Any, mask: Array) -> Any:
        return observation

    def scores(self, encoded: None, digest: Any, mask: Array) -> Array:
        (tasks, robots), skills = unpacked(digest), skills_in(digest)
        task_rows = self.embed_tasks(digest["tasks"][: 2 * skills + 5].T)
        robot_rows = self.embed_robots(digest["robots"][: skills + 6].T)
        real_tasks, real_robots = tasks.present > 0, robots.present > 0
        means = [
            seen.present @ rows / seen.present.sum()
            for seen, rows in ((tasks, task_rows), (robots, robot_rows))
        ]
        task_rows = self.among_tasks(task_rows, real_tasks)
        robot_rows = self.among_robots(robot_rows, real_robots)
        own = (robots.deciding @ robot_rows)[None]  # no other robot's row is read again
        for block in self.robot_reading:
            own = block(own, real_tasks, task_rows)
        for block in self.tasks_reading:
            task_rows = block(task_rows, real_robots, robot_rows)
        own = self.fuse(jnp.concatenate([own[0], *means]))[None]
        for block in self.deciding:
            own = block(own, mask, task_rows)
        return task_rows @ (self.key @ (own[0] @ self.query)) / math.sqrt(len(self.key))
