"""The adaptation tests that `eval` kept, as pictures."""

import numpy as np

from coterie.analysis.pictures import Curve, Curves, on_an_axis
from coterie.runs.adaptation import kept_adaptations
from coterie.runs.saved import Run


def adaptation_curves(runs: dict[str, Run]) -> list[Curves]:
    """One picture for each test: every run's chosen skill, beside its skill 0."""
    pictures: dict[str, tuple[str, list[Curve]]] = {}
    for label, run in runs.items():
        for test, seeds in kept_adaptations(run).items():
            order, places, along = on_an_axis(seeds[0]["levels"], seeds[0]["option"])
            owner = f"{label}: " * (len(runs) > 1)
            for key, name in (("chosen_return", "chosen skill"), ("skill_0_return", "skill 0")):
                values = np.array([seed[key] for seed in seeds], float)[:, order]
                curve = Curve(owner + name, places, values)
                pictures.setdefault(test, (along, []))[1].append(curve)
    return [
        Curves(test, "median return", curves, along=along)
        for test, (along, curves) in pictures.items()
    ]
