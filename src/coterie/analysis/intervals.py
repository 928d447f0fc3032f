"""95% intervals: percentile bootstrap over seeds (Agarwal et al., 2021), Wilson's for shares."""

from collections.abc import Callable
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike

_RESAMPLES = 2000
_CONFIDENCE = 95


@dataclass(frozen=True)
class Estimate:
    """A value and its 95% interval. One seed gives no interval, so its ends are NaN."""

    value: np.ndarray
    low: np.ndarray
    high: np.ndarray


def mean_weights(count: int) -> np.ndarray:
    return np.full(count, 1 / count)


def interquartile_weights(count: int) -> np.ndarray:
    """For sorted values: the share of each that lies in the middle half."""
    return 2 * np.diff(np.clip(np.arange(count + 1) / count, 0.25, 0.75))


Statistic = Callable[[int], np.ndarray]


def estimate(scores: ArrayLike, statistic: Statistic = interquartile_weights) -> Estimate:
    """Of `[seeds]` scores."""
    return _with_interval(*_resample(scores, statistic, np.random.default_rng(0)))


def difference(first: ArrayLike, second: ArrayLike) -> Estimate:
    """The first interquartile mean less the second, resampling the two independently."""
    generator = np.random.default_rng(0)
    (a, draws_a), (b, draws_b) = (
        _resample(scores, interquartile_weights, generator) for scores in (first, second)
    )
    return _with_interval(a - b, draws_a - draws_b)


def mean_curve(curves: np.ndarray) -> Estimate:
    """The mean of `[seeds, points]` at each point, leaving out NaN."""
    seeds, known = len(curves), np.isfinite(curves)
    counts = np.random.default_rng(0).multinomial(seeds, mean_weights(seeds), _RESAMPLES // 4)
    counts = np.vstack([np.ones(seeds), counts])
    with np.errstate(invalid="ignore"):
        means = (counts @ np.where(known, curves, 0.0)) / (counts @ known)
    draws = np.where(np.isnan(means[1:]), means[0], means[1:])
    return _with_interval(means[0], np.where(known.sum(0) > 1, draws, np.nan))


def wilson(count: int, total: int) -> tuple[float, float]:
    """The interval of a share, from `count` of `total` independent trials."""
    if not total:
        return 0.0, 1.0
    z = NormalDist().inv_cdf(0.5 + _CONFIDENCE / 200)
    reach = z * (count * (total - count) / total + z**2 / 4) ** 0.5
    low, high = ((count + z**2 / 2 + sign * reach) / (total + z**2) for sign in (-1, 1))
    return low if count else 0.0, high if count < total else 1.0


def paired_p_value(differences: np.ndarray) -> float:
    """Of a two-sided paired t-test. 1 where it is undefined, as for two identical policies."""
    from scipy.special import stdtr  # slow to import

    count = len(differences)
    if count < 2 or not differences.any():
        return 1.0
    with np.errstate(divide="ignore"):
        t = np.abs(differences.mean()) / differences.std(ddof=1) * count**0.5
    return float(2 * stdtr(count - 1, -t))


def _resample(
    scores: ArrayLike, statistic: Statistic, generator: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    values = np.asarray(scores, float)
    weights = statistic(len(values))
    draws = np.sort(generator.choice(values, (_RESAMPLES, len(values)))) @ weights
    return np.sort(values) @ weights, draws if len(values) > 1 else draws * np.nan


def _with_interval(value: np.ndarray, draws: np.ndarray) -> Estimate:
    tail = (100 - _CONFIDENCE) / 2
    return Estimate(value, *np.percentile(draws, [tail, 100 - tail], axis=0))
