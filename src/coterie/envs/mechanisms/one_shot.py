"""Games of one choice each: three whose robust answer is known, and a user's own."""

import reprlib
from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from pydantic import model_validator

from coterie.core.env import Role, View
from coterie.core.errors import UserError, suggestion
from coterie.core.json_text import parse_json
from coterie.core.spaces import Discrete
from coterie.core.yaml_text import parse_yaml
from coterie.envs.from_file import FromFile
from coterie.envs.mechanisms.game import Payoffs, PlannerGame, Play, shown

MOST_PAYOFFS, MOST_AGENTS, LARGEST_PAYOFF = 100_000, 12, 1e12
_KEYS = ("planner", "agents", "agents_see_choice")


@dataclass(frozen=True)
class NormalForm:
    """Payoffs by `[the planner's choice, each agent's action...]`."""

    planner: np.ndarray
    agents: np.ndarray  # [agents, ...]
    agents_see_choice: bool  # the planner moves first; otherwise all move at once

    def __post_init__(self) -> None:
        for name in ("planner", "agents"):
            object.__setattr__(self, name, np.asarray(getattr(self, name), float))
        wanted = (self.planner.ndim - 1, *self.planner.shape)
        if self.planner.ndim < 2 or self.agents.shape != wanted:
            raise UserError(
                f"env: form has planner payoffs of shape {self.planner.shape} and agents' of "
                f"{self.agents.shape}.\nA table's axes are the planner's choice and then each "
                "agent's action, and agents stacks one such table for each agent."
            )


class OneShot(PlannerGame):
    """A planner's game of one choice each. A subclass gives its payoffs, as `form`.

    Position 0 is the start, and 1 + c follows a choice c that the agents see.
    Whoever has no say on a step is still active, with one action, so that its critic sees it.
    """

    @property
    @abstractmethod
    def form(self) -> NormalForm: ...

    @model_validator(mode="after")
    def _ends_by_itself(self) -> Self:
        if self.time_limit:
            raise ValueError("a one-shot game has no time_limit. Drop it")
        return self

    @cached_property
    def felt_form(self) -> NormalForm:
        """The payoffs after spite, risk aversion and slips."""
        rewards = np.array(
            jax.jit(lambda: jax.vmap(self.mishaps)(self.tabulated().rewards))(), float
        )
        sees, (_, *actions) = self.form.agents_see_choice, self.form.planner.shape
        by_choice = rewards[..., 0, 1:] if sees else rewards[..., 0]
        tables = np.moveaxis(by_choice[(slice(None), *map(slice, actions))], -1, 1)
        return NormalForm(tables[-1], tables[:-1], sees)

    @property
    def plain_roles(self) -> tuple[Role, Role]:
        (choices, *actions), seen = self.form.planner.shape, Discrete(len(self.starts))
        return Role(seen, Discrete(max(actions)), len(actions)), Role(seen, Discrete(choices))

    @property
    def longest(self) -> int | None:
        return None if self.dr else 1 + self.form.agents_see_choice

    @property
    def starts(self) -> np.ndarray:
        return np.eye(1, 1 + len(self.form.planner) * self.form.agents_see_choice)[0]

    def position(self, number: Array) -> Array:
        return jnp.int32(number)

    def number(self, state: Play) -> Array:
        return state.position

    def first_position(self, key: Array) -> Array:
        return jnp.int32(0)

    def views(self, position: Array) -> tuple[View, View]:
        choices, *actions = self.form.planner.shape
        open_to_agents = jnp.where(self._agents_move(position), np.array(actions), 1)
        agents = jnp.arange(max(actions)) < open_to_agents[:, None]
        planner = jnp.arange(choices) < jnp.where(position == 0, choices, 1)
        return shown(position, len(actions), agents), shown(position, 1, planner[None])

    def move(self, position: Array, agents: Array, planner: Array) -> tuple[Array, Payoffs]:
        form, over = self.form, self._agents_move(position)
        cell = (position - 1 if form.agents_see_choice else planner, *agents)
        table = np.float32(np.stack([form.planner, *form.agents], -1))
        paid = jnp.asarray(table).at[cell].get(mode="clip") * over
        return jnp.where(over, position, 1 + planner), Payoffs(paid[1:], paid[0], paid[0], over)

    def _agents_move(self, position: Array) -> Array:
        return (position > 0) | (not self.form.agents_see_choice)


