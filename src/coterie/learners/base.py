"""What all learners share: their options, their state, and the verbs that methods call."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, Literal

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import Array

from coterie.core import trees
from coterie.core.clock import Clock
from coterie.core.env import Env, Role, View
from coterie.core.errors import UserError
from coterie.core.layout import Layout, Work
from coterie.core.options import Count, Fraction, NonNegative, Options, Positive, Widths
from coterie.core.rollout import Experience
from coterie.core.tally import Tally
from coterie.learners.descent import Moments, zero_moments
from coterie.nets.convolution import has_board, images_in
from coterie.nets.layers import Network, multiplications
from coterie.nets.normaliser import Normaliser
from coterie.nets.policy import Encoder, NetworkPolicy

SECONDS_PER_MULTIPLICATION = 4e-11  # a core at 50 GFLOP/s


class Networks(eqx.Module):
    """All that a member has learned. Policy files hold this."""

    policy: NetworkPolicy
    critic: Any = None
    log_temperature: Array | None = None


class LearnerState(eqx.Module):
    networks: Networks
    target: Any  # slow copies, for learners that bootstrap from them
    moments: dict[str, Moments]  # one for each part in `Learner.trained_parts`
    rate: Array  # an array, so that members that differ only in it compile as one stack
    losses: dict[str, Tally]
    penalty: Array | None = None  # PPO's weight on the KL divergence, if it has one

    def logged(self, terms: dict[str, Array]) -> "LearnerState":
        added = {name: self.losses[name].add(value) for name, value in terms.items()}
        return trees.replace(self, losses=self.losses | added)


class BaseLearner(Options):
    """Networks, their optimiser and its schedule."""

    learning_rate: Positive = 3e-4
    """Adam's step size."""
    schedule: Literal["constant", "linear", "cosine"] = "constant"
    """How the learning rate falls over the horizon; `linear` and `cosine` end at 0."""

    terms: ClassVar[tuple[str, ...]]  # the logged loss terms

    @abstractmethod
    def networks(self, role: Role, key: Array) -> Networks: ...

    @abstractmethod
    def trained_parts(self, networks: Networks) -> dict[str, Any]:
        """The groups of weights that have an optimiser each."""

    def targets(self, networks: Networks) -> Any:
        return None

    def fits(self, trained: Role, other: Role) -> bool:
        """Whether networks made for one role can play the other."""
        return trained.fits(other)

    def init(self, role: Role, key: Array) -> LearnerState:
        return self.start(self.networks(role, key))

    def start(self, networks: Networks) -> LearnerState:
        parts = self.trained_parts(networks)
        return LearnerState(
            networks=networks,
            target=self.targets(networks),
            moments={name: zero_moments(part) for name, part in parts.items()},
            rate=jnp.array(self.learning_rate, jnp.float32),
            losses={name: Tally.empty() for name in self.terms},
        )

    def adopt(self, state: LearnerState, networks: Networks) -> LearnerState:
        """A new state that starts from other weights."""
        return trees.replace(state, networks=networks, target=self.targets(networks))

    def rate_scale(self, clock: Clock) -> np.ndarray:
        if self.schedule == "cosine":
            return (1 + np.cos(np.pi * clock.progress)) / 2
        return 1 - clock.progress if self.schedule == "linear" else np.ones_like(clock.progress)


class Learner(BaseLearner):
    """One that learns from rounds of a fixed number of steps."""

    hidden: Widths = (256, 256)
    """Widths of the hidden layers, of actor and critic alike."""
    gamma: Fraction = 0.99
    """Discount for each step."""
    envs: Count = 1
    """Environments stepped side by side."""
    normalise_observations: bool = False
    """Standardise observations by running statistics, which are part of the policy."""
    observation_clip: Positive = 10.0
    """Standardised observations are clipped this far from 0."""
    least_observation_std: NonNegative = 0.0
    """Observations are divided by at least this, so that a nearly constant one stays small."""
    conv: Widths = ()
    """Channels of the convolutions that read images. Where there is an image, by default 16, 32."""

    round_options: ClassVar[tuple[str, ...]]  # those that learners stepping together must share

    @property
    @abstractmethod
    def round_length(self) -> int:
        """Steps of each environment between two calls of `learn`."""

    def check(self, env: Env, role: Role) -> None:
        """Raise a UserError if this learner cannot play the role."""
        if self.conv and not any(images_in(each.observation) for each in env.roles.values()):
            raise UserError("learner.conv does nothing, since no observation is an image. Drop it.")
        if self.conv and self.normalise_observations and has_board(role.observation):
            raise UserError("learner.normalise_observations would blur a map's ids. Turn it off.")

    @abstractmethod
    def work(self, env: Env, role: Role) -> Work:
        """The rough cost of one round, for one learner that plays all the role's agents."""

    @abstractmethod
    def timetable(self, clock: Clock) -> tuple[Any, Any]:
        """Schedules in NumPy: for `behave`, `[rounds, round_length]`; for `learn`, `[rounds]`."""

    @abstractmethod
    def new_store(self, networks: Networks, view: View, role: Role, layout: Layout) -> Any:
        """What is kept between rounds besides the weights, for `role.agents` agents like `view`."""

    @abstractmethod
    def behave(
        self, networks: Networks, memory: Any, view: View, cue: Any, key: Array, round_key: Array
    ) -> tuple[Any, Array]:
        """One agent's next memory and exploring action."""

    @abstractmethod
    def learn(
        self,
        state: LearnerState,
        store: Any,
        experience: Experience,
        tick: Any,
        key: Array,
        layout: Layout,
    ) -> tuple[LearnerState, Any]:
        """Improve on one round, given as this device's `[envs, time, agents]`."""

    def encoder(self, role: Role) -> Encoder:
        space = role.observation
        normaliser = Normaliser.identity(space.width) if self.normalise_observations else None
        return Encoder(normaliser, space, self.observation_clip, self.least_observation_std)

    def network(
        self,
        role: Role,
        outputs: int,
        *,
        more_inputs: int = 0,
        hidden: Sequence[int] | None = None,
        **rest: Any,
    ) -> Network:
        """One that reads the role's encoded observation, followed by `more_inputs`."""
        inputs, images = role.observation.width + more_inputs, images_in(role.observation)
        widths = self.hidden if hidden is None else hidden
        return Network.create(inputs, widths, outputs, images=images, conv=self.conv, **rest)

    def forward_cost(self, role: Role, outputs: int, more_inputs: int = 0) -> int:
        """The multiplications of such a network."""
        inputs, images = role.observation.width + more_inputs, images_in(role.observation)
        return multiplications(inputs, self.hidden, outputs, images, self.conv)
