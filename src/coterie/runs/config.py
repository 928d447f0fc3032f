"""The top level of a config. Environments, learners and methods declare their own sections."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from coterie.core.options import (
    Count,
    Device,
    Listed,
    Options,
    Positive,
    Seed,
    Steps,
    described,
)

BUDGETS = ("steps", "episodes", "minutes")
SECTIONS = ("env", "learner", "method")


class Scoring(Options):
    episodes: Annotated[Count, Field(le=100_000)] = 10
    """Episodes that each member plays."""
    greedy: bool = True
    """Take the most likely action. Otherwise, sample."""


class Evaluation(Scoring):
    every: Steps | None = None
    """Steps between evaluations. By default, a tenth of the horizon."""


class WandB(Options):
    project: str = "coterie"
    """The project to log to."""
    entity: str | None = None
    """Its user or team. By default, the one that you are logged in as."""
    name: str | None = None
    """The run's name. By default, its folder's."""
    tags: Annotated[tuple[str, ...], Listed] = ()
    """The run's tags."""
    mode: Literal["online", "offline", "disabled"] | None = None
    """By default, W&B's own setting."""


def _switched(value: Any) -> Any:
    return ({} if value else None) if isinstance(value, bool) else value


class Logging(Options):
    every: Steps | None = None
    """Steps between rows of `metrics.jsonl`. By default, five rows for each evaluation."""
    episodes: bool = False
    """Write every training episode to `episodes.csv`."""
    report: bool = True
    """Write `report.html` at the end."""
    beside: Annotated[tuple[Annotated[str, BeforeValidator(described)], ...], Listed] = ()
    """Other runs for it to show, such as baselines."""
    tensorboard: bool = False
    """Write TensorBoard events to `tensorboard/`."""
    wandb: Annotated[WandB | None, BeforeValidator(_switched)] = None
    """Log to Weights & Biases: `true`, or any of the keys below."""


class Checkpointing(Options):
    seconds: Positive = 30.0
    """Time between checkpoints. It stretches so that saving takes at most 5% of the run."""
    keep: Count = 2
    """Checkpoints to keep."""


class Config(Options):
    env: Mapping[str, Any]
    """The environment: its `name` and its options."""
    learner: Mapping[str, Any]
    """How one member improves: its `name` (by default the method's choice) and its options."""
    method: Mapping[str, Any]
    """How members relate: its `name` (by default `solo`) and its options."""
    steps: Steps | None = None
    """The budget, in environment steps of each learner and seed."""
    episodes: Steps | None = None
    """Or the budget in finished episodes of each learner and seed."""
    minutes: Positive | None = None
    """Or the budget in minutes."""
    horizon: Annotated[Positive, Field(le=1e15)] | None = None
    """What schedules run over, in the budget's unit. By default, the budget at the first start."""
    seed: Seed = 0
    """The first seed."""
    seeds: Annotated[Count, Field(le=10_000)] = 1
    """Independent repeats, trained together, with the seeds `seed`, `seed` + 1 and so on."""
    device: Device = "auto"
    """Where to train."""
    devices: Count | None = None
    """The most cores or GPUs to use. By default, all."""
    start_from: Annotated[str | Mapping[str, str] | None, BeforeValidator(described)] = None
    """A run whose weights to start from, or one such run for each role."""
    keep_every: Steps | None = None
    """Steps between policies kept along the way, which load as `RUN@STEP`."""
    eval: Evaluation = Field(default_factory=Evaluation)
    log: Logging = Field(default_factory=Logging)
    checkpoint: Checkpointing = Field(default_factory=Checkpointing)

    @model_validator(mode="after")
    def _one_budget(self) -> Self:
        if sum(getattr(self, unit) is not None for unit in BUDGETS) != 1:
            raise ValueError("Give exactly one budget: steps, episodes or minutes")
        return self

    @property
    def unit(self) -> str:
        return next(unit for unit in BUDGETS if getattr(self, unit) is not None)

    @property
    def budget(self) -> float:
        return getattr(self, self.unit)

    @property
    def seed_numbers(self) -> range:
        return range(self.seed, self.seed + self.seeds)

    def as_dict(self) -> dict[str, Any]:
        unused = set(BUDGETS) - {self.unit}
        return {key: value for key, value in described(self).items() if key not in unused}
