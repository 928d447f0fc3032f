"""The paper's three families of random instances. Sizes vary by padding, so they compile once."""

from collections.abc import Sequence
from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from coterie.envs.allocation.problem import Problem
from coterie.scheduling.instance import USUAL_SPEED

Family = Literal["MA-AT", "SA-AT", "SA-BT"]
Range = tuple[int, int]

LEVELS = 10


def random_problem(
    key: Array,
    stage: Array,
    *,
    families: Sequence[Family],
    skills: int,
    max_requirement: int,
    tasks: Range,
    species: Range,
    robots: Range,
    most_species: int,
) -> Problem:
    """`robots` is of each species. Each range's top rises with `stage`, over ten levels."""
    size_key, place_key, amount_key = jax.random.split(key, 3)
    level = jnp.minimum(jnp.floor(stage * LEVELS), LEVELS - 1) / (LEVELS - 1)
    low, high = np.array([tasks, species, robots, (0, len(families) - 1)]).T
    top = low + jnp.round((high - low) * jnp.array([level, level, level, 1]))
    count, kinds, each, family = jax.random.randint(size_key, (4,), low, top.astype(int) + 1)
    single = jnp.array([name != "MA-AT" for name in families])[family]
    largest = jnp.array([1 if name == "SA-BT" else max_requirement for name in families])[family]
    kinds = jnp.where(single, skills, kinds)  # a species for each skill
    real_tasks, real_kinds = jnp.arange(tasks[1]) < count, jnp.arange(most_species) < kinds

    def draw(key: Array) -> tuple[Array, Array, Array]:
        key, skill_key, need_key = jax.random.split(key, 3)
        codes = 1 + jax.random.choice(skill_key, 2**skills - 1, (most_species,), replace=False)
        codes = jnp.where(single, 2 ** jnp.arange(most_species), codes) * real_kinds
        # A row's digits are its amounts, so leaving out row 0 is redrawing rows of zeros singly.
        rows = jax.random.randint(need_key, (tasks[1],), 1, (largest + 1) ** skills) * real_tasks
        return key, _digits(codes, 2, skills), _digits(rows, largest + 1, skills)

    def unsolvable(drawn: tuple[Array, Array, Array]) -> Array:
        return jnp.any(drawn[2].max(1) > each * drawn[1].sum(1))

    blank = (amount_key, jnp.zeros((skills, most_species), int), jnp.ones((skills, tasks[1]), int))
    _, abilities, requires = lax.while_loop(unsolvable, lambda drawn: draw(drawn[0]), blank)
    draws = jax.random.uniform(place_key, (3, tasks[1] + most_species))
    kind = jnp.arange(most_species * robots[1]) // each
    real = kind < kinds
    return Problem(
        places=draws[:2, : tasks[1]],
        durations=5 * draws[2, : tasks[1]],
        requires=requires * 1.0,
        depots=draws[:2, tasks[1] :][:, kind],
        paces=real / USUAL_SPEED,
        skills=abilities[:, kind] * real * 1.0,
        unit=jnp.ones(skills),
        scale=jnp.ones(2),
    )


def _digits(numbers: Array, base: Array | int, count: int) -> Array:
    return numbers // base ** jnp.arange(count)[:, None] % base
