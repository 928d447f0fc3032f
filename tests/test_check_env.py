import gymnasium
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import TESTS
from worlds import Counter, GymCounter, Recall, Workshop

import coterie
from coterie.envs import ENVS


def broken(**methods):
    return type("Broken", (Counter,), {"__module__": __name__, **methods})


class Unseeded(GymCounter):
    def reset(self, *, seed=None, options=None):
        return super().reset(seed=int(np.random.default_rng().integers(2**31)))


class Turns(Workshop):
    def alive(self, time):
        return jnp.arange(self.workers) == time % 2


class WrongShape(GymCounter):
    def reset(self, *, seed=None, options=None):
        return np.zeros(3, np.float32), {}


@pytest.mark.parametrize(
    "env",
    [
        *(name for name in ENVS.paths if name not in ("mjcf", "payoffs")),
        {"name": "mjcf", "file": TESTS.parent / "examples/diverse/crawler.xml"},
        {"name": "payoffs", "file": TESTS.parent / "examples/robust/contract.yaml"},
        Recall,
        Workshop(workers=3),
        "worlds:GymCounter",
        GymCounter(),
        "gymnasium:Blackjack-v1",
        "gymnasium:Taxi-v4",
    ],
    ids=lambda env: env if isinstance(env, str) else None,
)
def test_sound_environments_pass(env):
    assert coterie.check_env(env) is None


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (broken(see=lambda self, s: s[:1]), r"observation is float32 of shape \(1,\).*\(2,\)"),
        (broken(see=lambda self, s: s.astype(int)), "observation is int32"),
        (broken(see=lambda self, s: {"x": s}), "observation has the parts"),
        (broken(see=lambda self, s: s if s[0] > 0 else -s), "observe branches on an array"),
        (broken(move=lambda self, s, a, k: (s, s, False)), "reward is float32 of shape"),
        (broken(move=lambda self, s, a, k: (s, 0.0, 1.0)), "terminated is float32"),
        (
            broken(move=lambda self, s, a, k: (s.astype(int), 0.0, False)),
            "the state after a step is int32",
        ),
        (broken(move=lambda self, s, a, k: 1 / 0), "step raised ZeroDivisionError"),
        (broken(move=lambda self, s, a, k: (s, jnp.inf, False)), "reward is not always finite"),
        (broken(mask=lambda self, s: jnp.ones(3, bool)), "mask is bool of shape"),
        (broken(mask=lambda self, s: jnp.zeros(2, bool)), "mask sometimes allows no action"),
        (
            broken(observation_space=property(lambda self: coterie.Box(0, 1, (2,)))),
            "observation reached 2",
        ),
        (
            broken(action_space=property(lambda self: gymnasium.spaces.Discrete(2))),
            "must be coterie.Box",
        ),
        (Counter(fragile_above=0), "observation is not always finite"),
        (coterie.SingleAgentEnv, "must also define action_space, move"),
        (Unseeded, "the same seed gave different episodes"),
        (WrongShape, "observation_space says"),
        (
            lambda: GymCounter(raises_at=7),
            "raised ValueError: the motor is on fire .*worlds.py, line",
        ),
        (
            broken(
                reset=lambda self, k: (jnp.zeros(2),),
                see=lambda self, s: s[0],
                move=lambda self, s, a, k: (list(s), 0.0, False),
            ),
            "the state after a step has the parts",
        ),
        (Turns, "Set turn_based = True"),
        (7, "Pass a name, an environment"),
    ],
)
def test_a_broken_environment_is_told_which_field(env, message):
    with pytest.raises(coterie.UserError, match=message):
        coterie.check_env(env)
