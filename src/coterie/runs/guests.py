"""Policies from outside a run: advisers, yardsticks and opponents."""

import re
import zlib
from collections.abc import Callable
from pathlib import Path

from coterie.core import trees
from coterie.core.bouts import Side, seats_of, yardstick
from coterie.core.env import Env, Role
from coterie.core.errors import UserError, suggestion
from coterie.learners.zoo import read_zoo
from coterie.methods.team import Team
from coterie.runs.folder import RunFolder
from coterie.runs.policy_files import load_teams, save_teams
from coterie.runs.saved import Run, pretrained

_SCRIPTED = ("zero", "random")


class Guests:
    """Loads them by name. A run keeps copies, so that resuming needs only its own folder."""

    def __init__(self, env: Env, folder: RunFolder | None = None, *, begun: bool = False) -> None:
        self._env, self._folder, self._begun = env, folder, begun
        self._unsaved: dict[Path, Team] = {}

    def __call__(self, run: str, member: int) -> Team:
        team = self._kept(f"{run}#{member}", lambda: Run(run).member(member))
        assert team
        return team

    def team(self, run: str) -> Team:
        def load() -> Team:
            first, *others = Run(run).teams_of(None)
            if others:
                raise UserError(f"{run} holds policies of several kinds. Choose a run of one.")
            return first.policies_only()

        team = self._kept(f"{run}#all", load)
        assert team
        return team

    def side(self, name: str) -> Side:
        """An opponent for a two-player game."""
        seats = [role for _, role in seats_of(self._env, "Playing against an opponent")]
        if name in _SCRIPTED:
            return yardstick(seats[0], zero=name == "zero"), yardstick(
                seats[1], zero=name == "zero"
            )

        def policy(seat: int) -> object:
            team = self._kept(f"{name}#seat {seat}", lambda: _seated(name, seat, seats[seat]))
            return team and trees.take(team.networks.policy, 0)

        taken = self._seats_taken(name)
        return policy(0) if 0 in taken else None, policy(1) if 1 in taken else None

    def save(self, step: int) -> None:
        for path, team in self._unsaved.items():
            save_teams(path, trees.take((team,), None), step)

    def _seats_taken(self, name: str) -> tuple[int, ...]:
        """A zoo file holds one policy, which has learned one seat unless both are alike."""
        if not name.lower().endswith(".npz") or Path(name).is_dir():
            return 0, 1
        if named := re.search(r"seat[-_ ]?([01])", Path(name).name, re.IGNORECASE):
            return (int(named[1]),)
        if len(self._env.roles) == 1:
            return 0, 1
        _seated(name, 0, next(iter(self._env.roles.values())))  # a wrong file is the likelier cause
        raise UserError(
            f"{name} holds one policy, and this game's seats differ. Say which it plays by putting "
            "seat0 or seat1 in the file's name."
        )

    def _kept(self, label: str, load: Callable[[], Team | None]) -> Team | None:
        if self._folder is None:
            return load()
        copy = self._folder.checkpoints / f"guest-{zlib.crc32(label.encode()):08x}.safetensors"
        if self._begun and copy.exists():
            return trees.take(load_teams(copy, Run(self._folder.path).refuse_own_code)[0][0], 0)
        if copy not in self._unsaved and (team := load()):
            self._unsaved[copy] = team
        return self._unsaved.get(copy)


def _seated(name: str, seat: int, role: Role) -> Team | None:
    """None for an exploiter that took the other seat."""
    path = Path(name).expanduser()
    if path.is_file():
        networks, learner = read_zoo(path, role)
        own = Role(role.observation.plain, role.action)
        return Team(trees.take(networks, None), (0,), f"seat {seat}", own, learner)
    if not (name.startswith("pretrained:") or path.exists() or "@" in name):
        if path.suffix or len(path.parts) > 1:
            raise UserError(f"There is no opponent {name}: no such file or run folder.")
        raise UserError(
            f"There is no opponent {name!r}. {suggestion(name, [*_SCRIPTED, *pretrained()])}"
        )
    run = Run(name)
    teams = run.teams_of(None)
    pair = run.method.pair(teams, 0)
    if None not in pair and sum({x.role_name: x.role.agents for x in teams}.values()) != 2:
        raise UserError(f"{name} was not trained in a game for two, so it cannot be an opponent.")
    if (member := pair[seat]) is None:
        return None
    team = run.member(member)
    team.check_fits(role, name, f"seat {seat} of this game")
    return team
