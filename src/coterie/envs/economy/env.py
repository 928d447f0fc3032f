"""The economy as an environment."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from pydantic import PrivateAttr

from coterie.core import trees
from coterie.core.clock import Clock
from coterie.core.env import PLANNER, Env, Role, Step, View, traced_once
from coterie.core.errors import UserError
from coterie.core.layout import Split
from coterie.envs.economy import actions, compact, market, metrics, observations, saez, step, world
from coterie.envs.economy.options import Rules
from coterie.envs.economy.state import Draws, Legacy, World

WORKER = "worker"


class Economy(Rules, Env):
    """Workers gather, trade and build on a map, and a planner or a formula taxes their income."""

    step_seconds: ClassVar[float] = 8e-6
    usual_evaluation: ClassVar[dict[str, Any]] = {"episodes": 32, "greedy": False}
    perturbations: ClassVar[tuple[str, ...]] = (
        *("isoelastic_eta", "phase_one", "tax_ramp"),
        *("energy_warmup_constant", "tax_annealing_schedule"),
    )
    optional_roles: ClassVar[tuple[str, ...]] = (PLANNER,)
    may_differ: ClassVar[tuple[str, ...]] = (
        *("tax_model", "idle_planner", "cutoffs", "rates", "bracket_spacing", "usd_scaling"),
        *("n_brackets", "top_bracket_cutoff", "rate_min", "rate_max", "rate_disc"),
        *("pareto_weight_type", "saez_fixed_elas", "multi_action_mode_planner"),
        *("energy_warmup_method", "fade_worlds"),
        *("dense_log_frequency", "world_dense_log_frequency"),
    )

    _inherited: Mapping[str, Array] = PrivateAttr(default_factory=dict)

    @property
    def roles(self) -> dict[str, Role]:
        workers = Role(self._sight.worker_space(self), actions.worker_space(self), self.n_agents)
        planner = Role(self._sight.planner_space(self), actions.planner_space(self))
        return {WORKER: workers, PLANNER: planner} if self.has_planner else {WORKER: workers}

    def reset(self, key: Array) -> World:
        return step.begin(self, world.new_workers(self, key), self._first_legacy())

    @traced_once
    def restart(self, state: World, ended: Array, key: Array) -> World:
        legacy = trees.replace(state.legacy, episodes=state.legacy.episodes + state.legacy.pace)
        return trees.select(ended, step.begin(self, world.new_workers(self, key), legacy), state)

    @traced_once
    def observe(self, state: World) -> dict[str, View]:
        free = trees.settled(market.holdings(self, state.workers, state.market.orders))
        around = trees.settled(
            world.at(state.tiles, state.workers.place[:, None] + self.land.steps)
        )
        seen, mask = self._sight.of_workers(self, state, around, free), actions.worker_mask
        views = {WORKER: View(seen, jnp.ones(self.n_agents, bool), mask(self, around, free))}
        if self.has_planner:
            seen = self._sight.of_planner(self, state, free)
            views[PLANNER] = View(seen, jnp.ones(1, bool), actions.planner_mask(self, state))
        return views

    def draw(self, key: Array) -> Draws:
        sizes = np.cumsum([self.n_agents, self.n_agents, len(self.land.sources)])
        guesses = len(self.brackets) * (self.tax_model == "saez")
        bits = trees.settled(jax.random.bits(key, (sizes[-1] + guesses,), jnp.uint32))
        _, *uniforms = jnp.split((bits >> 8) / 2**24, sizes)
        return Draws(world.turns(bits[: self.n_agents]), *uniforms)

    @traced_once
    def transition(
        self, state: World, actions: dict[str, Array], draws: Draws
    ) -> tuple[World, Step]:
        after, _ = step.advance(self, state, *self.choices(actions), draws)
        reward = {WORKER: after.utility - state.utility}
        if self.has_planner:
            reward[PLANNER] = (after.welfare - state.welfare)[None]
        over = after.time >= self.time_limit  # everyone sees the clock, so nothing lies beyond
        return after, Step(reward, {name: jnp.full(len(x), over) for name, x in reward.items()})

    def choices(self, given: Mapping[str, Array]) -> tuple[Array, Array]:
        workers = actions.worker_choices(self, given[WORKER])
        return workers, actions.planner_choices(self, given.get(PLANNER))

    def pooling_timetable(self, clock: Clock) -> tuple[np.ndarray, np.ndarray]:
        return clock.steps / (self.time_limit * self.fade_worlds), clock.progress

    def pool_worlds(self, states: World, tick: tuple[Array, Array], worlds: Split) -> World:
        """The fades follow the steps of all worlds, and Saez reads the incomes of all."""
        old, memory = states.legacy, states.legacy.saez
        if self._inherited:  # all stays as training left it
            if not (saved := self._first_legacy().saez):
                return states
            memory = trees.replace(memory, pooled=trees.repeat(saved.pooled, worlds.local))
            return trees.replace(states, legacy=trees.replace(old, saez=memory))
        if memory:
            found = saez.census_of(
                *worlds.gather((memory.samples, memory.known)), self.brackets[-1]
            )
            memory = trees.replace(memory, pooled=trees.repeat(found, worlds.local))
        episodes, progress, pace = (
            jnp.full(worlds.local, x, jnp.float32) for x in (*tick, worlds.count / self.fade_worlds)
        )
        gainful = jnp.full(worlds.local, worlds.gather(old.gainful_steps).mean())
        return trees.replace(states, legacy=Legacy(episodes, gainful, pace, progress, memory))

    def legacy_of(self, states: World) -> dict[str, Array]:
        own = ("pace", "saez.samples", "saez.known")
        return {k: x for k, x in trees.named_leaves(states.legacy).items() if k not in own}

    def with_legacy(self, legacy: Mapping[str, Array]) -> Self:
        heir = self.model_copy()
        heir._inherited = legacy
        return heir

    def check_legacy(self, legacy: Mapping[str, Any]) -> None:
        """One episode has too few incomes for Saez, who would only guess."""
        top = legacy.get("saez.pooled.top", np.nan)
        if self.tax_model == "saez" and not np.allclose(top, self.brackets[-1]):
            raise UserError(
                "env: tax_model=saez needs incomes that were gathered in training, up to this top "
                "cutoff.\nTrain with these settings, and start_from this run."
            )

    def with_planner(self) -> Self:
        return self if self.has_planner else type(self)(**dict(self) | {"idle_planner": True})

    def episode_figures(self, state: World) -> dict[str, Array]:
        return metrics.measure(self, state)

    def adaptation_tests(self) -> Mapping[str, tuple[str, Any]]:
        return {"risk_aversion": ("isoelastic_eta", (0.11, 0.19, 0.23, 0.27, 0.35))}

    @property
    def seconds_per_step(self) -> float:
        return min(0.1, 10 / self.time_limit)

    def render(self, state: World) -> np.ndarray:
        from coterie.envs.economy.drawing import picture

        return picture(self, state)

    @property
    def _sight(self) -> Any:
        return compact if self.observation == "compact" else observations

    def _first_legacy(self) -> Legacy:
        def inherited(name: str, blank: Array) -> Array:
            fits = name in self._inherited and self._inherited[name].shape == blank.shape
            return jnp.asarray(self._inherited[name]) if fits else blank

        blank = step.new_legacy(self)
        leaves = [inherited(*leaf) for leaf in trees.named_leaves(blank).items()]
        legacy = jax.tree.unflatten(jax.tree.structure(blank), leaves)
        if self._inherited:  # the fades stay where training left them
            legacy = trees.replace(legacy, pace=jnp.zeros(()))
        return legacy
