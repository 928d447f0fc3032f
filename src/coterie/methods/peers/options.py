"""The options of peer learning. Defaults are the settings of the published runs."""

import os
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from coterie.core.options import (
    Count,
    Fraction,
    Index,
    Listed,
    NonNegative,
    Number,
    Options,
    Steps,
    Whole,
)

LARGEST_GROUP = 256


class FrozenAdviser(Options):
    run: str
    """A run folder, optionally with `@best`, `@final` or `@STEP`."""
    member: Index = 0
    """Which of its members."""


def _advisers(value: Any) -> Any:
    if isinstance(value, str):
        return [name.strip() for name in value.split(",")]
    return value if isinstance(value, list | tuple) else [value] * (value is not None)


def _adviser(value: Any) -> Any:
    if isinstance(value, Mapping):
        return FrozenAdviser.model_validate(value)
    return os.fspath(value) if isinstance(value, os.PathLike) else value


Adviser = Annotated[str | FrozenAdviser | Callable[..., Any], BeforeValidator(_adviser)]
PerMember = Annotated[tuple[NonNegative, ...], Listed]


class PeerOptions(Options):
    members: Annotated[Count, Field(le=LARGEST_GROUP)] = 4
    """Learners, each in its own copy of the task."""
    learners: tuple[Mapping[str, Any], ...] = ()
    """Changes to the `learner` section, exactly one for each member."""
    advisers: Annotated[
        tuple[Adviser, ...], Field(max_length=LARGEST_GROUP), BeforeValidator(_advisers)
    ] = ()
    """Members that advise but do not learn: a script of the environment (`expert`, `adversary`),
    `random`, `module:function`, a run folder, or `{run: RUN, member: N}`."""
    advice: bool = True
    """Ask for advice at all."""
    use_critic: bool = True
    """Signal: the asker's own value of each suggestion."""
    use_trust: bool = True
    """Signal: the asker's private rating of each adviser."""
    use_agent_value: bool = True
    """Signal: the group's shared rating of each adviser."""
    advantage: bool = True
    """Rate advice by its advantage rather than its value."""
    rule: Literal["softmax", "greedy", "uniform", "others"] = "softmax"
    """How an adviser is chosen from the scores. `others` is uniform over everyone else."""
    temperature: PerMember = (1.0,)
    """Of `softmax`; 0 is greedy. One value, or one for each member."""
    temperature_decay: PerMember = (0.0,)
    """The temperature in epoch e is multiplied by exp(-decay × e). One value, or one each."""
    epsilon: Fraction = 0.0
    """Under `greedy`, the chance of a uniformly random adviser."""
    follow_steps: Steps = 10
    """Advised steps for which a choice holds."""
    noisy_advice: bool = True
    """Let others' suggestions carry their exploration noise."""
    rating_rate: Annotated[Fraction, Field(gt=0)] = 0.001
    """Step size of trust and agent values."""
    initial_trust: Number = 200.0
    """Trust at first. A high value is optimism: everyone gets tried."""
    initial_agent_value: Number = 200.0
    """Agent values at first."""
    trust_buffer: bool = True
    """Update trust from 10 past records. Otherwise, from the newest alone."""
    trust_buffer_size: Annotated[Count, Field(gt=10)] = 1000
    """Advised steps that each learner remembers for rating."""
    min_epoch_length: Steps = 10_000
    """An epoch is this many steps, or the task's time limit if that is longer."""
    switch_ratio: Annotated[NonNegative, Field(le=1e6)] = 0.0
    """Peer epochs for each solo epoch. 0 means never solo."""
    max_peer_epochs: Annotated[Whole, Field(ge=0, le=10**15)] | None = None
    """Peer epochs after which all epochs are solo."""

    @model_validator(mode="after")
    def _options_agree(self) -> Self:
        for name, counts in (
            ("learners", (0,)),
            ("temperature", (1,)),
            ("temperature_decay", (1,)),
        ):
            if len(getattr(self, name)) not in (*counts, self.members):
                raise ValueError(
                    f"{name} has {len(getattr(self, name))} entries for {self.members} members. "
                    f"Give {'one for all, or ' * counts[0]}exactly one for each"
                )
        if self.epsilon and self.rule != "greedy":
            raise ValueError(
                f"epsilon does nothing under rule={self.rule}. Set rule=greedy, or drop it"
            )
        if self.rule != "softmax" and (
            set(self.temperature) != {1.0} or any(self.temperature_decay)
        ):
            raise ValueError(
                f"temperature does nothing under rule={self.rule}. Set rule=softmax, or drop it"
            )
        signals = (self.use_critic, self.use_trust, self.use_agent_value)
        if self.rule in ("uniform", "others") and not all(signals):
            raise ValueError(f"rule={self.rule} reads no signal, so use_* does nothing. Drop it")
        if self.rule == "others" and self.group_size < 2:
            raise ValueError("rule=others needs a second member. Raise members, or add an adviser")
        return self

    @property
    def group_size(self) -> int:
        return self.members + len(self.advisers)
