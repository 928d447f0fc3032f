"""A task whose action is the choice of a frozen skill."""

from functools import cached_property
from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from coterie.core import trees
from coterie.core.env import Env, Role, Step, View
from coterie.core.errors import UserError, suggestion
from coterie.core.spaces import Box, Composite, Discrete
from coterie.envs.check import extras_of
from coterie.envs.wrapper import Wrapper


class Piloted(eqx.Module):
    game: Any
    memories: Any  # [skills]
    extras: dict[str, Array]  # of the last step; zero as an episode starts


class ThroughSkills(Wrapper):
    skills: Any  # policies, stacked
    count: int
    sees: tuple[str, ...]

    @classmethod
    def of(cls, game: Env, skills: Any, count: int, sees: tuple[str, ...]) -> Self:
        for name in set(sees) - (offered := extras_of(game)).keys():
            raise UserError(f"method.sees: there is no field {name!r}. {suggestion(name, offered)}")
        return cls(game=game, skills=skills, count=count, sees=sees, time_limit=game.time_limit)

    @cached_property
    def roles(self) -> dict[str, Role]:
        ((name, role),) = self.game.roles.items()
        seen = [role.observation, *(Box(shape=shape) for shape in self._shapes.values())]
        return {name: Role(Composite(seen) if self.sees else seen[0], Discrete(self.count))}

    def reset(self, key: Array) -> Piloted:
        return self._fresh(self.game.reset(key))

    def restart(self, state: Piloted, ended: Array, key: Array) -> Piloted:
        kept = trees.select(ended, self._fresh(None), trees.replace(state, game=None))
        return trees.replace(kept, game=self.game.restart(state.game, ended, key))

    def observe(self, state: Piloted) -> dict[str, View]:
        ((name, view),) = self.game.observe(state.game).items()
        seen = (view.observation, *(state.extras[field][None] for field in self._shapes))
        return {name: View(seen if self.sees else seen[0], view.active)}

    def transition(self, state: Piloted, actions: dict[str, Array], draws: Any) -> tuple[Any, Step]:
        ((name, view),) = self.game.observe(state.game).items()

        def act(skill: Any, memory: Any) -> tuple[Any, Array]:
            return skill.act(memory, trees.take(view, 0), key=draws, greedy=True)

        # All skills think: that costs less than fetching one's weights for each world.
        memories, offers = jax.vmap(act)(self.skills, state.memories)
        action = self.game.roles[name].action.clip(offers[actions[name][0]])
        game, step = self.game.step(state.game, {name: action[None]}, key=draws)
        extras = {field: jnp.float32(step.extras[field]) for field in self._shapes}
        return Piloted(game, memories, extras), step

    @cached_property
    def _shapes(self) -> dict[str, tuple[int, ...]]:
        return {name: extras_of(self.game)[name].shape for name in self.sees}

    def _fresh(self, game: Any) -> Piloted:
        memories = trees.repeat(self.skills.blank_memory(), self.count)
        return Piloted(game, memories, {name: jnp.zeros(x) for name, x in self._shapes.items()})
