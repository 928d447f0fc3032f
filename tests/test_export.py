"""An exported policy acts in onnxruntime as it does in Coterie."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import onnx
import pytest
from helpers import TESTS
from offline import OFFLINE, require_offline

import coterie
from coterie import Box, Composite, Discrete, MultiDiscrete, Role, View
from coterie.cli.main import run_command
from coterie.core import trees
from coterie.core.onnx_graph import to_onnx
from coterie.exporting import as_onnx
from coterie.learners.dqn import DQN
from coterie.learners.ppo import PPO
from coterie.learners.sac import SAC
from coterie.learners.td3 import TD3
from coterie.runs.player import Player

SAVED = TESTS / "data" / "format-1"
COUNT, BATCHES = 1000, (1, 250)
PLAIN, LOPSIDED = Box(shape=(5,)), Box([-1, 0, 10], [1, 0.5, 30])
MIXED = Composite(
    {
        "goal": Discrete(3),
        "body": Composite([Box(shape=(2, 3)), MultiDiscrete((2, 4))]),
        "lamps": Box(0, 255, (4,), "uint8"),
        "time": Box(shape=()),
    }
)
SCALED = {"hidden": (16, 8), "normalise_observations": True, "observation_clip": 1.5}


def in_onnxruntime(file, inputs):
    """Outputs as `[batch sizes, COUNT, ...]`."""
    require_offline()
    onnx.checker.check_model(file, full_check=True)
    wide = {name: x.astype(np.int64) if x.dtype == np.int32 else x for name, x in inputs.items()}
    np.savez("in.npz", **wide)
    arguments = [TESTS / "run_onnx.py", file, "in.npz", "out.npz", *map(str, BATCHES)]
    environment = os.environ | {"ORT_DISABLE_TELEMETRY": "1", "HOME": str(Path.cwd())}
    done = subprocess.run(
        [*OFFLINE, sys.executable, *arguments], env=environment, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")
    with np.load("out.npz") as found:
        return {name: np.stack(np.split(rows, len(BATCHES))) for name, rows in found.items()}


def drawn(space, rng):
    if isinstance(space, Composite):
        return space.join([drawn(part, rng) for part in space.parts])
    shape = (COUNT, *space.template().shape)
    if isinstance(space, Box):
        return space.cast(
            rng.integers(256, size=shape) if space.dtype == "uint8" else rng.normal(size=shape)
        )
    return space.cast(rng.integers(getattr(space, "sizes", space.width), size=shape))


def assert_acts_alike(file, policy, *, masked=False, atol=1e-4):
    rng, choices = np.random.default_rng(0), policy.action_space
    observations, blank = drawn(policy.encoder.space, rng), policy.blank_memory()
    masks = rng.random((COUNT, choices.width)) < 0.4 if masked else None  # some are empty
    memory = None if blank is None else np.float32(rng.normal(size=(COUNT, *blank.shape)))

    @jax.jit
    @jax.vmap
    def act(memory, view):
        memory, action = policy.act(memory, view, key=jax.random.key(0), greedy=True)
        return {"action": choices.clip(action), "next_memory": memory}

    wanted = trees.named_leaves(act(memory, View(observations, np.ones(COUNT, bool), masks)))
    inputs = trees.named_leaves({"observation": observations, "mask": masks, "memory": memory})
    found = in_onnxruntime(file, inputs)
    assert found.keys() - {"probabilities"} == wanted.keys()
    for name, values in wanted.items():
        np.testing.assert_allclose(found[name], trees.repeat(values, len(BATCHES)), atol=atol)
    return inputs, found


def untrained(learner, observation, action):
    """With every array random, so that no part of the policy is the identity."""
    rng = np.random.default_rng(1)

    def filled(path, leaf):
        if "variance" in jax.tree_util.keystr(path):
            return np.float32(rng.uniform(0, 2, leaf.shape))
        return np.float32(rng.normal(0, 0.4, leaf.shape))

    shapes = jax.eval_shape(
        lambda key: learner.networks(Role(observation, action), key), jax.random.key(0)
    )
    return jax.device_put(jax.tree.map_with_path(filled, shapes.policy))


@pytest.mark.parametrize(
    ("learner", "observation", "action", "masked"),
    [
        (PPO(**SCALED, least_observation_std=0.8), PLAIN, Discrete(4), True),
        (PPO(**SCALED), PLAIN, Discrete(12), False),
        (PPO(**SCALED, lstm=6, lstm_norm=True), MIXED, MultiDiscrete((3, 2, 4)), True),
        (PPO(**SCALED, lstm=6), PLAIN, Box(-0.5, 0.5, (2, 2)), False),
        (PPO(hidden=(), normalise_observations=False), Discrete(300), Discrete(5), True),
        (DQN(**SCALED, layer_norm=True), Discrete(7), Discrete(4), True),
        (SAC(**SCALED, gsde=False), MIXED, LOPSIDED, False),
        (SAC(**SCALED, gsde=True), PLAIN, LOPSIDED, False),
        (TD3(**SCALED), PLAIN, Box(-2, 3, ()), False),
    ],
    ids=["masked", "unmasked", "choices", "gaussian", "table", "dqn", "sac", "gsde", "td3"],
)
def test_every_head_and_space_matches(learner, observation, action, masked):
    policy = untrained(learner, observation, action)
    onnx.save(as_onnx(policy, masked=masked), "policy.onnx")
    _, found = assert_acts_alike("policy.onnx", policy, masked=masked)
    assert len(np.unique(found["action"])) > 2


def test_a_mixed_strategy_keeps_its_probabilities():
    policy = untrained(PPO(**SCALED), PLAIN, Discrete(4))
    onnx.save(as_onnx(policy, masked=True), "policy.onnx")
    inputs, found = assert_acts_alike("policy.onnx", policy, masked=True)
    wanted = jax.vmap(lambda seen, mask: policy.actor(policy.encoder(seen), mask).chances())
    chances, masks = found["probabilities"][1], inputs["mask"]
    np.testing.assert_allclose(chances, jax.jit(wanted)(inputs["observation"], masks), atol=1e-5)
    assert not chances[~masks & masks.any(1, keepdims=True)].any()


@pytest.mark.parametrize(("name", "member"), [("sumo-ants", 0), ("run-to-goal-ants", 1)])
def test_an_ant_takes_its_own_frame_along(name, member):
    run = coterie.load(f"pretrained:{name}")
    assert coterie.export(run, member=member)["file"] == "policy.onnx"
    assert_acts_alike("policy.onnx", run.policy(member).policy, atol=1e-3)


def test_the_command_writes_the_chosen_member(capsys):
    shutil.copytree(SAVED / "peers", "my run é")
    assert run_command(["export", "my run é@best", "member=1", "--json"]) == 0
    assert json.loads(capsys.readouterr().out) == {
        "file": "my run é/policy.onnx",
        "inputs": {"observation": {"dtype": "float32", "shape": ["batch", 3]}},
        "outputs": {"action": {"dtype": "float32", "shape": ["batch", 1]}},
    }
    assert_acts_alike("my run é/policy.onnx", coterie.load("my run é@best").policy(1).policy)
    assert run_command(["export", "my run é@best", "--out", "new/first.onnx"]) == 0
    assert "observation" in capsys.readouterr().out
    assert Path("new/first.onnx").read_bytes() != Path("my run é/policy.onnx").read_bytes()


def test_a_mask_is_asked_for_unless_the_environment_is_known_to_have_none():
    def inputs(run, **settings):
        return list(coterie.export(run, out="policy.onnx", **settings)["inputs"])

    assert inputs(SAVED / "solo") == ["observation", "memory"]
    assert inputs(SAVED / "robust", mask=False) == ["observation"]
    assert inputs(SAVED / "robust", member=2) == ["observation", "mask"]
    assert_acts_alike("policy.onnx", coterie.load(SAVED / "robust").policy(2).policy, masked=True)
    config = shutil.copytree(SAVED / "solo", Path("run")) / "config.yaml"
    config.write_text(config.read_text().replace("name: cartpole", "name: absent:Env"))
    assert inputs("run") == ["observation", "mask", "memory"]


def test_an_elite_is_the_skill_that_holds_its_cell():
    cell, held = min(coterie.load(SAVED / "diverse").elites().items(), key=lambda x: x[1].step)
    coterie.export(SAVED / "diverse", elite=cell, out="elite.onnx")
    coterie.export(f"{SAVED}/diverse@{held.step}", member=held.member, out="skill.onnx")
    assert Path("elite.onnx").read_bytes() == Path("skill.onnx").read_bytes()


@pytest.mark.parametrize(
    ("method", "words", "message"),
    [
        ("allocate", [], "attention network, and only MLPs and LSTMs"),
        ("solo", ["--out", "policy.pt"], "must end in .onnx"),
        ("solo", ["member=1"], "numbered 0 to 0"),
        ("solo", ["seed=5"], "has the seeds 0 to 0"),
        ("solo", ["membr=0"], "Did you mean member?"),
        ("solo", ["elite=0"], "cell is empty"),
        ("peers", ["mask=true"], "actions are continuous"),
        ("diverse", ["elite=0", "member=0"], "Drop one"),
    ],
)
def test_what_cannot_be_exported_is_named(method, words, message, capsys):
    shutil.copytree(SAVED / method, "run")
    assert run_command(["export", "run", *words]) == 2
    assert message in capsys.readouterr().err
    assert not list(Path().rglob("*.onnx*"))


def test_convolutions_and_unknown_operations_are_refused_by_name(monkeypatch):
    policy = untrained(PPO(conv=(4,)), Box(0, 1, (6, 7, 2)), Discrete(7))
    monkeypatch.setattr(coterie.Run, "policy", lambda *_, **__: Player(policy))
    with pytest.raises(coterie.UserError, match="a convolutional network"):
        coterie.export(SAVED / "solo", out="policy.onnx")
    with pytest.raises(coterie.UserError, match="operation sort"):
        to_onnx(lambda given: {"y": given["x"].sort()}, {"x": PLAIN.template()})
