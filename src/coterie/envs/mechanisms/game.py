"""What the planner's games share: the ways in which real agents may differ from simulated ones."""

from abc import abstractmethod
from typing import Any, ClassVar, Self

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array
from pydantic import model_validator

from coterie.core.env import AGENT, PLANNER, TRUE_REWARD, Role, Step, View
from coterie.core.options import Fraction, NonNegative, Number
from coterie.core.spaces import Box, Composite
from coterie.envs.finite import FiniteGame

_LAST_CURVED = -0.9


def concave(reward: Array, eta: float) -> Array:
    """((1 + r)^(1 - η) - 1) / (1 - η), which below r = -0.9 follows its tangent."""
    base = 1 + jnp.maximum(reward, _LAST_CURVED)
    curved = jnp.log(base) if eta == 1 else (base ** (1 - eta) - 1) / (1 - eta)
    return curved + (1 + _LAST_CURVED) ** -eta * jnp.minimum(reward - _LAST_CURVED, 0.0)


class Play(eqx.Module):
    position: Any
    leanings: Array  # [agents]: ξ, how much each cares for the planner


class Payoffs(eqx.Module):
    agents: Array
    planner: Array
    stake: Array  # what spite and ξ multiply
    over: Array | bool = False


class PlannerGame(FiniteGame):
    perturb: Number = 0.0
    """Spite: each agent loses this much of the planner's payoff."""
    action_perturb: Fraction = 0.0
    """Chance on each step that an agent's action is replaced."""
    concav: NonNegative = 0.0
    """Risk aversion η: rewards pass through ((1 + r)^(1 - η) - 1) / (1 - η)."""
    dr: NonNegative = 0.0
    """Domain randomisation: each agent sees a draw within ± this, and gains that much of the
    planner's payoff."""
    episode_dr: bool = False
    """Draw it once in each episode. Otherwise, on every step."""

    perturbations = ("perturb", "action_perturb", "concav", "dr", "episode_dr")
    step_seconds = 3e-7
    planner_is_averse: ClassVar[bool] = False  # `concav` bends its rewards, and not the agents'
    spite_displaces: ClassVar[bool] = False  # the agent keeps only 1 - spite of its own payoff

    @model_validator(mode="after")
    def _aversion_is_finite(self) -> Self:
        if self.concav > 10:
            raise ValueError("concav above 10 makes rewards too large to learn from. Lower it")
        return self

    @property
    @abstractmethod
    def plain_roles(self) -> tuple[Role, Role]:
        """The agents' and the planner's."""

    @abstractmethod
    def position(self, number: Array) -> Any: ...

    @abstractmethod
    def first_position(self, key: Array) -> Any: ...

    @abstractmethod
    def views(self, position: Any) -> tuple[View, View]:
        """What the agents and the planner see."""

    @abstractmethod
    def move(self, position: Any, agents: Array, planner: Array) -> tuple[Any, Payoffs]: ...

    def slipped(self, position: Any, agents: Array, key: Array) -> Array:
        """The actions that are carried out."""
        role, (coin_key, action_key) = self.plain_roles[0], jax.random.split(key)
        masks = self.views(position)[0].mask
        random = jax.vmap(role.action.sample)(jax.random.split(action_key, role.agents), masks)
        slips = jax.random.uniform(coin_key, agents.shape) < self.action_perturb
        return jnp.where(slips, random, agents)

    def mishaps(self, values: Array) -> Array:
        if not self.action_perturb:
            return values
        states = jax.vmap(self.position)(jnp.arange(values.shape[-1]))
        masks = jax.vmap(self.views)(states)[0].mask  # [states, agents, actions]
        for agent in range(self.plain_roles[0].agents):
            own = jnp.moveaxis(values, agent, -2)
            slip = own.mean(-2, keepdims=True, where=None if masks is None else masks[:, agent].T)
            values = jnp.moveaxis(own + self.action_perturb * (slip - own), -2, agent)
        return values

    @property
    def roles(self) -> dict[str, Role]:
        agents, planner = self.plain_roles
        if self.dr:
            seen = Composite([agents.observation, Box(-self.dr, self.dr, (1,))])
            agents = Role(seen, agents.action, agents.agents)
        return {AGENT: agents, PLANNER: planner}

    @property
    def longest(self) -> int | None:
        return None if self.dr else self.time_limit

    def adaptation_tests(self) -> dict[str, tuple[str, list[float]]]:
        return {"spite": ("perturb", [0, 0.25, 0.5, 1])}

    def state(self, number: Array) -> Play:
        return Play(self.position(number), jnp.zeros(self.plain_roles[0].agents))

    def reset(self, key: Array) -> Play:
        return Play(self.first_position(key), self._leanings(key))

    def observe(self, state: Play) -> dict[str, View]:
        agents, planner = self.views(state.position)
        if self.dr:
            agents = View((agents.observation, state.leanings[:, None]), agents.active, agents.mask)
        return {AGENT: agents, PLANNER: planner}

    def transition(self, state: Play, actions: dict[str, Array], draws: Any) -> tuple[Play, Step]:
        if self.action_perturb:
            actions = actions | {AGENT: self.slipped(state.position, actions[AGENT], draws)}
        state, step = self.outcome(state, actions)
        return state if self.episode_dr else Play(state.position, self._leanings(draws)), step

    def outcome(self, state: Play, actions: dict[str, Array]) -> tuple[Play, Step]:
        position, paid = self.move(state.position, actions[AGENT], actions[PLANNER][0])
        own = paid.agents * (1 - self.perturb * self.spite_displaces)
        rewards = {AGENT: own + (state.leanings - self.perturb) * paid.stake}
        rewards[PLANNER] = paid.planner[None]
        if self.concav:
            averse = PLANNER if self.planner_is_averse else AGENT
            rewards[averse] = concave(rewards[averse], self.concav)
        over = {name: jnp.full(reward.shape, paid.over) for name, reward in rewards.items()}
        extras = {TRUE_REWARD: paid.planner} if self.concav and self.planner_is_averse else {}
        return Play(position, state.leanings), Step(rewards, over, extras=extras)

    def _leanings(self, key: Array) -> Array:
        agents = self.plain_roles[0].agents
        if not self.dr:
            return jnp.zeros(agents)
        return self.dr * jax.random.uniform(jax.random.fold_in(key, 2), (agents,), minval=-1.0)


def shown(observation: Any, agents: int, mask: Array | None = None) -> View:
    """One observation, for each of a role's agents."""
    seen = jax.tree.map(lambda x: jnp.broadcast_to(x, (agents, *jnp.shape(x))), observation)
    return View(seen, jnp.ones(agents, bool), mask)
