"""Deep Q-learning (Mnih et al., 2015)."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from coterie.core import trees
from coterie.core.clock import Clock
from coterie.core.env import Env, Role
from coterie.core.errors import UserError
from coterie.core.layout import Split
from coterie.core.options import Fraction, Positive, Steps
from coterie.core.spaces import Discrete
from coterie.learners.base import LearnerState, Networks
from coterie.learners.descent import Terms, descend, towards
from coterie.learners.off_policy import OffPolicyLearner, UpdateTick
from coterie.learners.replay import Sample
from coterie.learners.returns import td_target
from coterie.nets.heads import GreedyHead, allowed_values
from coterie.nets.layers import Network
from coterie.nets.policy import ActorNetwork, NetworkPolicy


class DQN(OffPolicyLearner):
    """Deep Q-learning with ε-greedy exploration, for discrete actions."""

    target_update_interval: Steps = 1
    """Environment steps between two steps of the target network."""
    epsilon_start: Fraction = 1.0
    """Chance of a random action at first."""
    epsilon_end: Fraction = 0.05
    """Chance of a random action once it has stopped falling."""
    epsilon_fraction: Fraction = 0.1
    """Share of the horizon over which that chance falls, linearly."""
    max_grad_norm: Positive = 10.0
    """Largest norm of a gradient."""

    terms = ("critic", "q", "gradient")
    update_exchanges = 2

    def check(self, env: Env, role: Role) -> None:
        super().check(env, role)
        if not isinstance(role.action, Discrete):
            raise UserError(
                f"learner.name=dqn needs a discrete action space, but this one is {role.action}. "
                "Use ppo, or for continuous actions sac or td3."
            )

    def networks(self, role: Role, key: Array) -> Networks:
        values = self.network(role, role.action.width, key=key, layer_norm=self.layer_norm)
        encoder = self.encoder(role)
        return Networks(NetworkPolicy(encoder, ActorNetwork(values, GreedyHead()), role.action))

    def trained_parts(self, networks: Networks) -> dict[str, Any]:
        return {"critic": networks.policy.actor.network}

    def targets(self, networks: Networks) -> Network:
        return networks.policy.actor.network

    def multiplications(self, role: Role) -> float:
        return 4 * self.forward_cost(role, role.action.width)

    def epsilon(self, clock: Clock) -> np.ndarray:
        ends = [self.epsilon_start, self.epsilon_end]
        return np.interp(clock.progress, [0, self.epsilon_fraction], ends)

    def update_ticks(self, clock: Clock) -> tuple[Any, Any]:
        """The target steps that fell due during a round are taken together, before its updates."""
        every = self.target_update_interval
        due = (clock.steps + clock.round_steps) // every - clock.steps // every
        return (1 - (1 - self.tau) ** due)[:, None] * (np.arange(self.gradient_steps) == 0), True

    def action_value(self, networks: Networks, observation: Any, action: Array) -> Array:
        return networks.policy.actor.network(networks.policy.encoder(observation))[action]

    def update(
        self,
        state: LearnerState,
        batch: Sample,
        weight: Array,
        tick: UpdateTick,
        key: Array,
        rows: Split,
    ) -> LearnerState:
        policy = state.networks.policy
        encode = jax.vmap(policy.encoder)
        target = towards(state.target, policy.actor.network, tick.target_rate)
        next_values = jax.vmap(target)(encode(batch.next_observation))
        best = jax.vmap(allowed_values)(next_values, batch.next_mask).max(1)
        wanted = td_target(batch.reward[:, 0], best, batch.terminated, gamma=self.gamma)
        taken = jax.vmap(policy.action_space.features)(batch.action)

        def loss(network: Network) -> tuple[Array, Terms]:
            value = jnp.sum(jax.vmap(network)(encode(batch.observation)) * taken, 1)
            error = weight @ optax.huber_loss(value, wanted)
            return error, {"critic": error, "q": weight @ value}

        network, moments, terms = descend(
            loss,
            policy.actor.network,
            state.moments["critic"],
            rate=state.rate * tick.rate_scale,
            rows=rows,
            max_norm=self.max_grad_norm,
        )
        state = eqx.tree_at(lambda s: s.networks.policy.actor.network, state, network)
        return trees.replace(state, target=target, moments={"critic": moments}).logged(terms)
