"""One learner's part in the group: it suggests, chooses, steps and rates."""

from dataclasses import dataclass

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from coterie.core import rollout, trees
from coterie.core.env import Env, Role, View
from coterie.core.layout import BATCH, Layout, Split, per
from coterie.core.rollout import Carry, Experience, Transition
from coterie.core.tally import Tally
from coterie.learners.base import LearnerState, Networks
from coterie.learners.off_policy import Cue, OffPolicyLearner
from coterie.learners.replay import Replay, Ring
from coterie.methods.peers import choice, ratings
from coterie.methods.peers.options import PeerOptions
from coterie.methods.peers.ratings import RECORDS_PER_RATING, Advised, Verdict


class Desk(eqx.Module):
    """What changes on every step, for one learner."""

    carry: Carry = per(BATCH)
    following: Array = per(BATCH)  # the chosen adviser in each environment
    records: Ring
    trust: Array  # [group]
    follows: Tally  # [group]: steps taken on each adviser's word


class Peer(eqx.Module):
    desk: Desk
    learner: LearnerState
    replay: Replay


@dataclass(frozen=True)
class Cohort:
    """Learners that differ at most in their learning rate. Methods handle one; callers `vmap`."""

    members: tuple[int, ...]
    rates: tuple[float, ...]
    learner: OffPolicyLearner
    options: PeerOptions
    env: Env
    role_name: str

    @property
    def role(self) -> Role:
        return self.env.roles[self.role_name]

    def init(self, member: Array, rate: Array, key: Array, layout: Layout) -> Peer:
        env_key, weight_key = jax.random.split(key)
        envs, group = layout.split(BATCH, self.learner.envs), self.options.group_size
        learner = trees.replace(self.learner.init(self.role, weight_key), rate=rate)
        carry = jax.vmap(lambda key: rollout.begin(self.env, None, key))(envs.keys(env_key))
        view = trees.take(carry.episode.views[self.role_name], (0, 0))
        record = Advised(view, jnp.zeros(()), view, jnp.array(False), member)
        desk = Desk(
            carry=carry,
            following=jnp.full(envs.local, member),
            records=Ring.empty(record, self._record_slots),
            trust=jnp.full(group, self.options.initial_trust, jnp.float32),
            follows=Tally.empty(group),
        )
        return Peer(
            desk, learner, self.learner.new_store(learner.networks, view, self.role, layout)
        )

    def suggest(
        self, networks: Networks, view: View, own: Array, key: Array, round_key: Array, asker: Array
    ) -> Array:
        """What this learner would do in `view`, which is its `own` or another member's."""
        noisy = jnp.where(own, self.learner.explores_by_sampling, self.options.noisy_advice)
        key = self.learner.noise_key(jax.random.fold_in(key, asker), round_key)
        return networks.policy.act(None, view, key=key, greedy=~noisy)[1]

    def choose(
        self,
        member: Array,
        networks: Networks,
        trust: Array,
        agent_values: Array,
        temperature: Array,
        view: View,
        suggestions: Array,
        key: Array,
    ) -> Array:
        options = self.options
        critic = jax.vmap(self.learner.action_value, (None, None, 0))(
            networks, view.observation, suggestions
        )
        enabled = (options.use_critic, options.use_trust, options.use_agent_value)
        signals = [y for y, on in zip((critic, trust, agent_values), enabled, strict=True) if on]
        odds = choice.probabilities(
            choice.scores(signals, options.group_size),
            options.rule,
            asker=member,
            temperature=temperature,
            epsilon=options.epsilon,
        )
        return jax.random.categorical(key, jnp.log(odds))

    def step(
        self, networks: Networks, carry: Carry, suggestion: Array, cue: Cue, key: Array
    ) -> tuple[Carry, Transition, Array]:
        """Take the suggestion in one environment, unless exploration overrules it."""
        keys = jax.random.split(key, 6)
        view = trees.take(carry.episode.views[self.role_name], 0)
        action, overruled = self.learner.explore(networks, suggestion, view, cue, keys[:3])
        actions = {self.role_name: action[None]}
        return *rollout.step(self.env, lambda *_: (None, actions), carry, keys[3:]), overruled

    def rate(
        self,
        networks: Networks,
        desk: Desk,
        steps: Experience,
        advisers: Array,
        advised: Array,
        key: Array,
    ) -> tuple[Desk, Verdict]:
        """Record one step of every environment and update trust. Also judge for the group."""
        options, slots = self.options, self._record_slots
        draw_key, value_key = jax.random.split(key)
        fresh = Advised(steps.view, steps.reward, steps.next_view, steps.terminated, advisers)
        records = desk.records.added(fresh, advised, slots)
        places = ratings.distinct(RECORDS_PER_RATING, records.size, draw_key)
        if not options.trust_buffer:
            places = jnp.append(places, (records.cursor - 1) % slots.count)
        drawn = records.read(places, trees.take(fresh, 0), slots)

        views = trees.concatenate([drawn.next_view, drawn.view][: 1 + options.advantage])
        values = self.learner.state_values(networks, views, value_key)
        targets = ratings.target(
            drawn,
            values[-len(places) :],
            values[: len(places)],
            gamma=self.learner.gamma,
            advantage=options.advantage,
        )

        def verdict(counted: Array) -> Verdict:
            return ratings.verdict(targets, drawn.adviser, counted, options.group_size)

        index, share = jnp.arange(len(places)), max(1, RECORDS_PER_RATING // options.members)
        enough = records.size > RECORDS_PER_RATING
        private = (
            jnp.full(index.shape, enough) if options.trust_buffer else index == RECORDS_PER_RATING
        )
        trust = ratings.rated(desk.trust, verdict(private & advised.any()), options.rating_rate)
        followed = ratings.verdict(
            jnp.zeros(len(advised)), advisers, advised, options.group_size
        ).count
        follows = Tally(desk.follows.total, desk.follows.count + jnp.int32(followed))
        desk = trees.replace(desk, records=records, trust=trust, follows=follows)
        return desk, verdict((index < share) & (records.size >= share))

    @property
    def _record_slots(self) -> Split:
        return Split(self.options.trust_buffer_size)
