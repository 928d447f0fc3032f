"""The arithmetic of diverse skills and of their archive."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from coterie.analysis import archive
from coterie.core.layout import Split
from coterie.learners.descent import descend, zero_moments
from coterie.methods.diverse import objective
from coterie.methods.diverse.averages import Averages
from coterie.runs.adaptation import choice

MEANS = np.array([[0, 0], [1, 0], [1, 2]], np.float32)


@pytest.mark.parametrize(
    ("form", "expected"),
    [("repulsive", [0.25, 0.25]), ("unit", [0.25, 0.125]), ("van_der_waals", [0, -0.875])],
)
def test_diversity_rewards_by_hand(form, expected):
    offsets, distances = objective.neighbours(MEANS)
    assert offsets.tolist() == (MEANS - MEANS[[1, 0, 1]]).tolist()
    rewards = objective.direction(form, offsets, distances, 1.0) @ np.array([0.5, 0.25])
    np.testing.assert_allclose(rewards[1:], expected, atol=1e-6)
    for alike in (np.ones((3, 2)), np.ones((1, 2))):
        assert not objective.direction(form, *objective.neighbours(alike), 1.0).any()


def test_a_skill_below_the_bar_gains_weight_on_the_task():
    values, logits = jnp.array([1, 0.95, 0.8]), jnp.zeros(3)
    gradient = jax.grad(objective.multiplier_loss)(logits, values, 0.9)
    np.testing.assert_allclose(gradient, [0, 0.0125, -0.025], atol=1e-7)

    def loss(logits):
        return objective.multiplier_loss(logits, values, 0.9), {}

    moved = descend(loss, logits, zero_moments(logits), rate=1e-3, rows=Split(1))[0]
    np.testing.assert_allclose(moved, [0, -0.001, 0.001], atol=1e-7)
    assert objective.task_weights(jnp.array([-9.0, 0.0])).tolist() == [1, 0.5]
    assert objective.bar(-10, 0.9) == pytest.approx(-11)


@given(st.floats(0.01, 1e4), st.sampled_from([-1, 1]), st.floats(0.01, 1))
def test_the_bar_is_never_above_the_best_and_lies_at_the_ratio(size, sign, share):
    bar = objective.bar(sign * size, share)
    assert bar <= sign * size
    assert objective.ratio(bar, sign * size) == pytest.approx(share, abs=1e-6)


def test_averages_follow_fresh_steps_and_see_a_fall():
    averages, steps = Averages.zero(1), jnp.array([[5.0, 1.0], [1e9, 1e9]])
    usable = jnp.array([True, False])
    for _ in range(3):
        averages = averages.updated(steps, usable, jnp.zeros(2), (0.9, 0.99))
    assert averages.value(1000) == pytest.approx(5 * (1 - 0.9**3))
    assert averages.features[0] == pytest.approx(1 - 0.99**3)
    fallen = averages.updated(steps, usable & False, jnp.array([20, 0]), (0.9, 0.99))
    assert fallen.value(1000) == pytest.approx(averages.value(1000) * 20 / 1000)


def evaluation(step, cells, returns):
    descriptors = [[cell] for cell in cells]
    return {
        "step": step,
        "eval/cells": cells,
        "eval/returns": returns,
        "eval/descriptors": descriptors,
    }


def test_only_a_strictly_better_policy_takes_a_cell():
    history = [
        evaluation(1, [7, 7, 9, None], [2, 3, 5, None]),
        {"step": 2},
        evaluation(3, [7, 9], [3, 4]),
    ]
    held = archive.elites(history)
    assert {cell: (x.step, x.member) for cell, x in held.items()} == {7: (1, 1), 9: (1, 2)}
    assert archive.archive_scores(held, 1024) == pytest.approx(
        {"coverage": 0.1953, "qd_score": 8, "max_fitness": 5, "mean_fitness": 4}, abs=1e-4
    )


@pytest.mark.parametrize("more_axes", [0, 6])
def test_cells_tile_the_bounds_of_each_axis(more_axes):
    bounds = np.array([[0, 1], [-50, 50], *[[0, 1]] * more_axes], float)
    centres = archive.centroids(bounds, 4, 4000)
    assert ((centres > bounds[:, 0]) & (centres < bounds[:, 1])).all()
    assert archive.cells_of(centres, centres).tolist() == [0, 1, 2, 3]
    if not more_axes:
        np.testing.assert_allclose(abs(centres - [0.5, 0]), [[0.25, 25]] * 4, rtol=0.1)
        assert archive.cells_of(np.array([[0, 1e3]]), centres) == centres[:, 1].argmax()


def test_a_skill_is_chosen_on_some_episodes_and_scored_on_the_others():
    lucky = choice([[5, 5, 5, 5], [9, 9, 1, 1], [None, 8, 8, 8]])
    assert (lucky["chosen_skill"], lucky["chosen_return"], lucky["skill_0_return"]) == (1, 1, 5)
