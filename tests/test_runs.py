"""What a run writes, and what can be done with it."""

import csv
import json
import os
import shutil
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import TINY_ROOM, assert_trees_close, snapshot, train
from PIL import Image
from worlds import Counter, Probe, Workshop

import coterie
from coterie.cli.main import run_command
from coterie.core import trees
from coterie.methods.peers.trainer import PeersTrainer
from coterie.runs import loop
from coterie.runs.files import ArrayFile, write_arrays
from coterie.runs.policy_files import weights_sha256

SMALL_PPO = {"envs": 4, "rollout_steps": 16, "hidden": 16, "learning_rate": 0.01}


@pytest.fixture(scope="module")
def group(tmp_path_factory):
    return train(
        "peers-room-expert",
        *TINY_ROOM,
        "steps=600",
        "seeds=2",
        "seed=5",
        "log.episodes=true",
        "keep_every=60",
        out=tmp_path_factory.mktemp("group"),
    )


def test_the_summary_and_the_log_agree(group):
    summary = group.summary
    assert summary["steps"] == 600
    assert summary["weights_sha256"] == weights_sha256(group.weights[0])
    assert [result["seed"] for result in summary["final"]] == [5, 6]
    for result, history in zip(summary["final"], group.histories, strict=True):
        assert [row["step"] for row in history] == list(range(12, 601, 12))
        evaluations = [row for row in history if "eval/return" in row]
        assert len(evaluations) == 10
        assert (
            result["return"]
            == evaluations[-1]["eval/return"]
            == pytest.approx(np.mean(result["returns"]))
        )
        assert result["average_reward"] == pytest.approx(
            np.mean([row["eval/returns"] for row in evaluations])
        )
        late = np.sum([row["follows"] for row in evaluations[5:]], axis=(0, 1))
        assert result["follow_share"] == pytest.approx(late / late.sum())
        assert len(result["agent_values"]) == 3
        assert {"loss/critic", "loss/q", "loss/gradient"} < history[-1].keys()


def test_the_episode_log_holds_every_episode(group):
    episodes = list(csv.DictReader((group.path / "episodes.csv").read_text().splitlines()))
    assert len(episodes) == 2 * 2 * 60
    last = [row for row in episodes if (row["seed"], row["member"]) == ("6", "1")][-2:]
    assert [(row["step"], row["length"]) for row in last] == [("590", "10"), ("600", "10")]
    assert np.mean([float(row["return"]) for row in last]) == pytest.approx(
        group.metrics[-1]["train/returns"][1]
    )


def test_each_member_keeps_its_own_best_weights(group):
    best = coterie.load(f"{group.path}@best")
    for seed, history in zip((5, 6), group.histories, strict=True):
        for member in (0, 1):
            _, step = max(
                (row["eval/returns"][member], row["step"])
                for row in history
                if "eval/return" in row
            )
            assert_trees_close(
                best.member(member, seed), coterie.load(f"{group.path}@{step}").member(member, seed)
            )


def test_eval_repeats_the_last_evaluation_and_takes_changes(group, capsys):
    assert run_command(["eval", str(group.path), "--json"]) == 0
    assert json.loads(capsys.readouterr().out) == {"final": group.summary["final"]}
    changed = coterie.evaluate(group, "env.time_limit=3", episodes=7, greedy=False)
    assert changed["final"][0]["lengths"] == [3, 3]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("eval {}@123", "has no policy @123. It has: best, final, 60, 120"),
        ("eval {} episods=3", "Did you mean episodes?"),
        ("eval {} env=cartpole", "the policy was trained on"),
        ("eval nowhere", "not a run folder"),
        ("eval pretrained:nothing", "There is no pretrained:nothing"),
        ("render {} member=2", "numbered 0 to 1"),
        ("render {} seed=0", "the seeds 5 to 6"),
        ("render {} --out a.avi", ".gif or .mp4"),
        ("report {}@best", "Drop @best"),
        ("report {} --out config.yaml", "must end in .html"),
        ("train peers-room start_from={}", "layers.0.weight is (4, 8)"),
        ("train bench-dqn method=peers method.advisers={}", "has the wrong shape"),
    ],
)
def test_misuse_of_a_run_is_explained(group, arguments, message, capsys):
    assert run_command(arguments.format(group.path).split()) == 2
    assert message in capsys.readouterr().err


@pytest.mark.parametrize("name", ["episode.gif", "episode.mp4"])
def test_render_writes_one_episode(group, name):
    assert coterie.render(group, "member=1", out=name)["steps"] == 10
    assert (
        Path(name).read_bytes()[:8].startswith(b"GIF89a") or Path(name).read_bytes()[4:8] == b"ftyp"
    )
    if name.endswith("gif"):
        assert Image.open(name).size == (353, 353)


def test_a_frozen_adviser_never_changes_and_stays_with_the_run(group):
    shutil.copytree(group.path, "teacher")
    settings = ("peers-room", *TINY_ROOM, "method.advisers={run: teacher, member: 1}")
    train(*settings, steps=100)
    shutil.rmtree("teacher")
    assert train(*settings, steps=200).summary["final"][0]["agent_values"][2] < 200
    saved = ArrayFile(max(Path("run").glob("checkpoints/step-*/*.safetensors")))
    teacher = group.policy(1).policy
    assert_trees_close(trees.take(saved.read_like(teacher, "state.advisers.0.", (1,)), 0), teacher)


