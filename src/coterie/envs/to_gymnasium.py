"""A Coterie environment for one agent, as a Gymnasium environment."""

from typing import Any

import gymnasium

from coterie.core.env import Env
from coterie.envs.gymnasium_spaces import their_space
from coterie.envs.stepper import Stepper


class AsGymnasium(gymnasium.Env):
    def __init__(self, env: Env, render_mode: str | None = None) -> None:
        self._world, self.render_mode = Stepper(env, render_mode), render_mode
        ((name, role),) = env.roles.items()
        self._place, self.metadata = (name, 0), self._world.metadata
        self.observation_space = their_space(role.observation)
        self.action_space = their_space(role.action)
        self._owed = 0.0

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        over = True
        while over:  # a bout may end before this agent's first turn
            self._world.reset(self.np_random)
            self._owed, *ends = self._wait(0.0, False, False)
            over = any(ends)
        return self._world.observation(self._place), self._world.info(self._place)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        world, place = self._world, self._place
        world.step({place: action})
        reward, terminated, truncated = self._wait(*world.outcome(place))
        reward, self._owed = reward + self._owed, 0.0
        return world.observation(place), reward, terminated, truncated, world.info(place)

    def render(self) -> Any:
        return self._world.render() if self.render_mode else None

    def _wait(self, reward: float, terminated: bool, truncated: bool) -> tuple[float, bool, bool]:
        """Play on until it is this agent's turn."""
        while not (terminated or truncated or self._world.views[self._place[0]].active[0]):
            self._world.step({})
            more, terminated, truncated = self._world.outcome(self._place)
            reward += more
        return reward, terminated, truncated
