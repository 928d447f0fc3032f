"""Deviators trained against a finished run, whatever its method."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array, lax

from coterie.analysis.history import Row
from coterie.core import trees
from coterie.core.clock import Clock
from coterie.core.env import Env
from coterie.core.layout import BATCH, Layout, Work, per
from coterie.core.rollout import Ending
from coterie.learners.base import Learner
from coterie.learners.ppo import PPO
from coterie.learners.variants import check_copyable, for_one_seat, variant
from coterie.methods.base import Lineup, Method, Trainer
from coterie.methods.deviators import Deviators, States
from coterie.methods.team import Team, as_trained

_ENTROPY_SHARE = 0.1  # of the agents' own bonus, which would blunt a best response


class ProbeState(eqx.Module):
    frozen: tuple[Team, ...]
    deviators: Annotated[States, per(None)]
    returns: Array  # as `Deviators.returns` gives them, after the last round


class Probe(Trainer):
    def __init__(
        self,
        method: Method,
        env: Env,
        teams: Sequence[Team],
        changes: Mapping[str, Any],
        episodes: int,
        *,
        member: int,
        greedy: bool,
        fresh: bool,
    ) -> None:
        self.method, self.env, self.shapes = method, env, tuple(teams)
        self.episodes, self.member, self.greedy, self.fresh = episodes, member, greedy, fresh
        check_copyable(changes, "learner")
        own = {team.role_name: _responder(team) for team in teams}
        places = {name: range(env.roles[name].agents) for name in method.deviating(env)}
        learners = {name: variant(own[name], changes, "learner") for name in places}
        self.deviators, self.copies = (
            Deviators(env, learners, places),
            sum(map(len, places.values())),
        )
        self.round_steps = self.deviators.round_steps // self.copies

    def work(self) -> list[Work]:
        return self.deviators.work()

    def init(self, key: Array, layout: Layout) -> ProbeState:
        frozen = trees.zeros_like(self.shapes)
        deviators = self.deviators.init(self._lineup(frozen), key, layout)
        return ProbeState(frozen, deviators, jnp.zeros((self.copies, 2, self.episodes)))

    def timetable(self, clock: Clock) -> Any:
        return self.deviators.timetable(clock), clock.progress >= 1

    def advance(
        self, state: ProbeState, tick: Any, key: Array, layout: Layout
    ) -> tuple[Any, Ending]:
        lineup, (learn_key, play_key) = self._lineup(state.frozen), jax.random.split(key)
        own = self.deviators.within(as_trained(self.env, state.frozen))
        deviators = own.advance(state.deviators, lineup, tick[0], 1, learn_key, layout)

        def compared() -> Array:
            seated, episodes = (
                self.method.seated(self.env, state.frozen, self.member),
                layout.split(BATCH, self.episodes),
            )
            return own.returns(deviators, seated, lineup, episodes, play_key, greedy=self.greedy)

        returns = lax.cond(tick[1], compared, lambda: state.returns)
        return ProbeState(state.frozen, deviators, returns), Ending(jnp.zeros(0), jnp.zeros(0))

    def teams(self, state: ProbeState) -> tuple[Team, ...]:
        return state.frozen

    def adopt(self, state: ProbeState, teams: Sequence[Team]) -> ProbeState:
        state = trees.replace(state, frozen=tuple(teams))
        if self.fresh:
            return state
        seated = jax.vmap(lambda teams: self.method.seated(self.env, teams, self.member))(teams)
        return trees.replace(state, deviators=self.deviators.copying(state.deviators, seated, 1))

    def metrics(self, state: ProbeState, history: Sequence[Row]) -> Row:
        return {"returns": state.returns}

    def _lineup(self, teams: Sequence[Team]) -> Lineup:
        return self.method.lineup(self.env, teams, self.member, greedy=self.greedy)


def _responder(team: Team) -> Learner:
    learner, changes = team.learner, dict[str, Any](schedule="linear")
    assert isinstance(learner, Learner)
    if isinstance(learner, PPO):
        changes |= {
            "entropy_coeff": _ENTROPY_SHARE * learner.entropy_coeff,
            "early_entropy": 0.0,
            "entropy_points": (),
            "rate_points": (),
        }
    return for_one_seat(learner.model_copy(update=changes), team.role)
