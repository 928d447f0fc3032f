"""Games for two: seats, who sits in them, and who won.

Seats are numbered in the order of the roles: one role of two agents, or two roles of one.
"""

from collections.abc import Sequence
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from coterie.core import trees
from coterie.core.env import NOBODY, Env, Role, Verdict, View
from coterie.core.errors import UserError
from coterie.core.options import NonNegative, Options
from coterie.core.policy import Policy, RandomPolicy, Slack
from coterie.core.rollout import Actor

Side = tuple[Any, Any]  # a Policy for each seat; None for one that this side cannot take

FAILED = "blew up"


def seats_of(env: Env, needed_by: str = "A bout") -> list[tuple[str, Role]]:
    """Each seat's role, with its name."""
    seats = [(name, role) for name, role in env.roles.items() for _ in range(role.agents)]
    if len(seats) != 2:
        raise UserError(
            f"{needed_by} needs an environment with two players, but this one has {len(seats)}. "
            "method.name=solo trains any number."
        )
    return seats


def by_seat(env: Env, by_role: dict[str, trees.Tree]) -> list[trees.Tree]:
    """From arrays that lead with each role's agents."""
    roles = env.roles.items()
    return [trees.take(by_role[name], i) for name, role in roles for i in range(role.agents)]


def by_role(env: Env, seated: Sequence[Array]) -> dict[str, Array]:
    if len(env.roles) == 1:
        return dict.fromkeys(env.roles, jnp.stack(seated))
    return {name: value[None] for name, value in zip(env.roles, seated, strict=True)}


def either_side(env: Env, sides: Sequence[Side], picks: Any, greedy: Sequence[bool]) -> Actor:
    """An actor that fills each seat from the first side or, where `picks` says, from the last.

    Both sides think for both seats. That costs far less than fetching weights for each world.
    """

    def actor(memory: Any, views: dict[str, View], key: Array) -> tuple[Any, dict[str, Array]]:
        memories, actions = [], []
        for seat, (view, own_key) in enumerate(
            zip(by_seat(env, views), jax.random.split(key), strict=True)
        ):
            acted = [
                side[seat].act(own, view, key=own_key, greedy=mode)
                for side, own, mode in zip(sides, memory[seat], greedy, strict=True)
            ]
            memories.append(tuple(own for own, _ in acted))
            actions.append(jnp.where(picks[seat], acted[-1][1], acted[0][1]))
        return tuple(memories), by_role(env, actions)

    return actor


def blank_memories(sides: Sequence[Side]) -> Any:
    """For `either_side`."""
    return tuple(tuple(side[seat].blank_memory() for side in sides) for seat in range(2))


def facing(ours: Side, theirs: Side) -> tuple[Side, Side, list[int]]:
    """Both sides with their gaps filled by the other, and the seats that ours can take."""
    open_seats = [s for s in (0, 1) if ours[s] is not None and theirs[1 - s] is not None]
    if not open_seats:
        raise UserError("This opponent plays only the seat that the run plays. Choose another.")
    first, second = (
        tuple(b if a is None else a for a, b in zip(own, other, strict=True))
        for own, other in ((ours, theirs), (theirs, ours))
    )
    return (first[0], first[1]), (second[0], second[1]), open_seats


def yardstick(role: Role, *, zero: bool) -> Policy:
    """`zero` or `random`. They have one form, so that they compile once."""
    flags: Any = np.array([zero, False])
    return Slack(RandomPolicy(role.action), flags[0], flags[1], role.action)


class Judge(Options):
    winner: Literal["game", "higher_return", "lower_return"] = "game"
    """Who wins a bout. `game` follows its rules, or the higher return if it has none."""
    draw_margin: NonNegative = 0.0
    """Where returns decide, those that differ by no more than this are a draw."""

    def endings(self, env: Env) -> tuple[str, ...]:
        return (*(env.endings or ("decided", "drawn")), FAILED)

    def decide(self, env: Env, said: Verdict | None, returns: Array, failed: Array) -> Verdict:
        """With an index into `endings`. A bout that blew up has no winner."""
        lead = (returns[..., 0] - returns[..., 1]) * (-1 if self.winner == "lower_return" else 1)
        winner = jnp.where(jnp.abs(lead) <= self.draw_margin, NOBODY, lead < 0)
        if said is not None and self.winner == "game":
            winner = said.winner
        ending = winner == NOBODY if said is None or said.ending is None else said.ending
        return Verdict(
            jnp.where(failed, NOBODY, winner), jnp.where(failed, len(self.endings(env)) - 1, ending)
        )
