"""MODEL INPUTS.npz OUTPUTS.npz BATCH...: the outputs at each batch size, one after the other."""

import sys

import numpy as np
import onnxruntime

model, source, target, *batches = sys.argv[1:]
session, inputs = onnxruntime.InferenceSession(model), dict(np.load(source))
count = len(next(iter(inputs.values())))
results = [
    session.run(None, {name: rows[first : first + batch] for name, rows in inputs.items()})
    for batch in map(int, batches)
    for first in range(0, count, batch)
]
columns = zip(session.get_outputs(), zip(*results, strict=True), strict=True)
np.savez(target, **{output.name: np.concatenate(parts) for output, parts in columns})
