"""Any PettingZoo environment, parallel or turn-based."""

import importlib
import re
import warnings
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

import jax
import numpy as np
import pettingzoo
from gymnasium import spaces as gym

from coterie.core.env import NOBODY, Role, Verdict
from coterie.core.errors import UserError, first_line, suggestion
from coterie.core.spaces import Box
from coterie.envs.gymnasium_spaces import (
    check_observation,
    our_action_space,
    our_leaves,
    our_mask,
    our_space,
    their_action,
)
from coterie.envs.hosted import Driver, Handle, HostedEnv

_MASK = "action_mask"
_MOST_SILENT_BOUTS = 100  # of one environment, without the key that names the winner


def find_factory(name: str) -> Callable[..., Any]:
    """For a registered id, such as `connect_four_v3`, or a module. Parallel where there is one."""
    wanted = re.sub(r"_v(?=\d+$)", "-v", name.removeprefix("pettingzoo.").replace(".", "/"))
    for kind, registry in (
        ("parallel", pettingzoo.parallel_registry),
        ("aec", pettingzoo.aec_registry),
    ):
        for known in registry:
            if wanted in (known, known.partition("/")[2]):
                return partial(pettingzoo.make, kind, known)
    try:
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            module = importlib.import_module(name)
    except Exception as error:
        ids = (known.partition("/")[2].replace("-v", "_v") for known in pettingzoo.aec_registry)
        raise UserError(
            f"env.name: PettingZoo has no {name}, nor can it be imported ({first_line(error)}).\n"
            + suggestion(name.rpartition(".")[2], ids)
        ) from error
    for attribute in ("parallel_env", "env"):
        if callable(factory := getattr(module, attribute, None)):
            return factory
    raise UserError(f"env.name: the module {name} has no function parallel_env or env.")


class PettingZooEnv(HostedEnv):
    winner_info: str | None = None

    step_seconds = 1.5e-4

    def driver(self, env: Any) -> Driver:
        return _ParallelDriver(env, self.winner_info)

    def verdict(self, state: Handle) -> Verdict | None:
        return Verdict(state.winner) if self.winner_info else None


class TurnBasedEnv(PettingZooEnv):
    turn_based = True

    def driver(self, env: Any) -> Driver:
        return _TurnDriver(env, self.winner_info)


def adapter_for(env: Any) -> type[PettingZooEnv]:
    return TurnBasedEnv if isinstance(env, pettingzoo.AECEnv) else PettingZooEnv


class _Agent:
    """One agent's spaces, without the mask that its observations may hold."""

    def __init__(self, env: Any, name: Any) -> None:
        self.name, self.action = name, env.action_space(name)
        self.observation = space = env.observation_space(name)
        self.holds_mask = isinstance(space, gym.Dict) and _MASK in space.spaces
        self._wrapped = self.holds_mask and space.keys() == {"observation", _MASK}
        if self._wrapped:
            self.observation = space["observation"]
        elif self.holds_mask and len(space) > 1:
            self.observation = gym.Dict({key: space[key] for key in space if key != _MASK})
        self.role = Role(our_space(self.observation), our_action_space(self.action))

    def seen(self, observation: Any) -> Any:
        return observation["observation"] if self._wrapped else observation


