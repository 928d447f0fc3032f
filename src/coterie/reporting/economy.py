"""Tax regimes side by side, from each run's last evaluation."""

from collections.abc import Mapping, Sequence

import numpy as np

from coterie.analysis.history import Row
from coterie.analysis.pictures import Clouds, Curve, Curves, Picture
from coterie.envs.economy.env import Economy
from coterie.reporting.comparison import last_evaluations, metric_curves
from coterie.runs.saved import Run

_OCCUPANCY = "PeriodicTax/bracket_occupancy/"
_RARE = 0.005  # of incomes; a planner's rate for so few means nothing
_BY_SKILL = {
    "building_income": ("Income from building", "coin"),
    "trading_income": ("Income from trade", "coin, sales less purchases"),
    "net_tax": ("Tax, less the share returned", "coin"),
    "collected": ("Units collected", "stone and wood"),
    "sold": ("Units sold", "stone and wood"),
    "bought": ("Units bought", "stone and wood"),
    "wealth": ("Final wealth", "coin"),
    "utility": ("Final utility", "utility"),
}

Regimes = Mapping[str, Sequence[Row]]  # by run, a result for each seed


def regime_pictures(runs: dict[str, Run]) -> list[Picture]:
    if not (regimes := _regimes(runs)):
        return []
    outcomes = {
        label: _stacked(results, "social/productivity", "social/equality")
        for label, results in regimes.items()
    }
    return [
        _schedules(regimes),
        Clouds("Equality against productivity", "productivity", "equality", outcomes),
        *metric_curves(runs, ["eval/social/productivity", "eval/social/equality"]),
    ]


def worker_pictures(runs: dict[str, Run]) -> list[Picture]:
    def by_pay(label: str, results: Sequence[Row], name: str) -> Curve:
        pay, values = _stacked(results, "by_skill/pay", f"by_skill/{name}").swapaxes(0, 1)
        return Curve(label, pay.mean(0), values)

    regimes = _regimes(runs).items()
    return [
        Curves(*words, [by_pay(*x, name) for x in regimes], along="pay for a house", marked=True)
        for name, words in (_BY_SKILL.items() if regimes else ())
    ]


def different_worlds(runs: dict[str, Run]) -> list[str]:
    """A warning for each economy that differs from the first in more than its taxes."""
    worlds = {label: runs[label].config.env for label in _regimes(runs)}
    own = {*Economy.may_differ, *Economy.perturbations} - {"isoelastic_eta"}
    first, notes = next(iter(worlds), ""), []
    for label, world in worlds.items():
        if keys := [
            k for k in world if k not in own and world[k] != worlds[first].get(k, world[k])
        ]:
            notes.append(f"{label} is not the world of {first}: they differ in {', '.join(keys)}.")
    return notes


def _regimes(runs: dict[str, Run]) -> Regimes:
    results = {label: last_evaluations(run) for label, run in runs.items()}
    return {label: own for label, own in results.items() if own and "schedule/rates" in own[0]}


def _schedules(regimes: Regimes) -> Curves:
    widest = max(_reach(result) for results in regimes.values() for result in results)
    curves = []
    for label, results in regimes.items():
        cutoffs = np.array(results[0]["schedule/cutoffs"])
        edges = np.append(cutoffs[cutoffs < 0.9999 * widest], widest)
        rates = _stacked(results, "schedule/rates")[:, 0, : len(edges) - 1]
        curves.append(Curve(label, edges.repeat(2)[1:-1], rates.repeat(2, 1)))
    return Curves("Tax schedules", "mean marginal rate", curves, along="income in a period")


def _reach(result: Row) -> float:
    """The end of the highest bracket that incomes reach."""
    shares = {
        float(key.removeprefix(_OCCUPANCY)): share or 0
        for key, share in result.items()
        if key.startswith(_OCCUPANCY)
    }
    reached = [index for index, start in enumerate(sorted(shares)) if shares[start] > _RARE]
    cutoffs = result["schedule/cutoffs"]
    return [*cutoffs[1:], 1.5 * cutoffs[-1] or 100][max(reached, default=0)]


def _stacked(results: Sequence[Row], *keys: str) -> np.ndarray:
    return np.array([[result[key] for key in keys] for result in results], float)
