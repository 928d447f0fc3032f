"""The options of `diverse`."""

from collections.abc import Callable
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from coterie.core.options import Count, Fraction, Number, Options, Positive, Whole

MOST_SKILLS = 1000


def _pairs(value: Any) -> Any:
    value = value.tolist() if hasattr(value, "tolist") else value
    value = value.split(",") if isinstance(value, str) else value
    rows = value if isinstance(value, list | tuple) else [value]
    nested = any(isinstance(row, list | tuple) for row in rows)
    if not all(isinstance(x, list | tuple) and len(x) == 2 for x in (rows if nested else [rows])):
        raise ValueError("should be [low, high], or a list with one such pair for each feature")
    return value


Pair = tuple[Number, Number]
Decay = Annotated[Fraction, Field(lt=1)]


class DiverseOptions(Options):
    skills: Annotated[Count, Field(le=MOST_SKILLS)] = 10
    """Policies to find. Skill 0 pursues the task alone."""
    optimality_ratio: Annotated[Number, Field(gt=0, le=1)] = 0.9
    """Share of skill 0's return that every other must keep."""
    features: str | Callable[..., Any] | None = None
    """What skills should differ in: a feature's name, or `module:function`. By default the
    environment's usual one, or else the observation."""
    bounds: Annotated[tuple[Pair, ...] | Pair, BeforeValidator(_pairs)] | None = None
    """The archive's range: `[low, high]`, or one such pair for each feature. By default the
    feature's own; without any there is no archive."""
    reward: Literal["unit", "repulsive", "van_der_waals", "none"] = "unit"
    """How a skill is pushed from its nearest. With `none`, skills are independent learners."""
    rest_distance: Positive = 1.0
    """The distance at which `van_der_waals` neither repels nor attracts."""
    centre: bool = True
    """Measure features from the skill's own mean, so that diversity does not pay for survival."""
    earned: bool = False
    """Pay for diversity only as far as a step's reward reaches the bar. Where rewards are dense,
    this stops a skill from standing still to be different."""
    shared_replay: Fraction = 0.0
    """Share of each batch that is drawn from all skills' replay, and not from the skill's own."""
    reward_scale: Positive = 1.0
    """What both rewards are multiplied by, for the critics."""
    multiplier_rate: Positive = 1e-3
    """Adam's step size for the logits that weigh the task against diversity."""
    multiplier_limit: Positive = 15.0
    """How far a logit can go from 0. A small limit lets it turn round sooner."""
    value_decay: Decay = 0.9
    """What each round keeps of the running average of the reward."""
    feature_decay: Decay = 0.99
    """The same, of the features."""
    cells: Annotated[Whole, Field(ge=0, le=10_000)] = 1024
    """Cells of the archive. 0 keeps none."""
    cell_samples: Annotated[Count, Field(le=1_000_000)] = 50_000
    """Random points from which k-means makes the cells."""

    @model_validator(mode="after")
    def _options_agree(self) -> Self:
        if self.rest_distance != 1.0 and self.reward != "van_der_waals":
            raise ValueError("rest_distance does nothing unless reward=van_der_waals. Set that")
        if self.cell_samples < self.cells:
            raise ValueError("cell_samples is less than cells. Raise it")
        return self
