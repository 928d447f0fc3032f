"""Tax regimes trained alike, and the robust planner against other risk aversions. It resumes."""

import argparse
from pathlib import Path
from typing import Any

import coterie

REGIMES = ("saez", "planner", "free-market", "us-federal")
# Millions of steps under tax, the workers' learning rate, and a change for all and for the planner.
CYCLES = (
    (6, 1e-3, ()),
    (8, 4e-4, ("env.tax_ramp=0", "method.learners.planner.early_entropy=0.02")),
)
ADAPTING = ("env.tax_ramp=0", "learner.schedule=linear", "eval.episodes=128")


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

    workers = {"worker": trained("free", "free-market", 4, "env.phase_one=1")}
    taxed, adapted = {}, dict[str, Any].fromkeys(REGIMES, workers)
    for cycle, (millions, rate, changes) in enumerate(CYCLES, 1):
        for name in REGIMES:
            both, planned = ("env.phase_one=0", f"learner.learning_rate={rate}"), name == "planner"
            words, source = (*both, *changes[: 1 + planned]), adapted[name]
            taxed[name] = trained(
                f"taxed-{cycle}-{name}", name, millions, *words, start_from=source
            )
            words = (*both, *ADAPTING, *["method.frozen=planner"] * planned)
            adapted[name] = trained(f"{cycle}-{name}", name, 2, *words, start_from=taxed[name])
        compared = coterie.report(*adapted.values(), out=options.out / f"cycle-{cycle}.html")
        print(*compared["scores"], *compared["differences"], sep="\n")
    robust = trained("robust", "robust", 3, start_from=taxed["planner"])
    levels = "env.isoelastic_eta=0.11,0.19,0.27,0.35"
    stressed = coterie.stress(
        *(adapted["planner"], robust, levels, "eval.episodes=64", "learner.learning_rate=1e-3"),
        steps=round(1e6 * options.scale),
        out=options.out / "stress",
    )
    print(*stressed["returns"], *stressed["differences"], sep="\n")


if __name__ == "__main__":
    main()