class _ParallelDriver(Driver):
    def __init__(self, env: Any, winner_info: str | None) -> None:
        self.env, self._winner_info, self._silent_bouts = env, winner_info, 0.0
        observations, infos = self._begin(0)
        if not getattr(env, "possible_agents", None):
            raise UserError("env: it must list every agent that can appear in possible_agents.")
        groups = _grouped([_Agent(env, name) for name in env.possible_agents])
        self._places = {
            agent.name: (agent, role, index)
            for role, agents in groups.items()
            for index, agent in enumerate(agents)
        }
        for name in observations.keys() & self._places.keys():
            agent = self._places[name][0]
            check_observation(agent.observation, agent.seen(observations[name]))
        told = any(_MASK in (infos.get(name) or ()) for name in self._places)

        def masked(role: str) -> bool:
            agent = groups[role][0]
            return (told or agent.holds_mask) and not isinstance(agent.role.action, Box)

        roles = {
            name: Role(agents[0].role.observation, agents[0].role.action, len(agents))
            for name, agents in groups.items()
        }
        super().__init__(env, roles, masked)
        self._seen = {name: jax.tree.leaves(self.shown.views[name].observation) for name in roles}

    def reset(self, seed: int | None) -> None:
        observations, infos = self._begin(seed)
        for flags in self.shown.step.terminated.values():
            flags[:] = False
        self.shown.winner[...] = NOBODY
        self._show(observations, infos, self._acting())

    def step(self, *actions: np.ndarray) -> None:
        by_role, chosen = dict(zip(self.roles, actions, strict=True)), {}
        for name in self._acting():
            agent, role, index = self._places[name]
            chosen[name] = their_action(agent.action, by_role[role][index])
        observations, rewards, terminations, truncations, infos = self._play(chosen)
        step, self.over = self.shown.step, not self._anyone_left(terminations, truncations)
        cut_short = [n for n in self._places if truncations.get(n) and not terminations.get(n)]
        for name, (_, role, index) in self._places.items():
            step.reward[role][index] = rewards.get(name, 0.0)
            ends = terminations.get(name) or (self.over and name not in cut_short)
            if ends or name in terminations:  # an agent that has left stays so until it returns
                step.terminated[role][index] = bool(ends)
        if self._winner_info:
            self._note_winner(infos)
        step.truncated[...] = self.over and bool(cut_short)
        # Values bootstrap from what an agent last sees, so one that is cut short stays active.
        self._show(observations, infos, cut_short if self.over else self._acting())

    def _note_winner(self, infos: Mapping[Any, Any]) -> None:
        """An info's value is true for the winner, or is the winner's name."""
        said = {
            name: info[self._winner_info]
            for name, info in infos.items()
            if self._winner_info in (info or ())
        }
        named = {x if isinstance(x, str) else name for name, x in said.items() if x}
        seats = [seat for seat, name in enumerate(self._places) if name in named]
        if seats:
            self.shown.winner[...] = seats[0] if len(seats) == 1 else NOBODY
        self._silent_bouts = -np.inf if said else self._silent_bouts + self.over
        if self._silent_bouts == _MOST_SILENT_BOUTS:
            raise UserError(
                f"no info held env.winner_info={self._winner_info} in many bouts. Check it."
            )

    def _begin(self, seed: int | None) -> tuple[Mapping[Any, Any], Mapping[Any, Any]]:
        return self.env.reset(seed=seed)

    def _acting(self) -> Iterable[Any]:
        return self.env.agents

    def _play(self, actions: dict[Any, Any]) -> tuple[Any, ...]:
        return self.env.step(actions)

    def _anyone_left(
        self, terminations: Mapping[Any, bool], truncations: Mapping[Any, bool]
    ) -> bool:
        return any(not (terminations.get(n) or truncations.get(n)) for n in self.env.agents)

    def _show(self, observations: Any, infos: Any, active: Iterable[Any]) -> None:
        for view in self.shown.views.values():
            view.active[:] = False
        for name in filter(observations.__contains__, active):
            (agent, role, index), observation = self._places[name], observations[name]
            view = self.shown.views[role]
            view.active[index] = True
            values = our_leaves(agent.observation, agent.seen(observation))
            for leaf, value in zip(self._seen[role], values, strict=True):
                leaf[index] = value
            if view.mask is not None:
                view.mask[index] = our_mask(observation if agent.holds_mask else infos.get(name))


class _TurnDriver(_ParallelDriver):
    """A step is one agent's move, with the empty moves of any that have finished."""

    def _begin(self, seed: int | None) -> tuple[Mapping[Any, Any], Mapping[Any, Any]]:
        self.env.reset(seed=seed)
        return {name: self.env.observe(name) for name in self._acting()}, self.env.infos

    def _acting(self) -> Iterable[Any]:
        return [self.env.agent_selection]

    def _play(self, actions: dict[Any, Any]) -> tuple[Any, ...]:
        env = self.env
        env.step(*actions.values())
        rewards, terminations, truncations, infos = (
            dict(told) for told in (env.rewards, env.terminations, env.truncations, env.infos)
        )
        observations = {n: env.observe(n) for n, cut in truncations.items() if cut}
        while self._anyone_left(terminations, truncations):
            name = env.agent_selection
            if not (terminations[name] or truncations[name]):
                observations[name] = env.observe(name)
                break
            env.step(None)
        return observations, rewards, terminations, truncations, infos


def _grouped(agents: list[_Agent]) -> dict[str, list[_Agent]]:
    """Agents share a role if their names differ only by a number and their spaces are equal."""
    families: dict[str, list[_Agent]] = {}
    for agent in agents:
        families.setdefault(re.sub(r"[_ -]?\d+$", "", str(agent.name)) or "agent", []).append(agent)
    groups: dict[str, list[_Agent]] = {}
    for name, family in families.items():
        alike = all(agent.role == family[0].role for agent in family)
        groups |= {name: family} if alike else {str(agent.name): [agent] for agent in family}
    return groups
