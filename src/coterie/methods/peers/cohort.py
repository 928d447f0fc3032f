"""One learner's part in the group: it suggests, chooses, steps and rates."""

from dataclasses import dataclass
from typing import Annotated

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from coterie.core import rollout, trees
from coterie.core.env import Env, Role, View
from coterie.core.layout import BATCH, MEMBER, Layout, Split, per
from coterie.core.rollout import Carry, Transition
from coterie.core.tally import Tally
from coterie.learners.base import LearnerState, Networks
from coterie.learners.off_policy import Cue, OffPolicyLearner
from coterie.learners.replay import Replay, Ring
from coterie.methods.apart import begin_apart
from coterie.methods.peers import choice, ratings
from coterie.methods.peers.options import PeerOptions
from coterie.methods.peers.ratings import RECORDS_PER_RATING, Advised, Credit


class Desk(eqx.Module):
    """What changes on every step, for one learner."""

    carry: Annotated[Carry, per(BATCH)]
    following: Annotated[Array, per(BATCH)]  # the chosen adviser in each environment
    records: Ring  # of its advised steps
    trust: Array  # [group]
    follows: Tally  # [group]: steps taken on each adviser's word


class Peer(eqx.Module):
    desk: Desk
    learner: LearnerState
    replay: Replay


class Moment(eqx.Module):
    """What the timetable says about one step."""

    advised: Array  # False in warm-up and in solo epochs
    chooses: Array
    temperature: Array  # [learners]


class Counsel(eqx.Module):
    """What every learner has before it on one step."""

    suggestions: Array  # [learners, envs, group]
    agent_values: Array
    moment: Moment


class Vote(eqx.Module):
    """One learner's part in the agent values' next update."""

    credit: Credit
    advised: Array


