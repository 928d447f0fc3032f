"""Which member plays which agent, in a world that several share.

A role's agents are dealt to its members in equal blocks: all to one, or one to each.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np
from jax import Array

from coterie.core import trees
from coterie.core.env import Role, View
from coterie.learners.base import Networks


def act_by_role(
    acts: Mapping[str, Any],
    networks: Mapping[str, Networks],
    memory: dict[str, Any],
    views: dict[str, View],
    *keys: Array,
) -> tuple[dict[str, Any], dict[str, Array]]:
    """Call each role's `act(networks, memory, view, *keys)` for each of its agents."""
    memories, actions, first = {}, {}, 0
    for name in sorted(views):
        agents, members = len(views[name].active), len(jax.tree.leaves(networks[name])[0])
        own_keys = [member_keys(key, range(first, first + agents)) for key in keys]
        inputs = by_member((memory[name], views[name], *own_keys), members, axis=0)
        act_for_all = jax.vmap(jax.vmap(acts[name], (None, *[0] * len(inputs))))
        memories[name], actions[name] = trees.merge_axes(act_for_all(networks[name], *inputs), 2)
        first += agents
    return memories, actions


def by_member(tree: trees.Tree, members: int, *, axis: int) -> trees.Tree:
    """Split the agent axis into `[members, the agents that each plays]`."""
    return jax.tree.map(
        lambda x: x.reshape(*x.shape[:axis], members, -1, *x.shape[axis + 1 :]), tree
    )


def by_agent(
    roles: Mapping[str, Role], networks: Mapping[str, Networks], axes: int = 0
) -> dict[str, Networks]:
    """From each role's `[members]` to its `[agents]`. `axes` come before those."""

    def dealt(role: Role, own: Networks) -> Networks:
        return jax.tree.map(lambda x: x.repeat(role.agents // x.shape[axes], axes), own)

    return {name: dealt(role, networks[name]) for name, role in roles.items()}


def member_keys(key: Array, numbers: range) -> Array:
    if numbers == range(1):  # spares a lone agent one hash on every step
        return key[None]
    return jax.vmap(jax.random.fold_in, (None, 0))(key, np.array(numbers))


def blank_memory(networks: Mapping[str, Networks], roles: Mapping[str, Role]) -> dict[str, Any]:
    return {
        name: trees.repeat(networks[name].policy.blank_memory(), role.agents)
        for name, role in roles.items()
    }


def agents_to_members(roles: Mapping[str, Role], members: Sequence[int]) -> np.ndarray:
    """The matrix that averages a value over the agents that each member plays."""
    played = [
        role.agents // n for role, n in zip(roles.values(), members, strict=True) for _ in range(n)
    ]
    return np.repeat(np.diag(1 / np.array(played, np.float32)), played, axis=0)
