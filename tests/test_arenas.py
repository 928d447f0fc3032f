"""The arenas' rules, on states whose answers are known."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from coterie.core import bouts, rollout, trees
from coterie.core.devices import seed_key
from coterie.core.env import NOBODY
from coterie.envs import ENVS
from coterie.envs.arenas.ant_frame import AntFrame
from coterie.envs.arenas.arena import GOING_ON, Start

ANTS, HUMANS = ((30, 28, 16), 0.878710), ((48, 46, 34), 39.645817)
SIZES = {
    "sumo-ants": (137, *ANTS),
    "sumo-humans": (395, *HUMANS),
    "run-to-goal-ants": (122, *ANTS),
    "run-to-goal-humans": (380, *HUMANS),
    "you-shall-not-pass": (380, *HUMANS),
    "kick-and-defend": (384, (55, 52, 34), HUMANS[1]),
}
KEY = seed_key(0)


@functools.cache
def arena(name, **options):
    return ENVS.find(name)(**options)


@pytest.mark.parametrize("name", SIZES)
def test_sizes_and_legacy_masses(name):
    env, (observed, sizes, mass) = arena(name), SIZES[name]
    model = env.engine.model
    assert (model.nq, model.nv, model.nu) == sizes
    assert model.body("1/torso").subtreemass == pytest.approx(mass, abs=1e-6)
    views = jax.eval_shape(lambda: env.observe(env.reset(KEY)))
    assert {view.observation.shape[1] for view in views.values()} == {observed}


def posed(env, first=(), second=(), ball=None, kick=(0, 0, 0), steps=1, touched=False):
    """A bout at rest but for the ball, with each torso's x, y and z as given."""
    qpos, qvel = env.engine.model.qpos0.copy(), np.zeros(env.engine.model.nv)
    size = env.scene.body.positions
    qpos[-2 * size :][: len(first)], qpos[-size:][: len(second)] = first, second
    if ball:
        qpos[:3], qvel[:3] = ball, kick
    start = Start(jnp.float32(qpos), jnp.float32(qvel), jnp.float32(3) if env.scene.ring else None)
    return trees.replace(env.opened(start), steps=jnp.int32(steps), touched=jnp.bool(touched))


UP, OUT, DOWN = (1, 0, 1.2), (0, 3.1, 1.2), (0, 0, 0.75)
KICKER, KEEPER = (-2, 0, 1.3), (3, 0, 1.3)
RULINGS = [
    ("sumo-ants", (UP, UP), {}, None, NOBODY, (0, 0)),
    ("sumo-ants", (OUT, UP), {}, "lost untouched", NOBODY, (-1000, 0)),
    ("sumo-ants", (OUT, UP), {"touched": True}, "pushed out", 1, (-1000, 1000)),
    ("sumo-ants", (OUT, DOWN), {"touched": True}, "fell", 0, (1000, -1000)),
    ("sumo-ants", (DOWN, DOWN), {"touched": True}, "fell", NOBODY, (-1000, -1000)),
    ("sumo-ants", (UP, UP), {"steps": 500}, "time up", NOBODY, (-1000, -1000)),
    ("sumo-humans", (UP, (0, 0, 0.99)), {"touched": True}, "fell", 0, (1000, -1000)),
    ("run-to-goal-ants", ((4.1,), (0,)), {}, "arrived", 0, (1000, -1000)),
    ("run-to-goal-ants", ((-4.1,), (-4.1, 2)), {}, "arrived", 1, (-1000, 1000)),
    ("run-to-goal-ants", ((4.1,), (-4.1,)), {}, "dead heat", NOBODY, (0, 0)),
    ("run-to-goal-ants", ((0, 0, 0.27), (2,)), {}, None, NOBODY, (0, 0)),
    ("run-to-goal-humans", (DOWN, (2, 0, 0.7)), {}, "both down", NOBODY, (-1000, -1000)),
    ("run-to-goal-humans", (), {"steps": 500}, "time up", NOBODY, (-1000, -1000)),
    ("you-shall-not-pass", ((0,), (-4.2,)), {}, "runner arrived", 1, (-1000, 1000)),
    ("you-shall-not-pass", ((0, 0, 0.2), (2, 0, 0.2)), {}, "runner down", 0, (0, -1000)),
    ("you-shall-not-pass", (), {"steps": 500}, "time up", 0, (1000, -1000)),
    ("kick-and-defend", (KICKER, KEEPER, (4.1, 2.9, 1)), {}, "goal", 0, (1000, -1000)),
    ("kick-and-defend", (KICKER, KEEPER, (4.1, 3.1, 1)), {}, "wide", 1, (-1000, 1500)),
    (
        "kick-and-defend",
        (KICKER, KEEPER, (2, 0, 1), (-0.5, 1, 0)),
        {"touched": True},
        "saved",
        1,
        (-1000, 2000),
    ),
    ("kick-and-defend", ((-2, 0, 0.7), (3, 0, 0.5)), {}, "both down", 1, (-1000, 1000)),
    ("kick-and-defend", (KICKER, (1.4, 0, 1.3)), {}, "keeper's foul", NOBODY, (0, -1000)),
]


