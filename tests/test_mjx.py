"""MJX against the C engine, on the CPU."""

import importlib.util
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import pytest
from helpers import TESTS, train
from hypothesis import given
from hypothesis import strategies as st

import coterie
from coterie.core import trees
from coterie.core.devices import seed_key
from coterie.envs import ENVS
from coterie.envs.backends import choice
from coterie.envs.backends.rows import as_row, from_row
from coterie.envs.backends.sensors import sensor_reader
from coterie.envs.locomotion.gait import Gait
from coterie.runs.setup import build_setup, first_difference

KEY = seed_key(0)
CRAWLER = TESTS.parent / "examples/diverse/crawler.xml"
SLED = """<mujoco>{top}<worldbody><geom name="floor" {floor}/>
<body pos="0 0 0.1"><joint name="x" type="slide" axis="1 0 0"/>
<geom name="foot" size="0.1 0.1 0.1" {foot}/></body>
</worldbody><actuator><motor joint="x" ctrlrange="-1 1" {motor}/></actuator></mujoco>"""


def sled(top="", floor='type="plane" size="0 0 1"', foot="", motor=""):
    Path("sled.xml").write_text(SLED.format(top=top, floor=floor, foot=foot, motor=motor))
    return {"name": "mjcf", "file": "sled.xml", "feet": "foot"}


def both(name, **options):
    return [ENVS.find(name)(backend=backend, **options).instrumented() for backend in ("c", "mjx")]


def one_by_one(function, *arguments):
    return jax.device_get(jax.jit(lambda *a: jax.lax.map(lambda x: function(*x), a))(*arguments))


def stepped(env, states, actions):
    """All that a learner gets from one step of each state."""

    def shown(state, actions):
        state, step = env.step(state, actions, key=KEY)
        touched = getattr(state, "touched", None)
        return {"seen": env.observe(state), "step": step, "touched": touched}

    return one_by_one(shown, states, actions)


def visited(env, start=None):
    """Some states that random actions reach, and an action for each."""

    def advance(state, key):
        actions = {
            name: jax.vmap(lambda key, role=role: role.action.sample(key, None))(
                jax.random.split(key, role.agents)
            )
            for name, role in env.roles.items()
        }
        after, step = env.step(state, actions, key=key)
        ended = jnp.concatenate(list(step.terminated.values())).all()
        return env.restart(after, ended, key), (state, actions)

    start = env.reset(KEY) if start is None else start
    return trees.take(jax.lax.scan(advance, start, jax.random.split(KEY, 180))[1], np.s_[::3])


def errors(first, second):
    """The largest for each state, relative where a number is above 1."""
    pairs = zip(*(jax.tree.leaves(each) for each in (first, second)), strict=True)
    each = [np.abs(np.float32(a) - b) / np.maximum(np.abs(a), 1) for a, b in pairs]
    return np.hstack([error.reshape(len(error), -1) for error in each]).max(1)


@given(
    st.lists(st.floats(width=32, allow_nan=False, allow_subnormal=False), min_size=4, max_size=4)
)
def test_rows_hold_float64(numbers):
    values = np.float32([x if np.isfinite(x) else 0 for x in numbers])
    assert np.asarray(as_row(values)).view(np.float64).tolist() == values.tolist()
    assert from_row(np.float64(values).view(np.uint32)).tolist() == values.tolist()


def test_what_float32_cannot_hold_becomes_zero_or_nan():
    found = from_row(np.array([0.1, -1e-60, 1e60, np.nan]).view(np.uint32))
    np.testing.assert_allclose(found, [0.1, 0, np.nan, np.nan], rtol=2e-7)


def test_a_hampered_cheetah_steps_alike_and_a_blow_up_is_nan():
    c, mjx = both("halfcheetah", gravity_scale=1.5, friction=0.7, motor_strength=0.5)
    states, actions = visited(c)
    wild = c.physics.place(states.fields["qpos"][0], jnp.full(9, 1e12))
    states = jax.tree.map(lambda many, one: many.at[0].set(one), states, wild)
    theirs, ours = (stepped(env, states, actions) for env in (c, mjx))
    assert np.isnan(ours["step"].reward["agent"][0]) and np.isnan(theirs["step"].reward["agent"][0])
    assert 0 < ours["step"].extras["feet_contact"].mean() < 1
    assert errors(theirs, ours)[1:].max() < 2e-3


