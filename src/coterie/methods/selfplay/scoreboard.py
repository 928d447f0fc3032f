"""How training bouts ended, counted on the device between two rows of the log."""

from typing import Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from coterie.analysis.history import Row
from coterie.core.env import Verdict
from coterie.core.rollout import Transition
from coterie.core.tally import Tally
from coterie.methods.selfplay.tables import Tables


class Results(eqx.Module):
    """One round's totals for one world."""

    outcomes: Array  # [2 guests, 3]: bouts that nobody, seat 0 and seat 1 won
    endings: Array
    rewards: Array  # [dense and sparse, 2 seats]

    @classmethod
    def of(
        cls, steps: Transition, verdict: Verdict, ended: Array, guest: Array, endings: int
    ) -> Self:
        """Arguments lead with `[time]`. `guest` says which of the table's two was there."""
        outcome = jax.nn.one_hot(3 * guest + verdict.winner + 1, 6)
        parts = [steps.extras.get(name, jnp.zeros((1, 2))) for name in ("dense", "sparse")]
        return cls(
            (ended * 1.0 @ outcome).reshape(2, 3),
            ended * 1.0 @ jax.nn.one_hot(verdict.ending, endings),
            jnp.stack([jnp.sum(part, 0, where=jnp.isfinite(part)) for part in parts]),
        )


class Scoreboard(eqx.Module):
    """Means over bouts, `[lineages, tables, ...]`."""

    outcomes: Tally
    endings: Tally
    rewards: Tally

    @classmethod
    def empty(cls, lineages: int, tables: int, endings: int) -> Self:
        return cls(*(Tally.empty(lineages, tables, *shape) for shape in ((3,), (endings,), (2, 2))))

    def added(self, results: Results) -> "Scoreboard":
        bouts = results.endings.sum(-1, keepdims=True)
        return Scoreboard(
            self.outcomes.merged(results.outcomes.sum(-2), bouts),
            self.endings.merged(results.endings, bouts),
            self.rewards.merged(results.rewards, bouts[..., None]),
        )

    def row(self, tables: Tables, endings: tuple[str, ...]) -> Row:
        nobody, *seats = self.outcomes.mean((0, 1))
        row = {"bouts/seat_wins": seats, "bouts/no_winner": nobody}
        if tables.guests:
            first, second = (self.outcomes.total[:, tables.hosting(s)].sum((0, 1)) for s in (0, 1))
            with np.errstate(invalid="ignore"):
                _, losses, wins = (first + second[[0, 2, 1]]) / (first.sum() + second.sum())
            row |= {"league/win_rate": wins, "league/loss_rate": losses}
        shares = self.endings.mean((0, 1))
        return row | {f"endings/{name}": x for name, x in zip(endings, shares, strict=True)}
