"""From one agent's rollout to the sequences that PPO trains on."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array, lax

from coterie.core import trees
from coterie.core.layout import Split
from coterie.core.rollout import Experience, anywhere
from coterie.learners.base import Networks
from coterie.learners.returns import lambda_returns
from coterie.nets.layers import Network, forget
from coterie.nets.normaliser import Normaliser


class Critic(eqx.Module):
    network: Network
    scale: Normaliser  # of the returns, which the network predicts standardised

    def value(self, features: Array) -> Array:
        return self.scale.undo(self.network.output(features)[0])


def tied(critic: Network, actor: Network, shared: int) -> Network:
    """A critic holds only its own layers. This puts the actor's first `shared` before them."""
    if not shared:
        return critic
    return trees.replace(critic, layers=actor.layers[:shared] + critic.layers, stem=actor.stem)


class Memories(eqx.Module):
    actor: Any
    critic: Any


class Batch(eqx.Module):
    """`[sequences, span]`. Without an LSTM, a sequence is one step."""

    inputs: Array  # the observation's features
    mask: Array | None
    action: Array  # in the frame of those features
    ended: Array
    log_prob: Array
    advantage: Array
    value: Any  # None once nothing will read it
    target: Array
    weight: Array  # 0 for a step that must not be trained on
    memories: Memories  # [sequences]: as each begins


def assess(
    networks: Networks,
    memories: Memories,
    steps: Experience,
    span: int,
    gamma: float,
    gae_lambda: Any,
) -> tuple[Batch, Memories]:
    """Probabilities and values for `[time]` steps, and the memories that follow them.

    Computing these here, for all steps at once, is much cheaper than doing so while acting.
    """
    policy, critic, ended = networks.policy, networks.critic, steps.ended
    played = (steps.view.observation, steps.action)
    observation, action = trees.select(steps.view.active, played, trees.zeros_like(played))
    seen = trees.settled(jax.vmap(policy.encoder.features)(observation))
    action = jax.vmap(policy.encoder.space.own_action)(observation, action)
    inputs = policy.encoder.standardised(seen)

    actor_memory, features = policy.actor.network.recall_sequence(memories.actor, inputs, ended)
    log_prob = jax.vmap(lambda x, mask, action: policy.actor.decide(x, mask).log_prob(action))(
        features, steps.view.mask, action
    )
    critic_memory, features = critic.network.recall_sequence(memories.critic, inputs, ended)
    value = jax.vmap(critic.value)(features)

    def value_after(memory: Any, observation: Any) -> Array:
        return critic.value(critic.network.recall(memory, policy.encoder(observation))[1])

    successors = (critic_memory, steps.next_view.observation)
    next_value = lax.cond(  # only after a truncation is the successor not the next step's state
        anywhere(jnp.any(ended & ~steps.terminated)),
        lambda: jax.vmap(value_after)(*successors),
        lambda: jnp.append(value[1:], value_after(*trees.take(successors, -1))),
    )
    target, usable = lambda_returns(steps, next_value, gamma=gamma, gae_lambda=gae_lambda)

    later = forget(Memories(actor_memory, critic_memory), ended)
    earlier = trees.concatenate([trees.repeat(memories, 1), later])
    advantage = jnp.where(usable, target - value, 0.0)
    batch = Batch(
        inputs=seen,
        mask=steps.view.mask,
        action=action,
        ended=ended,
        log_prob=log_prob,
        advantage=advantage,
        value=value,
        target=target,
        weight=usable * 1.0,
        memories=Memories(None, None),
    )
    batch = jax.tree.map(lambda x: x.reshape(-1, span, *x.shape[1:]), batch)
    starts = trees.take(earlier, slice(0, -1, span))
    return trees.replace(batch, memories=starts), trees.take(later, -1)


def dealt(envs: Split, pieces: int, epochs: int, minibatches: int, key: Array) -> Array:
    """This device's part of each minibatch, as `[updates, rows]` of indices; -1 pads.

    Each environment's `pieces` are shuffled, and all are then dealt out in turn. So every minibatch
    draws evenly on the environments, and no step leaves the device that took it.
    """
    orders = jax.vmap(lambda key: shuffled(pieces, epochs, key), out_axes=1)(envs.keys(key))
    deck = (orders + pieces * jnp.arange(envs.local)[:, None]).reshape(epochs, -1)
    deck = jnp.pad(deck, ((0, 0), (0, -deck.shape[1] % minibatches)), constant_values=-1)
    hands = deck.reshape(epochs, -1, minibatches).swapaxes(1, 2)
    return jnp.roll(hands, envs.first() * pieces, axis=1).reshape(epochs * minibatches, -1)


def shuffled(count: int, epochs: int, key: Array) -> Array:
    """A random order of `count` indices for each epoch.

    Sorting words that hold random bits above the index is ten times faster on a CPU than
    `jax.random.permutation`.
    """
    index_bits = (count - 1).bit_length()
    words = jax.random.bits(key, (epochs, count)) << index_bits | jnp.arange(
        count, dtype=jnp.uint32
    )
    return (jnp.sort(words, stable=False) & (2**index_bits - 1)).astype(jnp.int32)
