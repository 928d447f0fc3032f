"""Small games for two or more, ours and PettingZoo's, whose answers are known."""

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pettingzoo

import coterie
from coterie import Box, Role, Step, View


class Echo(coterie.Env):
    """Bouts of 1 to 7 steps. Seat 1 wins; `sparse` pays only if the opponent's action changed.

    An observation is the seat and the stage. The state keeps each seat's first action.
    """

    @property
    def roles(self):
        return {"player": Role(Box(shape=(2,)), Box(-1e4, 1e4, (1,)), 2)}

    def reset(self, key):
        left = jax.random.randint(key, (), 1, 8)
        return {"left": left, "first": jnp.zeros(2), "new": jnp.bool(1), "stage": jnp.ones(())}

    def restart(self, state, ended, key):
        return self.staged(super().restart(state, ended, key), state["stage"])

    def staged(self, state, stage):
        return state | {"stage": stage}

    def observe(self, state):
        seen = jnp.stack([jnp.arange(2.0), jnp.full(2, state["stage"])], 1)
        return {"player": View(seen, jnp.ones(2, bool))}

    def transition(self, state, actions, key):
        now = actions["player"][:, 0]
        first = jnp.where(state["new"], now, state["first"])
        state = state | {"left": state["left"] - 1, "first": first, "new": jnp.bool(0)}
        dense, changed = jnp.array([1.0, 2.0]), (jnp.abs(now - first) > 0.5)[::-1] * 1.0
        over = {"player": jnp.full(2, state["left"] == 0)}
        return state, Step({"player": dense}, over, extras={"dense": dense, "sparse": changed})


class Nim(pettingzoo.AECEnv):
    """Take 1 to 3 of six sticks; whoever takes the last is paid, and the other is `crowned`."""

    metadata = {"name": "nim"}  # noqa: RUF012
    possible_agents = ("player_0", "player_1")

    def observation_space(self, agent):
        sticks, mask = gymnasium.spaces.Discrete(7), gymnasium.spaces.MultiBinary(3)
        return gymnasium.spaces.Dict({"observation": sticks, "action_mask": mask})

    def action_space(self, agent):
        return gymnasium.spaces.Discrete(3, start=1)

    def reset(self, seed=None, options=None):
        self.agents, self.sticks, self.agent_selection = list(self.possible_agents), 6, "player_0"
        self.rewards, self._cumulative_rewards, self.terminations, self.truncations = (
            dict.fromkeys(self.agents, 0) for _ in range(4)
        )
        self.infos = {agent: {} for agent in self.agents}

    def observe(self, agent):
        return {"observation": self.sticks, "action_mask": np.arange(1, 4) <= self.sticks}

    def step(self, action):
        assert 1 <= action <= self.sticks
        mover, self.sticks = self.agent_selection, self.sticks - action
        (self.agent_selection,) = set(self.agents) - {mover}
        if not self.sticks:
            self.rewards = {mover: 1, self.agent_selection: -1}
            self.terminations = dict.fromkeys(self.agents, True)
            self.infos[self.agent_selection]["crowned"] = True


class Shoal(pettingzoo.ParallelEnv):
    """Fish i is paid for action i mod 2 and dies after i + 1 steps. The shark is cut off at 4."""

    metadata = {"name": "shoal"}  # noqa: RUF012
    possible_agents = ("fish_0", "shark", "fish_1", "fish_2")

    def observation_space(self, agent):
        if agent == "shark":
            return gymnasium.spaces.Box(0, 255, (12, 14, 3), np.uint8)
        return gymnasium.spaces.Discrete(2)

    def action_space(self, agent):
        return gymnasium.spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.agents, self.time = list(self.possible_agents), 0
        return self.seen(), {agent: {} for agent in self.agents}

    def seen(self):
        picture = np.full((12, 14, 3), self.time, np.uint8)
        return {a: picture if a == "shark" else int(a[-1]) % 2 for a in self.agents}

    def step(self, actions):
        assert list(actions) == self.agents
        self.time += 1
        seen = self.seen()
        rewards = {a: float(a == "shark" or actions[a] == seen[a]) for a in self.agents}
        dead = {a: a == f"fish_{self.time - 1}" for a in self.agents}
        cut = dict.fromkeys(self.agents, self.time == 4)
        self.agents = [a for a in self.agents if not (dead[a] or cut[a])]
        return seen, rewards, dead, cut, {agent: {} for agent in seen}


parallel_env = Shoal
