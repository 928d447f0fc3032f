"""One round of self-play: seat the players, play, record the results, and let each side learn."""

import functools
from collections.abc import Sequence
from typing import Annotated, Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree

from coterie.analysis.history import Row
from coterie.core import bouts, rollout, trees
from coterie.core.bouts import Judge, Side
from coterie.core.clock import Clock
from coterie.core.env import Env, View
from coterie.core.layout import BATCH, Layout, Split, Work, per
from coterie.core.policy import Policy, Slack
from coterie.core.rollout import Carry, Ending, Experience, Transition
from coterie.learners.base import LearnerState
from coterie.learners.ppo import PPO, Pace, Recollection
from coterie.methods.base import Trainer
from coterie.methods.rows import episode_row, loss_row
from coterie.methods.seating import member_keys
from coterie.methods.selfplay.curriculum import Curriculum, has_reward_parts
from coterie.methods.selfplay.equilibrium import equilibrium_row
from coterie.methods.selfplay.league import League, snapshot_interval
from coterie.methods.selfplay.options import LeagueOptions
from coterie.methods.selfplay.scoreboard import Results, Scoreboard
from coterie.methods.selfplay.tables import Tables, Visitors, seated
from coterie.methods.team import Team


class Memory(eqx.Module):
    players: Any
    older: Array  # this bout began before its table's newer guest came. A bout's end clears it.


class LeagueTick(eqx.Module):
    round: Array
    interval: Array  # rounds between lasting snapshots
    curriculum: Curriculum


class SelfPlayState(eqx.Module):
    """Tuples go by side: one for a policy that plays both seats, else one for each."""

    carry: Annotated[Carry, per(None, None, BATCH)]  # [lineages, tables, envs]
    learners: tuple[LearnerState, ...]  # [lineages]
    stores: Annotated[tuple[Recollection, ...], per(None)]
    leagues: tuple[League, ...]
    guests: tuple[Visitors, ...]  # by seat; none if all tables are live
    scoreboard: Scoreboard
    tick: LeagueTick  # the last round's


