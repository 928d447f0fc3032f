"""The options of `robust`."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from coterie.core.env import PLANNER
from coterie.core.options import Count, NonNegative, Number, Options

LARGEST_MULTIPLIER = 100.0

Iterations = Annotated[Count, Field(le=1000)]


class RobustOptions(Options):
    share: bool = False
    """Let the agents of a role share one policy. Otherwise each is a member with its own."""
    planner: str = PLANNER
    """The planner's role. All other roles are agents."""
    adversarial: bool = True
    """Turn agents against the planner, as far as their regret allows. Otherwise, plain PPO."""
    epsilon: Number | None = None
    """The regret that each agent may have, in units of an episode's return."""
    regret: Literal["learned", "exact", "none"] = "learned"
    """Measure it by deviators, or by dynamic programming in a finite game, or not at all."""
    initial_multiplier: Annotated[NonNegative, Field(le=LARGEST_MULTIPLIER)] = 8.0
    """λ at first. At 0 an agent only opposes the planner; a large one makes it selfish."""
    multiplier_rate: NonNegative = 0.01
    """How far λ moves for each unit of regret beyond ε. With 0 it is fixed."""
    main_iterations: Iterations = 2
    """PPO iterations of the agents and the planner in a round that measures regret."""
    deviator_iterations: Iterations = 5
    """PPO iterations of each deviator in a round."""
    deviator: Mapping[str, Any] = {}
    """Changes to the agents' `learner` section for deviators, such as a lower `entropy_coeff`."""
    restart_deviators: bool = False
    """Copy each deviator from its agent in every round. It then sees only a part of the regret."""
    gain_episodes: Annotated[Count, Field(le=100_000)] = 10
    """Episodes on which a deviator is compared with its agent in each round."""
    meta_scale: NonNegative = 0.0
    """Size of the meta step, which moves an agent away from its deviator. 0 takes none."""
    training_agents: Count | None = None
    """Learn from only this many of a role's agents, evenly spaced. It needs `share`."""

    @model_validator(mode="after")
    def _options_agree(self) -> Self:
        if self.measures and self.epsilon is None:
            raise ValueError(
                "epsilon is required: the regret that agents may have. If rewards may be wrong "
                "by δ on each of H steps, 2δH is safe"
            )
        if self.meta_scale and not (self.measures and self.regret == "learned"):
            raise ValueError("meta_scale needs deviators. Set regret=learned, or drop it")
        if self.training_agents and not self.share:
            raise ValueError("training_agents needs a shared network. Set share=true")
        return self

    @property
    def measures(self) -> bool:
        return self.adversarial and self.regret != "none"
