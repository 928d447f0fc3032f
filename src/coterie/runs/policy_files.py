"""Files of weights that describe their own networks, so that loading needs no environment."""

import functools
import hashlib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from coterie.core import trees
from coterie.core.devices import seed_key
from coterie.core.env import Role
from coterie.core.files import atomically
from coterie.core.options import described, parse
from coterie.core.spaces import Board, Box, Composite, Discrete, MultiDiscrete
from coterie.envs.arenas.ant_frame import AntFrame
from coterie.learners import LEARNERS
from coterie.learners.base import Networks
from coterie.learners.twin_critics import Critics
from coterie.methods.team import Team
from coterie.runs.files import ArrayFile, write_arrays


def save_teams(path: Path, teams: Sequence[Team], step: int) -> None:
    """Leaves lead with `[seeds, members]`."""
    seeds = len(jax.tree.leaves(teams)[0])
    details = {"step": step, "seeds": seeds, "teams": [_describe(team) for team in teams]}
    with atomically(path) as scratch:
        write_arrays(scratch, trees.named_leaves(teams), details)


def load_teams(path: Path, vet: Callable[[str], None]) -> tuple[tuple[Team, ...], int]:
    """The teams, and the step at which they were saved. `vet` may refuse a learner's name."""
    file, teams = ArrayFile(path), []
    for index, details in enumerate(file.details["teams"]):
        observation, action = (space_from_json(details[name]) for name in ("observation", "action"))
        role, options = Role(observation, action, details["agents"]), dict(details["learner"])
        vet(options["name"])
        learner = parse(LEARNERS.find(options.pop("name")), options, "learner")
        with jax.enable_x64(False):
            key = jax.eval_shape(seed_key, 0)
            skeleton = jax.eval_shape(functools.partial(learner.networks, role), key)
        if (streams := details.get("streams")) == 0:
            skeleton = Networks(skeleton.policy)
        elif streams:
            skeleton = trees.replace(skeleton, critic=Critics(skeleton.critic.twins * streams))
        leading = (file.details["seeds"], len(details["members"]))
        networks = file.read_like(skeleton, f"{index}.networks.", leading)
        prefix, members = f"{index}.legacy.", tuple(details["members"])
        legacy = {
            x.removeprefix(prefix): file.read(x) for x in file.checksums if x.startswith(prefix)
        }
        teams.append(Team(networks, members, details["role"], role, learner, legacy or None))
    return tuple(teams), file.details["step"]


def weights_sha256(teams: Sequence[Team]) -> str:
    digest = hashlib.sha256()
    for leaf in jax.tree.leaves(teams):
        digest.update(np.asarray(leaf).tobytes())
    return digest.hexdigest()


def space_from_json(data: Mapping[str, Any]) -> Any:
    match data["kind"]:
        case "box":
            low, high = (np.resize(np.float32(data[end]), data["shape"]) for end in ("low", "high"))
            return Box(low, high, data["shape"], data["dtype"])
        case "discrete":
            return Discrete(data["size"])
        case "multi_discrete":
            return MultiDiscrete(data["sizes"])
        case "board":
            return Board(**{key: value for key, value in data.items() if key != "kind"})
        case "ant_frame":
            return AntFrame(data["observed"], data["goal"])
    parts = data["parts"]
    if isinstance(parts, Mapping):
        return Composite({name: space_from_json(part) for name, part in parts.items()})
    return Composite([space_from_json(part) for part in parts])


def _describe(team: Team) -> dict[str, Any]:
    critic = team.networks.critic
    return {
        # Reward streams with critics of their own; 0 for a file of policies alone.
        "streams": len(critic.twins) if isinstance(critic, Critics) else None if critic else 0,
        "role": team.role_name,
        "members": team.members,
        "observation": team.role.observation.to_json(),
        "action": team.role.action.to_json(),
        "agents": team.role.agents,
        "learner": {"name": LEARNERS.name_of(type(team.learner)), **described(team.learner)},
    }