def test_wrestlers_feel_the_ring_and_each_other_alike():
    c, mjx = both("sumo-ants", physics="coarse")
    start = c.start(jnp.ones(()), KEY)
    close = start.qpos.reshape(2, -1).at[:, :3].set(jnp.array([[-0.4, 0, 1.1], [0.4, 0.3, 1.3]]))
    states, actions = visited(c, c.opened(trees.replace(start, qpos=close.ravel())))
    states = trees.replace(states, touched=jnp.zeros_like(states.touched))
    theirs, ours = (stepped(env, states, actions) for env in (c, mjx))
    assert 0 < ours["touched"].mean() < 1
    assert ours["touched"].tolist() == theirs["touched"].tolist()
    forces = [each["seen"]["wrestler"].observation[..., 29:107] for each in (theirs, ours)]
    assert np.corrcoef(forces[0].ravel(), forces[1].ravel())[0, 1] > 0.9
    assert np.quantile(errors(theirs, ours), 0.25) < 2e-3


@pytest.mark.parametrize("shape", ["sphere", "capsule", "cylinder", "ellipsoid", "box", "mesh"])
def test_a_foot_of_any_shape_has_its_height(shape):
    mesh = '<asset><mesh name="m" vertex="0 0 0 .3 0 0 0 .2 0 0 0 .1"/></asset>'
    foot = f'type="{shape}" pos="0 0 1" euler="20 30 40"' + ' mesh="m"' * (shape == "mesh")
    spec = mujoco.MjSpec.from_file(sled(mesh, foot=foot)["file"])
    spec.bodies[1].name, spec.geom("foot").size = "torso", (0.1, 0.2, 0.3)
    Gait(("foot",)).add_sensors(spec)
    data = mujoco.MjData(model := spec.compile())
    mujoco.mj_forward(model, data)
    far = SimpleNamespace(geom=np.array([[0, 1]]), dist=jnp.ones(1), includemargin=0)
    frames = {name: getattr(data, name).reshape(-1, 3, 3) for name in ("xmat", "geom_xmat")}
    as_mjx = SimpleNamespace(geom_xpos=data.geom_xpos, _impl=SimpleNamespace(contact=far), **frames)
    np.testing.assert_allclose(sensor_reader(model)(as_mjx), data.sensordata, atol=1e-5)


@pytest.mark.parametrize(
    ("parts", "said"),
    [
        ({"top": '<option integrator="implicit"/>'}, "mjINT_IMPLICIT"),
        ({"top": '<option noslip_iterations="3"/>'}, "noslip"),
        ({"motor": 'delay="0.01" nsample="4"'}, "delays"),
        ({"floor": 'type="box" size="9 9 1"', "foot": 'type="cylinder"'}, "collisions"),
    ],
)
def test_a_model_that_mjx_cannot_step_is_refused_with_the_mend(parts, said):
    env = sled(**parts)
    assert build_setup({"env": env, "steps": 1}).env.on_host
    with pytest.raises(coterie.UserError, match=rf"(?s)env.backend: .*{said}.*env.backend=c"):
        build_setup({"env": env | {"backend": "mjx"}, "steps": 1})


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(coterie.UserError, match="pip install mujoco-mjx"):
        coterie.resolve("sumo-ants", "env.backend=mjx")


def test_auto_follows_the_device_and_the_config_keeps_auto(monkeypatch):
    def with_a_gpu(kind, on_host):
        return [SimpleNamespace(platform="cpu" if kind == "cpu" else "gpu")]

    def chosen(device, backend="auto"):
        setup = build_setup({"env": sled() | {"backend": backend}, "device": device, "steps": 1})
        assert setup.config.env["backend"] == backend
        return type(setup.env.instrumented().physics).__name__

    assert chosen("auto") == "CPhysics"
    monkeypatch.setattr(choice, "find_devices", with_a_gpu)
    assert chosen("auto") == "MjxPhysics"
    assert chosen("cpu") == chosen("auto", "c") == "CPhysics"