def test_a_larger_group_starts_from_a_smaller_ones_weights(group, monkeypatch):
    traces = []
    advance = PeersTrainer.advance
    monkeypatch.setattr(
        PeersTrainer, "advance", lambda *a, **k: traces.append(1) or advance(*a, **k)
    )
    run = train("peers-room", *TINY_ROOM, "method.members=3", "steps=10", start_from=group)
    assert len(traces) == 1  # though it ran in ten chunks
    for member, donor in enumerate((0, 1, 0)):  # no updates yet: it is still warming up
        assert_trees_close(run.member(member).networks, group.member(donor).networks)


def test_one_role_can_be_borrowed_and_frozen_in_a_larger_world():
    settings = {"learner": SMALL_PPO, "log": {"report": False}, "steps": 128}
    first = train(env=Workshop(workers=4), out="first", **settings)
    second = train(
        env=Workshop(workers=6),
        start_from={"worker": "first"},
        method={"frozen": "worker"},
        seed=1,
        **settings,
    )
    assert_trees_close(second.member(0).networks, first.member(0).networks)
    assert second.metrics[-1]["loss/actor"][0] is None
    assert second.metrics[-1]["loss/actor"][1] is not None


def test_a_loaded_policy_brings_its_normaliser():
    run = train(env=Probe(offset=1000), learner=SMALL_PPO, steps=4000, log={"report": False})
    policy, observations = (
        coterie.load(run.path).policy(),
        1000 + np.array([[-1, 1], [1, 1], [-1, -1], [1, -1]]),
    )
    assert policy(observations).tolist() == [0, 1, 0, 1]
    assert policy(observations[1]) == 1
    assert policy(observations[1], mask=[True, False]) == 0
    with pytest.raises(coterie.UserError, match="the policy takes"):
        policy([1, 2, 3])


@jax.tree_util.register_pytree_node_class
class Wallet:
    def __init__(self, key):
        self.key = key

    def tree_flatten(self):
        return (self.key,), None

    @classmethod
    def tree_unflatten(cls, _, leaves):
        return cls(*leaves)


class Lottery(Counter):
    """Keeps a key in a pytree of its own. Episodes last 3 steps."""

    def reset(self, key):
        return Wallet(key)

    def see(self, state):
        return jax.random.uniform(state.key, (2,))

    def move(self, state, action, key):
        return Wallet(jax.random.split(state.key)[0]), 1.0, False


def test_other_budgets_and_a_callback_that_stops(monkeypatch):
    learner = {"envs": 2, "rollout_steps": 6, "hidden": 4, "schedule": "linear"}
    settings = {"env": Lottery, "learner": learner, "log": {"report": False}}
    whole = train(episodes=301, out="a", **settings)
    assert 301 <= whole.metrics[-1]["episodes"] <= 313

    monkeypatch.setattr(loop, "_CHUNK_SECONDS", 0)  # as on a very slow machine
    seen = []
    stopped = train(
        episodes=301, callback=lambda row: seen.append(row) or len(seen) == 7, **settings
    )
    assert stopped.metrics == seen
    assert (stopped.summary["steps"], stopped.summary["final"][0]["return"]) == (seen[6]["step"], 3)
    assert (
        train(episodes=301, **settings).summary["weights_sha256"] == whole.summary["weights_sha256"]
    )
    assert train(minutes=1e-6, out="b", **settings).summary["steps"] == 12


def test_an_environment_that_always_fails_stops_the_run():
    with pytest.raises(coterie.UserError, match="every episode so far"):
        train(env=Counter(fragile_above=-1), learner={"hidden": 4}, steps=1e5)


def test_non_finite_weights_stop_the_run_and_spare_the_checkpoint():
    class Overflows(Counter):
        def move(self, state, action, key):
            return state.at[0].add(1), jnp.where(state[0] > 40, 3e38, 1.0), False

    settings = {
        "env": Overflows(time_limit=100),
        "learner": {"envs": 1, "rollout_steps": 8, "hidden": 4},
        "log": {"report": False},
    }
    train(steps=40, **settings)
    before = snapshot("run/checkpoints")
    with pytest.raises(coterie.UserError, match="non-finite by step 48"):
        train(steps=400, **settings)
    assert snapshot("run/checkpoints") == before


def test_a_folder_with_someone_elses_files_is_left_alone():
    Path("run").mkdir()
    Path("run/config.yaml").write_text("preset: solo-room  # mine")
    with pytest.raises(coterie.UserError, match="nothing is overwritten"):
        train("run/config.yaml")
    assert os.listdir("run") == ["config.yaml"]  # noqa: PTH208


@pytest.mark.parametrize("verb", ["eval", "render", "train"])
def test_a_run_cannot_bring_code_of_its_own(group, verb, monkeypatch, capsys):
    shutil.copytree(group.path, "downloaded")
    Path("downloaded/trap.py").write_text("raise SystemExit('it ran')")
    config = Path("downloaded/config.yaml")
    config.write_text(config.read_text().replace("name: room", "name: downloaded.trap:Room"))
    monkeypatch.syspath_prepend(".")
    assert run_command([verb, "downloaded"]) == 2
    assert "does not run code from a run" in capsys.readouterr().err


def test_awkward_arrays_survive_a_file(tmp_path):
    arrays = {
        "transposed": np.arange(6.0).reshape(2, 3).T,
        "scalar": np.float32(2),
        "key": jax.random.key_data(jax.random.key(3)),
    }
    write_arrays(tmp_path / "a.safetensors", arrays, {})
    file = ArrayFile(tmp_path / "a.safetensors")
    assert_trees_close(file.read_like(arrays), arrays)
    with pytest.raises(coterie.UserError, match=r"transposed is float64 of shape \(3, 2\)"):
        file.read_like({"transposed": trees.take(arrays["transposed"], 0)})
