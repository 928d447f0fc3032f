"""The one step, which owns time limits and restarts, and the drivers that repeat it."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.custom_batching import custom_vmap

from coterie.core import trees
from coterie.core.env import Env, Step, Verdict, View
from coterie.core.layout import per
from coterie.core.tally import Tally

LONGEST_EPISODE = 10_000  # where evaluation stops an environment that has no time limit

# (memory, views, key) -> (memory, actions), for all the agents of one world
Actor = Callable[[Any, dict[str, View], Array], tuple[Any, dict[str, Array]]]


class Episode(eqx.Module):
    """One world, part-way through an episode."""

    state: Any
    views: dict[str, View]
    memory: Any  # the actor's; zeroed when an episode ends
    length: Array
    returns: Array  # [agents of all roles], so far


class Record(eqx.Module):
    """The episodes that one world has finished."""

    returns: Tally
    lengths: Tally
    finished: Array
    failed: Array  # ended by a non-finite observation or reward, and kept out of the rest


class Carry(eqx.Module):
    episode: Annotated[Episode, per(episodic=True)]
    record: Record


class Experience(eqx.Module):
    """One step as a learner needs it. Leaves lead with `[agents]`."""

    view: View
    action: Array  # as the policy drew it; the environment got it clipped
    reward: Array
    next_view: View  # the true successor, even when the world then restarted
    terminated: Array
    ended: Array  # for any reason
    failed: Array


class Ending(eqx.Module):
    length: Array  # 0 unless this step finished an episode
    returns: Array
    verdict: Verdict | None = None


class Transition(eqx.Module):
    roles: dict[str, Experience]
    extras: dict[str, Array]
    ending: Ending


def begin(env: Env, memory: Any, key: Array, stage: Array | None = None) -> Carry:
    state = env.reset(key)
    if stage is not None:
        state = env.restart(env.staged(state, stage), jnp.array(True), key)
    episode = _episode_from(env, state, memory)
    zero = jnp.zeros((), jnp.int32)
    return Carry(episode, Record(Tally.empty(*episode.returns.shape), Tally.empty(), zero, zero))


def step(env: Env, actor: Actor, carry: Carry, keys: Array) -> tuple[Carry, Transition]:
    """Act, step one world, and start its next episode if this one ended, with a key for each."""
    act_key, step_key, restart_key = keys
    episode, transition, ended, failed = _play(env, actor, carry.episode, act_key, step_key)

    def restarted(carry: Carry) -> Carry:
        episode, record, finished = carry.episode, carry.record, ended & ~failed
        record = Record(
            returns=record.returns.add(episode.returns, finished),
            lengths=record.lengths.add(episode.length, finished),
            finished=record.finished + finished,
            failed=record.failed + failed,
        )
        state = env.restart(episode.state, ended, restart_key)
        fresh = _episode_from(env, state, trees.zeros_like(episode.memory))
        return Carry(trees.replace(trees.select(ended, fresh, episode), state=state), record)

    carry = lax.cond(anywhere(ended), restarted, lambda same: same, Carry(episode, carry.record))
    return carry, transition


def unroll(
    env: Env, actor: Callable[..., Any], carry: Carry, length: int, key: Array, cues: Any = None
) -> tuple[Carry, Transition]:
    """`length` steps, across episode ends. `actor` takes the step's cue first."""

    def cued_step(carry: Carry, now: tuple[Array, Any]) -> tuple[Carry, Transition]:
        return step(env, functools.partial(actor, now[1]), carry, now[0])

    return lax.scan(cued_step, carry, (jax.random.split(key, (length, 3)), cues))


@dataclass(frozen=True)
class Gauge:
    """Reads a vector of `size` numbers from each step."""

    read: Callable[[Transition], Array]
    size: int


class Playthrough(eqx.Module):
    """One episode that is played to its end and not restarted."""

    episode: Episode
    ended: Array
    failed: Array
    gauged: Any = None  # the sum of a Gauge's readings


def step_keys(key: Array, length: Array) -> Array:
    """For acting and for stepping, `length` steps into a whole episode."""
    return jax.random.split(jax.random.fold_in(key, length))


def begin_playthrough(env: Env, memory: Any, key: Array) -> Playthrough:
    episode = _episode_from(env, env.reset(key), memory)
    return Playthrough(episode, jnp.array(False), jnp.array(False))


def continue_playthrough(
    env: Env, actor: Actor, play: Playthrough, key: Array, gauge: Gauge | None = None
) -> Playthrough:
    keys = step_keys(key, play.episode.length)
    episode, transition, ended, failed = _play(env, actor, play.episode, *keys)
    ended |= episode.length >= (env.time_limit or LONGEST_EPISODE)
    return Playthrough(episode, ended, failed, gauge and play.gauged + gauge.read(transition))


def play_episode(
    env: Env, actor: Actor, memory: Any, key: Array, gauge: Gauge | None = None
) -> Playthrough:
    """One whole episode. Under `vmap` each slot plays exactly one, however short it is."""
    reset_key, key = jax.random.split(key)
    start = begin_playthrough(env, memory, reset_key)
    play = lax.while_loop(
        lambda play: ~play.ended,
        lambda play: continue_playthrough(env, actor, play, key, gauge),
        trees.replace(start, gauged=gauge and jnp.zeros(gauge.size)),
    )
    env.discard(play.episode.state)
    return play


