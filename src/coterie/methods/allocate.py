"""The `allocate` method: one policy learns to choose for every robot of a team."""

import functools
from collections.abc import Sequence
from typing import Any, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from coterie.analysis.history import Row
from coterie.analysis.intervals import paired_p_value
from coterie.analysis.pictures import Picture, curves
from coterie.core import trees
from coterie.core.clock import Clock
from coterie.core.env import AGENT, Env
from coterie.core.errors import UserError
from coterie.core.layout import BATCH, Layout, Split, Work
from coterie.core.options import Fraction
from coterie.core.rollout import Ending
from coterie.core.tally import Tally
from coterie.envs.allocation.env import Allocation
from coterie.envs.allocation.families import LEVELS
from coterie.learners.base import SECONDS_PER_MULTIPLICATION, LearnerState
from coterie.learners.reinforce import Group, Reinforce
from coterie.methods.base import Lineup, LoadMember, Method, Trainer
from coterie.methods.dispatcher import dispatcher, play_instance
from coterie.methods.rows import loss_row
from coterie.methods.team import Team

METRICS = ("makespan", "mean_start", "waiting", "distance", "skill_ratio")  # of solved instances


class Allocate(Method):
    """Robots with different skills learn to share out tasks, so that all are home early."""

    curriculum: Fraction | None = None
    """Share of the horizon over which instances may grow from the smallest, in ten levels."""
    significance: Fraction = 0.05
    """The policy becomes `@best` when it beats that one with a paired t-test's p below this."""

    key_figure: ClassVar[str] = "eval/makespan"
    scores: ClassVar[tuple[str, ...]] = ("makespan", "return")
    usual_evaluation: ClassVar[dict[str, Any]] = {"episodes": 256}
    learns_with: ClassVar[type] = Reinforce
    gated: ClassVar[bool] = True

    def usual_learner(self, env: Env) -> str:
        return "reinforce"

    def trainer(self, env: Env, learner: Reinforce, load_member: LoadMember) -> "AllocateTrainer":
        if not isinstance(env, Allocation):
            raise UserError("method.name=allocate needs env.name=allocation.")
        if self.curriculum is not None and env.instances:
            raise UserError(
                "method.curriculum resizes random instances, not those of env.instances."
            )
        return AllocateTrainer(self, env, learner)

    def lineup(self, env: Env, teams: Sequence[Team], member: int, *, greedy: bool) -> Lineup:
        return dispatcher(env, teams[0], greedy=greedy)

    def evaluate(
        self, env: Env, teams: Sequence[Team], episodes: Split, key: Array, *, greedy: bool
    ) -> dict[str, Array]:
        assert isinstance(env, Allocation)
        team = teams[0]

        def one(key: Array) -> dict[str, Array]:
            reset_key, key = jax.random.split(key)
            scorer: Any = trees.take(team.networks.policy.actor, 0)
            play, _ = play_instance(
                env, team.learner, scorer, env.reset(reset_key), key[None], greedy=greedy
            )
            episode = trees.take(play.episode, 0)
            return env.outcome(episode.state) | {
                "return": episode.returns[0],
                "length": episode.length,
            }

        found = episodes.gather(episodes.map(one, episodes.keys(key), on_a_cpu=8))
        return {
            "return": found["return"].mean(),
            "returns": found["return"].mean()[None],
            "lengths": found["length"].mean()[None],
            "solved": found["solved"].mean(),
            **{name: jnp.mean(found[name], where=found["solved"]) for name in METRICS},
            "each_return": found["return"],
        }

    def promotes(self, challenger: Sequence[float], holder: Sequence[float]) -> bool:
        gains = np.subtract(challenger, holder)
        return bool(gains.mean() > 0 and paired_p_value(gains) < self.significance)

    def pictures(self, histories: Sequence[Sequence[Row]]) -> list[Picture]:
        return [
            picture
            for name in (*METRICS, "solved")
            for picture in curves(
                name.replace("_", " ").capitalize(),
                "share of instances" if name == "solved" else "mean over solved instances",
                histories,
                {f"train/{name}": "training, sampled", f"eval/{name}": "validation"},
            )
        ]


class AllocateState(eqx.Module):
    learner: LearnerState  # [1 member]
    owed: Array  # decisions that the rounds so far were due, less those made
    updates: Array
    stage: Array
    tallies: dict[str, Tally]


