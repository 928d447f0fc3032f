"""A game for two as a task for one, with the other seat's policy frozen inside."""

from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from coterie.core import bouts, trees
from coterie.core.env import Env, Role, Step, View
from coterie.core.errors import UserError
from coterie.envs.wrapper import Wrapper


class Seated(eqx.Module):
    game: Any
    seat: Array  # the learner's, in this bout
    memories: dict[int, Any]  # the opponent's, by its seat


class AgainstFrozen(Wrapper):
    """The learner's seat is drawn for each bout from `seats`, which must share a role."""

    opponent: Any  # a Side
    seats: tuple[int, ...]

    @classmethod
    def of(cls, game: Env, opponent: bouts.Side, seats: tuple[int, ...]) -> Self:
        return cls(game=game, opponent=opponent, seats=seats, time_limit=game.time_limit)

    @classmethod
    def facing(cls, game: Env, opponent: bouts.Side, seat: int | None) -> Self:
        """In `seat`, or else in all the open ones of one role."""
        open_seats = tuple(each for each in (0, 1) if opponent[1 - each] is not None)
        if seat is not None and seat not in open_seats:
            raise UserError(
                f"seat={seat}: this opponent leaves {' or '.join(map(str, open_seats))}."
            )
        usual = open_seats if len(game.roles) == 1 else open_seats[:1]
        return cls.of(game, opponent, usual if seat is None else (seat,))

    @property
    def roles(self) -> dict[str, Role]:
        name, role = bouts.seats_of(self.game)[self.seats[0]]
        return {name: trees.replace(role, agents=1)}

    def reset(self, key: Array) -> Seated:
        game_key, seat_key = jax.random.split(key)
        return self._seated(self.game.reset(game_key), seat_key)

    def restart(self, state: Seated, ended: Array, key: Array) -> Seated:
        game_key, seat_key = jax.random.split(key)
        kept = trees.select(ended, self._seated(None, seat_key), trees.replace(state, game=None))
        return trees.replace(kept, game=self.game.restart(state.game, ended, game_key))

    def observe(self, state: Seated) -> dict[str, View]:
        return self._ours(state, self.game.observe(state.game))

    def transition(self, state: Seated, actions: dict[str, Array], draws: Any) -> tuple[Any, Step]:
        (ours,), (act_key, step_key) = actions.values(), jax.random.split(draws)
        views, roles = (
            bouts.by_seat(self.game, self.game.observe(state.game)),
            bouts.seats_of(self.game),
        )
        memories, chosen = {}, [ours[0], ours[0]]
        for seat, memory in state.memories.items():
            memories[seat], action = self.opponent[seat].act(memory, views[seat], key=act_key)
            action = roles[seat][1].action.clip(action)
            chosen[seat] = (
                jnp.where(state.seat == seat, ours[0], action) if seat in self.seats else action
            )
        game, step = self.game.step(state.game, bouts.by_role(self.game, chosen), key=step_key)
        reward, terminated = self._ours(state, step.reward), self._ours(state, step.terminated)
        return Seated(game, state.seat, memories), Step(reward, terminated, step.truncated)

    def _seated(self, game: Any, key: Array) -> Seated:
        memories = {1 - seat: self.opponent[1 - seat].blank_memory() for seat in self.seats}
        return Seated(game, jax.random.choice(key, np.array(self.seats, np.int32)), memories)

    def _ours(self, state: Seated, by_role: dict[str, trees.Tree]) -> dict[str, trees.Tree]:
        seated = bouts.by_seat(self.game, by_role)
        own = trees.select(
            state.seat == self.seats[0], seated[self.seats[0]], seated[self.seats[-1]]
        )
        return dict.fromkeys(self.roles, trees.take(own, None))
