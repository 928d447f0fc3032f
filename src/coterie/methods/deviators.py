"""Learners that each take one agent's seat, to find what it could gain by deviating."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from coterie.core import trees
from coterie.core.clock import Clock
from coterie.core.env import Env, seat_numbers
from coterie.core.layout import Layout, Split, Work
from coterie.envs.frozen import AgainstFrozen
from coterie.learners.base import Learner, Networks
from coterie.methods.base import Lineup, alone, play_episodes, side_by_side
from coterie.methods.solo import Solo, SoloState, SoloTrainer

States = dict[str, SoloState]  # by role, each [deviators]
Seated = Mapping[str, Networks]  # by role, each [agents]


class Deviators:
    """Each is `solo` against a frozen lineup. Those of a role train as one stack."""

    def __init__(
        self, env: Env, learners: Mapping[str, Learner], places: Mapping[str, Sequence[int]]
    ) -> None:
        """`places` are the agents that get a deviator, by their numbers within each role."""
        self.env, self.learners = env, learners
        self.places = {name: np.array(numbers) for name, numbers in places.items()}
        nobody = Lineup(lambda *_: (None, {}), None)
        self._forms = {name: self._solo(name, nobody, jnp.int32(0)) for name in places}
        self.round_steps = sum(len(places[name]) * x.round_steps for name, x in self._forms.items())

    def work(self) -> list[Work]:
        forms = self._forms.items()
        return [work for name, form in forms for work in form.work() * len(self.places[name])]

    def timetable(self, clock: Clock) -> dict[str, Any]:
        return {name: form.timetable(clock) for name, form in self._forms.items()}

    def init(self, lineup: Lineup, key: Array, layout: Layout) -> States:
        def one(name: str, seat: Array) -> SoloState:
            return self._solo(name, lineup, seat).init(jax.random.fold_in(key, seat), layout)

        return self._each(one)

    def copying(self, states: States, seated: Seated, axes: int = 0) -> States:
        """Each takes its agent's weights, and keeps its optimiser. `axes` lead the agents."""

        def copied(name: str, state: SoloState) -> SoloState:
            own = trees.take(seated[name], (*[slice(None)] * axes, self.places[name][:, None]))
            learner = self.learners[name].adopt(state.learners[name], own)
            return trees.replace(state, learners={name: learner})

        return {name: copied(name, state) for name, state in states.items()}

    def within(self, env: Env) -> "Deviators":
        return Deviators(env, self.learners, {name: x.tolist() for name, x in self.places.items()})

    def networks(self, states: States) -> dict[str, Networks]:
        return {
            name: trees.take(state.learners[name].networks, np.s_[:, 0])
            for name, state in states.items()
        }

    def advance(
        self, states: States, lineup: Lineup, tick: Any, rounds: int, key: Array, layout: Layout
    ) -> States:
        def one(name: str, seat: Array, state: SoloState) -> SoloState:
            solo = self._solo(name, lineup, seat)

            def one_round(state: SoloState, key: Array) -> tuple[SoloState, None]:
                return solo.advance(state, tick[name], key, layout)[0], None

            keys = jax.random.split(jax.random.fold_in(key, seat), rounds)
            return lax.scan(one_round, state, keys)[0]

        return self._each(one, states)

    def returns(
        self,
        states: States,
        seated: Seated,
        lineup: Lineup,
        episodes: Split,
        key: Array,
        *,
        greedy: bool = False,
    ) -> Array:
        """`[deviators, the agent and its deviator, episodes]`; NaN for one that failed.

        Both meet the same random draws, so that most of the noise leaves their difference.
        """
        policies = {
            name: jax.tree.map(
                lambda *pair: jnp.stack(pair, 1),
                trees.take(seated[name].policy, self.places[name]),
                deviators.policy,
            )
            for name, deviators in self.networks(states).items()
        }

        def one(name: str, seat: Array, pair: Any, key: Array) -> Array:
            def play(policy: Any, key: Array) -> Array:
                player, game = alone(policy, greedy=greedy), self._game(name, lineup, seat)
                returns, _, failed, _ = play_episodes(game, player, episodes, key)
                return jnp.where(failed, jnp.nan, returns[:, 0])

            return side_by_side(play, pair, key)

        by_role = self._each(
            one, policies, {name: trees.repeat(key, len(own)) for name, own in self.places.items()}
        )
        return jnp.concatenate([by_role[name] for name in self.places])

    def _each(self, function: Callable[..., Any], *given: Mapping[str, Any]) -> dict[str, Any]:
        return {
            name: jax.vmap(functools.partial(function, name))(
                jnp.int32(seat_numbers(self.env)[name].start + places),
                *(each[name] for each in given),
            )
            for name, places in self.places.items()
        }

    def _game(self, name: str, lineup: Lineup, seat: Array) -> AgainstFrozen:
        return AgainstFrozen.among(self.env, lineup.actor, lineup.memory, name, seat[None])

    def _solo(self, name: str, lineup: Lineup, seat: Array) -> SoloTrainer:
        return SoloTrainer(Solo(), self._game(name, lineup, seat), {name: self.learners[name]})
