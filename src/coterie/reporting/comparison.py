"""Runs side by side: their scores over seeds, the differences between them, and their curves."""

import contextlib
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from coterie.analysis.history import Row, known_mean, plain, series
from coterie.analysis.intervals import Estimate, difference, estimate
from coterie.analysis.pictures import Curve, Curves
from coterie.core.errors import UserError
from coterie.runs.saved import Run

_SOCIAL_SCORES = ("return", "social/productivity", "social/equality")
_TITLES = {
    "eval/social/productivity": ("Productivity in evaluation", "coin of all workers"),
    "eval/social/equality": ("Equality in evaluation", "equality"),
    "eval/return": ("Return in evaluation", "return"),
    "train/return": ("Return in training", "return"),
    "train/length": ("Episode length in training", "steps in an episode"),
}


def labelled(runs: Sequence[Run]) -> dict[str, Run]:
    """By the shortest ends of their paths that tell them apart."""
    paths = {
        Path(f"{run.path.resolve()}{f'@{run.which}' * (run.which != 'final')}"): run for run in runs
    }
    common = Path(os.path.commonpath([path.parent for path in paths]))
    unique = len({path.name for path in paths}) == len(paths)
    return {
        path.name if unique else str(path.relative_to(common)): run for path, run in paths.items()
    }


def with_companions(run: Run) -> list[Run]:
    """And those of `log.beside` that are still there, and have logged something."""
    runs = [run]
    for name in run.config.log.beside:
        with contextlib.suppress(UserError):
            runs.append(Run(name))
    return [run, *(other for other in runs[1:] if other.histories)]


def compare(runs: dict[str, Run]) -> dict[str, list[Row]]:
    """Interquartile means over seeds, and each later run's difference from the first."""
    scores = {label: seed_scores(run) for label, run in runs.items()}
    (first, baseline), *others = scores.items()
    return {
        "scores": [
            {
                "run": label,
                "score": name,
                "seeds": len(values),
                "steps": runs[label].metrics[-1]["step"],
                **interval_fields(estimate(values)),
            }
            for label, named in scores.items()
            for name, values in named.items()
        ],
        "differences": [
            {
                "run": label,
                "against": first,
                "score": name,
                **interval_fields(difference(values, baseline[name])),
            }
            for label, named in others
            for name, values in named.items()
            if name in baseline
        ],
    }


def metric_curves(runs: dict[str, Run], keys: Sequence[str]) -> list[Curves]:
    """One picture for each key that any run logs, averaged over members."""
    pictures = []
    for key in keys:
        curves = []
        for label, run in runs.items():
            if run.histories and (found := series(run.histories, key))[0].size:
                steps, values = found
                curves.append(
                    Curve(label, steps, known_mean(values.reshape(*values.shape[:2], -1), 2))
                )
        if any(np.isfinite(curve.values).any() for curve in curves):
            pictures.append(Curves(*_TITLES.get(key, (key, key.partition("/")[2])), curves))
    return pictures


def member_curves(run: Run) -> list[Curves]:
    steps, returns = series(run.histories, "eval/returns")
    if not steps.size or returns.shape[2] == 1 or run.method.repertoire:
        return []
    curves = [Curve(f"member {i}", steps, returns[..., i]) for i in range(returns.shape[2])]
    return [Curves("Each member's return in evaluation", "return", curves)]


def last_evaluations(run: Run) -> list[Row]:
    """Each seed's, read from the log, so that a run that is still going has them too."""
    results = []
    for history in run.histories:
        if evaluated := [row for row in history if "eval/return" in row]:
            last = {key.removeprefix("eval/"): value for key, value in evaluated[-1].items()}
            results.append(last | plain(run.method.conclude(history)))
    return results


def seed_scores(run: Run) -> dict[str, list[float]]:
    results = last_evaluations(run)
    social = results and _SOCIAL_SCORES[-1] in results[0]
    names = _SOCIAL_SCORES if social else run.method.scores
    scores = {name: [r[name] for r in results if r.get(name) is not None] for name in names}
    return {name: values for name, values in scores.items() if values}


def interval_fields(result: Estimate) -> dict[str, Any]:
    return plain({"value": result.value, "low": result.low, "high": result.high})
