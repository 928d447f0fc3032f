"""What SAC and TD3 share: two critics of bounded continuous actions, and a delayed actor."""

from collections.abc import Callable
from typing import Any, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from coterie.core import trees
from coterie.core.clock import Clock
from coterie.core.env import Env, Role
from coterie.core.errors import UserError
from coterie.core.layout import Split
from coterie.core.options import Count
from coterie.core.spaces import Box
from coterie.learners.base import LearnerState, Networks
from coterie.learners.descent import Terms, descend
from coterie.learners.off_policy import OffPolicyLearner, UpdateTick
from coterie.nets.layers import Network


class Critics(eqx.Module):
    """Twin networks for each reward stream. They take actions scaled to [-1, 1]."""

    twins: tuple[tuple[Network, Network], ...]

    def __call__(self, inputs: Array, unit_action: Array) -> Array:
        """For a batch: `[rows, streams, 2]`."""
        joined = jnp.concatenate([inputs, unit_action], 1)

        def values(twin: Network) -> Array:
            return twin.output(twin.embed_rows(joined))

        return jnp.stack([jnp.concatenate(list(map(values, pair)), 1) for pair in self.twins], 1)

    def lower(self, inputs: Array, unit_action: Array) -> Array:
        """The lower twin's value, `[rows, streams]`."""
        values = self(inputs, unit_action)
        return jnp.minimum(values[..., 0], values[..., 1])


class TwinCriticLearner(OffPolicyLearner):
    policy_delay: Count = 1
    """Critic updates for each update of the actor."""

    critic_loss_scale: ClassVar[float]

    def check(self, env: Env, role: Role) -> None:
        super().check(env, role)
        name = f"learner.name={type(self).__name__.lower()}"
        if not isinstance(role.action, Box):
            raise UserError(
                f"{name} needs a continuous action space, but this one is discrete: "
                f"{role.action}. Use ppo, or for a single choice dqn."
            )
        if not role.action.bounded:
            raise UserError(
                f"{name} needs finite bounds on the action space. Add them, or use ppo."
            )

    def critics(self, role: Role, key: Array, streams: int = 1) -> Critics:
        def create(key: Array) -> Network:
            return self.network(
                role, 1, more_inputs=role.action.width, key=key, layer_norm=self.layer_norm
            )

        stack = jax.vmap(jax.vmap(create))(jax.random.split(key, (streams, 2)))
        twins = ((trees.take(stack, (i, 0)), trees.take(stack, (i, 1))) for i in range(streams))
        return Critics(tuple(twins))

    def multiplications(self, role: Role) -> float:
        return (9 + 7 / self.policy_delay) * self.forward_cost(role, 1, role.action.width)

    def moves_actor(self, clock: Clock) -> np.ndarray:
        before = (clock.rounds - self.learning_starts // clock.round_steps) * self.gradient_steps
        return (before[:, None] + np.arange(self.gradient_steps) + 1) % self.policy_delay == 0

    def when_due(
        self, tick: UpdateTick, move: Callable[[LearnerState], LearnerState], state: LearnerState
    ) -> LearnerState:
        if self.policy_delay == 1:
            return move(state)
        # A loop of one turn or none updates the state in place, where a `cond` would copy it.
        return lax.fori_loop(0, jnp.int32(tick.moves_actor), lambda _, state: move(state), state)

    def action_value(self, networks: Networks, observation: Any, action: Array) -> Array:
        unit_action = box(networks).to_unit(action)
        inputs = networks.policy.encoder(observation)
        return networks.critic.lower(inputs[None], unit_action[None])[0, 0]

    def fit_critics(
        self,
        state: LearnerState,
        inputs: Array,
        action: Array,
        wanted: Array,
        weight: Array,
        rate: Array,
        rows: Split,
    ) -> LearnerState:
        """Move both twins of every stream towards `wanted`, `[batch, streams]`."""
        unit_action = jax.vmap(box(state.networks).to_unit)(action)

        def loss(critics: Critics) -> tuple[Array, Terms]:
            values = critics(inputs, unit_action)
            squared = jnp.sum((values - wanted[..., None]) ** 2, (1, 2))
            error = self.critic_loss_scale * weight @ squared
            return error, {"critic": error, "q": weight @ values[:, 0, 0]}

        critics, moments, terms = descend(
            loss, state.networks.critic, state.moments["critic"], rate=rate, rows=rows
        )
        networks = trees.replace(state.networks, critic=critics)
        state = trees.replace(state, networks=networks, moments=state.moments | {"critic": moments})
        return state.logged(terms)


def box(networks: Networks) -> Box:
    space = networks.policy.action_space
    assert isinstance(space, Box)
    return space
