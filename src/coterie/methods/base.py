"""The contract between a method and the engine.

A method is written for one seed. The engine adds seeds, devices, logging and resuming.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, ClassVar, Protocol

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from coterie.analysis.history import Row, known_mean
from coterie.analysis.pictures import Picture
from coterie.core import trees
from coterie.core.bouts import Side
from coterie.core.clock import Clock
from coterie.core.env import Env, Role, View
from coterie.core.errors import UserError
from coterie.core.layout import Layout, Split, Work
from coterie.core.options import Options
from coterie.core.policy import Policy
from coterie.core.rollout import Actor, Ending, Gauge, play_episode
from coterie.learners.base import Learner, Networks
from coterie.methods.seating import by_agent
from coterie.methods.team import Team

GAUGED = "gauged"

Pair = tuple[int | None, int | None]  # the members in seats 0 and 1; None for a seat left empty


class LoadMember(Protocol):
    """A method's way to policies from outside its run."""

    def __call__(self, run: str, member: int) -> Team:
        """The team that holds only that member, of the run's first seed."""

    def team(self, run: str) -> Team:
        """All the members of a run that has one team, of its first seed."""

    def side(self, name: str) -> Side:
        """An opponent in a two-player game: `zero`, `random`, a run, or a zoo file."""


class Trainer(ABC):
    """A method bound to its environment and learners. Its state is one pytree."""

    round_steps: int  # environment steps of one learner in one round
    copies: int = 1  # learners that step environments of their own
    side_steps: float = 0  # that others, such as deviators, take for each of one learner's
    cautions: tuple[str, ...] = ()  # said once as training starts
    mishaps: tuple[tuple[str, str], ...] = ()  # counts in `metrics`, and what to say of the first
    sized_by: str = "seeds, learner.envs, learner.hidden or the batch size"  # for messages
    tournament_bouts: int = 1  # between each two `veterans`

    @abstractmethod
    def work(self) -> Sequence[Work]: ...

    @abstractmethod
    def init(self, key: Array, layout: Layout) -> Any:
        """This device's part of the state. Fields declare their split axes with `per`."""

    @abstractmethod
    def timetable(self, clock: Clock) -> Any:
        """Schedules as a pytree of NumPy arrays, `[rounds, ...]`. A round's slice is its tick."""

    @abstractmethod
    def advance(self, state: Any, tick: Any, key: Array, layout: Layout) -> tuple[Any, Ending]:
        """One round. Also gives the episodes it ended, as `[time, envs, members]`."""

    @abstractmethod
    def teams(self, state: Any) -> tuple[Team, ...]:
        """The weights to evaluate and save. Only picks leaves, so it serves any leading axes."""

    @abstractmethod
    def adopt(self, state: Any, teams: Sequence[Team]) -> Any:
        """A new state that starts from these weights. Only moves leaves, like `teams`."""

    @abstractmethod
    def metrics(self, state: Any, history: Sequence[Row]) -> Row:
        """The next row of the log, from one seed's state on the host and its earlier rows."""

    def veterans(self, state: Any) -> dict[int, Side]:
        """Past selves for a closing tournament, by step, from one seed's state on the host."""
        return {}


class Lineup(eqx.Module):
    """An actor that plays every agent of one world."""

    actor: Actor = eqx.field(static=True)
    memory: Any


