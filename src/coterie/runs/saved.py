"""A saved run, opened for reading."""

import json
import re
from functools import cached_property
from pathlib import Path
from typing import Any

import jax

from coterie.analysis import archive
from coterie.analysis.history import Row, by_seed
from coterie.core import trees
from coterie.core.devices import start_jax
from coterie.core.errors import UserError, suggestion
from coterie.core.options import described
from coterie.core.yaml_text import first_comment
from coterie.methods import METHODS
from coterie.methods.base import Method
from coterie.methods.team import Team, find_member
from coterie.runs.folder import RunFolder
from coterie.runs.player import Player
from coterie.runs.policy_files import load_teams
from coterie.runs.setup import build_part

_PRETRAINED = Path(__file__).parents[1] / "pretrained"


def pretrained() -> dict[str, str]:
    """Each one's name, and the comment on the first line of its config."""
    paths = sorted(_PRETRAINED.glob("*/config.yaml"))
    return {f"pretrained:{path.parent.name}": first_comment(path) for path in paths}


class Run:
    """`FOLDER`, `FOLDER@best`, `FOLDER@final`, `FOLDER@STEP` or `pretrained:NAME`."""

    def __init__(self, reference: str | Path, *, method: Method | None = None) -> None:
        """`method` saves finding it again by name, which one defined in a function cannot be."""
        self.reference, self._method = str(reference), method
        place, self.which = self.reference, "final"
        if (parts := re.fullmatch(r"(.+)@([\w.]+)", place)) and not Path(place).is_dir():
            place, self.which = parts.groups()
        if place.startswith("pretrained:"):
            if place not in pretrained():
                raise UserError(f"There is no {place}. {suggestion(place, pretrained())}")
            place = str(_PRETRAINED / place.removeprefix("pretrained:"))
        self.path = Path(place).expanduser()
        self.folder = RunFolder(self.path)
        self.output_folder = Path() if self.path.parent == _PRETRAINED else self.path
        self.config = self.folder.stored_config()

    def __repr__(self) -> str:
        return f"Run({self.reference!r})"

    def __fspath__(self) -> str:
        return self.reference

    @cached_property
    def metrics(self) -> list[Row]:
        """The rows of `metrics.jsonl`: one for each logged step and seed."""
        return self.folder.rows()

    @cached_property
    def summary(self) -> dict[str, Any]:
        if not self.folder.summary.exists():
            raise UserError(f"{self.path} has not finished, so it has no summary. Resume it.")
        return json.loads(self.folder.summary.read_bytes())

    def policy(
        self, member: int = 0, *, seed: int | None = None, elite: int | None = None
    ) -> Player:
        """One member's policy, as a function of observations. `seed` defaults to the first.

        `elite` names a cell of the archive instead, whose holder is loaded.
        """
        if elite is not None:
            if (held := self.elites(seed=seed).get(elite)) is None:
                raise UserError(f"elite={elite}: that cell is empty. `elites()` lists the others.")
            return Run(f"{self.path}@{held.step}").policy(held.member, seed=seed)
        team = self.member(member, seed)
        return Player(trees.take(team.networks.policy, 0))

    def elites(self, *, seed: int | None = None) -> dict[int, archive.Elite]:
        """The archive of a `diverse` run: for each filled cell, the best policy evaluated there."""
        index, step = self._seed_index(seed), self.weights[1]
        return archive.elites(row for row in self.histories[index] if row["step"] <= step)

    def member(self, member: int, seed: int | None = None) -> Team:
        return find_member(self.teams_of(seed), member)

    def teams_of(self, seed: int | None) -> tuple[Team, ...]:
        return trees.take(self.weights[0], self._seed_index(seed))

    def _seed_index(self, seed: int | None) -> int:
        numbers = self.config.seed_numbers
        if seed is not None and seed not in numbers:
            raise UserError(f"seed={seed}: this run has the seeds {numbers[0]} to {numbers[-1]}.")
        return 0 if seed is None else numbers.index(seed)

    @cached_property
    def weights(self) -> tuple[tuple[Team, ...], int]:
        """Every seed's teams, and their step."""
        start_jax()
        which = self.which
        if re.fullmatch(r"\d[\d_.]{0,20}(e\d\d?)?", which) and which.count(".") < 2:
            which = str(int(float(which.replace("_", ""))))
        if not self.folder.policy_file(which).exists():
            names = self.folder.kept_policies()
            kept = ", ".join([*names[:8], "...", names[-1]] if names[12:] else names) or "none yet"
            raise UserError(f"{self.path} has no policy @{self.which}. It has: {kept}.")
        return load_teams(self.folder.policy_file(which), self.refuse_own_code)

    @property
    def method(self) -> Method:
        if self._method is None:
            self.refuse_own_code(self.config.method)
            self._method = build_part(METHODS, self.config.method)[0]
        return self._method

    @cached_property
    def histories(self) -> list[list[Row]]:
        return by_seed(self.metrics)

    def refuse_own_code(self, settings: Any) -> None:
        """An import path in a run may name installed code, never a file of the run itself."""
        for name in jax.tree.leaves(described(settings)):
            path = re.sub(r"^pettingzoo:(.*)", r"\1:env", str(name).removeprefix("gymnasium:"))
            module, colon, _ = path.partition(":")
            if not (colon and re.fullmatch(r"[\w.-]+", module)):
                continue
            source = Path(*module.split(".")).resolve()
            inside = source.is_relative_to(self.path.resolve())
            if inside and any(source.parent.glob(f"{source.name}*")):
                raise UserError(
                    f"{self.path} names {name}, which lies inside the run's own folder. Coterie "
                    "does not run code from a run: if you trust it, move it out."
                )
