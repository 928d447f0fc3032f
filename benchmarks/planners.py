"""A robust planner against the baselines in N-matrix games, when agents retrain with spite."""

import argparse
from pathlib import Path

import coterie

PLAIN = {"method.adversarial": False}
PLANNERS = {
    "robust": {},
    "plain": PLAIN,
    **{f"dr-{x}": PLAIN | {"env.dr": x, "env.episode_dr": True} for x in (0.1, 0.5, 1)},
    **{f"concave-{x}": PLAIN | {"env.concav": x} for x in (0.05, 0.1, 0.2, 1)},
    **{f"noise-{x}": PLAIN | {"env.action_perturb": x} for x in (0.01, 0.1, 1)},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("planners", nargs="*", default=list(PLANNERS), help=" ".join(PLANNERS))
    parser.add_argument("--games", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--out", type=Path, default=Path("runs/planners"))
    options = parser.parse_args()
    for game in options.games:
        home, runs = options.out / f"game-{game}", []
        for name in options.planners:
            settings = {"env.seed": game, "seeds": 10, "log.report": False, **PLANNERS[name]}
            if not (home / name / "summary.json").exists():
                coterie.train("robust-nmatrix-table", out=home / name, **settings)
            runs.append(home / name)
        tests = ("env.perturb=0.25,0.5", "steps=600_000", "eval.every=600_000")
        result = coterie.stress(*runs, *tests, out=home / "stress")
        for row in result["returns"] + result["differences"]:
            name = " - ".join(row[key] for key in ("planner", "against") if key in row)
            print(
                f"game {game}, spite {row['level']}, {name}: "
                f"{row['value']:.0f} ({row['low']:.0f} to {row['high']:.0f})",
                flush=True,
            )


if __name__ == "__main__":
    main()
