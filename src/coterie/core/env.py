"""The environment contract, for one agent or many."""

import functools
from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self, TypeVar, cast

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from coterie.core import trees
from coterie.core.clock import Clock
from coterie.core.errors import UserError
from coterie.core.layout import Split
from coterie.core.options import Count, Options
from coterie.core.spaces import ActionSpace, Box, Space

AGENT = "agent"  # the only role of a single-agent environment
PLANNER = "planner"
TRUE_REWARD = "true_reward"  # in `Step.extras`: the planner's, where its own is reshaped
NOBODY = -1  # the winner of a drawn bout

Script = Callable[[Any, Array], Array]  # (observation, key) -> action


@dataclass(frozen=True)
class Role:
    """Agents that share their spaces."""

    observation: Space
    action: ActionSpace
    agents: int = 1

    def fits(self, other: "Role") -> bool:
        """Whether a policy for one can play the other. Bounds on observations do not matter."""
        a, b = self.observation.plain, other.observation.plain
        return (a.template(), a.width, self.action) == (b.template(), b.width, other.action)


class View(eqx.Module):
    """What the agents of one role see. Coming from an environment, leaves lead with `[agents]`."""

    observation: Any
    active: Array  # False while an agent waits for its turn, and once it is dead
    mask: Array | None = None  # the allowed discrete actions; None allows all


class Step(eqx.Module):
    """What one step brought. The episode ends once all agents terminate, or on truncation."""

    reward: dict[str, Array]  # role -> [agents]
    terminated: dict[str, Array]  # role -> [agents]; stays True for a dead agent
    truncated: Array | bool = False  # cut short, so values still bootstrap
    extras: dict[str, Array] = eqx.field(default_factory=dict)  # more reward streams, features


class Verdict(eqx.Module):
    """How a bout between two players ended, by the game's own rules."""

    winner: Array  # a seat, or NOBODY
    ending: Array | None = None  # an index into `Env.endings`


class Env(Options):
    """Pure JAX functions of one world; the engine adds batching, time limits and restarts.

    A subclass declares its options as annotated fields.
    """

    time_limit: Count | None = None
    """Steps after which an episode is truncated."""

    step_seconds: ClassVar[float] = 1e-6  # roughly; it guides how work is spread over cores
    on_host: ClassVar[bool] = False  # steps through a callback, so on a CPU only
    saveable: ClassVar[bool] = True  # False if some state lives outside the arrays
    turn_based: ClassVar[bool] = False  # True if an inactive agent can act again
    endings: ClassVar[tuple[str, ...]] = ()  # the ways in which `verdict` says a bout can end
    usual_evaluation: ClassVar[dict[str, Any]] = {}  # in place of the defaults of `eval`
    perturbations: ClassVar[tuple[str, ...]] = ()  # options that `stress` puts back to default
    may_differ: ClassVar[tuple[str, ...]] = ()  # and those in which the runs it compares may differ
    optional_roles: ClassVar[tuple[str, ...]] = ()  # which some settings leave out

    @property
    @abstractmethod
    def roles(self) -> dict[str, Role]: ...

    @abstractmethod
    def reset(self, key: Array) -> Any:
        """The state at the start of an episode: any pytree of arrays."""

    @abstractmethod
    def observe(self, state: Any) -> dict[str, View]: ...

    @abstractmethod
    def transition(self, state: Any, actions: dict[str, Array], draws: Any) -> tuple[Any, Step]:
        """One step, given its random `draws`. Pass recorded ones to replay an episode."""

    def draw(self, key: Array) -> Any:
        """A step's random draws. By default, the key itself."""
        return key

    def step(self, state: Any, actions: dict[str, Array], *, key: Array) -> tuple[Any, Step]:
        return self.transition(state, actions, self.draw(key))

    def restart(self, state: Any, ended: Array, key: Array) -> Any:
        """A new episode if `ended`, else `state` unchanged."""
        return trees.select(ended, self.reset(key), state)

    def verdict(self, state: Any) -> Verdict | None:
        """For two players, of a state that ended a bout. By default the higher return wins."""
        return None

    def staged(self, state: Any, stage: Array) -> Any:
        """The same state, from which `restart` draws easy (0) to full-ranged (1) starts."""
        return state

    def episode_figures(self, state: Any) -> dict[str, Array]:
        """Figures of a finished episode, which evaluations average. `return` replaces the usual.

        A name that holds `{}` stands for one figure for each entry of its vector.
        """
        return {}

    def pooling_timetable(self, clock: Clock) -> Any:
        """Schedules for `pool_worlds`, as a pytree of NumPy arrays, `[rounds, ...]`."""
        return None

    def pool_worlds(self, states: Any, tick: Any, worlds: Split) -> Any:
        """Before each round of training: this device's worlds, after they have compared notes."""
        return states

    def legacy_of(self, states: Any) -> dict[str, Array]:
        """What worlds have learned that outlasts an episode. The first's is saved with policies."""
        return {}

    def with_legacy(self, legacy: Mapping[str, Array]) -> Self:
        """The same environment, whose episodes begin with that."""
        return self

    def check_legacy(self, legacy: Mapping[str, Any]) -> None:
        """Raise a UserError if a run's legacy does not suit these options."""

    def scripts(self) -> dict[str, Script]:
        """Hand-written policies that a config can name."""
        return {}

    def for_device(self, device: str) -> Self:
        """The same environment, as it is best stepped under `device: auto | cpu | gpu`."""
        return self

    def instrumented(self) -> Self:
        """The same environment, giving even those `Step.extras` that cost time to measure."""
        return self

    def feature_bounds(self) -> Mapping[str, Box | str]:
        """Extras that describe behaviour, the usual one first. Text says why one is absent."""
        return {}

    def adaptation_tests(self) -> Mapping[str, tuple[str, Any]]:
        """By name, an option that makes the task harder, and the levels at which to try it."""
        return {}

    @property
    def seconds_per_step(self) -> float:
        """Simulated time, which sets the pace of a video."""
        return 0.1

    def render(self, state: Any) -> np.ndarray:
        """A state of NumPy arrays as a `[height, width, 3]` image of bytes."""
        raise UserError(f"{type(self).__name__} cannot be drawn. Give it a render(state) method.")

    def fork(self, *, drawn: bool = False) -> Self:
        """An environment whose episodes leave this one's alone. Only unsaveable ones need care."""
        return self

    def discard(self, state: Any) -> None:
        """Told, inside a compiled program, that this state will not be stepped again."""

    def release(self) -> None:
        """Told when no state from `reset` will be stepped again."""


