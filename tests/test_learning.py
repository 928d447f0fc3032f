"""Long checks that agents really learn. Run them with `make test-learning`."""

import numpy as np
import pytest
from helpers import train

pytestmark = pytest.mark.learning


def finals(preset, key, *overrides):
    return np.array(
        [
            result[key]
            for result in train(preset, *overrides, out=preset.replace("=", "-")).summary["final"]
        ]
    )


def test_an_expert_helps_peers_and_peers_beat_a_lone_agent():
    scores = [
        finals(preset, "average_reward", "seeds=12").mean()
        for preset in ("solo-room", "peers-room", "peers-room-expert")
    ]
    assert scores == sorted(scores)
    assert (finals("peers-room-expert", "agent_values", "seeds=12").argmax(1) == 2).all()
    assert (finals("peers-room-expert", "follow_share", "seeds=12")[:, 2] > 0.45).all()


def test_the_adversary_is_found_out():
    assert (finals("peers-room-adversary", "agent_values", "seeds=12").argmin(1) == 2).all()
    assert (finals("peers-room-adversary", "follow_share", "seeds=12")[:, 2] < 0.15).all()


@pytest.mark.parametrize("env", ["cartpole", "gymnasium:CartPole-v1"])
def test_ppo_balances_the_pole(env):
    assert np.median(finals(f"env={env}", "return", "steps=200_000", "seeds=3")) > 450


@pytest.mark.parametrize(
    "learner",
    ["{name: sac}", "{name: sac, gsde: true, train_freq: 8, gradient_steps: 8}", "{name: td3}"],
)
def test_the_pendulum_swings_up(learner):
    settings = (
        f"learner={learner}",
        "learner.hidden=64,64",
        "learner.learning_rate=1e-3",
        "steps=25_000",
        "seeds=4",
    )
    assert np.median(finals("env=pendulum", "return", *settings)) > -250


def test_the_cheetah_runs():
    assert finals("sac-halfcheetah", "return")[0] > 5000
