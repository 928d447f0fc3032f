"""Members whose weights have one shape, stacked so that they compile and run as one."""

from collections.abc import Mapping, Sequence
from typing import Any

import equinox as eqx
import numpy as np

from coterie.analysis.history import Row, known_mean
from coterie.core import trees
from coterie.core.env import Env, Role
from coterie.core.errors import UserError
from coterie.core.rollout import Record
from coterie.learners.base import BaseLearner, LearnerState, Networks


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


def episode_row(returns: np.ndarray, records: Sequence[Record], copies: int = 1) -> Row:
    """What every method logs about its episodes, given each member's mean return."""
    lengths = [record.lengths for record in records]
    with np.errstate(invalid="ignore"):
        length = np.sum([x.total.sum() for x in lengths]) / np.sum([x.count.sum() for x in lengths])
    return {
        "episodes": sum(int(record.finished.sum()) for record in records) // copies,
        "failed_episodes": sum(int(record.failed.sum()) for record in records),
        "train/return": known_mean(returns),
        "train/returns": returns,
        "train/length": length,
    }


def loss_row(states: Sequence[LearnerState], members: Sequence[Sequence[int]]) -> Row:
    """Each loss term as a list over members; NaN for one without it, or without an update."""
    row: Row = {}
    for state, numbers in zip(states, members, strict=True):
        for name, tally in state.losses.items():
            values = row.setdefault(f"loss/{name}", np.full(sum(map(len, members)), np.nan))
            values[list(numbers)] = tally.mean()
    return row
