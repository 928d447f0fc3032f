"""The closing tournament of a run's past selves, as pictures."""

import numpy as np
from matplotlib.ticker import EngFormatter

from coterie.analysis.pictures import Curve, Curves, Picture, Shares
from coterie.runs.saved import Run


def tournament_pictures(run: Run) -> list[Picture]:
    """None until the run has finished."""
    results = run.summary["final"] if run.folder.summary.exists() else []
    tables = [result["tournament"] for result in results if "tournament" in result]
    if not tables:
        return []
    steps = np.array(tables[0]["steps"])
    wins, draws = (np.sum([table[name] for table in tables], 0) for name in ("wins", "draws"))
    labels = [EngFormatter(places=1, sep="")(step) if step else "0" for step in steps]
    ratings = Curve("rating", steps, np.array([table["elo"] for table in tables]))
    with np.errstate(invalid="ignore"):  # nobody plays itself
        won, drawn = (count / (wins + wins.T + draws) for count in (wins, draws))
    axes = ("policy, by its step", "opponent, by its step", labels, labels)
    return [
        Curves("Ratings over training", "Elo above the untrained policy", [ratings]),
        Shares("Cross-play: bouts won, from both seats", *axes, won),
        Shares("Cross-play: bouts without a winner", *axes, drawn),
    ]
