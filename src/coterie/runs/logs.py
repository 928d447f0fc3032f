"""The run's append-only files. Resuming cuts each back to where its checkpoint was taken."""

import json
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from coterie.analysis.history import Row, by_seed
from coterie.core.clock import Clock
from coterie.core.errors import UserError
from coterie.core.rollout import Ending
from coterie.runs.folder import RunFolder


class Logs:
    def __init__(
        self, folder: RunFolder, seeds: range, sizes: dict[str, int], *, episodes: bool
    ) -> None:
        """Reads only. `rewind` is the first write."""
        self._folder, self._seeds = folder, seeds
        paths = [folder.metrics, *[folder.episodes] * episodes]
        self._sizes = {path: sizes.get(path.name, 0) for path in paths}
        for path, size in self._sizes.items():
            if size and (not path.exists() or path.stat().st_size < size):
                raise UserError(
                    f"{path} is damaged: it is shorter than at the last checkpoint. Restore it."
                )
        self.histories = by_seed(folder.rows(self._sizes[folder.metrics])) or [[] for _ in seeds]

    def rewind(self) -> None:
        for path, size in self._sizes.items():
            with path.open("ab") as file:
                file.truncate(size)
        if self._sizes.get(self._folder.episodes) == 0:
            _append(self._folder.episodes, "step,seed,member,env,length,return\n")

    def add_rows(self, rows: Sequence[Row]) -> None:
        """One for each seed."""
        _append(self._folder.metrics, "".join(json.dumps(row) + "\n" for row in rows))
        for history, row in zip(self.histories, rows, strict=True):
            history.append(row)

    def add_episodes(self, endings: Ending, clock: Clock) -> None:
        """`endings` is `[seeds, rounds, time, envs, members]`."""
        lengths, returns = (
            np.moveaxis(np.asarray(x), 0, 2) for x in (endings.length, endings.returns)
        )
        envs, lines = lengths.shape[3], []
        for place in map(tuple, np.argwhere(lengths)):
            round_, time, seed, env, member = place
            step = clock.steps[round_] + (time + 1) * envs
            lines.append(
                f"{step},{self._seeds[seed]},{member},{env},{lengths[place]},{returns[place]!s}\n"
            )
        _append(self._folder.episodes, "".join(lines))

    def durable_sizes(self) -> dict[str, int]:
        for path in self._sizes:
            with path.open("ab") as file:
                os.fsync(file.fileno())
        return {path.name: path.stat().st_size for path in self._sizes}


def _append(path: Path, text: str) -> None:
    with path.open("ab") as file:
        file.write(text.encode())
