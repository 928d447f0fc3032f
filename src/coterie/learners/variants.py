"""Learners that differ from the `learner` section in a few options."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from coterie.core.env import Role
from coterie.core.errors import UserError
from coterie.core.options import parse
from coterie.core.spaces import Box
from coterie.learners import LEARNERS
from coterie.learners.base import BaseLearner, Learner
from coterie.learners.ppo import PPO
from coterie.nets.convolution import images_in

# The options that say how weights are used, and then those that give them their shapes too.
READING = (
    *("layer_norm", "heads"),
    *("normalise_observations", "observation_clip", "least_observation_std"),
)
_SHAPING = {
    *READING,
    *("name", "hidden", "critic_hidden", "shared_layers", "activation", "conv", "gsde"),
    *("lstm", "lstm_norm"),
}


def variant(base: Learner, changes: Mapping[str, Any], where: str) -> Learner:
    """With another `name`, only options that both algorithms have and that were set carry over."""
    changes = dict(changes)
    kind = LEARNERS.find(str(changes.pop("name"))) if "name" in changes else type(base)
    if not issubclass(kind, Learner):
        raise UserError(f"{where}: this learner is only for method.name=allocate.")
    defaults = type(base).model_fields
    inherited = {
        key: value
        for key, value in base
        if key in kind.model_fields and value != defaults[key].default
    }
    return parse(kind, inherited | changes, where)


def shape_of(learner: BaseLearner) -> dict[str, Any]:
    """The options that a learner must have to take this one's weights."""
    return {key: value for key, value in learner if key in {*_SHAPING, "sequence_length"}}


def for_one_seat(learner: Learner, role: Role) -> Learner:
    """Without what suits only a game's other roles, or several agents' steps."""
    changes: dict[str, Any] = {} if images_in(role.observation) else {"conv": ()}
    if isinstance(learner, PPO):
        pieces = learner.envs * learner.rollout_steps // learner.span
        changes["minibatches"] = math.gcd(learner.minibatches, pieces)
        changes["initial_log_std"] = learner.initial_log_std * isinstance(role.action, Box)
    return learner.model_copy(update=changes)


def check_copyable(changes: Mapping[str, Any], where: str) -> None:
    """For a learner that starts from another's weights."""
    for key in sorted(changes.keys() & _SHAPING):
        raise UserError(f"{where}.{key}: a deviator has its agent's kind of network. Drop it.")


def check_in_step(learners: Sequence[Learner]) -> None:
    """Learners that step together must collect in rounds of one shape."""
    first = learners[0]
    for other in learners[1:]:
        if other.round_options != first.round_options:
            raise UserError("method.learners: ppo cannot be mixed with dqn, sac or td3.")
        for option in first.round_options:
            if getattr(other, option) != getattr(first, option):
                raise UserError(
                    f"method.learners: all must have the same {option}. Set learner.{option}."
                )
