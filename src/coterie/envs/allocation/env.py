"""The `allocation` environment."""

from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from pydantic import BeforeValidator, Field, model_validator

from coterie.core import trees
from coterie.core.env import SingleAgentEnv
from coterie.core.errors import UserError
from coterie.core.options import Count, Listed, NonNegative, described
from coterie.core.spaces import Composite, Discrete
from coterie.envs.allocation import rules
from coterie.envs.allocation.families import Family, random_problem
from coterie.envs.allocation.observation import observation
from coterie.envs.allocation.problem import Problem, as_problem, refuse_extensions
from coterie.envs.allocation.rules import Deadlock, Floor
from coterie.nets.allocation.sight import sight_space
from coterie.scheduling.document import read_instance
from coterie.scheduling.drawing import Canvas

FAILED_MAKESPAN, FAILED_SKILL_RATIO = 200.0, 10.0
MOST_PAIRS = 2_000_000  # of a task and a robot, which every decision looks at
MOST_TASKS, MOST_SKILLS = 4096, 32


def _both_ends(value: Any) -> Any:
    return [*value, *value] if isinstance(value, list | tuple) and len(value) == 1 else value


Range = Annotated[tuple[Count, Count], BeforeValidator(_both_ends), Listed]


class Allocation(SingleAgentEnv):
    """Robots choose tasks in turn. The return is minus the time at which the last is home."""

    families: Annotated[tuple[Family, ...], Field(min_length=1), Listed] = ("MA-AT",)
    """Each instance is of one of these. MA species have several skills, SA one; BT tasks need 0 or
    1 of each skill, AT up to `max_requirement`. A repeated name is drawn more often."""
    tasks: Range = (15, 50)
    """The least and the most in an instance, or one number."""
    species: Range = (3, 5)
    """Likewise, in MA-AT. The SA families have one for each skill."""
    robots: Range = (3, 5)
    """Likewise, of each species."""
    skills: Annotated[Count, Field(le=12)] = 5
    """Kinds of skill."""
    max_requirement: Count = 2
    """The most of one skill that a task needs."""
    instances: Annotated[str | None, BeforeValidator(described)] = None
    """A folder of your own instance files, to draw from in place of the families."""
    deadlock: Deadlock = "safe"
    """`safe` masks exactly the choices that make finishing impossible. `cap` masks empty tasks
    while `max_open` are open, and `none` nothing; under those an episode can fail."""
    max_open: Count = 6
    """For `cap`."""
    order: Literal["random", "number"] = "random"
    """In which robots that are free at once choose."""
    waste_weight: NonNegative = 10.0
    """λ: the cost of the skill brought over the skill needed, averaged over tasks."""

    step_seconds = 1e-5

    @model_validator(mode="after")
    def _can_be_drawn(self) -> Self:
        for name in ("tasks", "species", "robots"):
            if (ends := getattr(self, name))[0] > ends[1]:
                raise ValueError(f"{name}={list(ends)} should give the least first")
        several, binary = "MA-AT" in self.families, set(self.families) == {"SA-BT"}
        if several and self.species[1] >= 2**self.skills:
            raise ValueError(
                f"{self.skills} skills allow only {2**self.skills - 1} distinct species"
            )
        if not binary and self.max_requirement > self.robots[0]:
            raise ValueError(
                "max_requirement is more than the fewest robots of a species. Lower it"
            )
        if (self.max_requirement + 1) ** self.skills >= 2**31:
            raise ValueError("max_requirement is too large for this many skills. Lower either")
        if self.time_limit:
            raise ValueError(
                "time_limit would cut schedules short, and every episode ends. Drop it"
            )
        return self

    @cached_property
    def stock(self) -> tuple[Problem, int]:
        """The user's instances, stacked, and the most decisions that one can take."""
        folder = Path(self.instances or "").expanduser()
        paths = sorted(path for path in folder.glob("*") if path.suffix.lower() == ".json")
        read = list(map(read_instance, paths))
        if not read or not all(x.tasks for x in read):
            raise UserError(
                f"env.instances: {folder} must be a folder of .json instances, all with tasks."
            )
        sizes = [max(len(getattr(x, name)) for x in read) for name in ("skills", "tasks", "robots")]
        skills, tasks, robots = max(sizes[0], self.skills), *sizes[1:]
        for path, instance in zip(paths, read, strict=True):
            refuse_extensions(instance, str(path))
        problems = trees.stack_on_host([as_problem(x, skills, tasks, robots) for x in read])
        return problems, max(len(x.robots) + int(x.largest_coalitions.sum()) for x in read)

    @property
    def sizes(self) -> tuple[int, int, int]:
        """Of skills, tasks and robots, with their padding."""
        if self.instances:
            return (*self.stock[0].requires.shape[1:], self.stock[0].paces.shape[1])  # type: ignore[return-value]
        return self.skills, self.tasks[1], self._most_species * self.robots[1]

    @property
    def most_steps(self) -> int:
        if self.instances:
            return self.stock[1]
        skills, tasks, robots = self.sizes
        largest = 1 if set(self.families) == {"SA-BT"} else self.max_requirement
        return robots + tasks * min(skills * largest, robots)

    @property
    def observation_space(self) -> Composite:
        skills, tasks, robots = self.sizes
        if tasks * robots > MOST_PAIRS or tasks > MOST_TASKS or skills > MOST_SKILLS:
            raise UserError(
                f"The limits for a policy are {MOST_TASKS:,} tasks, {MOST_SKILLS} skills, and "
                f"{MOST_PAIRS:,} pairs of a task and a robot. The search takes more."
            )
        return sight_space(*self.sizes)

    @property
    def action_space(self) -> Discrete:
        return Discrete(1 + self.sizes[1])

    def reset(self, key: Array) -> Floor:
        return self.drawn(jnp.ones(()), key)

    def restart(self, state: Floor, ended: Array, key: Array) -> Floor:
        return trees.select(ended, self.drawn(state.stage, key), state)

    def staged(self, state: Floor, stage: Array) -> Floor:
        return trees.replace(state, stage=stage)

    def opened(self, problem: Problem, key: Array) -> Floor:
        return rules.asked(rules.opened(problem), self.draw(key), self.deadlock, self.max_open)

    def draw(self, key: Array) -> Array:
        robots = self.sizes[2]
        return (
            jax.random.uniform(key, (robots,))
            if self.order == "random"
            else jnp.arange(robots) / robots
        )

    def see(self, state: Floor) -> dict[str, Array]:
        return observation(state)

    def mask(self, state: Floor) -> Array:
        return state.mask

    def move(self, state: Floor, action: Array, draws: Array) -> tuple[Floor, Array, Array]:
        action = jnp.where(state.mask[action], action, jnp.argmax(state.mask))
        state = rules.asked(rules.chosen(state, action), draws, self.deadlock, self.max_open)
        outcome = self.outcome(state)
        cost = (
            outcome["makespan"] / state.problem.scale[0]
            + self.waste_weight * outcome["skill_ratio"]
        )
        return state, jnp.where(state.over, -cost, 0.0), state.over

    def outcome(self, state: Floor) -> dict[str, Array]:
        """Of a finished episode, in the instance's units. Failing costs the paper's penalties."""
        problem, solved = state.problem, state.retired.all()
        time, length = problem.scale
        real, needed = problem.requires.any(0), 1 / problem.unit @ problem.requires
        ratio = 1 - 1 / problem.unit @ state.unmet / jnp.where(real, needed, 1)
        ratio = jnp.where(state.uncovered, FAILED_SKILL_RATIO, ratio)
        return {
            "solved": solved,
            "makespan": time * jnp.where(solved, state.makespan, FAILED_MAKESPAN),
            "mean_start": time * jnp.mean(state.gathered, where=real),
            "waiting": time * state.waiting / jnp.sum(problem.paces > 0),
            "distance": length * state.distance,
            "skill_ratio": jnp.mean(ratio, where=real),
        }

    def render(self, state: Floor) -> np.ndarray:
        """Each robot is drawn at the place that it last chose."""
        problem, real = state.problem, np.asarray(state.problem.paces > 0)
        tasks = np.asarray(problem.requires).any(0)
        depots, kinds = np.unique(problem.depots.T[real], axis=0, return_inverse=True)
        covered = ~(np.asarray(state.unmet) > 0).any(0)
        done = np.where(covered, state.clock >= state.gathered + problem.durations, False)
        working = covered & (state.clock >= state.gathered)
        canvas = Canvas(np.asarray(problem.places).T[tasks], depots, kinds.ravel())
        positions = np.asarray(state.position).T[real]
        return canvas.picture(positions, np.array(1 * working + done)[tasks], float(state.clock))

    @property
    def _most_species(self) -> int:
        return max(self.species[1] if name == "MA-AT" else self.skills for name in self.families)

    def drawn(self, stage: Array, key: Array) -> Floor:
        problem_key, order_key = jax.random.split(key)
        if self.instances:
            stock = jax.tree.map(jnp.asarray, self.stock[0])
            problem = trees.take(stock, jax.random.randint(problem_key, (), 0, len(stock.paces)))
        else:
            names = ("families", "skills", "max_requirement", "tasks", "species", "robots")
            options = {name: getattr(self, name) for name in names}
            problem = random_problem(problem_key, stage, most_species=self._most_species, **options)
        return self.staged(self.opened(problem, order_key), stage)