@dataclass(frozen=True)
class Cohort:
    """Learners that differ at most in their learning rate. Callers `vmap` over them."""

    members: tuple[int, ...]
    rates: tuple[float, ...]
    learner: OffPolicyLearner
    options: PeerOptions
    env: Env
    role_name: str

    @property
    def role(self) -> Role:
        return self.env.roles[self.role_name]

    def split(self, layout: Layout) -> Split:
        return layout.split(MEMBER, len(self.members))

    def numbers(self, layout: Layout) -> Array:
        """The group's numbers for this device's members."""
        return self.split(layout).mine(jnp.array(self.members))

    def keys(self, layout: Layout, key: Array) -> Array:
        return jax.vmap(jax.random.fold_in, (None, 0))(key, self.numbers(layout))

    def views(self, desk: Desk) -> View:
        """`[envs]`"""
        return trees.take(desk.carry.episode.views[self.role_name], np.s_[:, 0])

    def init(self, layout: Layout, member: Array, rate: Array, key: Array) -> Peer:
        env_key, weight_key = jax.random.split(key)
        envs, group = layout.split(BATCH, self.learner.envs), self.options.group_size
        learner = trees.replace(self.learner.init(self.role, weight_key), rate=rate)
        carry, view = begin_apart(self.env, learner.networks, envs.keys(env_key))
        record = Advised(view, jnp.zeros(()), view, jnp.array(False), member)
        desk = Desk(
            carry=carry,
            following=jnp.full(envs.local, member),
            records=Ring.empty(record, Split(self.options.trust_buffer_size)),
            trust=jnp.full(group, self.options.initial_trust, jnp.float32),
            follows=Tally.empty(group),
        )
        replay = self.learner.new_store(learner.networks, view, self.role, layout)
        return Peer(desk, learner, replay)

    def suggest(
        self, member: Array, networks: Networks, asker: Array, view: View, keys: tuple[Array, Array]
    ) -> Array:
        """What `member` would do in the asker's place. `keys` are the step's and the round's."""
        # Noise that `explore` adds to whatever is executed is not also added to one's own idea.
        own_noise = self.learner.explores_by_sampling
        noisy = jnp.where(asker == member, own_noise, self.options.noisy_advice)
        key = self.learner.noise_key(jax.random.fold_in(keys[0], asker), keys[1])
        return networks.policy.act(None, view, key=key, greedy=~noisy)[1]

    def follow(
        self,
        envs: Split,
        counsel: Counsel,
        cue: Cue,
        member: Array,
        networks: Networks,
        desk: Desk,
        key: Array,
    ) -> tuple[Desk, Transition, Vote]:
        """One step of each of the learner's environments."""
        choice_key, step_key, rating_key = jax.random.split(key, 3)
        suggestions, moment = counsel.suggestions[member], counsel.moment

        def choose(view: View, suggestions: Array, key: Array) -> Array:
            value = jax.vmap(self.learner.action_value, (None, None, 0))
            critic = value(networks, view.observation, suggestions)
            return self._choose(member, critic, desk.trust, counsel, key)

        following = lax.cond(
            moment.chooses,
            lambda: jax.vmap(choose)(self.views(desk), suggestions, envs.keys(choice_key)),
            lambda: desk.following,
        )
        heeded = suggestions[jnp.arange(envs.local), jnp.where(moment.advised, following, member)]
        carry, transition, overruled = jax.vmap(self._step, (None, None, 0, 0, 0))(
            networks, cue, desk.carry, heeded, envs.keys(step_key)
        )
        step = trees.take(transition.roles[self.role_name], np.s_[:, 0])
        record = Advised(step.view, step.reward, step.next_view, step.terminated, following)
        fresh, advised = envs.gather((record, moment.advised & ~overruled & ~step.failed))
        desk = trees.replace(desk, carry=carry, following=following)
        desk, credit = self._rate(networks, desk, fresh, advised, rating_key)
        return desk, transition, Vote(credit, advised.any())

    def _choose(
        self, member: Array, critic: Array, trust: Array, counsel: Counsel, key: Array
    ) -> Array:
        options = self.options
        signals = [
            *[critic] * options.use_critic,
            *[trust] * options.use_trust,
            *[counsel.agent_values] * options.use_agent_value,
        ]
        odds = choice.probabilities(
            choice.scores(signals, options.group_size),
            options.rule,
            asker=member,
            temperature=counsel.moment.temperature[member],
            epsilon=options.epsilon,
        )
        return jax.random.categorical(key, jnp.log(odds))

    def _step(
        self, networks: Networks, cue: Cue, carry: Carry, suggestion: Array, key: Array
    ) -> tuple[Carry, Transition, Array]:
        """Take the suggestion in one environment, and say whether exploration overruled it."""
        keys = jax.random.split(key, 6)
        view = trees.take(carry.episode.views[self.role_name], 0)
        action, overruled = self.learner.explore(networks, suggestion, view, cue, keys[:3])
        actions = {self.role_name: action[None]}
        return *rollout.step(self.env, lambda *_: (None, actions), carry, keys[3:]), overruled

    def _rate(
        self, networks: Networks, desk: Desk, fresh: Advised, advised: Array, key: Array
    ) -> tuple[Desk, Credit]:
        """Record the advised steps and update trust. Also judge a few records for the group."""
        options, slots = self.options, Split(self.options.trust_buffer_size)
        draw_key, value_key = jax.random.split(key)
        records = desk.records.added(fresh, advised, slots)
        places = ratings.distinct(RECORDS_PER_RATING, records.size, draw_key)
        if not options.trust_buffer:
            places = jnp.append(places, (records.cursor - 1) % slots.count)
        drawn = records.read(places, trees.take(fresh, 0), slots)
        targets = self._targets(networks, drawn, value_key)

        def credit(counted: Array) -> Credit:
            return ratings.credit(targets, drawn.adviser, counted, options.group_size)

        index, share = jnp.arange(len(places)), max(1, RECORDS_PER_RATING // options.members)
        for_trust = index == index[-1]
        if options.trust_buffer:
            for_trust = jnp.full(index.shape, records.size > RECORDS_PER_RATING)
        trust = ratings.rated(desk.trust, credit(for_trust & advised.any()), options.rating_rate)
        followed = advised @ jax.nn.one_hot(fresh.adviser, options.group_size, dtype=jnp.int32)
        follows = Tally(desk.follows.total, desk.follows.count + followed)
        desk = trees.replace(desk, records=records, trust=trust, follows=follows)
        return desk, credit((index < share) & (records.size >= share))

    def _targets(self, networks: Networks, records: Advised, key: Array) -> Array:
        advantage, count = self.options.advantage, len(records.reward)
        views = trees.concatenate([records.next_view, *[records.view] * advantage])
        values = self.learner.state_values(networks, views, key)
        return ratings.target(
            records, values[-count:], values[:count], gamma=self.learner.gamma, advantage=advantage
        )
