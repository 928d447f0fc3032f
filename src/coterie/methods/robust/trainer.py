"""The round: measure regret against a snapshot, train, and move the multipliers."""

from collections.abc import Sequence
from typing import Annotated, Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from coterie.analysis.history import Row
from coterie.core import trees
from coterie.core.clock import Clock
from coterie.core.env import TRUE_REWARD, Env, seat_numbers
from coterie.core.layout import BATCH, Layout, Split, Work, per
from coterie.core.rollout import Ending, Gauge
from coterie.core.tally import Tally
from coterie.envs.check import extras_of
from coterie.envs.finite import FiniteGame
from coterie.envs.mechanisms.one_shot import OneShot
from coterie.learners.base import Networks
from coterie.learners.ppo import actor_and_critic
from coterie.methods.base import GAUGED, Lineup, Trainer, score
from coterie.methods.deviators import Deviators, States
from coterie.methods.exact import exact_gains, strategies
from coterie.methods.robust import rules
from coterie.methods.robust.learning import Opposition
from coterie.methods.robust.options import RobustOptions
from coterie.methods.seating import by_agent
from coterie.methods.solo import SoloState, everyone
from coterie.methods.team import Team, as_trained

Snapshot = dict[str, Networks]


class RobustState(eqx.Module):
    main: SoloState
    deviators: Annotated[States, per(None)]
    multipliers: Array  # [agents that supply data]
    own_returns: Tally  # the same; b_i
    deviated_returns: Tally  # d_i
    nominal_return: Tally  # the planner's, with the deviators in all seats
    rounds: Array
    unknown_gains: Array


