"""One agent, or independent learners that share a world and ignore each other."""

import functools
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from coterie.analysis.history import Row
from coterie.core import rollout, trees
from coterie.core.clock import Clock
from coterie.core.env import Env, Role, View
from coterie.core.errors import UserError, suggestion
from coterie.core.layout import BATCH, Layout, Split, Work, per
from coterie.core.options import Listed
from coterie.core.rollout import Carry, Ending
from coterie.learners.base import Learner, LearnerState, Networks
from coterie.learners.variants import check_in_step, variant
from coterie.methods.base import Lineup, LoadMember, Method, Trainer, score
from coterie.methods.rows import episode_row, loss_row
from coterie.methods.seating import (
    act_by_role,
    agents_to_members,
    blank_memory,
    by_member,
    member_keys,
)
from coterie.methods.team import Team


class Solo(Method):
    """One agent, or independent learners: the baseline for every other method."""

    share: bool = True
    """Let the agents of a role share one policy. Otherwise each is a member with its own."""
    learners: Mapping[str, Mapping[str, Any]] = {}
    """Changes to the `learner` section, by role."""
    frozen: Annotated[tuple[str, ...], Listed] = ()
    """Roles that act but do not learn. Give their weights with `start_from`."""

    def trainer(self, env: Env, learner: Learner, load_member: LoadMember) -> Trainer:
        return SoloTrainer(self, env, self.role_learners(env, learner))

    def role_learners(self, env: Env, learner: Learner) -> dict[str, Learner]:
        for field, names in (("learners", self.learners), ("frozen", self.frozen)):
            for name in set(names) - {*env.roles, *env.optional_roles}:
                raise UserError(f"method.{field}: no role {name!r}. {suggestion(name, env.roles)}")
        learners = {
            name: variant(learner, self.learners.get(name, {}), f"method.learners.{name}")
            for name in env.roles
        }
        check_in_step(list(learners.values()))
        return learners

    def lineup(self, env: Env, teams: Sequence[Team], member: int, *, greedy: bool) -> Lineup:
        return everyone(env, {team.role_name: team.networks for team in teams}, greedy=greedy)

    def evaluate(
        self, env: Env, teams: Sequence[Team], episodes: Split, key: Array, *, greedy: bool
    ) -> dict[str, Array]:
        result = score(env, self.lineup(env, teams, 0, greedy=greedy), episodes, key)
        return by_members({"return": result["returns"].mean()} | result, env, teams)


def by_members(result: dict[str, Array], env: Env, teams: Sequence[Team]) -> dict[str, Array]:
    """A `score`, with each member's mean over the agents that it plays."""
    averaging = agents_to_members(env.roles, [len(team.members) for team in teams])
    return result | {key: result[key] @ averaging for key in ("returns", "lengths")}


def everyone(env: Env, networks: Mapping[str, Networks], *, greedy: bool = False) -> Lineup:
    """From each role's `[members]`."""

    def act(networks: Networks, memory: Any, view: View, key: Array) -> tuple[Any, Array]:
        return networks.policy.act(memory, view, key=key, greedy=greedy)

    def actor(memory: Any, views: dict[str, View], key: Array) -> tuple[Any, dict[str, Array]]:
        return act_by_role(dict.fromkeys(views, act), networks, memory, views, key)

    return Lineup(actor, blank_memory(networks, env.roles))


class SoloState(eqx.Module):
    carry: Annotated[Carry, per(BATCH)]
    learners: dict[str, LearnerState]  # by role, each [members]
    stores: Annotated[dict[str, Any], per(None)]  # [members]
    legacy: dict[str, Array] | None = None  # the environment's, as the first team holds it


