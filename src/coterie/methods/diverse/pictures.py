"""What the report shows of a set of skills."""

from collections.abc import Sequence

import numpy as np

from coterie.analysis.archive import elites
from coterie.analysis.history import Row, series
from coterie.analysis.pictures import Curve, Curves, Picture, Points, curves
from coterie.methods.diverse import objective
from coterie.methods.diverse.options import DiverseOptions

_MOST_FEATURES_SHOWN = 4


def skill_pictures(options: DiverseOptions, histories: Sequence[Sequence[Row]]) -> list[Picture]:
    steps, returns = series(histories, "eval/returns")
    if not steps.size:
        return []
    names = [f"skill {skill}" for skill in range(options.skills)]
    bar = objective.bar(returns[..., 0], options.optimality_ratio)
    against_the_bar = [Curve(name, steps, returns[..., i]) for i, name in enumerate(names)]
    against_the_bar.append(Curve("the bar", steps, np.asarray(bar), guide=True))
    steps, logits = series(histories, "logits")
    weights = np.asarray(objective.task_weights(logits))
    on_the_task = [Curve(name, steps, weights[..., i]) for i, name in enumerate(names)]
    distances = {"eval/nearest_distances": names}
    return [
        *_maps(histories[0]),
        Curves("Each skill's return against the bar", "return", against_the_bar),
        *curves("Distance to the nearest skill", "distance", histories, distances),
        *[Curves("Weight on the task", "weight", on_the_task)] * (options.reward != "none"),
        *curves("Coverage of the archive", "% of cells", histories, {"eval/coverage": "coverage"}),
    ]


def _maps(history: Sequence[Row]) -> list[Picture]:
    """Of the first seed, two features to a picture. A lone one is drawn against the return."""
    last = next(row for row in reversed(history) if "eval/return" in row)
    held = elites(history).values()
    sets = {
        "Skills by descriptor": (last["eval/descriptors"], last["eval/returns"]),
        "The archive": ([x.descriptor for x in held], [x.fitness for x in held]),
    }
    pictures: list[Picture] = []
    for title, (descriptors, returns) in sets.items():
        if not returns:
            continue
        columns = np.column_stack([np.array(descriptors, float), np.array(returns, float)])
        axes = [*(f"feature {i}" for i in range(columns.shape[1] - 1)), "return"]
        for first in range(0, min(len(axes) - 1, _MOST_FEATURES_SHOWN), 2):
            pictures.append(
                Points(
                    f"{title} (seed {last['seed']})",
                    (axes[first], axes[first + 1], "return"),
                    columns[:, [first, first + 1, -1]],
                    numbered=title == "Skills by descriptor",
                )
            )
    return pictures
