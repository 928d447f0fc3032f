"""Twin delayed deterministic policy gradients (Fujimoto, van Hoof and Meger, 2018)."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from coterie.core import trees
from coterie.core.clock import Clock
from coterie.core.env import Role
from coterie.core.layout import Split
from coterie.core.options import Count, NonNegative
from coterie.core.spaces import Box
from coterie.learners.base import LearnerState, Networks
from coterie.learners.descent import Terms, descend, towards
from coterie.learners.off_policy import UpdateTick
from coterie.learners.replay import Sample
from coterie.learners.returns import td_target
from coterie.learners.twin_critics import Critics, TwinCriticLearner, box
from coterie.nets.distributions import Jittered
from coterie.nets.heads import DeterministicHead
from coterie.nets.policy import ActorNetwork, NetworkPolicy


class TD3(TwinCriticLearner):
    """Twin delayed DDPG, for bounded continuous actions."""

    policy_delay: Count = 2
    """Critic updates for each update of the actor and both targets."""
    exploration_noise: NonNegative = 0.1
    """Standard deviation of the noise on executed actions, which span [-1, 1]."""
    target_noise: NonNegative = 0.2
    """Standard deviation of the noise on the target's actions."""
    target_noise_clip: NonNegative = 0.5
    """Largest size of that noise."""

    terms = ("critic", "q", "actor")
    critic_loss_scale = 1.0

    def networks(self, role: Role, key: Array) -> Networks:
        assert isinstance(role.action, Box)
        actor_key, critic_key = jax.random.split(key)
        network = self.network(role, role.action.width, key=actor_key)
        actor = ActorNetwork(network, DeterministicHead(self.exploration_noise, role.action))
        encoder = self.encoder(role)
        return Networks(NetworkPolicy(encoder, actor, role.action), self.critics(role, critic_key))

    def trained_parts(self, networks: Networks) -> dict[str, Any]:
        return {"critic": networks.critic, "actor": networks.policy.actor}

    def targets(self, networks: Networks) -> tuple[ActorNetwork, Critics]:
        return networks.policy.actor, networks.critic

    def update_ticks(self, clock: Clock) -> tuple[Any, Any]:
        return self.tau, self.moves_actor(clock)

    def perturb(self, networks: Networks, action: Array, key: Array) -> Array:
        space = box(networks)
        return Jittered(space.to_unit(action), self.exploration_noise, space).sample(key)

    def update(
        self,
        state: LearnerState,
        batch: Sample,
        weight: Array,
        tick: UpdateTick,
        key: Array,
        rows: Split,
    ) -> LearnerState:
        encoder, rate = state.networks.policy.encoder, state.rate * tick.rate_scale
        target_actor, target_critics = state.target

        def next_action(inputs: Array, key: Array) -> Array:
            action = target_actor(inputs).unit
            noise = self.target_noise * jax.random.normal(key, action.shape)
            action += jnp.clip(noise, -self.target_noise_clip, self.target_noise_clip)
            return jnp.clip(action, -1.0, 1.0)

        inputs = jax.vmap(encoder)(batch.observation)
        next_inputs = jax.vmap(encoder)(batch.next_observation)
        future = target_critics.lower(
            next_inputs, jax.vmap(next_action)(next_inputs, rows.keys(key))
        )
        wanted = td_target(batch.reward, future, batch.terminated[:, None], gamma=self.gamma)
        state = self.fit_critics(state, inputs, batch.action, wanted, weight, rate, rows)
        first_critic = state.networks.critic.twins[0][0]

        def loss(actor: ActorNetwork) -> tuple[Array, Terms]:
            values = jax.vmap(lambda x: first_critic(jnp.concatenate([x, actor(x).unit])))(inputs)
            error = -weight @ values[:, 0]
            return error, {"actor": error}

        def move_actor(state: LearnerState) -> LearnerState:
            actor, moments, terms = descend(
                loss, state.networks.policy.actor, state.moments["actor"], rate=rate, rows=rows
            )
            state = eqx.tree_at(lambda s: s.networks.policy.actor, state, actor)
            target = towards(state.target, self.targets(state.networks), tick.target_rate)
            state = trees.replace(state, target=target, moments=state.moments | {"actor": moments})
            return state.logged(terms)

        return self.when_due(tick, move_actor, state)
