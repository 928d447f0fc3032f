"""Small environments whose right answers are known on paper."""

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np

import coterie
from coterie import Box, Composite, Discrete, MultiDiscrete, Role, Step, View


class Probe(coterie.SingleAgentEnv):
    """Shows a cue of ±1, and pays 1 for the action that matches it.

    Half of the episodes terminate after one step, so V = 1. The rest are only truncated, so
    with γ = 0.9, V = 10.
    """

    actions: str = "discrete"
    offset: float = 0.0
    time_limit: int = 5

    @property
    def observation_space(self):
        return Box(shape=(2,))

    @property
    def action_space(self):
        return {"discrete": Discrete(2), "multi": MultiDiscrete((2, 3)), "box": Box(0, 4, (1,))}[
            self.actions
        ]

    def best_action(self, cue):
        up = jnp.int32(cue > 0)
        return {"discrete": up, "multi": jnp.stack([up, 2 - up]), "box": 2.0 + cue * jnp.ones(1)}[
            self.actions
        ]

    def reset(self, key):
        return jax.random.rademacher(key, (2,), jnp.float32)  # the cue, and whether it terminates

    def see(self, state):
        return state + self.offset

    def move(self, state, action, key):
        error = jnp.mean((action - self.best_action(state[0])) ** 2.0)
        return state.at[0].set(jax.random.rademacher(key, (), jnp.float32)), 1 - error, state[1] > 0


class Recall(coterie.SingleAgentEnv):
    """Shows a cue, and three steps later pays for naming it. Action 2 pays most, but is masked."""

    @property
    def observation_space(self):
        return Composite({"cue": Box(-1, 1, (1,)), "time": Discrete(5)})

    @property
    def action_space(self):
        return Discrete(3)

    def reset(self, key):
        return jax.random.rademacher(key, (1,), jnp.float32), jnp.array(0)

    def see(self, state):
        return {"cue": state[0] * (state[1] == 0), "time": state[1]}

    def mask(self, state):
        return jnp.array([True, True, False])

    def move(self, state, action, key):
        cue, time = state
        reward = (time == 3) * (action == (cue[0] > 0)) + 100 * (action == 2)
        return (cue, time + 1), reward, time == 3


class Counter(coterie.SingleAgentEnv):
    """Observes its step count and a random tag, and pays 1. `fragile` tags give NaN on step 2."""

    time_limit: int = 3
    fragile_above: float = 2.0
    short_below: float = -1.0
    pay: float = 1.0

    @property
    def observation_space(self):
        return Box(shape=(2,))

    @property
    def action_space(self):
        return Discrete(2)

    def reset(self, key):
        return jnp.array([0.0, jax.random.uniform(key)])

    def see(self, state):
        return state

    def move(self, state, action, key):
        broken = (state[1] > self.fragile_above) & (state[0] == 1)
        state = jnp.where(broken, jnp.nan, state.at[0].add(1))
        return state, jnp.where(broken, jnp.nan, self.pay), state[1] < self.short_below


class Workshop(coterie.Env):
    """A boss with continuous actions and some workers with discrete ones, for four steps.

    Worker i is paid for action i mod 2, and the boss for action 0.5. The last worker dies after
    two steps, and its slot then holds `garbage`.
    """

    workers: int = 2
    garbage: str = "0"

    @property
    def roles(self):
        return {
            "worker": Role(Box(shape=(2,)), Discrete(2), self.workers),
            "boss": Role(Discrete(5), Box(-1, 1, (1,))),
        }

    def reset(self, key):
        return jnp.array(0)

    def alive(self, time):
        return (jnp.arange(self.workers) < self.workers - 1) | (time < 2)

    def observe(self, time):
        seen = jnp.stack([jnp.arange(self.workers) % 2, jnp.full(self.workers, time / 4)], 1)
        alive = self.alive(time)
        seen = jnp.where(self.alive(time - 1)[:, None], seen, float(self.garbage))
        return {"worker": View(seen, alive), "boss": View(time[None], jnp.array([True]))}

    def transition(self, time, actions, key):
        paid = (actions["worker"] == jnp.arange(self.workers) % 2) * 1.0 * self.alive(time)
        over = time == 3
        return time + 1, Step(
            reward={"worker": paid, "boss": -((actions["boss"][:, 0] - 0.5) ** 2)},
            terminated={"worker": ~self.alive(time + 1) | over, "boss": over[None]},
        )


class GymCounter(gymnasium.Env):
    """`Counter` in Gymnasium, with actions from 5. It raises on step `raises_at` of its life."""

    def __init__(self, raises_at=None):
        self.observation_space = gymnasium.spaces.Box(0, 3, (2,))
        self.action_space = gymnasium.spaces.Discrete(2, start=5)
        self.raises_at, self.age = raises_at, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = np.array([0, self.np_random.random()], np.float32)
        return self.state.copy(), {}

    def step(self, action):
        assert action in (5, 6)
        assert self.state[0] < 3, "stepped past the end"
        self.age += 1
        if self.age == self.raises_at:
            raise ValueError("the motor is on fire")
        self.state[0] += 1
        return self.state.copy(), 1.0, False, self.state[0] == 3, {}


def always_seven(observation, key):
    return 7