def test_both_back_ends_have_one_layout_of_state_and_may_continue_each_other():
    c, mjx = (build_setup({"env": sled() | {"backend": x}, "steps": 1}) for x in ("c", "mjx"))
    ours, theirs = (trees.named_leaves(jax.eval_shape(x.env.reset, KEY)) for x in (c, mjx))
    assert ours == theirs
    assert first_difference(mjx, c.config) is None


@pytest.mark.learning
def test_the_c_engine_does_not_import_mjx():
    code = "import coterie, sys; coterie.to_gymnasium('hopper'); print('mujoco.mjx' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


@pytest.mark.learning
def test_a_run_resumes_on_the_other_back_end():
    learner = {"hidden": [], "envs": 2, "rollout_steps": 4, "epochs": 1, "minibatches": 1}
    env = sled('<sensor><user dim="2" needstage="pos"/></sensor>') | {"time_limit": 12}
    settings = {"learner": learner, "horizon": 32, "devices": 1, "log": {"report": False}}
    train(None, env=env, steps=16, **settings)
    mixed = train(None, env=env | {"backend": "mjx"}, steps=32, **settings)
    whole = train(None, env=env, steps=32, out="whole", **settings)
    ours, theirs = (jax.tree.leaves(run.weights[0]) for run in (mixed, whole))
    for mine, other in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(mine, other, rtol=1e-3, atol=1e-4)


@pytest.mark.learning
def test_mjx_resumes_exactly_on_two_devices_and_its_policy_plays_on_either():
    env = {"name": "mjcf", "file": CRAWLER, "time_limit": 30, "backend": "mjx"}
    settings = {"env": env, "learner": {"envs": 4, "rollout_steps": 8}, "seeds": 2, "horizon": 128}
    train(None, steps=64, **settings)
    run, whole = (train(None, steps=128, out=out, **settings) for out in ("run", "whole"))
    assert run.summary["weights_sha256"] == whole.summary["weights_sha256"]
    on_c = coterie.evaluate(run, "env.backend=c")["final"][0]["return"]
    assert on_c == pytest.approx(run.summary["final"][0]["return"], abs=0.05)
    films = [coterie.render(run, f"env.backend={name}", "seconds=0.3") for name in ("c", "mjx")]
    assert films[0]["return"] == pytest.approx(films[1]["return"], abs=0.05)


# The share of steps that agree. MJX turns the friction pyramid of a steep capsule, such as an
# ant's shin, another way; and a leg lying on a plane has two contacts, where the ring gives one.
@pytest.mark.learning
@pytest.mark.parametrize(
    ("name", "options", "share"),
    [
        ("hopper", {}, 0.95),
        ("walker2d", {"equal_feet": False}, 0.95),
        ("halfcheetah", {"hurdle_height": 0.3, "wall": True}, 0.95),
        ("ant", {}, 0.6),
        ("humanoid", {}, 0.9),
        ("mjcf", {"file": CRAWLER, "feet": "hand,foot", "healthy_tilt": 1}, 0.95),
        ("sumo-ants", {"physics": "reference"}, 0.4),
        ("sumo-humans", {}, 0.6),
        ("run-to-goal-ants", {}, 0.4),
        ("run-to-goal-humans", {"physics": "coarse"}, 0.9),
        ("you-shall-not-pass", {}, 0.9),
        ("kick-and-defend", {}, 0.9),
    ],
)
def test_every_task_starts_and_steps_alike(name, options, share):
    c, mjx = both(name, **options)
    keys = jax.random.split(KEY, 8)
    starts = (one_by_one(lambda key, e=env: e.observe(e.reset(key)), keys) for env in (c, mjx))
    assert np.median(errors(*starts)) < 1e-4
    states, actions = visited(c)
    found = errors(*(stepped(env, states, actions) for env in (c, mjx)))
    print(f"{name}: median {np.median(found):.0e}, {np.mean(found < 1e-2):.0%} agree")
    assert np.mean(found < 1e-2) >= share
