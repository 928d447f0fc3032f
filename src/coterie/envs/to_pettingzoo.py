"""A Coterie environment as a parallel PettingZoo environment."""

from typing import Any

import numpy as np
import pettingzoo

from coterie.core.env import Env
from coterie.envs.gymnasium_spaces import their_space
from coterie.envs.stepper import Stepper


class AsPettingZoo(pettingzoo.ParallelEnv):
    """Agents are named `ROLE_NUMBER`. The action of one that waits for its turn is ignored."""

    def __init__(self, env: Env, render_mode: str | None = None) -> None:
        self._world, self.render_mode = Stepper(env, render_mode), render_mode
        self.metadata = self._world.metadata | {"name": type(env).__name__}
        roles = env.roles
        self._places = {
            f"{name}_{index}": (name, index)
            for name in roles
            for index in range(roles[name].agents)
        }
        self.possible_agents = list(self._places)
        self.agents: list[str] = []
        played = {agent: roles[name] for agent, (name, _) in self._places.items()}
        self.observation_spaces = {agent: their_space(x.observation) for agent, x in played.items()}
        self.action_spaces = {agent: their_space(role.action) for agent, role in played.items()}
        self._generator = np.random.default_rng()

    def observation_space(self, agent: str) -> Any:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> Any:
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[Any, Any]:
        if seed is not None:
            self._generator = np.random.default_rng(seed)
        self._world.reset(self._generator)
        self.agents = list(self.possible_agents)
        return self._each(self._world.observation), self._each(self._world.info)

    def step(self, actions: dict[str, Any]) -> tuple[Any, Any, Any, Any, Any]:
        world = self._world
        world.step({self._places[agent]: x for agent, x in actions.items() if agent in self.agents})
        observations, outcomes, infos = map(
            self._each, (world.observation, world.outcome, world.info)
        )
        rewards, terminations, truncations = (
            {agent: outcome[part] for agent, outcome in outcomes.items()} for part in range(3)
        )
        self.agents = [agent for agent, outcome in outcomes.items() if not any(outcome[1:])]
        return observations, rewards, terminations, truncations, infos

    def render(self) -> Any:
        return self._world.render() if self.render_mode else None

    def _each(self, read: Any) -> dict[str, Any]:
        return {agent: read(self._places[agent]) for agent in self.agents}
