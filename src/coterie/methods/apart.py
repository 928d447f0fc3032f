"""Members that each play a task for one agent on their own."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from coterie.core import trees
from coterie.core.env import Env, View
from coterie.core.layout import Split
from coterie.core.policy import Policy
from coterie.core.rollout import Carry, Transition, begin, unroll
from coterie.learners.base import Learner, Networks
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


def begin_apart(env: Env, networks: Networks, keys: Array) -> tuple[Carry, View]:
    """One member's worlds, one for each key, and an example of what it sees."""
    carry = jax.vmap(lambda key: begin(env, networks.policy.blank_memory(), key))(keys)
    (views,) = carry.episode.views.values()
    return carry, trees.take(views, (0, 0))


def practise_apart(
    env: Env, learner: Learner, networks: Networks, cues: Any, carry: Carry, keys: Array
) -> tuple[Carry, Transition]:
    """One member's round of steps in those worlds, as `[envs, time]`."""

    def play(carry: Carry, key: Array) -> tuple[Carry, Transition]:
        def actor(cue: Any, memory: Any, views: dict[str, View], key: Array) -> tuple[Any, Any]:
            ((role, view),) = views.items()
            memory, action = learner.behave(
                networks, memory, trees.take(view, 0), cue, key, round_key
            )
            return memory, {role: action[None]}

        round_key, step_key = jax.random.split(key)
        return unroll(env, actor, carry, learner.round_length, step_key, cues)

    return jax.vmap(play)(carry, keys)