class Method(Options):
    """A method's options, and how it is judged. Nothing but `trainer` needs training state."""

    key_figure: ClassVar[str] = "eval/return"  # the metric that the progress bar shows
    scores: ClassVar[tuple[str, ...]] = ("return", "average_reward")  # compared between runs
    usual_evaluation: ClassVar[dict[str, Any]] = {}  # in place of the defaults of `eval`
    usual_learning: ClassVar[dict[str, Any]] = {}  # in place of the learner's defaults
    learns_with: ClassVar[type] = Learner
    gated: ClassVar[bool] = False  # `promotes` keeps the best, by an evaluation's `each_return`
    repertoire: ClassVar[bool] = False  # its members are alternatives, shown and tried side by side

    @abstractmethod
    def trainer(self, env: Env, learner: Any, load_member: LoadMember) -> Trainer: ...

    @abstractmethod
    def evaluate(
        self, env: Env, teams: Sequence[Team], episodes: Split, key: Array, *, greedy: bool
    ) -> dict[str, Array]:
        """`return`, and `returns` with one entry for each member, by which the best is kept."""

    @abstractmethod
    def lineup(self, env: Env, teams: Sequence[Team], member: int, *, greedy: bool) -> Lineup:
        """The players of a world in which `member` takes part."""

    def prepared(self, env: Env, load_member: LoadMember) -> Env:
        """The environment that every other verb is given, from the one that the config names."""
        return env

    def usual_learner(self, env: Env) -> str:
        """The learner to use when the config names none."""
        return "ppo"

    def promotes(self, challenger: Sequence[float], holder: Sequence[float]) -> bool:
        """For a gated method: given both policies' returns in the same episodes."""
        return True

    def rivals(self) -> tuple[str, ...]:
        """Opponents by name. With any, an evaluation is bouts against them and not `evaluate`."""
        return ()

    def usual_opponent(self) -> str | None:
        """Whom a video shows the run against, if not itself."""
        return None

    def pair(self, teams: Sequence[Team], member: int) -> Pair:
        """In a two-player game: the members in seats 0 and 1 when `member` plays."""
        return 0, teams[-1].members[-1]

    def deviating(self, env: Env) -> list[str]:
        """The roles that an audit asks about."""
        return list(env.roles)

    def seated(self, env: Env, teams: Sequence[Team], member: int = 0) -> dict[str, Networks]:
        """In a world of several agents: by role, the networks of each in that `lineup`."""
        return by_agent(env.roles, {team.role_name: team.networks for team in teams})

    def review(self, env: Env, history: Sequence[Row], result: Row) -> Row:
        """What is logged beside an evaluation in training, given one seed's earlier rows."""
        return {}

    def conclude(self, history: Sequence[Row]) -> Row:
        """What one seed's log adds to its result."""
        returns = [row["eval/return"] for row in history if "eval/return" in row]
        return {"average_reward": known_mean(returns)}

    def write_files(
        self,
        folder: Path,
        env: Env,
        history: Sequence[Row],
        seconds: Sequence[float],
        team_at: Callable[[int], Team],
    ) -> None:
        """For one seed of a repertoire, given the run's age and policies at each evaluation."""

    def pictures(self, histories: Sequence[Sequence[Row]]) -> list[Picture]:
        return []


def alone(policy: Policy, *, greedy: bool) -> Lineup:
    """For a world with one agent."""

    def actor(memory: Any, views: dict[str, View], key: Array) -> tuple[Any, dict[str, Array]]:
        ((role, view),) = views.items()
        memory, action = policy.act(memory, trees.take(view, 0), key=key, greedy=greedy)
        return memory, {role: action[None]}

    return Lineup(actor, policy.blank_memory())


def lone_role(env: Env, method: str) -> tuple[str, Role]:
    if (agents := sum(role.agents for role in env.roles.values())) != 1:
        raise UserError(
            f"method.name={method} needs a task for one agent, but this one has {agents}. "
            "Use method.name=solo."
        )
    return next(iter(env.roles.items()))


def play_episodes(
    env: Env, lineup: Lineup, episodes: Split, key: Array, gauge: Gauge | None = None
) -> tuple[Array, Array, Array, dict[str, Array]]:
    """Each episode's returns, length, whether it failed, and the environment's figures.

    The sum of a gauge's readings joins the figures, as GAUGED.
    """

    def play(key: Array) -> tuple[Array, Array, Array, Any]:
        end = play_episode(env, lineup.actor, lineup.memory, key, gauge)
        figures = env.episode_figures(end.episode.state) | ({GAUGED: end.gauged} if gauge else {})
        return end.episode.returns, end.episode.length, end.failed, figures

    return episodes.gather(jax.vmap(play)(episodes.keys(key)))


def side_by_side(play: Callable[[Any, Array], Any], players: Any, key: Array) -> Any:
    """`play` for each of a stack, in the same episodes.

    Each is handed the key. With one that `vmap` left alone, all would share one Python environment.
    """
    return jax.vmap(play)(players, trees.repeat(key, len(jax.tree.leaves(players)[0])))


def score(
    env: Env, lineup: Lineup, episodes: Split, key: Array, gauge: Gauge | None = None
) -> dict[str, Array]:
    """Each agent's return, the length and the figures, as means over sound episodes."""
    returns, length, failed, figures = play_episodes(env, lineup, episodes, key, gauge)
    return {
        **{name: jnp.nanmean(x.T, -1, where=~failed).T for name, x in figures.items()},
        "returns": jnp.mean(returns, 0, where=~failed[:, None]),
        "lengths": jnp.full(returns.shape[1], jnp.mean(length, where=~failed)),
        "failed_episodes": failed.sum(),
    }
