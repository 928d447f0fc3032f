"""A run's folder: where its files are, and who may write to it."""

import contextlib
import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import filelock

from coterie.analysis.history import Row
from coterie.core.errors import UserError
from coterie.core.files import refuse_pickle
from coterie.core.options import parse
from coterie.core.yaml_text import read_yaml
from coterie.runs.config import Config


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def config(self) -> Path:
        return self.path / "config.yaml"

    @property
    def metrics(self) -> Path:
        return self.path / "metrics.jsonl"

    @property
    def episodes(self) -> Path:
        return self.path / "episodes.csv"

    @property
    def summary(self) -> Path:
        return self.path / "summary.json"

    @property
    def report(self) -> Path:
        return self.path / "report.html"

    @property
    def checkpoints(self) -> Path:
        return self.path / "checkpoints"

    @property
    def skills(self) -> Path:
        """The log, archive and adaptation tests of a run whose members are skills."""
        return self.path / "skills"

    def policy_file(self, which: str | int) -> Path:
        """`best`, `final`, or a step."""
        return self.checkpoints / f"policy-{which}.safetensors"

    def kept_policies(self) -> list[str]:
        names = (path.stem.removeprefix("policy-") for path in self.checkpoints.glob("policy-*"))
        return sorted(names, key=lambda name: (name.isdigit(), len(name), name))

    def holds_run(self) -> bool:
        return self.config.is_file() and self.checkpoints.is_dir()

    def stored_config(self) -> Config:
        if self.path.is_file():
            refuse_pickle(self.path)
        if not self.holds_run():
            raise UserError(
                f"{self.path} is not a run folder: it has no config.yaml and checkpoints/."
            )
        try:
            return parse(Config, read_yaml(self.config))
        except UserError as error:
            raise UserError(f"{self.config} is damaged: {error}") from None

    def check_ours(self) -> None:
        """Refuse a folder that is not a run, but has files that a run would overwrite."""
        if self.holds_run():
            return
        if self.path.exists() and not self.path.is_dir():
            raise UserError(f"{self.path} is a file. Give --out a folder.")
        ours = (self.config, self.metrics, self.episodes, self.summary, self.report)
        for path in (*ours, *self.checkpoints.glob("*"), *self.skills.glob("seed-*")):
            if path.exists():
                raise UserError(
                    f"{self.path} holds {path.name} but is not a whole run. "
                    "Choose another --out, so that nothing is overwritten."
                )

    def rows(self, size: int | None = None) -> list[Row]:
        """The whole lines in the first `size` bytes of the metrics."""
        if not self.metrics.exists():
            return []
        lines = self.metrics.read_bytes()[:size].split(b"\n")[:-1]
        rows = []
        for number, line in enumerate(lines, 1):
            try:
                row = json.loads(line)
                rows.append(row | {"step": int(row["step"]), "seed": int(row["seed"])})
            except (ValueError, KeyError, TypeError):
                raise UserError(
                    f"{self.metrics} is damaged at line {number}. Restore it."
                ) from None
        return rows

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """The system frees this lock when its process dies, so a killed run leaves none."""
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = filelock.FileLock(self.path / ".lock").acquire(blocking=False)
        except filelock.Timeout:
            raise UserError(
                f"{self.path} is in use: another process is already running in it. "
                "Wait for it, or choose another --out."
            ) from None
        with lock:
            yield
