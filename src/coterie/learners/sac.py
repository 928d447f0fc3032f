"""Soft actor-critic (Haarnoja et al., 2018), with plain or state-dependent noise."""

import math
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array, lax

from coterie.core import trees
from coterie.core.clock import Clock
from coterie.core.env import Role
from coterie.core.layout import Split
from coterie.core.options import Number, Positive
from coterie.core.spaces import Box
from coterie.learners.base import LearnerState, Networks
from coterie.learners.descent import Terms, descend, towards
from coterie.learners.off_policy import UpdateTick
from coterie.learners.replay import Sample
from coterie.learners.returns import td_target
from coterie.learners.twin_critics import Critics, TwinCriticLearner
from coterie.nets.distributions import squash
from coterie.nets.heads import Head, SquashedHead, StateDependentHead
from coterie.nets.policy import ActorNetwork, NetworkPolicy

_INITIAL_GSDE_LOG_STD = -3.0


class SAC(TwinCriticLearner):
    """Soft actor-critic, for bounded continuous actions."""

    gsde: bool = False
    """Explore with state-dependent noise, redrawn every `train_freq` steps."""
    initial_temperature: Positive = 1.0
    """Weight of the entropy bonus at first. It is then learned."""
    fixed_temperature: bool = False
    """Keep that weight as it starts."""
    target_entropy: Number | None = None
    """Entropy that the temperature steers towards. By default, minus the action's size."""

    terms = ("critic", "q", "actor", "entropy", "temperature", "alpha")
    explores_by_sampling = True
    critic_loss_scale = 0.5

    def networks(self, role: Role, key: Array, streams: int = 1) -> Networks:
        assert isinstance(role.action, Box)
        actor_key, critic_key = jax.random.split(key)
        actions = role.action.width
        head: Head = SquashedHead(role.action)
        network = self.network(role, actions if self.gsde else 2 * actions, key=actor_key)
        if self.gsde:
            shape = network.output.weight.shape
            head = StateDependentHead(jnp.zeros(shape) + _INITIAL_GSDE_LOG_STD, role.action)
        actor = ActorNetwork(network, head)
        encoder = self.encoder(role)
        return Networks(
            policy=NetworkPolicy(encoder, actor, role.action),
            critic=self.critics(role, critic_key, streams),
            log_temperature=jnp.array(math.log(self.initial_temperature), jnp.float32),
        )

    def trained_parts(self, networks: Networks) -> dict[str, Any]:
        return {"critic": networks.critic, "actor": _actor_and_temperature(networks)}

    def targets(self, networks: Networks) -> Critics:
        return networks.critic

    def update_ticks(self, clock: Clock) -> tuple[Any, Any]:
        return self.tau, self.moves_actor(clock)

    def noise_key(self, step_key: Array, round_key: Array) -> Array:
        return round_key if self.gsde else step_key

    def update(
        self,
        state: LearnerState,
        batch: Sample,
        weight: Array,
        tick: UpdateTick,
        key: Array,
        rows: Split,
        mix: Array | float = 1.0,
    ) -> LearnerState:
        """Each reward stream has its own critics; the actor follows them weighted by `mix`."""
        policy, rate = state.networks.policy, state.rate * tick.rate_scale
        draws, next_draws = self._draws(policy.actor, key, rows, policy.action_space.width)
        inputs = jax.vmap(policy.encoder)(batch.observation)
        next_inputs = jax.vmap(policy.encoder)(batch.next_observation)
        temperature = jnp.exp(_actor_and_temperature(state.networks)[1])

        next_action, next_log_prob = self._sample(policy.actor, next_inputs, next_draws)
        soft_value = state.target.lower(next_inputs, next_action)
        soft_value -= temperature * next_log_prob[:, None]
        wanted = td_target(batch.reward, soft_value, batch.terminated[:, None], gamma=self.gamma)
        state = self.fit_critics(state, inputs, batch.action, wanted, weight, rate, rows)
        critics = state.networks.critic
        state = trees.replace(state, target=towards(state.target, critics, tick.target_rate))
        target_entropy = self.target_entropy
        if target_entropy is None:
            target_entropy = -policy.action_space.width

        def loss(weights: tuple[ActorNetwork, Array]) -> tuple[Array, Terms]:
            actor, log_temperature = weights
            action, log_prob = self._sample(actor, inputs, draws)
            value = jnp.sum(mix * critics.lower(inputs, action), 1)
            surplus = lax.stop_gradient(weight @ (-log_prob - target_entropy))
            terms = {
                "actor": weight @ (temperature * log_prob - value),
                "temperature": log_temperature * surplus,
                "entropy": -weight @ log_prob,
                "alpha": temperature * weight.sum(),
            }
            return terms["actor"] + (0.0 if self.fixed_temperature else terms["temperature"]), terms

        def move_actor(state: LearnerState) -> LearnerState:
            weights = _actor_and_temperature(state.networks)
            weights, moments, terms = descend(
                loss, weights, state.moments["actor"], rate=rate, rows=rows
            )
            networks = eqx.tree_at(_actor_and_temperature, state.networks, weights)
            state = trees.replace(
                state, networks=networks, moments=state.moments | {"actor": moments}
            )
            return state.logged(terms)

        return self.when_due(tick, move_actor, state)

    def _draws(self, actor: ActorNetwork, key: Array, rows: Split, actions: int) -> Array:
        """Normal draws for two samples. They are made flat, which a CPU does much faster."""
        if isinstance(actor.head, StateDependentHead):  # one matrix serves the whole batch
            shape = (2, *actor.head.log_std.shape)
            return trees.settled(jax.random.normal(key, (math.prod(shape),))).reshape(shape)
        draws = trees.settled(jax.random.normal(key, (2 * rows.count * actions,)))
        return jax.vmap(rows.mine)(draws.reshape(2, rows.count, actions))

    def _sample(self, actor: ActorNetwork, inputs: Array, draws: Array) -> tuple[Array, Array]:
        """Actions in [-1, 1], and their log densities."""

        def parts(features: Array, draws: Array) -> tuple[Array, ...]:
            distribution = actor.decide(features, None)
            return distribution.mean, *distribution.noise(draws)

        features = actor.network.embed_rows(inputs)
        mean, *noise = jax.vmap(parts, (0, None if self.gsde else 0))(features, draws)
        flat = trees.settled([part.ravel() for part in (mean, *noise)])
        action, log_density = trees.settled(squash(*flat))
        return action.reshape(mean.shape), log_density.reshape(mean.shape).sum(1)


def _actor_and_temperature(networks: Networks) -> tuple[ActorNetwork, Any]:
    return networks.policy.actor, networks.log_temperature
