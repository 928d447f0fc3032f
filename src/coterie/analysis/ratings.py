"""Bradley-Terry ratings from a table of results."""

import numpy as np

ELO_PER_LOGIT = 400 / np.log(10)


def bradley_terry(
    score: np.ndarray, bouts: np.ndarray, *, prior: float = 0.1, seat_term: bool = False
) -> tuple[np.ndarray, float]:
    """Elo ratings with the first player at 0, and the advantage of seat 0 in Elo.

    In `bouts[i, j]` bouts with i in seat 0 and j in seat 1, i scored `score[i, j]`: its wins and
    half the draws. The model is P(i wins) = σ(s_i - s_j + h), fitted by Newton's method. Each
    pairing gets `prior` further drawn bouts, which keep a clean sweep finite.
    """
    first, second = np.nonzero(bouts)
    players = np.eye(len(bouts))
    design = np.column_stack([players[first] - players[second], np.full(len(first), seat_term)])
    won, played = score[first, second] + prior / 2, bouts[first, second] + prior
    strengths = np.zeros(design.shape[1])
    for _ in range(100):
        chance = 1 / (1 + np.exp(-design @ strengths))
        curvature = design.T * (played * chance * (1 - chance)) @ design
        step = np.linalg.lstsq(curvature, design.T @ (won - played * chance), rcond=1e-12)[0]
        strengths += step / max(1.0, np.abs(step).max())  # a full step can overshoot
    elo = strengths * ELO_PER_LOGIT
    return elo[:-1] - elo[0], float(elo[-1])
