"""Judging members that each play a task for one agent on their own."""

from collections.abc import Sequence

import jax.numpy as jnp
from jax import Array

from coterie.core import trees
from coterie.core.env import Env
from coterie.core.layout import Split
from coterie.core.policy import Policy
from coterie.methods.base import Lineup, Method, alone, score, side_by_side
from coterie.methods.team import Team, find_member, in_member_order


class Apart(Method):
    """A method whose members never share a world."""

    def lineup(self, env: Env, teams: Sequence[Team], member: int, *, greedy: bool) -> Lineup:
        return alone(trees.take(find_member(teams, member).networks.policy, 0), greedy=greedy)

    def evaluate(
        self, env: Env, teams: Sequence[Team], episodes: Split, key: Array, *, greedy: bool
    ) -> dict[str, Array]:
        """Each member plays alone, and all play the same episodes."""

        def play(policy: Policy, key: Array) -> dict[str, Array]:
            return score(env, alone(policy, greedy=greedy), episodes, key)

        each = [side_by_side(play, team.networks.policy, key) for team in teams]
        result = in_member_order(each, [team.members for team in teams])
        return {
            "return": result["returns"].mean(),
            "returns": result["returns"][:, 0],
            "lengths": result["lengths"][:, 0],
            "failed_episodes": jnp.sum(result["failed_episodes"]),
        }