def record_episodes(
    env: Env, actor: Actor, state: Any, keys: Array, most_steps: int
) -> tuple[Playthrough, Any]:
    """A whole episode from one `state` for each key, and a log of `[most_steps, episodes]` notes.

    This actor has no memory: it is given the state, and gives a note on the step in its place.
    The log is zero after the longest episode, and after a shorter one its last note repeats.
    """

    def step_all(plays: Playthrough, index: Array) -> tuple[Playthrough, Any]:
        def one(play: Playthrough, key: Array) -> tuple[Playthrough, Any]:
            shown = trees.replace(play.episode, memory=play.episode.state)
            episode, _, ended, failed = _play(env, actor, shown, *step_keys(key, index))
            after = Playthrough(trees.replace(episode, memory=None), ended, failed)
            return trees.select(play.ended, play, after), episode.memory

        return jax.vmap(one)(plays, keys)

    def advance(carry: tuple[Array, Playthrough, Any]) -> tuple[Array, Playthrough, Any]:
        index, plays, log = carry
        plays, notes = step_all(plays, index)
        write = functools.partial(lax.dynamic_update_index_in_dim, index=index, axis=0)
        return index + 1, plays, jax.tree.map(write, log, notes)

    first = Playthrough(_episode_from(env, state, None), jnp.array(False), jnp.array(False))
    plays, index = trees.repeat(first, len(keys)), jnp.int32(0)
    log = trees.repeat(trees.zeros_like(jax.eval_shape(step_all, plays, index)[1]), most_steps)
    return lax.while_loop(
        lambda carry: anywhere(~carry[1].ended) & (carry[0] < most_steps),
        advance,
        (index, plays, log),
    )[1:]


def is_over(env: Env, outcome: Step, length: Array) -> Array:
    ended = jnp.all(jnp.concatenate(list(outcome.terminated.values()))) | outcome.truncated
    return ended | (length >= env.time_limit) if env.time_limit else ended


def has_failed(before: dict[str, View], after: dict[str, View], outcome: Step) -> Array:
    """Whether an agent that took part in the step got something that is not finite."""
    failed = jnp.array(False)
    for name, view in after.items():
        involved = before[name].active | view.active
        failed |= jnp.any(involved & ~_is_finite((view, outcome.reward[name])))
    return failed


@custom_vmap
def anywhere(flag: Array) -> Array:
    """Whether `flag` holds in any world of any enclosing `vmap`.

    The answer is not batched, so a `cond` on it skips work where one on `flag` would run
    both branches.
    """
    return jnp.any(flag)


@anywhere.def_vmap
def _anywhere_batched(size: int, batched: list[bool], flag: Array) -> tuple[Array, bool]:
    return anywhere(flag), False


def _episode_from(env: Env, state: Any, memory: Any) -> Episode:
    agents = sum(role.agents for role in env.roles.values())
    views = _finite(env.observe(state))
    return Episode(state, views, memory, jnp.zeros((), jnp.int32), jnp.zeros(agents))


def _play(
    env: Env, actor: Actor, episode: Episode, act_key: Array, step_key: Array
) -> tuple[Episode, Transition, Array, Array]:
    roles = env.roles
    memory, actions = actor(episode.memory, episode.views, act_key)
    clipped = {name: role.action.clip(actions[name]) for name, role in roles.items()}
    state, outcome = env.step(episode.state, clipped, key=step_key)
    views, length = env.observe(state), episode.length + 1

    failed = has_failed(episode.views, views, outcome)
    views, rewards = _finite((views, outcome.reward))
    ended = is_over(env, outcome, length) | failed

    returns = episode.returns + jnp.concatenate([rewards[name] for name in roles])
    experience = {
        name: Experience(
            view=episode.views[name],
            action=actions[name],
            reward=rewards[name],
            next_view=views[name],
            terminated=outcome.terminated[name],
            ended=jnp.full(role.agents, ended),
            failed=jnp.full(role.agents, failed),
        )
        for name, role in roles.items()
    }
    ending = Ending(jnp.where(ended & ~failed, length, 0), returns, env.verdict(state))
    transition = Transition(experience, outcome.extras, ending)
    return Episode(state, views, memory, length, returns), transition, ended, failed


def _is_finite(tree: Any) -> Array:
    """For each agent."""
    reals = [leaf for leaf in jax.tree.leaves(tree) if jnp.issubdtype(leaf.dtype, jnp.floating)]
    return jnp.isfinite(jnp.hstack([leaf.reshape(len(leaf), -1) for leaf in reals])).all(1)


def _finite(tree: trees.Tree) -> trees.Tree:
    """Zero what is not finite: weighting a NaN by 0 later would keep it."""

    def clean(leaf: Array) -> Array:
        if not jnp.issubdtype(leaf.dtype, jnp.floating):
            return leaf
        return jnp.where(jnp.isfinite(leaf), leaf, 0).astype(jnp.float32)

    return jax.tree.map(clean, tree)
