"""A trained policy for use in ordinary Python."""

from collections.abc import Mapping
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from coterie.core import trees
from coterie.core.devices import seed_key
from coterie.core.env import View
from coterie.core.errors import UserError
from coterie.nets.policy import NetworkPolicy


class Player:
    """Call it with an observation, or a batch of them, for the action or actions.

    With an LSTM it remembers between calls, so call `reset` when an episode ends.
    """

    def __init__(self, policy: NetworkPolicy) -> None:
        self.policy: NetworkPolicy = jax.device_put(policy)  # the pure pytree, for JAX code
        self._key, self._memory = seed_key(0), None

    def reset(self, *, seed: int | None = None) -> None:
        """Clear the memory. `seed` restarts the random draws of `greedy=False`."""
        self._memory = None
        if seed is not None:
            self._key = seed_key(seed)

    def __call__(self, observation: Any, mask: Any = None, *, greedy: bool = True) -> Any:
        space = self.policy.encoder.space
        own_parts = getattr(space, "names", None) or ()
        if isinstance(observation, Mapping) and "action_mask" in observation.keys() - own_parts:
            mask = observation["action_mask"] if mask is None else mask  # as PettingZoo gives it
            observation = observation if own_parts else observation["observation"]
        observation = space.cast(observation)
        found = [leaf.shape for leaf in jax.tree.leaves(observation)]
        wanted = [leaf.shape for leaf in jax.tree.leaves(space.template())]
        alone = found == wanted
        if not alone and [shape[1:] for shape in found if shape] != wanted:
            raise UserError(f"The observation has shape {found}, but the policy takes {wanted}.")
        given = (observation, None if mask is None else np.asarray(mask, bool))
        observation, mask = trees.take(given, None) if alone else given
        view = View(observation, np.ones(1 if alone else found[0][0], bool), mask)  # type: ignore[arg-type]
        with jax.enable_x64(False):
            acted = _act(self.policy, self._memory, view, self._key, greedy)
        self._memory, self._key, actions = acted
        return np.array(actions)[0] if alone else np.array(actions)


@eqx.filter_jit
def _act(
    policy: NetworkPolicy, memory: Any, views: View, key: Array, greedy: bool
) -> tuple[Any, Array, Array]:
    keys = jax.random.split(key, len(views.active) + 1)
    if memory is None:
        memory = trees.repeat(policy.blank_memory(), len(views.active))
    act = jax.vmap(lambda memory, view, key: policy.act(memory, view, key=key, greedy=greedy))
    memory, actions = act(memory, views, keys[1:])
    return memory, keys[0], policy.action_space.clip(jnp.asarray(actions))