class AllocateTrainer(Trainer):
    """Episodes differ in length, so a round makes whole updates until it has its decisions."""

    sized_by = "seeds, env.tasks, learner.group or learner.envs"

    def __init__(self, options: Allocate, env: Allocation, learner: Reinforce) -> None:
        self.options, self.env, self.learner = options, env, learner
        self.role = env.roles[AGENT]
        self.round_steps = learner.envs * learner.group * sum(env.sizes[1:])

    def work(self) -> list[Work]:
        learner, steps = self.learner, self.round_steps // self.learner.envs
        thinking = 4 * learner.multiplications(*self.env.sizes[1:]) * SECONDS_PER_MULTIPLICATION
        seconds = steps * (self.env.step_seconds + thinking)
        return [Work(learner.envs, seconds, 0.0, 2, widest_layer=4 * learner.width)]

    def init(self, key: Array, layout: Layout) -> AllocateState:
        tallies = {name: Tally.empty() for name in ("return", "length", "solved", *METRICS)}
        learner = trees.repeat(self.learner.init(self.role, key), 1)
        return AllocateState(learner, jnp.int32(0), jnp.int32(0), jnp.ones(()), tallies)

    def timetable(self, clock: Clock) -> tuple[np.ndarray, np.ndarray]:
        return self.learner.rate_scale(clock), clock.ramp(self.options.curriculum or 0)

    def advance(
        self, state: AllocateState, tick: Any, key: Array, layout: Layout
    ) -> tuple[AllocateState, Ending]:
        rate_scale, stage = tick
        first, episodes = state.updates, self.learner.envs * self.learner.group

        def update(carry: tuple[AllocateState, Ending]) -> tuple[AllocateState, Ending]:
            (state, log), done = carry, carry[0].updates
            state, ending = self._update(state, rate_scale, jax.random.fold_in(key, done), layout)
            return state, jax.tree.map(
                lambda rows, row: rows.at[done - first].set(row), log, ending
            )

        shape = (self.round_steps // episodes, episodes, 1)  # an episode has a decision at least
        state = trees.replace(state, owed=state.owed + self.round_steps, stage=stage)
        start = (state, Ending(jnp.zeros(shape, jnp.int32), jnp.zeros(shape)))
        return lax.while_loop(lambda carry: carry[0].owed > 0, update, start)

    def _update(
        self, state: AllocateState, rate_scale: Array, key: Array, layout: Layout
    ) -> tuple[AllocateState, Ending]:
        instances, learner = layout.split(BATCH, self.learner.envs), trees.take(state.learner, 0)
        each = functools.partial(self._group, learner.networks.policy.actor, state.stage)
        sums, outcomes = instances.map(each, instances.keys(key), on_a_cpu=1)
        outcomes = instances.gather(outcomes)
        decisions = outcomes["length"].sum()
        shares = instances.real() / decisions
        gradient, terms = jax.tree.map(lambda x: jnp.tensordot(shares, x, 1), sums)
        learner = self.learner.update(learner, gradient, terms, rate_scale, instances)
        tallies = {}
        for name, tally in state.tallies.items():
            counted = outcomes["solved"] | (name not in METRICS)
            tallies[name] = tally.merged(
                jnp.sum(outcomes[name] * 1.0, where=counted), counted.sum()
            )
        state = AllocateState(
            trees.repeat(learner, 1),
            state.owed - decisions,
            state.updates + 1,
            state.stage,
            tallies,
        )
        return state, Ending(*(outcomes[name].reshape(-1, 1) for name in ("length", "return")))

    def _group(self, scorer: Any, stage: Array, key: Array) -> tuple[Any, dict[str, Array]]:
        """Play one instance several times, and take the gradient before its record is dropped."""
        env, (reset_key, key) = self.env, jax.random.split(key)
        floor = env.drawn(stage, reset_key)
        play, decisions = play_instance(
            env,
            self.learner,
            scorer,
            floor,
            jax.random.split(key, self.learner.group),
            keep=lambda floor, decision: decision,
        )
        lengths, returns = play.episode.length, play.episode.returns[:, 0]
        sums = self.learner.gradient(scorer, Group(env.see(floor), decisions, lengths, returns))
        return sums, jax.vmap(env.outcome)(play.episode.state) | {
            "return": returns,
            "length": lengths,
        }

    def teams(self, state: AllocateState) -> tuple[Team, ...]:
        return (Team(state.learner.networks, (0,), AGENT, self.role, self.learner),)

    def adopt(self, state: AllocateState, teams: Sequence[Team]) -> AllocateState:
        return trees.replace(state, learner=self.learner.adopt(state.learner, teams[0].networks))

    def metrics(self, state: AllocateState, history: Sequence[Row]) -> Row:
        row: Row = {"episodes": int(state.updates) * self.learner.envs * self.learner.group}
        row |= {f"train/{name}": tally.mean() for name, tally in state.tallies.items()}
        if self.options.curriculum is not None:
            row["level"] = min(int(state.stage * LEVELS) + 1, LEVELS)
        return row | loss_row([state.learner], [[0]])
