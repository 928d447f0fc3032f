"""What the methods for two-player games share: sides, yardsticks, and how they are shown."""

from collections.abc import Sequence
from typing import Any, ClassVar

import jax.numpy as jnp
from jax import Array

from coterie.analysis.history import Row
from coterie.analysis.pictures import Picture, curves
from coterie.core import bouts, trees
from coterie.core.bouts import Judge, Side
from coterie.core.env import Env
from coterie.core.layout import Split
from coterie.learners.base import Networks
from coterie.methods.base import Lineup, Method, Pair, score
from coterie.methods.team import Team, find_member


class Contest(Judge, Method):
    share: bool = True
    """Where both seats have one role, let one policy play both. Otherwise each has its own."""

    key_figure: ClassVar[str] = "eval/win_percent"
    scores: ClassVar[tuple[str, ...]] = ("win_percent", "return")
    usual_evaluation: ClassVar[dict[str, Any]] = {"episodes": 32, "greedy": False}

    def sides(self, env: Env) -> list[tuple[int, ...]]:
        """The seats of each policy in a lineage."""
        return [(0, 1)] if self.share and len(env.roles) == 1 else [(0,), (1,)]

    def lineup(self, env: Env, teams: Sequence[Team], member: int, *, greedy: bool) -> Lineup:
        """The member's lineage plays itself."""
        side = side_of(teams, self.pair(teams, member))
        actor = bouts.either_side(env, [side], (False, False), [greedy])
        return Lineup(actor, bouts.blank_memories([side]))

    def evaluate(
        self, env: Env, teams: Sequence[Team], episodes: Split, key: Array, *, greedy: bool
    ) -> dict[str, Array]:
        """Only for a run without yardsticks."""
        lineups = [
            self.lineup(env, teams, pair[0] or 0, greedy=greedy) for pair in pairs(self, teams)
        ]
        results = [score(env, lineup, episodes, key) for lineup in lineups]
        returns, lengths = (
            jnp.concatenate([each[name].reshape(len(teams), -1).mean(1) for each in results])
            for name in ("returns", "lengths")
        )
        failed = jnp.stack([each["failed_episodes"] for each in results]).sum()
        return {
            "return": returns.mean(),
            "returns": returns,
            "lengths": lengths,
            "failed_episodes": failed,
        }

    def seated(self, env: Env, teams: Sequence[Team], member: int = 0) -> dict[str, Networks]:
        each = [find_member(teams, seated or 0).networks for seated in self.pair(teams, member)]
        if len(env.roles) == 1:
            return dict.fromkeys(env.roles, trees.concatenate(each))
        return dict(zip(env.roles, each, strict=True))

    def pictures(self, histories: Sequence[Sequence[Row]]) -> list[Picture]:
        evaluated = [
            [_win_shares(row) for row in rows if "eval/against" in row] for rows in histories
        ]
        names = {key: key.partition("/")[2] for row in evaluated[0] for key in row if key != "step"}
        return [*curves("Bouts won in evaluation", "share of bouts", evaluated, names)]

    def pair(self, teams: Sequence[Team], member: int) -> Pair:
        first = member - member % len(teams)
        return first, first + len(teams) - 1


def pairs(method: Method, teams: Sequence[Team]) -> list[Pair]:
    """For each lineage, the members that play seats 0 and 1."""
    members = sorted(member for team in teams for member in team.members)
    return list(dict.fromkeys(method.pair(teams, member) for member in members))


def side_of(teams: Sequence[Team], pair: Pair) -> Side:
    first, second = (
        None if x is None else trees.take(find_member(teams, x).networks.policy, 0) for x in pair
    )
    return first, second


def bout_lineup(env: Env, ours: Side, theirs: Side, *, greedy: bool) -> Lineup:
    """Our side takes the first seat that it can."""
    ours, theirs, (seat, *_) = bouts.facing(ours, theirs)
    actor = bouts.either_side(env, (ours, theirs), (seat != 0, seat != 1), (greedy, False))
    return Lineup(actor, bouts.blank_memories((ours, theirs)))


def _win_shares(row: Row) -> Row:
    shares: Row = {}
    for result in row["eval/against"]:
        key = f"won/against {result['opponent']}"
        shares.setdefault(key, []).append(result["wins"] / result["bouts"])
    return {"step": row["step"], **shares}
