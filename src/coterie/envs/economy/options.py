"""The economy's settings. Their defaults are the published setting for four workers."""

import itertools
from collections.abc import Mapping
from functools import cached_property
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from coterie.core.options import (
    Count,
    Fraction,
    Index,
    Listed,
    NonNegative,
    Number,
    Options,
    Positive,
    Seed,
    Whole,
)
from coterie.envs.economy import maps, original

US_CUTOFFS = np.array([0, 9700, 39475, 84200, 160725, 204100, 510300])
# Not an array: JAX 0.10 would remember one in the precision of its first use.
US_RATES = (0.10, 0.12, 0.22, 0.24, 0.32, 0.35, 0.37)
MOST_BRACKETS = 256

Skills = Literal["none", "pareto", "lognormal"]
Side = Annotated[Whole, Field(ge=3, le=maps.LONGEST_SIDE)]


class Rules(Options):
    n_agents: Annotated[Whole, Field(ge=2, le=250)] = 4
    """Workers."""
    time_limit: Count = 1000
    """Steps in an episode. `episode_length` is another name for it."""

    layout: Literal["quadrants", "open", "split"] | None = None
    """A generated map. Without a map of your own, by default `quadrants`."""
    world_size: Annotated[tuple[Side, Side], Listed] | None = None
    """Rows and columns. By default a given map's, or 25 by 25."""
    sources: Count | None = None
    """Sources of each good on a generated map. By default one for each 31 tiles."""
    map_seed: Seed = 0
    """Another number generates another map."""
    env_layout_file: str | None = None
    """A map file. It is read into `map`, so that a run needs it only once."""
    map_folder: str | None = None
    """Where to look for that file. By default, the working folder."""
    map: tuple[str, ...] | None = None
    """A map's rows: `S` for a stone source, `W` for wood, `@` for water; the rest is land."""
    split: bool = False
    """Divide the map by a row of water, as `layout=split` does, and deal out pay by rank."""
    water_row: Index | None = None
    """That row. By default the middle one."""
    skill_rank_of_top_agents: Annotated[tuple[Index, ...], Listed] = (0,)
    """Who starts above it, where 0 is the best paid."""
    resource_regen_prob: Fraction = 0.01
    """The chance on each step that an empty source refills."""

    fixed_four_skill_and_loc: bool = True
    """Deal out pay by rank, and start each quarter of the ranks in a corner."""
    starting_agent_coin: NonNegative = 0.0
    """Each worker's coin at first."""
    payment: Positive = 10.0
    """The least pay for a house."""
    payment_max_skill_multiplier: Annotated[Number, Field(ge=1)] = 3.0
    """The most, as a multiple of that."""
    build_skill_dist: Skills = "pareto"
    """Where the pay for a house is drawn from."""
    gather_skill_dist: Skills = "pareto"
    """The same for the chance to collect two units."""
    build_labor: NonNegative = 10.0
    """Labour for a house."""
    move_labor: NonNegative = 1.0
    """Labour for a move."""
    collect_labor: NonNegative = 1.0
    """Labour for collecting."""
    order_labor: NonNegative = 0.25
    """Labour for a bid or an ask."""
    max_bid_ask: Annotated[Count, Field(le=500)] = 10
    """The highest price."""
    order_duration: Annotated[Count, Field(le=10_000)] = 50
    """Steps after which an order lapses."""
    max_num_orders: Annotated[Count, Field(le=10_000)] | None = 5
    """Open orders that a worker may have for each good. `null` is `order_duration`."""

    isoelastic_eta: Fraction = 0.23
    """Risk aversion: how fast the utility of more coin falls."""
    energy_cost: NonNegative = 0.21
    """Utility lost for a unit of labour."""
    planner_reward_type: Literal[
        "coin_eq_times_productivity",
        "inv_income_weighted_coin_endowments",
        "inv_income_weighted_utility",
    ] = "coin_eq_times_productivity"
    """Social welfare. Its rise over an episode is an evaluation's `return`."""
    mixing_weight_gini_vs_coin: Fraction = 0.0
    """At 1, the first of those ignores equality."""

    tax_model: Literal["planner", "saez", "us-federal", "fixed", "free-market"] = "planner"
    """Who sets the rates."""
    idle_planner: bool = False
    """Where no planner sets the rates, keep one that can only watch. `robust` turns this on."""
    period: Count = 100
    """Steps between collections."""
    cutoffs: Annotated[tuple[NonNegative, ...], Field(max_length=MOST_BRACKETS), Listed] = ()
    """The income for a period at which each bracket begins, from 0."""
    rates: Annotated[tuple[Number, ...], Listed] = ()
    """For `fixed`: each bracket's marginal rate, from 0 to 1."""
    bracket_spacing: Literal["us-federal", "linear", "log"] = "us-federal"
    """The brackets, where `cutoffs` are not given."""
    usd_scaling: Positive = 1000.0
    """For `us-federal` brackets: dollars in a coin."""
    n_brackets: Annotated[Whole, Field(ge=2, le=MOST_BRACKETS)] = 5
    """The number of `linear` or `log` brackets."""
    top_bracket_cutoff: Positive = 100.0
    """Where the last of those begins."""
    rate_min: Fraction = 0.0
    """The lowest rate that a planner or Saez may set."""
    rate_max: Fraction = 1.0
    """The highest rate under any model."""
    rate_disc: Annotated[Number, Field(ge=0.001, le=1)] = 0.05
    """The gap between a planner's rates."""
    pareto_weight_type: Literal["inverse_income", "uniform"] = "inverse_income"
    """How Saez weighs incomes."""
    saez_fixed_elas: NonNegative | None = None
    """The elasticity that Saez assumes. By default it is estimated."""

    phase_one: Fraction = 0.0
    """The share of the horizon without taxes. Labour's cost fades in over the first half of it."""
    tax_ramp: Fraction = 0.0
    """The share after that, over which the highest rate rises from a tenth of `rate_max`."""
    energy_warmup_constant: NonNegative = 0.0
    """The original's fade of labour's cost: the count at which 63% of it is felt."""
    energy_warmup_method: Literal["decay", "auto"] = "decay"
    """It counts episodes, or steps on which the workers gained."""
    tax_annealing_schedule: tuple[Number, Number] | None = None
    """The original's ramp: the episode at which the highest rate is 0, and its rise in each."""
    fade_worlds: Count = 30
    """Those two, and dense logs, count as if this many worlds shared all the steps."""
    dense_log_frequency: Count | None = None
    """Episodes between the dense logs that training writes; at most one for each logged row."""
    world_dense_log_frequency: Count = 50
    """Steps between the maps in one."""

    observation: Literal["compact", "published"] = "compact"
    """A short digest that suits any brackets and number of workers, or the original's."""
    mobile_agent_observation_range: Annotated[Index, Field(le=50)] = 5
    """Tiles that a worker sees in each direction."""
    full_observability: bool = False
    """With `published`, workers see the whole map."""
    planner_gets_spatial_info: bool = True
    """With `published`, the planner sees the map and where the workers are."""
    allow_observation_scaling: bool = True
    """With `published`, show stocks in hundreds, and time as a share of the episode."""
    multi_action_mode_agents: bool = False
    """Let a worker build, place four orders and move in one step."""
    multi_action_mode_planner: bool = True
    """Let the planner set every bracket in a period. Otherwise, one."""

    @model_validator(mode="before")
    @classmethod
    def _as_users_write_it(cls, values: Any) -> Any:
        return maps.with_file_read(original.ours(values)) if isinstance(values, Mapping) else values

    @model_validator(mode="after")
    def _schedule_is_whole(self) -> Self:
        if self.cutoffs and (
            self.cutoffs[0] or any(a >= b for a, b in itertools.pairwise(self.cutoffs))
        ):
            raise ValueError("cutoffs must begin with 0 and rise, such as [0, 10, 40]")
        for rate in self.rates:
            if not 0 <= rate <= 1:
                raise ValueError(f"rates must lie from 0 to 1, and {rate:g} does not. 25% is 0.25")
        if self.rates and self.tax_model != "fixed":
            raise ValueError(f"tax_model={self.tax_model} ignores rates. Set tax_model=fixed")
        if self.tax_model == "fixed" and len(self.rates) != len(self.brackets):
            raise ValueError(
                f"rates has {len(self.rates)} entries for {len(self.brackets)} brackets. "
                "Give one rate for each of the cutoffs"
            )
        if self.tax_model == "us-federal" and (
            self.cutoffs or self.bracket_spacing != "us-federal"
        ):
            raise ValueError("tax_model=us-federal has its own cutoffs. Use tax_model=fixed")
        if self.tax_model == "saez" and len(self.brackets) < 2:
            raise ValueError("tax_model=saez needs at least two cutoffs")
        if self.rate_min > self.rate_max:
            raise ValueError("rate_min is above rate_max. Swap them")
        return self

    @model_validator(mode="after")
    def _nothing_is_ignored(self) -> Self:
        spaced = not self.cutoffs and self.bracket_spacing != "us-federal"
        for key, is_read, needs in (
            ("bracket_spacing", not self.cutoffs, "cutoffs=[]"),
            ("n_brackets", spaced, "bracket_spacing=linear or log"),
            ("top_bracket_cutoff", spaced, "bracket_spacing=linear or log"),
            ("water_row", self.is_split, "split=true"),
            ("full_observability", self.observation == "published", "observation=published"),
        ):
            if not is_read and getattr(self, key) != Rules.model_fields[key].default:
                raise ValueError(f"{key} does nothing without {needs}. Set that, or drop it")
        if self.phase_one + self.tax_ramp > 1 and self.tax_model != "free-market":
            raise ValueError("phase_one and tax_ramp add up to more than the horizon. Lower one")
        return self

    @model_validator(mode="after")
    def _workers_have_room(self) -> Self:
        if self.ranked and self.build_skill_dist != "pareto":
            raise ValueError(
                "pay by rank needs build_skill_dist=pareto. Or set fixed_four_skill_and_loc=false"
            )
        if self.is_split:
            self.land.check_split(self.n_agents, self.skill_rank_of_top_agents)
        elif self.fixed_four_skill_and_loc:
            self.land.corners(self.n_agents)
        elif self.land.dry.size < self.n_agents:
            raise ValueError(f"{self.n_agents} workers need as many dry tiles. Use a larger map")
        return self

    @property
    def is_split(self) -> bool:
        return self.split or self.layout == "split"

    @property
    def ranked(self) -> bool:
        return self.is_split or self.fixed_four_skill_and_loc

    @cached_property
    def land(self) -> maps.Land:
        if self.map is not None and (self.layout or self.sources):
            raise ValueError("layout and sources are for generated maps. Drop them, or the map")
        size = self.world_size or (25, 25)
        rows = None if self.map is None else maps.checked(self.map, self.world_size)
        middle = (len(rows) if rows else size[0]) // 2
        river = (middle if self.water_row is None else self.water_row) if self.is_split else None
        layout = self.layout or "quadrants"
        rows = rows or maps.generated(layout, size, self.sources, self.map_seed, river)
        return maps.Land(rows, self.mobile_agent_observation_range, river)

    @cached_property
    def brackets(self) -> np.ndarray:
        """Their cutoffs."""
        if self.cutoffs:
            return np.array(self.cutoffs)
        if self.bracket_spacing == "us-federal":
            return US_CUTOFFS / self.usd_scaling
        if self.bracket_spacing == "linear":
            return np.linspace(0, self.top_bracket_cutoff, self.n_brackets)
        return np.append(0, self.top_bracket_cutoff / 2.0 ** np.arange(self.n_brackets - 1)[::-1])

    @property
    def levels(self) -> np.ndarray:
        """The rates that a planner chooses from."""
        count = int((self.rate_max - self.rate_min + 1e-9) / self.rate_disc) + 1
        return self.rate_min + self.rate_disc * np.arange(count)

    @property
    def has_planner(self) -> bool:
        return self.tax_model == "planner" or self.idle_planner

    @property
    def prices(self) -> int:
        return self.max_bid_ask + 1
