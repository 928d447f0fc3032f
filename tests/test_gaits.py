"""What bodies report of their gait, the hardships that they can be given, and a user's own."""

import re
from pathlib import Path

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import pytest
from helpers import TESTS

import coterie
from coterie.core.devices import seed_key
from coterie.envs.building import build_env
from coterie.envs.check import extras_of

CRAWLER = TESTS.parent / "examples/diverse/crawler.xml"


def body(name, **options):
    return build_env({"name": name, **options})[0]


def held(env, action, steps):
    """The state, and the last step, after holding one action."""
    actions = {"agent": jnp.broadcast_to(jnp.float32(action), (1, env.action_space.width))}

    def advance(state, _):
        return env.step(state, actions, key=seed_key(0))

    state, each = jax.jit(lambda: jax.lax.scan(advance, env.reset(seed_key(0)), length=steps))()
    return state, jax.tree.map(lambda x: np.asarray(x)[-1], each)


def test_an_ant_left_to_settle_stands_on_four_feet():
    extras = held(body("ant").instrumented(), 0, 200)[1].extras
    assert extras["feet_contact"].tolist() == [1, 1, 1, 1]
    assert 0 < extras["jump"][0] < 0.011  # the margins hold its feet above the floor


def test_the_humanoids_first_pose():
    env = body("humanoid", reset_noise_scale=0).instrumented()
    extras = jax.jit(lambda: env.extra_fields(env.reset(seed_key(0))))()
    assert extras["jump"][0] == pytest.approx(0.0535, abs=2e-4)
    assert extras["feet_contact"].tolist() == [0, 0]
    np.testing.assert_allclose([*extras["angle"], *extras["angle_notrigo"]], [1, 0, 0], atol=1e-6)


@pytest.mark.parametrize(
    ("name", "sizes"),
    [
        ("hopper", (1, 1, 6)),
        ("walker2d", (2, 1, 12)),
        ("halfcheetah", (2, 1, 12)),
        ("ant", (4, 2, 16)),
        ("humanoid", (2, 2, 34)),
    ],
)
def test_the_sizes_of_the_features(name, sizes):
    extras = extras_of(body(name).instrumented())
    assert tuple(extras[key].size for key in ("feet_contact", "velocity", "joint_state")) == sizes
    assert ("angle" in extras) == (sizes[1] == 2)


def test_sensors_change_nothing_and_a_weak_motor_is_a_smaller_action():
    weak = held(body("halfcheetah", motor="fshin", motor_strength=0.5).instrumented(), 1, 10)[0]
    gentle = held(body("halfcheetah"), [1, 1, 1, 1, 0.5, 1], 10)[0]
    assert weak.row.tolist() == gentle.row.tolist()
    strengths = (humanoid := body("humanoid", motor_strength=0)).motor_strengths
    assert np.flatnonzero(strengths(humanoid.physics.model, humanoid.knee) == 0) == [10]


def test_friction_gravity_and_obstacles_are_what_they_say():
    model = body(
        "walker2d", friction=0.1, gravity_scale=2, hurdle_height=0.3, wall=True
    ).physics.model
    assert model.opt.gravity[2] == pytest.approx(-19.62)
    boxes = model.geom_type == mujoco.mjtGeom.mjGEOM_BOX
    assert model.geom_pos[boxes, 0].tolist() == [5, 10, 15, 20, 25, 10.5]
    assert (model.geom_pos + model.geom_size)[boxes, 2].tolist() == [0.3] * 5 + [2]
    data = mujoco.MjData(model)
    data.qpos[:2] = 4.9, 1.2
    mujoco.mj_forward(model, data)
    assert set(data.contact.friction[:, 0]) == {0.1}
    assert boxes[data.contact.geom].any()


def test_a_users_body_stands_on_its_feet_and_can_fall():
    env = body("mjcf", file=CRAWLER, feet="hand,foot", healthy_height=[0.4, 1], healthy_tilt=1)
    state, step = held(env.instrumented(), 0, 10)
    assert step.extras["feet_contact"].tolist() == [1, 1] and step.terminated["agent"]
    assert env.see(state).shape == env.observation_space.shape == (7 + 8,)


@pytest.mark.parametrize(
    ("before", "after", "options", "said"),
    [
        ("</mujoco>", "", {}, "not a model that MuJoCo can load"),
        ("<freejoint/>", "", {}, "cannot travel"),
        ('ctrlrange="-1 1"', "", {}, "gives actuator number 0 no range"),
        ("", "", {"feet": "hnad"}, "env.feet: the body has no geom 'hnad'. Did you mean hand?"),
        ('name="floor"', "", {"wall": True}, "env.floor"),
        ("", "", {"motor": "hop"}, "no motor 'hop'. Did you mean hip?"),
        ("", "", {"file": "nowhere.xml"}, "there is no file nowhere.xml"),
    ],
)
def test_a_body_that_cannot_run_is_refused(before, after, options, said):
    Path("mine.xml").write_text(CRAWLER.read_text().replace(before, after))
    with pytest.raises(coterie.UserError, match=re.escape(said)):
        coterie.check_env({"name": "mjcf", "file": "mine.xml", **options})