class RobustTrainer(Trainer):
    mishaps = (("unknown_gains", "A gain was not finite, so its multiplier stayed"),)

    def __init__(
        self, options: RobustOptions, main: Opposition, deviators: Deviators | None
    ) -> None:
        self.options, self.main, self.deviators, self.env = options, main, deviators, main.env
        self.iterations = options.main_iterations if options.measures else 1
        self.round_steps = self.iterations * main.round_steps
        self.seats = [
            seat_numbers(self.env)[name][i] for name, own in main.places.items() for i in own
        ]
        if deviators:
            self.side_steps = options.deviator_iterations * deviators.round_steps / self.round_steps
        if options.measures and (options.epsilon or 0) < 0:
            self.cautions = ("No regret is below 0, so with a negative epsilon λ can only climb.",)

    def work(self) -> list[Work]:
        deviating = self.deviators.work() if self.deviators else []
        return [
            *(work.times(self.iterations) for work in self.main.work()),
            *(work.times(self.options.deviator_iterations) for work in deviating),
        ]

    def init(self, key: Array, layout: Layout) -> RobustState:
        main, deviators, count = self.main.init(key, layout), {}, len(self.seats)
        if self.deviators:
            snapshot = _snapshot(main)
            deviators = self.deviators.init(everyone(self.env, snapshot), key, layout)
            deviators = self.deviators.copying(deviators, by_agent(self.env.roles, snapshot))
        multipliers = jnp.full(count, self.options.initial_multiplier, jnp.float32)
        tallies = Tally.empty(count), Tally.empty(count), Tally.empty()
        return RobustState(main, deviators, multipliers, *tallies, jnp.int32(0), jnp.int32(0))

    def timetable(self, clock: Clock) -> tuple[Any, Any]:
        return self.main.timetable(clock), self.deviators and self.deviators.timetable(clock)

    def advance(
        self, state: RobustState, tick: Any, key: Array, layout: Layout
    ) -> tuple[RobustState, Ending]:
        options, snapshot = self.options, _snapshot(state.main)
        main_key, measure_key = jax.random.split(key)
        multipliers = self._by_role(state.multipliers)

        def iterate(main: SoloState, key: Array) -> tuple[SoloState, Ending]:
            return self.main.iterate(main, snapshot, multipliers, tick[0], key, layout)

        main, endings = lax.scan(iterate, state.main, jax.random.split(main_key, self.iterations))
        state = trees.replace(state, main=main, rounds=state.rounds + 1)
        if options.measures:
            state, own, deviated = self._measured(state, snapshot, tick[1], measure_key, layout)
            known, epsilon = jnp.isfinite(deviated - own), options.epsilon or 0.0
            state = trees.replace(
                state,
                unknown_gains=state.unknown_gains + jnp.sum(~known),
                own_returns=state.own_returns.add(own, known),
                deviated_returns=state.deviated_returns.add(deviated, known),
                multipliers=rules.next_multiplier(
                    state.multipliers, deviated - own, epsilon, options.multiplier_rate
                ),
            )
        return self._after_meta_step(state), trees.merge_axes(endings, 2)

    def _measured(
        self, state: RobustState, snapshot: Snapshot, tick: Any, key: Array, layout: Layout
    ) -> tuple[RobustState, Array, Array]:
        """Each agent's return under the snapshot, and its return if it alone deviates."""
        env, options = as_trained(self.env, self.teams(state)), self.options
        seated = by_agent(env.roles, snapshot)
        if not self.deviators:
            assert isinstance(env, FiniteGame)
            returns, regrets = exact_gains(env, strategies(env, seated, greedy=False), self.seats)
            return state, returns[np.array(self.seats)], returns[np.array(self.seats)] + regrets
        states, lineup = state.deviators, everyone(env, snapshot)
        if options.restart_deviators:
            states = self.deviators.copying(states, seated)
        learn_key, play_key = jax.random.split(key)
        rounds, episodes = options.deviator_iterations, layout.split(BATCH, options.gain_episodes)
        states = self.deviators.advance(states, lineup, tick, rounds, learn_key, layout)
        pairs = self.deviators.within(env).returns(states, seated, lineup, episodes, play_key)
        own, deviated = pairs.mean(2, where=jnp.isfinite(pairs).all(1, keepdims=True)).T
        state = trees.replace(state, deviators=states)
        if (
            not isinstance(env, OneShot)
            and len(self.seats) == sum(map(len, seat_numbers(env).values())) - 1
        ):
            selfish = everyone(env, snapshot | self.deviators.networks(states))
            nominal = planners_score(env, options.planner, selfish, episodes, play_key)["return"]
            state = trees.replace(
                state, nominal_return=state.nominal_return.add(nominal, jnp.isfinite(nominal))
            )
        return state, own, deviated

    def _after_meta_step(self, state: RobustState) -> RobustState:
        if not (self.options.meta_scale and self.deviators):
            return state
        learners, multipliers = dict(state.main.learners), self._by_role(state.multipliers)
        for name, theirs in self.deviators.networks(state.deviators).items():
            ours = learners[name].networks
            weights = rules.meta_step(
                actor_and_critic(ours),
                actor_and_critic(theirs),
                multipliers[name],
                self.options.meta_scale,
            )
            networks = eqx.tree_at(actor_and_critic, ours, weights)
            learners[name] = trees.replace(learners[name], networks=networks)
        return trees.replace(state, main=trees.replace(state.main, learners=learners))

    def _by_role(self, values: Array) -> dict[str, Array]:
        ends = np.cumsum([len(own) for own in self.main.places.values()])
        return dict(zip(self.main.places, jnp.split(values, ends[:-1]), strict=True))

    def teams(self, state: RobustState) -> tuple[Team, ...]:
        return self.main.teams(state.main)

    def adopt(self, state: RobustState, teams: Sequence[Team]) -> RobustState:
        state = trees.replace(state, main=self.main.adopt(state.main, teams))
        if not self.deviators:
            return state
        seated = by_agent(self.env.roles, _snapshot(state.main), axes=1)  # after the seeds
        return trees.replace(state, deviators=self.deviators.copying(state.deviators, seated, 1))

    def metrics(self, state: RobustState, history: Sequence[Row]) -> Row:
        row = self.main.metrics(state.main, history)
        row["train/return"] = row["train/returns"][self.main.members[self.options.planner][0]]
        if self.options.adversarial:
            row["multipliers"] = state.multipliers
        if self.options.measures:
            own, deviated = state.own_returns.mean(), state.deviated_returns.mean()
            row |= {
                "own_returns": own,
                "deviated_returns": deviated,
                "unknown_gains": state.unknown_gains,
                "gains": deviated - own,
                "nominal_return": state.nominal_return.mean(),
                "steps_with_deviators": round(
                    int(state.rounds) * self.round_steps * (1 + self.side_steps)
                ),
            }
        return row


def planners_score(
    env: Env, planner: str, lineup: Lineup, episodes: Split, key: Array
) -> dict[str, Array]:
    """`score`, whose `return` is the planner's before any risk aversion."""
    if TRUE_REWARD not in extras_of(env):
        result = score(env, lineup, episodes, key)
        return result | {"return": result["returns"][seat_numbers(env)[planner][0]]}
    gauge = Gauge(lambda step: step.extras[TRUE_REWARD][None], 1)
    result = score(env, lineup, episodes, key, gauge)
    return {"return": result.pop(GAUGED)[0], **result}


def _snapshot(main: SoloState) -> Snapshot:
    return {name: learner.networks for name, learner in main.learners.items()}