class SoloTrainer(Trainer):
    def __init__(
        self,
        options: Solo,
        env: Env,
        learners: dict[str, Learner],
        sampled: Mapping[str, int] | None = None,
    ) -> None:
        """`sampled` gives the number of agents that a member learns from, if not all it plays."""
        self.env, self.learners, self.frozen = env, learners, options.frozen
        self.members: dict[str, range] = {}
        self.played: dict[str, Role] = {}  # the agents that one member plays
        for name, role in env.roles.items():
            first = sum(map(len, self.members.values()))
            self.members[name] = range(first, first + (1 if options.share else role.agents))
            agents = (sampled or {}).get(name, role.agents if options.share else 1)
            self.played[name] = trees.replace(role, agents=agents)
            learners[name].check(env, self.played[name])
        self.pace = next(iter(learners.values()))
        self.round_steps = self.pace.envs * self.pace.round_length

    def work(self) -> list[Work]:
        return [
            learner.work(self.env, self.played[name])
            for name, learner in self.learners.items()
            for _ in self.members[name]
        ]

    def init(self, key: Array, layout: Layout) -> SoloState:
        env_key, weight_key = jax.random.split(key)
        states = {}
        for name, learner in self.learners.items():
            keys = member_keys(weight_key, self.members[name])
            states[name] = jax.vmap(functools.partial(learner.init, self.played[name]))(keys)
        memory = blank_memory(
            {name: state.networks for name, state in states.items()}, self.env.roles
        )
        env_keys = layout.split(BATCH, self.pace.envs).keys(env_key)
        carry = jax.vmap(lambda key: rollout.begin(self.env, memory, key))(env_keys)

        def new_store(name: str) -> Any:
            view, role = trees.take(carry.episode.views[name], (0, 0)), self.played[name]
            networks = trees.take(states[name].networks, 0)
            store = self.learners[name].new_store(networks, view, role, layout)
            return trees.repeat(store, len(self.members[name]))

        stores = {name: new_store(name) for name in self._learning()}
        return self.assembled(carry, states, stores, layout)

    def assembled(
        self, carry: Carry, learners: dict[str, LearnerState], stores: Any, layout: Layout
    ) -> SoloState:
        if not (legacy := self.env.legacy_of(carry.episode.state)):
            return SoloState(carry, learners, stores)
        first = trees.take(layout.split(BATCH, self.pace.envs).gather(legacy), 0)
        members = len(next(iter(self.members.values())))
        return SoloState(carry, learners, stores, trees.repeat(first, members))

    def timetable(self, clock: Clock) -> tuple[Any, dict[str, Any]]:
        tables = {name: learner.timetable(clock) for name, learner in self.learners.items()}
        cues = {name: tables[name][0] for name in self._learning()}
        ticks = {name: tables[name][1] for name in self._learning()}
        return (cues, self.env.pooling_timetable(clock)), ticks

    def advance(
        self, state: SoloState, tick: Any, key: Array, layout: Layout
    ) -> tuple[SoloState, Ending]:
        (cues, ticks), (play_key, learn_key) = tick, jax.random.split(key)
        networks = {name: learner.networks for name, learner in state.learners.items()}
        carry, transitions = self.collect(networks, state.carry, cues, play_key, layout)
        learners, stores = dict(state.learners), dict(state.stores)
        for name in self._learning():
            members = self.members[name]
            learn = functools.partial(self.learners[name].learn, layout=layout)
            experience = by_member(transitions.roles[name], len(members), axis=2)
            learners[name], stores[name] = trees.stacked(learn, (0, 0, 2, None, 0))(
                learners[name],
                stores[name],
                experience,
                ticks[name],
                member_keys(learn_key, members),
            )
        return self.assembled(carry, learners, stores, layout), self.endings(transitions, layout)

    def collect(
        self, networks: dict[str, Networks], carry: Carry, cues: Any, key: Array, layout: Layout
    ) -> tuple[Carry, rollout.Transition]:
        (own_cues, tick), worlds = cues, layout.split(BATCH, self.pace.envs)
        states = self.env.pool_worlds(carry.episode.state, tick, worlds)
        carry = trees.replace(carry, episode=trees.replace(carry.episode, state=states))
        play = jax.vmap(lambda carry, key: self._play(networks, carry, own_cues, key))
        return play(carry, worlds.keys(key))

    def endings(self, transitions: rollout.Transition, layout: Layout) -> Ending:
        ending = layout.split(BATCH, self.pace.envs).gather(transitions.ending)
        returns = ending.returns @ self._agents_to_members()
        lengths = jnp.broadcast_to(ending.length[..., None], returns.shape)
        return Ending(lengths.swapaxes(0, 1), returns.swapaxes(0, 1))

    def _play(
        self, networks: dict[str, Networks], carry: Carry, cues: dict[str, Any], round_key: Array
    ) -> tuple[Carry, rollout.Transition]:
        def actor(cue: dict[str, Any], memory: Any, views: dict[str, View], key: Array) -> Any:
            acts = {name: functools.partial(self._behave, name, cue.get(name)) for name in views}
            return act_by_role(acts, networks, memory, views, key, noise_key)

        noise_key, step_key = jax.random.split(round_key)
        return rollout.unroll(self.env, actor, carry, self.pace.round_length, step_key, cues)

    def _behave(
        self, role: str, cue: Any, networks: Networks, memory: Any, view: View, *keys: Array
    ) -> tuple[Any, Array]:
        if role in self.frozen:
            return networks.policy.act(memory, view, key=keys[0])
        return self.learners[role].behave(networks, memory, view, cue, *keys)

    def teams(self, state: SoloState) -> tuple[Team, ...]:
        return tuple(
            Team(
                state.learners[name].networks,
                tuple(self.members[name]),
                name,
                role,
                self.learners[name],
                state.legacy if 0 in self.members[name] else None,
            )
            for name, role in self.env.roles.items()
        )

    def adopt(self, state: SoloState, teams: Sequence[Team]) -> SoloState:
        learners = {
            team.role_name: team.learner.adopt(state.learners[team.role_name], team.networks)
            for team in teams
        }
        return trees.replace(state, learners=learners)

    def metrics(self, state: SoloState, history: Sequence[Row]) -> Row:
        record = state.carry.record
        returns = record.returns.mean(0) @ self._agents_to_members()
        learners = [state.learners[name] for name in self.members]
        return episode_row(returns, [record]) | loss_row(learners, list(self.members.values()))

    def _learning(self) -> list[str]:
        return [name for name in self.learners if name not in self.frozen]

    def _agents_to_members(self) -> np.ndarray:
        return agents_to_members(
            self.env.roles, [len(numbers) for numbers in self.members.values()]
        )
