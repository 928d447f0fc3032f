"""Members whose weights have one shape, stacked so that they compile and run as one."""

from collections.abc import Mapping, Sequence
from typing import Any

import equinox as eqx
import numpy as np

from coterie.core import trees
from coterie.core.env import Env, Role
from coterie.core.errors import UserError
from coterie.learners.base import BaseLearner, Networks


class Team(eqx.Module):
    networks: Networks  # leaves lead with [members]
    members: tuple[int, ...] = eqx.field(static=True)  # their numbers in the whole group
    role_name: str = eqx.field(static=True)
    role: Role = eqx.field(static=True)
    learner: BaseLearner = eqx.field(static=True)
    legacy: Mapping[str, Any] | None = None  # the environment's, in a run's first team; [members]

    def only(self, member: int) -> "Team":
        index = self.members.index(member)
        return trees.replace(trees.take(self, slice(index, index + 1)), members=(member,))

    def check_fits(self, role: Role, source: str, place: str = "this task") -> None:
        if not self.role.fits(role):
            raise UserError(
                f"{source} has the wrong shape: it plays {self.role.observation} and "
                f"{self.role.action}, but {place} has {role.observation} and {role.action}.\n"
                "Give env the options that it was trained with."
            )

    def policies_only(self) -> "Team":
        return trees.replace(self, networks=Networks(self.networks.policy))


def as_trained(env: Env, teams: Sequence[Team]) -> Env:
    """The environment with what it had learned beside one seed's teams, such as Saez's incomes."""
    return env.with_legacy(trees.take(teams[0].legacy, 0)) if teams[0].legacy else env


def find_member(teams: Sequence[Team], member: int) -> Team:
    for team in teams:
        if member in team.members:
            return team.only(member)
    count = sum(len(team.members) for team in teams)
    raise UserError(f"member={member}: this run's members are numbered 0 to {count - 1}.")


def in_member_order(parts: Sequence[trees.Tree], members: Sequence[Sequence[int]]) -> trees.Tree:
    """Join per-team arrays, each leading with its team's members, into the group's order."""
    if len(parts) == 1:
        return parts[0]
    return trees.take(trees.concatenate(parts), member_order(members))


def member_order(members: Sequence[Sequence[int]]) -> np.ndarray:
    return np.argsort([member for team in members for member in team])
