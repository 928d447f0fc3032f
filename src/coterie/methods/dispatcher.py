"""An allocation policy playing episodes."""

from collections.abc import Callable
from typing import Any

from jax import Array

from coterie.core import rollout, trees
from coterie.core.env import AGENT, Env, View
from coterie.core.rollout import Playthrough
from coterie.envs.allocation.env import Allocation
from coterie.envs.allocation.rules import Floor
from coterie.learners.reinforce import Decision
from coterie.methods.base import Lineup, alone
from coterie.methods.team import Team
from coterie.nets.allocation.policy import Scorer


def dispatcher(env: Env, team: Team, *, greedy: bool) -> Lineup:
    policy: Any = trees.take(team.networks.policy, 0)
    return alone(policy.resized(env.roles[AGENT]), greedy=greedy)


def play_instance(
    env: Allocation,
    learner: Any,
    scorer: Scorer,
    floor: Floor,
    keys: Array,
    *,
    greedy: bool = False,
    keep: Callable[[Floor, Decision], Any] = lambda floor, decision: None,
) -> tuple[Playthrough, Any]:
    """An episode from `floor` for each key, and what `keep` makes of each `[step, episode]`."""
    encoded = scorer.encode(env.see(floor))

    def actor(floor: Floor, views: dict[str, View], key: Array) -> tuple[Any, dict[str, Array]]:
        decision = learner.decide(scorer, encoded, trees.take(views[AGENT], 0), key, greedy=greedy)
        return keep(floor, decision), {AGENT: decision.action[None]}

    return rollout.record_episodes(env, actor, floor, keys, env.most_steps)