class Contract(OneShot):
    """A planner offers a margin of 0.05, 0.4 or 1 for work that is worth 1.5 to it."""

    @cached_property
    def form(self) -> NormalForm:
        choice, *works = np.indices((3, 2, 2))
        margin = np.array([0.05, 0.4, 1.0])[choice]
        return NormalForm((1.5 - margin) * np.mean(works, 0), margin * works, True)


class StagHunt(OneShot):
    """A planner may insure (choice 1), at a cost, two hunters who each need the other."""

    @cached_property
    def form(self) -> NormalForm:
        insured, *hunts = np.indices((2, 2, 2))
        paid = np.where(hunts[::-1], 1.0, np.where(insured, 0.5, -0.25)) * hunts
        return NormalForm(np.where(insured, 0.7, 1.0) * np.mean(hunts, 0), paid, True)


class Patrol(OneShot):
    """A planner guards one of two sites, unseen. Agents slightly prefer the first."""

    @cached_property
    def form(self) -> NormalForm:
        guarded, *sites = np.indices((2, 2, 2))
        return NormalForm(np.mean(sites == guarded, 0), 0.1 * np.equal(sites, 0), False)


class OwnPayoffs(FromFile, OneShot):
    """A one-shot game from your JSON or YAML file of payoff tables."""

    @cached_property
    def form(self) -> NormalForm:
        data = self._parsed()
        if not isinstance(data, dict):
            raise self.fault("must hold the keys planner and agents")
        for name in (str(key)[:60] for key in data if key not in _KEYS):
            raise self.fault(f"has the unknown key {name!r}. {suggestion(name, _KEYS)[:-1]}")
        if "planner" not in data:
            raise self.fault("has no planner. Add a table of its payoffs, under the key planner")
        planner, agents = self._table("planner", data["planner"]), data.get("agents")
        if not isinstance(agents, list) or not agents or len(agents) != planner.ndim - 1:
            raise self.fault(
                f"has a planner table of {planner.ndim} axes, so agents must list "
                f"{planner.ndim - 1 or 'at least 1'}: a table's axes are the planner's choice "
                "and then each agent's action"
            )
        if (count := planner.size * planner.ndim) > MOST_PAYOFFS:
            raise self.fault(f"holds {count:,} payoffs; the limit is {MOST_PAYOFFS:,}")
        tables = [self._table(f"agents[{i}]", table) for i, table in enumerate(agents)]
        for index, table in enumerate(tables):
            if table.shape != planner.shape:
                raise self.fault(
                    f"is ragged: agents[{index}] has the shape {table.shape}, but planner has "
                    f"{planner.shape}. Give every table an entry for each joint action"
                )
        if not isinstance(sees := data.get("agents_see_choice", True), bool):
            raise self.fault("must give agents_see_choice as true or false")
        return NormalForm(planner, np.stack(tables), sees)

    def _parsed(self) -> Any:
        if not self.file.lower().endswith(".json"):
            return parse_yaml(self.contents(), self.file)
        return parse_json(self.contents(), self.file, 2 * MOST_PAYOFFS)

    def _table(self, name: str, rows: Any) -> np.ndarray:
        level, shape = [rows], list[int]()
        while any(isinstance(row, list) for row in level):
            sizes = {len(row) if isinstance(row, list) else 0 for row in level}
            if len(sizes) > 1 or 0 in sizes:
                raise self.fault(f"is ragged: the rows of {name} are empty or differ in length")
            shape, level = [*shape, *sizes], [item for row in level for item in row]
            if len(shape) > 1 + MOST_AGENTS:
                raise self.fault(f"has more than {MOST_AGENTS} agents, the limit")
        for value in level:
            if type(value) not in (int, float) or not abs(value) <= LARGEST_PAYOFF:
                raise self.fault(
                    f"has the payoff {reprlib.repr(value)} in {name}. Each must be a finite number "
                    f"within ±{LARGEST_PAYOFF:g}"
                )
        return np.reshape(np.array(level, float), shape)