def seat_numbers(env: Env) -> dict[str, range]:
    """Each role's agents, numbered through the roles."""
    ends = np.cumsum([0, *(role.agents for role in env.roles.values())]).tolist()
    return {name: range(*ends[index : index + 2]) for index, name in enumerate(env.roles)}


class SingleAgentEnv(Env):
    """The contract without roles and agent axes. Subclasses write `reset`, `see` and `move`."""

    @property
    @abstractmethod
    def observation_space(self) -> Space: ...

    @property
    @abstractmethod
    def action_space(self) -> ActionSpace: ...

    @abstractmethod
    def see(self, state: Any) -> Any:
        """The agent's observation."""

    @abstractmethod
    def move(self, state: Any, action: Array, draws: Any) -> tuple[Any, Any, Any]:
        """The next state, the reward, and whether the episode terminated."""

    def mask(self, state: Any) -> Array | None:
        """The allowed actions, if some are not."""
        return None

    def truncated(self, state: Any) -> Array | bool:
        """Whether something other than `time_limit` cut the episode short on reaching `state`."""
        return False

    def extra_fields(self, state: Any) -> dict[str, Array]:
        """Measurements of the state that a step reached, for `Step.extras`."""
        return {}

    @property
    def roles(self) -> dict[str, Role]:
        return {AGENT: Role(self.observation_space, self.action_space)}

    def observe(self, state: Any) -> dict[str, View]:
        view = View(self.see(state), jnp.array(True), self.mask(state))
        return {AGENT: jax.tree.map(lambda leaf: jnp.asarray(leaf)[None], view)}

    def transition(self, state: Any, actions: dict[str, Array], draws: Any) -> tuple[Any, Step]:
        state, reward, terminated = self.move(state, actions[AGENT][0], draws)
        return state, Step(
            reward={AGENT: jnp.asarray(reward, jnp.float32)[None]},
            terminated={AGENT: jnp.asarray(terminated)[None]},
            truncated=self.truncated(state),
            extras=self.extra_fields(state),
        )


_Function = TypeVar("_Function", bound=Callable[..., Any])


def traced_once(method: _Function) -> _Function:
    """For a long method of an environment that holds nothing but its options.

    Each loop and `vmap` around a step traces it again, unless it is a compiled function.
    """
    compiled = jax.jit(method, static_argnums=0)
    # Pydantic would take the compiled object for a field, so it is wrapped in a plain function.
    return cast(_Function, functools.wraps(method)(lambda *a, **named: compiled(*a, **named)))
