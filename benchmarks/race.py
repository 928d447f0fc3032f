"""Train `sac-halfcheetah` until an evaluation reaches a return: `race.py SEED RETURN`."""

import json
import sys
import tempfile

import coterie

seed, target = int(sys.argv[1]), float(sys.argv[2])
with tempfile.TemporaryDirectory() as folder:
    summary = coterie.train(
        "sac-halfcheetah",
        "steps=3e6",
        "log.report=false",
        seed=seed,
        out=folder,
        callback=lambda row: row.get("eval/return", 0) >= target,
    ).summary
print(json.dumps({"steps": summary["steps"], "return": summary["final"][0]["return"]}))
