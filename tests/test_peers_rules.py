"""The arithmetic of advice, against values worked out by hand."""

import collections

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from coterie.core.devices import seed_key
from coterie.methods.peers import choice, ratings
from coterie.methods.peers.epochs import Epochs


def odds(signals, rule="softmax", temperature=1.0, epsilon=0.0, asker=0):
    score = choice.scores([jnp.float32(signal) for signal in signals], 3)
    return choice.probabilities(
        score, rule, asker=asker, temperature=jnp.float32(temperature), epsilon=epsilon
    )


def test_three_signals_add_after_scaling():
    signals = [(1, 2, 4), (200, 100, 200), (200, 200, 200)]
    assert choice.scores(jnp.float32(signals), 3).tolist() == [2.25, 2, 3]
    np.testing.assert_allclose(odds(signals), [0.2567, 0.1999, 0.5434], atol=1e-4)
    np.testing.assert_allclose(odds(signals, temperature=0.5), [0.1643, 0.0996, 0.7361], atol=1e-4)


def test_negative_signals_keep_their_order():
    assert odds([(-100, -101, -102)], "greedy").tolist() == [1, 0, 0]
    np.testing.assert_allclose(odds([(-100, -101, -102)]), [0.3366, 0.3333, 0.3301], atol=1e-4)


@pytest.mark.parametrize("rule", ["softmax", "greedy", "uniform"])
@pytest.mark.parametrize("signals", [[], [(0, 0, 0)]])
def test_no_signal_means_a_uniform_choice(rule, signals):
    np.testing.assert_allclose(odds(signals, rule), 1 / 3)


@pytest.mark.parametrize("temperature", [0, 1e-30])
def test_a_cold_softmax_is_greedy_with_random_ties(temperature):
    assert odds([(5, 1, 5)], temperature=temperature).tolist() == [0.5, 0, 0.5]


def test_epsilon_and_others_only():
    np.testing.assert_allclose(odds([(1, 2, 4)], "greedy", epsilon=0.3), [0.1, 0.1, 0.8], atol=1e-6)
    assert odds([(1, 9, 4)], "others", asker=1).tolist() == [0.5, 0, 0.5]


@pytest.mark.parametrize(
    ("advantage", "terminated", "expected"),
    [(False, False, 199.8109), (True, False, 199.8019), (False, True, 199.801)],
)
def test_one_rating_update(advantage, terminated, expected):
    record = ratings.Advised(None, jnp.ones(1), None, jnp.array([terminated]), jnp.array([1]))
    z = ratings.target(record, 9.0, 10.0, gamma=0.99, advantage=advantage)
    credit = ratings.credit(z, record.adviser, jnp.array([True]), 3)
    np.testing.assert_allclose(
        ratings.rated(jnp.full(3, 200.0), credit, 0.001), [200, expected, 200], atol=2e-5, rtol=0
    )


def test_an_advisers_records_are_averaged():
    credit = ratings.credit(
        jnp.array([1.0, 3, 8, 99]), jnp.array([0, 0, 2, 1]), jnp.arange(4) < 3, 3
    )
    assert ratings.rated(jnp.zeros(3), credit, 0.5).tolist() == [1, 0, 4]


def test_records_are_drawn_uniformly_without_replacement():
    draws = jax.vmap(lambda key: ratings.distinct(3, 4, key))(jax.random.split(seed_key(0), 24_000))
    counts = collections.Counter(map(tuple, draws.tolist()))
    assert all(len(set(draw)) == 3 and max(draw) < 4 for draw in counts)
    assert len(counts) == 24
    assert all(abs(count - 1000) < 130 for count in counts.values())
    assert sorted(ratings.distinct(10, 4, seed_key(0))[:4].tolist()) == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("ratio", "budget", "pattern"),
    [
        (0, None, "PPPPPPPP"),
        (1, None, "PSPSPSPS"),
        (3, None, "PSPPPSPP"),
        (0.5, None, "SPSSPSSP"),
        (0.333333, None, "SPSSSPSS"),
        (0, 3, "PPPSSSSS"),
        (1, 2, "PSPSSSSS"),
    ],
)
def test_the_pattern_of_peer_and_solo_epochs(ratio, budget, pattern):
    assert (
        "".join("SP"[int(peer)] for peer in Epochs(1, ratio, budget).is_peer(np.arange(8)))
        == pattern
    )


@given(st.floats(0.01, 50))
def test_any_ratio_stays_within_one_epoch_of_its_share(ratio):
    epochs = Epochs(7, ratio, None)
    peer = epochs.is_peer(np.arange(200))
    assert np.abs(peer.cumsum() - np.arange(1, 201) * ratio / (1 + ratio)).max() <= 1.01
    assert (
        epochs.peer_steps_before(np.arange(1, 1400)).tolist()
        == peer.repeat(7).cumsum()[:-1].tolist()
    )
