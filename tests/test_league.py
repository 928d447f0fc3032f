"""The league, ratings and exploitability, against known answers."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from coterie import UserError
from coterie.analysis.exploitability import exploitability, mixture
from coterie.analysis.intervals import wilson
from coterie.analysis.ratings import bradley_terry
from coterie.core import trees
from coterie.core.clock import Clock
from coterie.core.devices import seed_key
from coterie.envs.tabular import Inspection, RockPaperScissors
from coterie.methods.selfplay.curriculum import Curriculum
from coterie.methods.selfplay.league import League, Pick, snapshot_interval
from coterie.methods.selfplay.options import LeagueOptions
from coterie.methods.selfplay.tables import Tables

join = jax.jit(League.joined)


def league_after(rounds, size, lineages=1):
    """Each snapshot is just the number of its round."""
    league = League.empty(jnp.zeros(lineages), lineages, size)
    for now, interval in enumerate(snapshot_interval(np.arange(rounds + 1), size)):
        league = join(league, jnp.full(lineages, now * 1.0), now, interval)
    return league


@given(st.integers(0, 300), st.sampled_from([2, 7]))
def test_a_bounded_league_stands_for_every_round_once(rounds, size):
    league = league_after(rounds, size)
    spans, taken = np.array(league.spans()), np.array(league.rounds)
    assert len(taken) == size + 1 and spans.sum() == rounds + 1 and 0 in taken
    assert spans.max() <= max(1, 2 * rounds / size)
    np.testing.assert_array_equal(league.snapshots[0][taken >= 0], taken[taken >= 0])


@pytest.mark.parametrize(("delta", "first"), [(0, 0), (0.5, 50), (1, 100)])
def test_opponents_come_evenly_from_the_window_and_the_lineages(delta, first):
    pick = league_after(100, 128, lineages=2).drawn(20_000, LeagueOptions(delta=delta), seed_key(0))
    assert set(pick.round.ravel().tolist()) == set(range(first, 101))
    assert pick.round.mean() == pytest.approx((first + 100) / 2, abs=0.5)
    np.testing.assert_allclose(pick.lineage.mean(1), 0.5, atol=0.02)


@pytest.mark.parametrize(
    ("rule", "chances"), [("hard", (0.7111, 0.2778, 0.0111)), ("even", (0.32, 0.50, 0.18))]
)
def test_prioritised_chances(rule, chances):
    met = Pick(
        jnp.zeros((1, 3), int),
        jnp.array([[0, 1, 4]]),
        jnp.array([[0, 1, 2]]),
        jnp.bool(0),
        jnp.bool(0),
    )
    league = league_after(2, 4).recorded(met, jnp.array([[1.0, 4, 8]]), jnp.full((1, 3), 8.0))
    found = league.chances(LeagueOptions(opponents=rule))[0, 0]
    np.testing.assert_allclose(found[met.place[0]], chances, atol=1e-4)


def test_limp_and_wild_guests_come_as_often_as_asked_and_go_on_no_record():
    league = league_after(3, 4)
    pick = league.drawn(4000, LeagueOptions(limp=0.25, wild=0.5), seed_key(0))
    bouts = league.recorded(pick, jnp.ones((1, 4000)), jnp.ones((1, 4000))).bouts.sum()
    assert bouts == (~pick.limp & ~pick.wild).sum() == pytest.approx(1500, abs=100)


def test_results_against_an_opponent_that_left_are_not_its_successor_s():
    league, zero, one = league_after(9, 4), jnp.zeros((1, 1), int), jnp.ones((1, 1))
    assert league.rounds[1] != 1
    assert (
        league.recorded(Pick(zero, zero + 1, zero + 1, zero > 0, zero > 0), one, one).bouts.sum()
        == 0
    )


@given(st.integers(1, 64), st.floats(0, 1), st.integers(1, 16))
def test_tables_divide_the_environments_or_say_how_to(envs, latest, tables):
    try:
        plan = Tables.of(LeagueOptions(latest=latest, tables=tables), envs)
    except UserError as error:
        assert "learner.envs" in str(error)
        return
    assert envs % plan.count == 0 and plan.count <= tables
    assert (plan.live > 0, plan.guests > 0) == (latest > 0, latest < 1)
    assert len(plan.learning((0, 1))[0]) == 2 * plan.live + 2 * plan.guests


def test_the_curriculum_is_half_way_at_half_its_share():
    clock = Clock(np.arange(3), 1, np.array([0, 0.1, 0.9]))
    schedule = Curriculum.at(clock, LeagueOptions(anneal=0.2, widen=0.4))
    np.testing.assert_allclose([schedule.alpha, schedule.stage], [[1, 0.5, 0], [0, 0.25, 1]])
    assert trees.take(schedule, 1).reward({"dense": 4.0, "sparse": -1000.0}) == -498


def test_ratings():
    def elo(score, **options):
        return bradley_terry(np.array(score, float), 100 * (1 - np.eye(len(score))), **options)

    assert elo([[0, 25], [75, 0]], prior=0)[0] == pytest.approx([0, 190.85], abs=0.01)
    assert elo([[0, 90, 10], [10, 0, 90], [90, 10, 0]])[0] == pytest.approx([0, 0, 0], abs=1e-6)
    assert 1000 < elo([[0, 0], [100, 0]])[0][1] < 1500
    ratings, advantage = elo([[0, 75], [75, 0]], prior=0, seat_term=True)
    assert (*ratings, advantage) == pytest.approx([0, 0, 190.85], abs=0.01)


def test_wilson_intervals():
    assert wilson(8, 10) == pytest.approx((0.4902, 0.9433), abs=1e-4)
    assert wilson(0, 20) == pytest.approx((0, 0.1611), abs=1e-4)
    assert wilson(0, 0) == (0, 1)


def test_exploitability_is_zero_only_at_the_known_equilibria():
    even, rock = np.full((1, 3), 1 / 3), np.array([[1.0, 0, 0]])
    assert exploitability(RockPaperScissors(), even, even) == pytest.approx(0)
    assert exploitability(RockPaperScissors(), rock, rock) == 1
    tables, acts = Inspection(days=4).tables, 1 / np.arange(4, 0, -1)
    solution = np.stack([1 - acts, acts], 1)
    assert exploitability(Inspection(days=4), solution, solution) == pytest.approx(0)
    assert exploitability(Inspection(days=4), solution, np.full((4, 2), 0.5)) == pytest.approx(
        3 / 16
    )
    each_day = np.eye(2)[np.eye(4, dtype=int)]
    np.testing.assert_allclose(mixture(tables[1], each_day, np.ones(4)), solution, atol=1e-9)