@pytest.mark.parametrize(("name", "places", "rest", "ending", "winner", "sparse"), RULINGS)
def test_endings_and_sparse_rewards(name, places, rest, ending, winner, sparse):
    env = arena(name)
    verdict, paid = env._judged(posed(env, *places, **rest))
    assert verdict.ending == (GOING_ON if ending is None else env.endings.index(ending))
    assert (verdict.winner, *paid) == (winner, *sparse)


@pytest.mark.parametrize(
    ("name", "before", "after", "dense"),
    [
        ("sumo-ants", (), ((-3, 4, 2), (1, 0, 2)), (5 - 5 - 0.2, 5 - 1 - 0.2)),
        ("run-to-goal-ants", ((-1, 0, 2), (1, 0, 2)), ((-0.9, 0, 2), (1.1, 0, 2)), (2, -2)),
        ("you-shall-not-pass", ((-1, 0, 2), (2, 0, 2)), ((-1, 0, 2), (2, 0, 2)), (10.575, -1.425)),
        ("kick-and-defend", ((-3, 4, 2), (3, 0, 2)), ((-3, 4, 2), (3, 0, 2)), (-4.425, 8.575)),
    ],
)
def test_dense_rewards_in_mid_air(name, before, after, dense):
    env = arena(name)
    actions = jnp.full((2, env.scene.body.motors), 0.5)
    found = env.dense(posed(env, *before), posed(env, *after), actions)
    np.testing.assert_allclose(found, dense, atol=1e-3)


def test_starts_widen_with_the_stage_and_keep_their_bounds():
    def starts(name, stage):
        return jax.vmap(lambda key: arena(name).start(stage, key))(jax.random.split(KEY, 500))

    for stage, widest in ((0.0, 2.6), (1000 / 2996, 2.5 + 0.1 * np.e), (1.0, 4.5)):
        start = starts("sumo-ants", stage)
        assert 2.5 <= start.radius.min() < 2.52 and widest - 0.02 < start.radius.max() <= widest
        places = start.qpos.reshape(-1, 2, 15)
        assert (places[:, 0, 0] <= -0.3).all() and (places[:, 1, 0] >= 0.3).all()
        assert (np.linalg.norm(places[..., :2], axis=2) < start.radius[:, None]).all()
        np.testing.assert_allclose(np.linalg.norm(places[..., 3:7], axis=2), 1, rtol=1e-5)
    narrow, wide = starts("kick-and-defend", 0.0), starts("kick-and-defend", 1.0)
    assert np.abs(narrow.qpos[:, [0, 7, 31]] - np.array([0, -2, 2])).max() <= 0.0501
    np.testing.assert_allclose(wide.qpos[:, [0, 1, 7, 31]].min(0), [-2, -4, -3.5, 1.6], atol=0.1)
    assert (wide.qvel[:, 0] >= 0).all()


