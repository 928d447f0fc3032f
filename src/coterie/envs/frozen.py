"""A game for several as a task for one, with the other seats' policies frozen inside.

Seats are numbered through the roles, in their order.
"""

from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from coterie.core import bouts, trees
from coterie.core.env import Env, Role, Step, View, seat_numbers
from coterie.core.errors import UserError
from coterie.core.rollout import Actor
from coterie.envs.wrapper import Wrapper


class Seated(eqx.Module):
    game: Any
    seat: Array  # the learner's, in this episode
    memories: Any  # the others'


class AgainstFrozen(Wrapper):
    """`solo` in this is the one best response."""

    others: Actor  # plays every seat; the learner's action replaces one
    memory: Any
    role_name: str
    seats: Any  # of that role. The learner's is drawn from them for each episode

    @classmethod
    def among(cls, game: Env, others: Actor, memory: Any, role_name: str, seats: Any) -> Self:
        given = {"others": others, "memory": memory, "role_name": role_name, "seats": seats}
        return cls(game=game, time_limit=game.time_limit, **given)

    @classmethod
    def of(cls, game: Env, opponent: bouts.Side, seats: tuple[int, ...]) -> Self:
        """In a game for two."""
        roles = bouts.seats_of(game)

        def others(memory: Any, views: dict[str, View], key: Array) -> Any:
            memories, actions = {}, [role.action.zeros() for _, role in roles]
            for seat, own in memory.items():
                view = bouts.by_seat(game, views)[seat]
                memories[seat], actions[seat] = opponent[seat].act(own, view, key=key)
            return memories, bouts.by_role(game, actions)

        blank = {1 - seat: opponent[1 - seat].blank_memory() for seat in seats}
        return cls.among(game, others, blank, roles[seats[0]][0], seats)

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
        return {self.role_name: trees.replace(self.game.roles[self.role_name], agents=1)}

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
        name, roles, (act_key, step_key) = self.role_name, self.game.roles, jax.random.split(draws)
        memories, chosen = self.others(state.memories, self.game.observe(state.game), act_key)
        ours = jnp.arange(roles[name].agents) == self._place(state)
        chosen = chosen | {name: trees.select(ours, actions[name], chosen[name])}
        clipped = {each: role.action.clip(chosen[each]) for each, role in roles.items()}
        game, step = self.game.step(state.game, clipped, key=step_key)
        reward, terminated = self._ours(state, step.reward), self._ours(state, step.terminated)
        return Seated(game, state.seat, memories), Step(reward, terminated, step.truncated)

    def _seated(self, game: Any, key: Array) -> Seated:
        seats = jnp.asarray(self.seats, jnp.int32)
        return Seated(
            game, jax.random.choice(key, seats) if seats[1:].size else seats[0], self.memory
        )

    def _place(self, state: Seated) -> Array:
        """Within the role."""
        return state.seat - seat_numbers(self.game)[self.role_name].start

    def _ours(self, state: Seated, by_role: dict[str, trees.Tree]) -> dict[str, trees.Tree]:
        return {self.role_name: trees.take(by_role[self.role_name], self._place(state)[None])}
