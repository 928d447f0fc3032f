"""Tax regimes trained alike, and the robust planner against other risk aversions. It resumes."""

import argparse
from pathlib import Path
from typing import Any

import coterie

REGIMES = ("planner", "saez", "free-market", "us-federal")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="multiplies every budget")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--out", type=Path, default=Path("runs/regimes"))
    options = parser.parse_args()

    def trained(name: str, preset: str, millions: int, *overrides: str, **settings: Any) -> str:
        out, steps = options.out / name, round(1e6 * millions * options.scale)
        if not (out / "summary.json").exists():
            given = {"steps": steps, "seeds": options.seeds, **settings}
            coterie.train(f"economy-{preset}", "log.report=false", *overrides, out=out, **given)
        return str(out)

    workers = {"worker": trained("one", "free-market", 4, "env.phase_one=1")}
    taxed, adapted = {}, {}
    for name in REGIMES:
        taxed[name] = trained(f"two-{name}", name, 6, "env.phase_one=0", start_from=workers)
        last = ["env.phase_one=0", "env.tax_ramp=0", "learner.schedule=linear", "eval.episodes=128"]
        last += ["method.frozen=planner"] * (name == "planner")
        adapted[name] = trained(name, name, 2, *last, start_from=taxed[name])
    compared = coterie.report(*adapted.values(), out=options.out / "report.html")
    robust = trained("robust", "robust", 2, start_from=taxed["planner"])
    stressed = coterie.stress(
        *(adapted["planner"], robust, "env.isoelastic_eta=0.11,0.35", "eval.episodes=64"),
        steps=round(1e6 * options.scale),
        out=options.out / "stress",
    )
    for rows in (*map(compared.get, ("scores", "differences")), stressed["returns"]):
        print(*rows, sep="\n")
    print(*stressed["differences"], sep="\n")


if __name__ == "__main__":
    main()