class SelfPlayTrainer(Trainer):
    def __init__(
        self,
        options: LeagueOptions,
        env: Env,
        learner: PPO,
        sides: Sequence[tuple[int, ...]],
        *,
        judge: Judge,
    ) -> None:
        self.options, self.judge, self.env, self.learner = options, judge, env, learner
        self.seats, self.tables = bouts.seats_of(env), Tables.of(options, learner.envs)
        self.sides = sides
        self.chairs = [self.tables.learning(seats) for seats in self.sides]
        # To PPO, a side's chairs are the agents of one table's environments.
        self.ppo = learner.model_copy(update={"envs": learner.envs // self.tables.count})
        self.roles = [
            trees.replace(self.seats[seats[0]][1], agents=len(tables))
            for seats, (tables, _) in zip(self.sides, self.chairs, strict=True)
        ]
        for role in self.roles:
            self.ppo.check(env, role)
        self.round_steps, self.copies = learner.envs * learner.rollout_steps, options.lineages
        self.tournament_bouts = options.tournament_bouts
        self.split_rewards = has_reward_parts(env)

    def work(self) -> list[Work]:
        works = [self.ppo.work(self.env, role) for role in self.roles] * self.copies
        tables = self.tables.count / len(self.sides)
        return [trees.replace(work, env_seconds=work.env_seconds * tables) for work in works]

    def init(self, key: Array, layout: Layout) -> SelfPlayState:
        (env_key, weight_key), lineages = jax.random.split(key), self.copies
        learners = tuple(
            jax.vmap(functools.partial(self.ppo.init, role))(
                member_keys(weight_key, self._members(side))
            )
            for side, role in enumerate(self.roles)
        )
        first = [trees.take(learner.networks, 0) for learner in learners]
        leagues = tuple(
            League.empty(learner.networks.policy, lineages, self.options.league_size)
            for learner in learners
        )
        guests = tuple(
            Visitors.blank(leagues[-seat], self.tables.guests) for seat in self._hosted()
        )
        sides = [(first[0].policy, first[-1].policy)] * (2 if guests else 1)
        memory = Memory(bouts.blank_memories(sides), jnp.array(False))
        tick = trees.take(self.timetable(Clock(np.arange(1), 1, np.zeros(1)))[0], 0)
        tick = jax.tree.map(jnp.asarray, tick)
        begin = functools.partial(rollout.begin, self.env, memory, stage=tick.curriculum.stage)
        carry = _each_world(begin)(self._keys(env_key, layout))
        stores = tuple(
            trees.repeat(self.ppo.new_store(networks, None, role, layout), lineages)
            for networks, role in zip(first, self.roles, strict=True)
        )
        board = Scoreboard.empty(lineages, self.tables.count, len(self.judge.endings(self.env)))
        return SelfPlayState(carry, learners, stores, leagues, guests, board, tick)

    def timetable(self, clock: Clock) -> tuple[LeagueTick, Pace]:
        interval = snapshot_interval(clock.rounds, self.options.league_size)
        curriculum = Curriculum.at(clock, self.options)
        schedules: Any = (clock.rounds, interval, curriculum)
        return LeagueTick(*schedules), self.ppo.timetable(clock)[1]

    def advance(
        self, state: SelfPlayState, now: tuple[LeagueTick, Pace], key: Array, layout: Layout
    ) -> tuple[SelfPlayState, Ending]:
        (tick, pace), (draw_key, play_key, learn_key) = now, jax.random.split(key, 3)
        envs = self._envs(layout)
        state = self._seat(trees.replace(state, tick=tick), envs, draw_key)
        live = tuple(learner.networks.policy for learner in state.learners)
        carry, steps, results = trees.stacked(
            functools.partial(self._play_tables, tick.curriculum)
        )(live, state.guests, state.carry, self._keys(play_key, layout))
        state = self._record(trees.replace(state, carry=carry), _over_envs(results, envs))

        learn = trees.stacked(functools.partial(self.ppo.learn, layout=layout), (0, 0, 0, None, 0))
        learners, stores = zip(
            *(
                learn(
                    state.learners[side],
                    state.stores[side],
                    self._experience(steps, side, tick.curriculum),
                    pace,
                    member_keys(learn_key, self._members(side)),
                )
                for side in range(len(self.sides))
            ),
            strict=True,
        )
        return trees.replace(state, learners=learners, stores=stores), self._ending(steps, envs)

    def _seat(self, state: SelfPlayState, envs: Split, key: Array) -> SelfPlayState:
        """Add the live policies to their leagues, and bring new guests to the tables that can."""
        leagues = tuple(
            league.joined(learner.networks.policy, state.tick.round, state.tick.interval)
            for league, learner in zip(state.leagues, state.learners, strict=True)
        )
        episode, guests = state.carry.episode, []
        free = _over_envs(episode.memory.older * 1.0, envs) == 0
        for seat in self._hosted():
            league, own_key = leagues[-seat], jax.random.fold_in(key, seat)
            pick = league.drawn(self.tables.guests, self.options, own_key)
            guests.append(
                state.guests[seat].renewed(league, pick, free[:, self.tables.hosting(seat)])
            )
        older = episode.memory.older | (free[..., None] & (episode.length > 0))
        carry = eqx.tree_at(lambda carry: carry.episode.memory.older, state.carry, older)
        return trees.replace(state, carry=carry, leagues=leagues, guests=tuple(guests))

    def _play_tables(
        self,
        curriculum: Curriculum,
        live: Any,
        guests: Sequence[Visitors],
        carry: Carry,
        keys: Array,
    ) -> tuple[Carry, Transition, Results]:
        """One lineage's."""
        sides: Any = [trees.repeat((live[0], live[-1]), 1)]
        newer = jnp.zeros(self.tables.live, bool)
        if guests:
            sides = [
                tuple(self._players(live[-seat], guests[seat], which, seat) for seat in (0, 1))
                for which in (0, 1)
            ]
            newer = jnp.concatenate([newer, guests[0].newer, guests[1].newer])
        at_one_table = jax.vmap(functools.partial(self._play, curriculum), (None, None, 0, 0))
        return jax.vmap(at_one_table)(sides, newer, carry, keys)

    def _players(self, live: Policy, guests: Visitors, which: int, seat: int) -> Policy:
        player: Policy = live
        guest: Policy = guests.policies[which]
        if self.options.limp or self.options.wild:
            space, pick, no = self.seats[seat][1].action, guests.picks[which], jnp.array(False)
            player, guest = Slack(live, no, no, space), Slack(guest, pick.limp, pick.wild, space)
        return seated(player, guest, self.tables, seat)

    def _play(
        self, curriculum: Curriculum, sides: Sequence[Side], newer: Array, carry: Carry, key: Array
    ) -> tuple[Carry, Transition, Results]:
        def actor(_: None, memory: Memory, views: dict[str, View], key: Array) -> Any:
            picks, greedy = [newer ^ memory.older] * 2, [False] * len(sides)
            act = bouts.either_side(self.env, sides, picks, greedy)
            players, actions = act(memory.players, views, key)
            return Memory(players, memory.older), actions

        began_earlier = carry.episode.memory.older
        if curriculum.stage is not None:
            staged = self.env.staged(carry.episode.state, curriculum.stage)
            carry = eqx.tree_at(lambda carry: carry.episode.state, carry, staged)
        carry, steps = rollout.unroll(self.env, actor, carry, self.ppo.rollout_steps, key)

        anyone = next(iter(steps.roles.values()))
        ended, failed = anyone.ended[:, 0], anyone.failed[:, 0]
        verdict = self.judge.decide(self.env, steps.ending.verdict, steps.ending.returns, failed)
        guest = newer ^ (began_earlier & (jnp.cumsum(ended) == ended))
        endings = len(self.judge.endings(self.env))
        return carry, steps, Results.of(steps, verdict, ended, guest, endings)

    def _record(self, state: SelfPlayState, results: Results) -> SelfPlayState:
        leagues = [league.faded(self.options.record_decay) for league in state.leagues]
        for seat in self._hosted():
            for which, met in enumerate(state.guests[seat].picks):
                counts = results.outcomes[:, self.tables.hosting(seat), which]
                score = counts[..., 2 - seat] + counts[..., 0] / 2
                leagues[-seat] = leagues[-seat].recorded(met, score, counts.sum(-1))
        board = state.scoreboard.added(results)
        return trees.replace(state, leagues=tuple(leagues), scoreboard=board)

    def _experience(self, steps: Transition, side: int, curriculum: Curriculum) -> Experience:
        """A side's own steps, as `[lineages, envs, time, chairs]`. Guests' are never trained on."""
        (tables, seats), name = self.chairs[side], self.seats[self.sides[side][0]][0]

        def chosen(values: Array, agents: np.ndarray) -> Array:
            return jnp.stack(
                [values[:, t, :, :, a] for t, a in zip(tables, agents, strict=True)], 3
            )

        agents = seats * (len(self.env.roles) == 1)
        own = jax.tree.map(lambda values: chosen(values, agents), steps.roles[name])
        if curriculum.alpha is None:
            return own
        mixed = chosen(curriculum.reward(steps.extras), seats)
        return trees.replace(own, reward=jnp.where(own.failed, 0.0, mixed))

    def _ending(self, steps: Transition, envs: Split) -> Ending:
        """As `[time, envs, members]`: each bout once for each member that learned from it."""
        columns = []
        for tables, seats in self.chairs:
            seat = np.zeros(self.tables.count, int)
            seat[tables[::-1]] = seats[::-1]
            present = np.isin(np.arange(self.tables.count), tables)[:, None, None]
            returns = steps.ending.returns
            own = jnp.where(seat[:, None, None], returns[..., 1], returns[..., 0])
            columns.append((steps.ending.length * present, own))
        # From [lineages, tables, envs, time, sides]; only a leading axis can be gathered.
        stacked = jax.tree.map(lambda *sides: jnp.moveaxis(jnp.stack(sides, -1), 2, 0), *columns)
        length, returns = (
            jnp.einsum("elbts->tbels", x).reshape(self.ppo.rollout_steps, self.learner.envs, -1)
            for x in envs.gather(stacked)
        )
        return Ending(length, returns)

    def teams(self, state: SelfPlayState) -> tuple[Team, ...]:
        return tuple(
            Team(learner.networks, tuple(self._members(side)), *self.seats[-side], self.learner)
            for side, learner in enumerate(state.learners)
        )

    def adopt(self, state: SelfPlayState, teams: Sequence[Team]) -> SelfPlayState:
        networks = (team.networks for team in teams)
        return trees.replace(state, learners=tuple(map(self.ppo.adopt, state.learners, networks)))

    def veterans(self, state: SelfPlayState) -> dict[int, Side]:
        rounds, newest = state.leagues[0].rounds[:-1], int(state.tick.round) + 1
        wanted = np.linspace(0, newest, self.options.tournament)
        distances = np.abs(np.where(rounds < 0, np.inf, rounds) - wanted[:-1, None])
        found = {
            int(rounds[place]): [trees.take(x.snapshots, (0, place)) for x in state.leagues]
            for place in distances.argmin(1)
        }
        if found:
            found[newest] = [trees.take(x.networks.policy, 0) for x in state.learners]
        return {at * self.round_steps: (side[0], side[-1]) for at, side in found.items()}

    def metrics(self, state: SelfPlayState, history: Sequence[Row]) -> Row:
        record, members = state.carry.record, [self._members(s) for s in range(len(self.sides))]
        row = episode_row(self._by_member(record.returns, 2), [record], self.copies)
        if self.split_rewards:
            for index, name in enumerate(("train/dense", "train/sparse")):
                part = trees.take(state.scoreboard.rewards, np.s_[:, :, index])
                row[name] = self._by_member(part, ())
        return {
            **row,
            **loss_row(state.learners, members),
            **state.scoreboard.row(self.tables, self.judge.endings(self.env)),
            **state.tick.curriculum.row(),
            **equilibrium_row(self.env, state.learners, state.leagues),
        }

    def _by_member(self, tally: Any, pooled: Any) -> np.ndarray:
        """The mean over each member's own chairs, of `[lineages, tables, seats]` once `pooled`."""
        tally = jax.tree.map(lambda x: x.sum(pooled), tally)
        means = [
            trees.take(tally, np.s_[:, tables, seats]).mean(1) for tables, seats in self.chairs
        ]
        return np.stack(means, 1).ravel()

    def _members(self, side: int) -> range:
        """Numbered lineage by lineage."""
        return range(side, self.copies * len(self.sides), len(self.sides))

    def _hosted(self) -> range:
        return range(2 if self.tables.guests else 0)

    def _envs(self, layout: Layout) -> Split:
        """Every table is spread over all devices, so the layout changes nobody's opponent."""
        return layout.split(BATCH, self.ppo.envs)

    def _keys(self, key: Array, layout: Layout) -> Array:
        tables = jax.random.split(key, (self.copies, self.tables.count))
        return jax.vmap(jax.vmap(self._envs(layout).keys))(tables)


def _each_world(function: Any) -> Any:
    return jax.vmap(jax.vmap(jax.vmap(function)))


def _over_envs(tree: trees.Tree, envs: Split) -> trees.Tree:
    """Sums of `[lineages, tables, envs, ...]` over the real environments of all devices."""
    own = jax.tree.map(lambda x: jnp.moveaxis(x, 2, -1) @ (envs.real() * 1.0), tree)
    flat, as_tree = ravel_pytree(own)
    return as_tree(envs.sum(flat))