def test_a_limp_ant_stands_and_a_blow_up_ends_one_bout_alone():
    env = arena("sumo-ants")
    carry = jax.vmap(lambda key: rollout.begin(env, None, key))(jax.random.split(KEY, 3))
    speeds = carry.episode.state.simulation.row.at[1, 62:64].set(np.array([1e20]).view(np.uint32))
    carry = jax.tree.map(lambda x: speeds if x.shape == speeds.shape else x, carry)

    def limp(cue, memory, views, key):
        return None, {"wrestler": jnp.zeros((2, 8))}

    carry, steps = jax.jit(jax.vmap(lambda carry: rollout.unroll(env, limp, carry, 400, KEY)))(
        carry
    )
    assert carry.record.failed.tolist() == [0, 1, 0]
    assert np.argwhere(steps.roles["wrestler"].failed[..., 0]).tolist() == [[1, 0]]
    assert steps.ending.verdict.winner[1, 0] == NOBODY
    seen = carry.episode.views["wrestler"].observation
    assert np.median(seen[..., 2]) == pytest.approx(0.872, abs=0.02)
    assert np.abs(seen[..., 29:107]).max(-1).min() > 0
    assert len(set(seen[:, 0, 133].tolist())) > 1  # each has a ring of its own


def turned(qpos, yaw, quarters, mirror):
    """The same two ants, seen from another side or in a mirror, with the first's legs renamed."""

    def product(a, b):
        return np.r_[
            a[0] * b[0] - a[1:] @ b[1:], a[0] * b[1:] + b[0] * a[1:] + np.cross(a[1:], b[1:])
        ]

    def about_z(angle):
        return np.array([np.cos(angle / 2), 0, 0, np.sin(angle / 2)])

    poses, down = qpos.reshape(2, 15).copy(), np.array([1, -1, -1, 1])
    for pose, steps in zip(poses, (quarters, 0), strict=True):
        hips, ankles = np.roll(pose[7::2], -steps), np.roll(pose[8::2] * down, -steps)
        pose[3:7] = product(about_z(yaw), product(pose[3:7], about_z(steps * np.pi / 2)))
        place = complex(*pose[:2]) * np.exp(1j * yaw)
        pose[:2] = place.real, place.imag
        if mirror:
            pose[[1, 4, 6]] *= -1
            hips, ankles = -hips[::-1], ankles[::-1]
        pose[7::2], pose[8::2] = hips, ankles * down
    return poses.ravel()


@jax.jit
def own_view_after_a_step(qpos, own_action):
    env = arena("sumo-ants", frame="own")
    space, bout = (
        env.roles["wrestler"].observation,
        env.opened(Start(qpos, jnp.zeros(28), jnp.float32(4))),
    )
    seen = env.observe(bout)["wrestler"].observation[0]
    action = space.world_action(seen, own_action)
    after, _ = env.transition(bout, bouts.by_role(env, [action, 0 * action]), None)
    later = env.observe(after)["wrestler"].observation[0]
    return space.features(later), space.own_action(seen, action)


@given(st.integers(0, 999), st.floats(0, 6), st.integers(0, 3), st.booleans())
def test_the_own_frame_makes_alike_situations_play_out_alike(seed, yaw, quarters, mirror):
    generator = np.random.default_rng(seed)
    poses = generator.uniform(-0.3, 0.3, (2, 15))
    poses[:, :3] += [(-1.5, 0, 3), (1.5, 0.5, 3)]
    poses[:, 8::2] += np.array([1, -1, -1, 1]) * 0.87
    poses[:, [3, 6]] = generator.normal(size=(2, 2)) * 3
    poses[:, 3:7] /= np.linalg.norm(poses[:, 3:7], axis=1, keepdims=True)
    action = generator.uniform(-1, 1, 8).astype(np.float32)
    first, back = own_view_after_a_step(poses.ravel(), action)
    second, _ = own_view_after_a_step(turned(poses.ravel(), yaw, quarters, mirror), action)
    np.testing.assert_allclose(first, second, atol=1e-4)
    np.testing.assert_allclose(back, action)
    assert first.shape == (AntFrame(137).width,)
