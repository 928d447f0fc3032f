"""REINFORCE with a group's mean return as the baseline (Williams, 1992; Kwon et al., 2020)."""

from typing import Annotated, Any, Literal, Self

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array, lax
from pydantic import Field, model_validator

from coterie.core import trees
from coterie.core.env import Role, View
from coterie.core.layout import Split
from coterie.core.options import Count, Fraction, Positive
from coterie.core.rollout import anywhere
from coterie.learners.base import BaseLearner, LearnerState, Networks
from coterie.learners.descent import Terms, follow
from coterie.nets.allocation.paper import PaperScorer
from coterie.nets.allocation.policy import DispatchPolicy, Scorer
from coterie.nets.allocation.sight import skills_in
from coterie.nets.allocation.swift import SwiftScorer
from coterie.nets.policy import Encoder

_DECISIONS_AT_ONCE = {"swift": 64, "paper": 16}  # in the gradient; about what a cache holds


class Decision(eqx.Module):
    digest: Any
    mask: Array
    action: Array


class Group(eqx.Module):
    """Episodes on one instance, from one first observation."""

    first: Any
    decisions: Decision  # [steps, episodes]; never read past an episode's length
    lengths: Array
    returns: Array


def advantages(returns: Array, *, normalise: bool) -> Array:
    centred = returns - returns.mean()
    return (
        centred / (returns.std() + 1e-3 * jnp.abs(returns.mean()) + 1e-8) if normalise else centred
    )


class Reinforce(BaseLearner):
    """REINFORCE against the mean of several episodes on the same instance, for `allocate`."""

    network: Literal["swift", "paper"] = "swift"
    """`swift` attends once for each episode; `paper` attends to everything at every decision."""
    width: Annotated[Count, Field(le=2048)] = 64
    """Of the network."""
    heads: Count = 4
    """Of each attention block."""
    envs: Annotated[Count, Field(le=100_000)] = 16
    """Instances in each update."""
    group: Annotated[Count, Field(ge=2, le=4096)] = 16
    """Episodes on each instance."""
    learning_rate: Positive = 1e-3
    """Adam's step size."""
    decay: Fraction = 1.0
    """Factor on the learning rate after every `decay_every` updates."""
    decay_every: Count = 2000
    """Updates."""
    normalise_advantages: bool = True
    """Divide a group's advantages by their spread, so that all instances count alike."""
    max_grad_norm: Positive = 1.0
    """Largest norm of a gradient."""

    terms = ("actor", "entropy", "gradient", "learning_rate")

    @model_validator(mode="after")
    def _heads_share_the_width(self) -> Self:
        if self.width % self.heads:
            raise ValueError(
                f"heads={self.heads} does not divide width={self.width}. Change either"
            )
        return self

    def networks(self, role: Role, key: Array) -> Networks:
        kind = PaperScorer if self.network == "paper" else SwiftScorer
        scorer = kind.create(skills_in(role.observation.template()), self.width, self.heads, key)
        policy: Any = DispatchPolicy(scorer, Encoder(None, role.observation), role.action)
        return Networks(policy)

    def trained_parts(self, networks: Networks) -> dict[str, Any]:
        return {"actor": networks.policy.actor}

    def fits(self, trained: Role, other: Role) -> bool:
        ours, theirs = (role.observation.template() for role in (trained, other))
        if not (isinstance(theirs, dict) and theirs.keys() == ours.keys()):
            return False
        return self.network == "swift" or skills_in(ours) == skills_in(theirs)

    def multiplications(self, tasks: int, robots: int) -> int:
        """Roughly, in one decision."""
        if self.network == "paper":
            return (44 * tasks + 20 * robots) * self.width**2
        return tasks * self.width * (self.width + 32)

    def decide(
        self, scorer: Scorer, encoded: Any, view: View, key: Array, *, greedy: bool
    ) -> Decision:
        assert view.mask is not None
        digest = trees.settled(scorer.digest(view.observation, view.mask))
        choice = scorer.choice(encoded, digest, view.mask)
        return Decision(digest, view.mask, choice.mode() if greedy else choice.sample(key))

    def gradient(self, scorer: Scorer, group: Group) -> tuple[Scorer, Terms]:
        """Of -Σ A log π over the group's decisions; and the sums of what is logged."""
        advantage = advantages(group.returns, normalise=self.normalise_advantages)
        # Episodes differ in length, so the decisions that were made are gathered first.
        made = jnp.arange(len(group.decisions.action))[:, None] < group.lengths
        at_once, count = _DECISIONS_AT_ONCE[self.network], group.lengths.sum()
        (order,) = jnp.nonzero(made.ravel(), size=made.size + at_once)
        decisions = trees.merge_axes(group.decisions, 2)
        encoded, through_encoder = jax.vjp(lambda scorer: scorer.encode(group.first), scorer)

        def loss(weights: tuple[Scorer, Any], first: Array) -> tuple[Array, Terms]:
            def terms_of(step: Decision) -> tuple[Array, Array]:
                choice = weights[0].choice(weights[1], step.digest, step.mask)
                return choice.log_prob(step.action), choice.entropy()

            chosen = lax.dynamic_slice_in_dim(order, first, at_once)
            real = first + jnp.arange(at_once) < count
            log_prob, entropy = jax.vmap(terms_of)(trees.take(decisions, chosen))
            total = -(real * advantage[chosen % len(advantage)]) @ log_prob
            return total, {"actor": total, "entropy": real @ entropy}

        def added(carry: tuple[Array, Any]) -> tuple[Array, Any]:
            part = jax.grad(loss, has_aux=True)((scorer, encoded), carry[0])
            return carry[0] + at_once, jax.tree.map(jnp.add, carry[1], part)

        blank: Any = trees.zeros_like(((scorer, encoded), dict.fromkeys(("actor", "entropy"), 0.0)))
        _, ((direct, of_encoded), terms) = lax.while_loop(
            lambda carry: anywhere(carry[0] < count), added, (jnp.int32(0), blank)
        )
        return jax.tree.map(jnp.add, direct, through_encoder(of_encoded)[0]), terms

    def update(
        self, state: LearnerState, gradient: Scorer, terms: Terms, rate_scale: Array, rows: Split
    ) -> LearnerState:
        """`gradient` and `terms` are this device's share of the means over all decisions."""
        moments = state.moments["actor"]
        rate = state.rate * rate_scale * self.decay ** (moments.count // self.decay_every)
        actor, moments, terms = follow(
            gradient,
            terms,
            state.networks.policy.actor,
            moments,
            rate=rate,
            rows=rows,
            max_norm=self.max_grad_norm,
        )
        networks = eqx.tree_at(lambda networks: networks.policy.actor, state.networks, actor)
        state = trees.replace(state, networks=networks, moments={"actor": moments})
        return state.logged(terms | {"learning_rate": rate})
