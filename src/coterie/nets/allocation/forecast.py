"""What would follow from each choice, estimated from an observation without any weights.

These features are what let a small decoder do without attention. They do not depend on the
order or the number of skills: the five most loaded are shown one by one, the rest in sums.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from coterie.core import trees
from coterie.nets.allocation.sight import Robots, Tasks

SHOWN_SKILLS = 5
TASK_FEATURES, CONTEXT_FEATURES = 32, 3 * SHOWN_SKILLS + 7

_TIME = 2.5  # a typical task's duration, and journey, in the training instances
_JOURNEY = 1.5  # between tasks that follow each other in a fair plan
_NEVER = 1e4


class Forecast(NamedTuple):
    tasks: Array  # [features, tasks]
    context: Array


class Loads(NamedTuple):
    finish: Array  # [skills]: when its robots would be done, if work were shared out evenly
    urgency: Array  # 1 for the skill that finishes last
    ranked: Array  # [shown, skills]: picks out the most loaded, in order


def loads(tasks: Tasks, robots: Robots) -> Loads:
    able = robots.skills * (robots.present - robots.retired)
    work = jnp.maximum(tasks.unmet, 0) @ (tasks.duration + _JOURNEY)
    committed = able @ (robots.travel_left + robots.work_left)
    finish = jnp.where(work > 0, (work + committed) / jnp.maximum(able.sum(1), 0.1), 0.0)
    index = jnp.arange(len(finish))
    ahead = (finish > finish[:, None]) | ((finish == finish[:, None]) & (index < index[:, None]))
    ranked = ahead.sum(1) == jnp.arange(SHOWN_SKILLS)[:, None]
    return Loads(finish, (finish / (finish.max() + 1e-6)) ** 2, ranked * 1.0)


def forecast(tasks: Tasks, robots: Robots, mask: Array) -> Forecast:
    load, active = trees.settled(loads(tasks, robots)), robots.present - robots.retired
    own, pace = robots.skills @ robots.deciding, robots.pace @ robots.deciding
    unmet = jnp.maximum(tasks.unmet, 0)
    brings = jnp.minimum(unmet, own[:, None])
    short = unmet - brings

    # The soonest that another robot with each skill could be at each task.
    apart = _length(tasks.offset[:, None] - robots.offset[:, :, None])
    free = jnp.where(active > robots.deciding, robots.travel_left + robots.work_left, _NEVER)
    arrivals = trees.settled((free + _TIME * robots.held)[:, None] + apart * robots.pace[:, None])
    soonest = trees.settled(
        jnp.stack([(arrivals + _NEVER * (able <= 0)[:, None]).min(0) for able in robots.skills])
    )
    helpers = jnp.where(short > 0, soonest, 0.0)
    others = jnp.maximum(tasks.gathered, helpers.max(0))
    start = jnp.maximum(tasks.travel, others)
    stand_in = jnp.where(brings > 0, soonest, 0.0).max(0)
    home = pace * _length(tasks.offset - tasks.offset[:, :1])

    came = jnp.maximum(tasks.requires, 0) - tasks.unmet
    members, mine = came.sum(0), (brings > 0).any(0) * 1.0
    centre = tasks.offset @ mine / jnp.maximum(mine.sum(), 1)
    horizon = load.finish.max()
    times = jnp.vstack(
        [
            tasks.duration,
            tasks.travel,
            start,
            start - tasks.travel,
            jnp.where(members > 0, tasks.gathered - tasks.travel, 0.0),
            jnp.maximum(tasks.travel - others, 0) * (others > 0),
            stand_in - tasks.travel,
            load.urgency @ (jnp.where(short > 0, start - soonest, 0.0)),
            load.urgency @ came * jnp.maximum(start - tasks.gathered, 0),
            home,
            start + tasks.duration + home - horizon,
            pace * _length(tasks.offset - centre[:, None]),
            load.ranked @ jnp.where(short > 0, soonest - tasks.travel, 0.0),
        ]
    )
    amounts = jnp.vstack(
        [
            mask,
            jnp.arange(len(mask)) == 0,
            members > 0,
            members / 2,
            short.sum(0) <= 0,
            brings.sum(0) / jnp.maximum(own.sum(), 1e-6),
            brings.sum(0),
            short.sum(0) / 2,
            load.urgency @ brings,
            load.urgency @ short,
            load.ranked @ short,
        ],
        jnp.float32,
    )
    crew = jnp.maximum(active.sum(), 1)
    free_share = robots.skills @ (free < 0.5 * _TIME) / jnp.maximum(robots.skills @ active, 0.1)
    context = jnp.hstack(
        [
            load.ranked @ own,
            load.ranked @ (horizon - load.finish) / _TIME,
            load.ranked @ free_share,
            horizon / _TIME,
            (horizon - jnp.max(load.finish * (own > 0))) / _TIME,
            load.urgency @ own,
            robots.held.sum() / crew,
            ((members > 0) & (tasks.covered == 0)).sum() / crew,
            mine.sum() / crew,
            (jnp.max((robots.travel_left + robots.work_left) * active) - horizon) / _TIME,
        ]
    )
    return Forecast(
        _squashed(jnp.vstack([times / _TIME, amounts])) * (mine + mask > 0), _squashed(context)
    )


def _length(vectors: Array) -> Array:
    return jnp.sqrt(vectors[0] ** 2 + vectors[1] ** 2)


def _squashed(values: Array) -> Array:
    """Nearly the same up to 2, and never past 4, so that large instances look familiar."""
    return values * jax.lax.rsqrt(1 + values**2 / 16)
