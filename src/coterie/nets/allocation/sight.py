"""What the deciding robot observes, by name and as two matrices.

Each matrix has a column for each task or robot. Its rows are the fields below, in order: first
the paper's features, and from `present` onwards ours. Times are from now, and offsets run from
the task or the other robot to the one deciding. Task 0 is its depot.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from coterie.core.spaces import Box, Composite


class Tasks(NamedTuple):
    unmet: Array  # [skills, tasks]; negative where more has come than is needed
    requires: Array  # [skills, tasks]
    duration: Array
    travel: Array
    offset: Array  # [2, tasks]
    covered: Array
    present: Array  # 0 for padding
    gathered: Array  # the latest arrival among its members so far


class Robots(NamedTuple):
    skills: Array  # [skills, robots]
    travel_left: Array
    work_left: Array
    waited: Array
    offset: Array  # [2, robots]
    working: Array
    present: Array
    deciding: Array
    held: Array
    retired: Array
    pace: Array  # time for a unit of distance


def sight_space(skills: int, tasks: int, robots: int) -> Composite:
    rows = (sum(_task_rows(skills)), sum(_robot_rows(skills)))
    return Composite(
        {"tasks": Box(shape=(rows[0], tasks + 1)), "robots": Box(shape=(rows[1], robots))}
    )


def packed(tasks: Tasks, robots: Robots) -> dict[str, Array]:
    return {"tasks": jnp.vstack(tasks, jnp.float32), "robots": jnp.vstack(robots, jnp.float32)}


def unpacked(observation: dict[str, Array]) -> tuple[Tasks, Robots]:
    def fields(matrix: Array, rows: list[int], by_skill: int) -> list[Array]:
        parts = jnp.split(matrix, np.cumsum(rows[:-1]))
        return parts[:by_skill] + [part if len(part) > 1 else part[0] for part in parts[by_skill:]]

    skills = skills_in(observation)
    return (
        Tasks(*fields(observation["tasks"], _task_rows(skills), 2)),
        Robots(*fields(observation["robots"], _robot_rows(skills), 1)),
    )


def skills_in(observation: Any) -> int:
    return observation["robots"].shape[0] - sum(_robot_rows(0))


def _task_rows(skills: int) -> list[int]:
    return [skills, skills, 1, 1, 2, 1, 1, 1]


def _robot_rows(skills: int) -> list[int]:
    return [skills, 1, 1, 1, 2, 1, 1, 1, 1, 1, 1]
