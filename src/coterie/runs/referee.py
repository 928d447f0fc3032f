"""Bouts between sides: against named opponents, and in a tournament of a run's past selves."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jax import Array
from jax.sharding import PartitionSpec

from coterie.analysis.history import Row, known_mean, plain
from coterie.analysis.intervals import wilson
from coterie.analysis.ratings import bradley_terry
from coterie.core import bouts, trees
from coterie.core.bouts import Judge, Side
from coterie.core.env import NOBODY, Env
from coterie.core.host import finish
from coterie.core.layout import BATCH, Layout, Split
from coterie.core.rollout import play_episode
from coterie.methods.base import Method
from coterie.methods.contest import pairs, side_of
from coterie.methods.team import Team
from coterie.runs.config import Scoring
from coterie.runs.keys import Purpose, as_words, key_for

_MOST_AT_ONCE = 512  # bouts on one device


@dataclass(frozen=True)
class Match:
    """Bouts between two sides, as the first saw them."""

    seat: np.ndarray
    winner: np.ndarray
    ending: np.ndarray
    returns: np.ndarray  # NaN where the bout blew up
    length: np.ndarray

    def counts(self, among: Any = True) -> dict[str, int]:
        won, drawn = self.winner == self.seat, self.winner == NOBODY
        found = {"wins": won, "losses": ~won & ~drawn, "draws": drawn}
        return {name: int(np.sum(which & among)) for name, which in found.items()}

    def shares(self, among: Any = True) -> Row:
        counts = self.counts(among)
        bouts = sum(counts.values())
        intervals = {name: wilson(count, bouts) for name, count in counts.items()}
        decided = wilson(counts["wins"], bouts - counts["draws"])
        return {**counts, "bouts": bouts, "intervals": intervals | {"decided": decided}}

    def row(self, endings: Sequence[str]) -> Row:
        return {
            **self.shares(),
            "seats": [self.shares(self.seat == seat) for seat in (0, 1)],
            "endings": {name: int(np.sum(self.ending == i)) for i, name in enumerate(endings)},
            "length": self.length.mean(),
            "return": known_mean(self.returns),
        }


def judge_of(method: Method) -> Judge:
    return method if isinstance(method, Judge) else Judge()


class Referee:
    """Plays a fixed number of started bouts, seats alternating. Opponents always sample."""

    def __init__(
        self, judge: Judge, env: Env, count: int, devices: Sequence[Any], *, greedy: bool = False
    ) -> None:
        self.judge, self.env, self._count = judge, env.fork(), count
        layout = Layout(batch=min(len(devices) if env.saveable else 1, count))
        calls = -(-count // (_MOST_AT_ONCE * layout.batch))
        self._at_once: Split = layout.split(BATCH, -(-count // calls))

        def one_bout(sides: Sequence[Side], seat: Array, key: Array) -> Any:
            actor = bouts.either_side(self.env, sides, (seat != 0, seat != 1), (greedy, False))
            play = play_episode(self.env, actor, bouts.blank_memories(sides), key)
            episode, failed = play.episode, play.failed
            verdict = judge.decide(env, self.env.verdict(episode.state), episode.returns, failed)
            return verdict.winner, verdict.ending, episode.returns[seat], episode.length, failed

        def some_bouts(
            sides: Sequence[Side], seats: Array, seed: Array, step: Array, call: Array
        ) -> Any:
            keys = self._at_once.keys(
                jax.random.fold_in(key_for(seed, Purpose.EVALUATE, step), call)
            )
            played = jax.vmap(one_bout, (None, 0, 0))(sides, self._at_once.mine(seats), keys)
            return self._at_once.gather(played)

        whole = PartitionSpec()
        mesh = layout.mesh(devices)
        self._play = jax.jit(
            jax.shard_map(some_bouts, mesh=mesh, in_specs=whole, out_specs=whole, check_vma=False)
        )

    def match(self, ours: Side, theirs: Side, seed: int, step: int) -> Match:
        """The same seed and step always give the same starts."""
        ours, theirs, open_seats = bouts.facing(ours, theirs)
        seats, size = np.resize(np.array(open_seats, np.int32), self._count), self._at_once.count
        parts = []
        for call, first in enumerate(range(0, self._count, size)):
            some = np.resize(seats[first : first + size], size)
            played = self._play(
                (ours, theirs), some, np.uint32(seed), as_words(step), np.int32(call)
            )
            parts.append(jax.device_get(finish(played)))
            self.env.release()
        winner, ending, returns, length, failed = (
            np.concatenate(column)[: self._count] for column in zip(*parts, strict=True)
        )
        return Match(seats, winner, ending, np.where(failed, np.nan, returns), length)

    def tournament(self, sides: Mapping[int, Side], seed: int, step: int) -> Row:
        """Each plays each. `wins[i][j]` counts the bouts that i won against j, in either seat."""
        players = list(sides.values())
        wins, draws = np.zeros((2, len(players), len(players)), int)
        score, played = np.zeros((2, len(players), len(players)))  # by who sat in seat 0 and 1
        for number, (i, j) in enumerate(itertools.combinations(range(len(players)), 2)):
            match = self.match(players[i], players[j], seed, step + number)
            wins[i, j], wins[j, i], draws[i, j] = match.counts().values()
            for seat, cell in enumerate([(i, j), (j, i)]):
                winners = match.winner[match.seat == seat]
                score[cell] = np.sum(winners == 0) + np.sum(winners == NOBODY) / 2
                played[cell] = len(winners)
        elo, advantage = bradley_terry(score, played, seat_term=self._count > 1)
        table = {"steps": list(sides), "wins": wins, "draws": draws + draws.T}
        return plain(table | {"elo": elo, "first_seat_elo": advantage})


class Challenger:
    """An evaluator that scores a run by bouts against opponents."""

    def __init__(
        self,
        method: Method,
        env: Env,
        options: Scoring,
        seeds: range,
        devices: Sequence[Any],
        opponents: Mapping[str, Side],
    ) -> None:
        self._method, self._seeds, self._opponents = method, seeds, opponents
        self.referee = Referee(
            judge_of(method), env, options.episodes, devices, greedy=options.greedy
        )

    def compile(self, shapes: Sequence[Team], submit: Callable[..., Any]) -> Callable[[], None]:
        """Nothing: each kind of opponent compiles when it is first met."""
        return lambda: None

    def __call__(self, teams: Sequence[Team], step: int) -> list[Row]:
        return [
            plain(self._result(trees.take(teams, index), seed, step))
            for index, seed in enumerate(self._seeds)
        ]

    def _result(self, teams: Sequence[Team], seed: int, step: int) -> Row:
        referee, lineages = self.referee, pairs(self._method, teams)
        against, returns, lengths, failed = [], {}, {}, 0
        for lineage, pair in enumerate(lineages):
            ours, label = side_of(teams, pair), {"lineage": lineage} if len(lineages) > 1 else {}
            matches = [referee.match(ours, side, seed, step) for side in self._opponents.values()]
            against += [
                {"opponent": name, **label, **match.row(referee.judge.endings(referee.env))}
                for name, match in zip(self._opponents, matches, strict=True)
            ]
            everyone = Match(
                *map(np.concatenate, zip(*(vars(m).values() for m in matches), strict=True))
            )
            failed += int(np.isnan(everyone.returns).sum())
            for member in {member for member in pair if member is not None}:
                own = np.array([x == member for x in pair])[everyone.seat]
                returns[member] = known_mean(everyone.returns[own])
                lengths[member] = known_mean(everyone.length[own])
        wins, bouts = (sum(row[name] for row in against) for name in ("wins", "bouts"))
        return {
            "return": known_mean(list(returns.values())),
            "win_percent": 100 * wins / bouts,
            "returns": [returns[member] for member in sorted(returns)],
            "lengths": [lengths[member] for member in sorted(lengths)],
            "failed_episodes": failed,
            "against": against,
        }
