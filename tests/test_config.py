import contextlib
from pathlib import Path

import gymnasium
import pytest
from hypothesis import given
from hypothesis import strategies as st

import coterie
from coterie.cli.main import run_command
from coterie.core.yaml_text import dump_yaml, parse_yaml
from coterie.envs.grid import Room
from coterie.envs.tabular import Inspection
from coterie.methods.solo import Solo
from coterie.runs.setup import build_setup
from coterie.runs.sources import overlaid, presets, read_overrides, read_source

CLEAN = """env: {name: room, size: 7}  # café
learner:
  name: dqn
  learning_rate: 3e-4
steps: 1_000
"""


def config(source, *overrides):
    return build_setup(overlaid(read_source(source), read_overrides(overrides))).config.as_dict()


@pytest.mark.parametrize("name", presets())
def test_every_preset_builds_and_its_resolved_config_is_itself(name):
    resolved = config(name)
    Path("again.yaml").write_text(dump_yaml(resolved))
    assert config("again.yaml") == resolved
    assert len(presets()[name]) > 20


@pytest.mark.parametrize(
    "text", ["1e6", "1_000_000", "1000000", "1.0e+6", "1E6", "'1e6'", "'1_000_000'", "1000000.0"]
)
def test_numbers_work_however_they_are_spelled(text):
    resolved = config(
        "solo-room", f"steps={text}", f"learner.replay_size={text}", f"learner.hidden=[{text}]"
    )
    assert (
        resolved["steps"],
        resolved["learner"]["replay_size"],
        resolved["learner"]["hidden"],
    ) == (10**6, 10**6, [10**6])


def test_yaml_numbers_are_decimal():
    assert parse_yaml("[3e-4, 010, 1:30, 2027-01-02, -.5, .inf]", "") == [
        3e-4,
        10,
        "1:30",
        "2027-01-02",
        -0.5,
        float("inf"),
    ]


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n").encode(),
        ("---\n\n" + CLEAN + "log:\n").encode(),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(saved):
    Path("clean.yaml").write_text(CLEAN, "utf-8")
    Path("my café.yml").write_bytes(saved)
    assert config("my café.yml") == config("clean.yaml")


def test_later_settings_win_and_a_budget_replaces_the_presets():
    resolved = config(
        "peers-room", "minutes=2", "method.members=3", "method.members=5", "learner.hidden=32,16"
    )
    assert "steps" not in resolved
    assert (resolved["minutes"], resolved["method"]["members"], resolved["learner"]["hidden"]) == (
        2,
        5,
        [32, 16],
    )


def test_a_horizon_outlives_a_new_budget_in_the_same_unit():
    base = {"preset": "solo-room", "horizon": 1e6}
    assert config(base, "steps=5")["horizon"] == 1e6
    assert config(base, "minutes=5")["horizon"] is None


def test_a_function_is_recorded_by_what_it_makes():
    def recorded(factory):
        return config({"env": factory, "steps": 1})["env"]

    assert recorded(lambda: Room(size=7)) == config("solo-room", "env.size=7")["env"]
    gravities = [recorded(lambda g=g: gymnasium.make("Pendulum-v1", g=g)) for g in (9.0, 9.0, 1.6)]
    assert gravities[0] == gravities[1] != gravities[2]


class Strict(Solo):
    bar: float = 1.0


def test_a_users_method_is_found_by_import_path_and_validated():
    name = "method=test_config:Strict"
    assert config("solo-room", name, "method.bar=2e0")["method"]["bar"] == 2
    with pytest.raises(coterie.UserError, match=r"Did you mean method\.bar"):
        config("solo-room", name, "method.baar=2")


def test_peers_choose_a_learner_that_fits():
    names = [
        config(None, f"env={env}", "method=peers", "steps=1")["learner"]["name"]
        for env in ("room", "pendulum")
    ]
    assert names == ["dqn", "sac"]


def test_a_new_name_keeps_the_options_that_still_apply():
    resolved = config("peers-halfcheetah", "learner.name=td3", "method.name=solo", "env=pendulum")
    assert resolved["learner"]["hidden"] == [150, 200]
    assert "gsde" not in resolved["learner"]
    assert resolved["env"]["time_limit"] == 200
    assert config("peers-room", "env=cartpole")["env"]["time_limit"] == 500


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("peers-rom", "Did you mean peers-room?"),
        ("missing.yaml", "There is no file missing.yaml"),
        (
            "peers-room method.memebrs=3",
            "Unknown option method.memebrs. Did you mean method.members?",
        ),
        ("peers-room members=3", "Did you mean method.members?"),
        ("peers-room eval.episods=3", "Did you mean eval.episodes?"),
        ("peers-room log.wandb.projct=x", "Did you mean log.wandb.project?"),
        ("peers-room env.name=rooom", "Did you mean room?"),
        ("peers-room env.name=CartPole-v1", "gymnasium:CartPole-v1"),
        ("peers-room env.name=gymnasium:CartPol-v1", "CartPole"),
        ("peers-room env.name=os:system env.command=ls", "not a subclass"),
        ("peers-room env.name=no_such_module:Env", "cannot import no_such_module:Env"),
        ("peers-room env.name=worlds:GymCounter env.raise_at=3", "Did you mean raises_at?"),
        ("peers-room steps=-5", "steps=-5: should be greater than or equal to 1"),
        ("peers-room steps=2.5", "steps=2.5"),
        ("peers-room steps=true", "should be a number"),
        ("peers-room steps=1,000", "should be a number"),
        ("peers-room steps=9 minutes=1", "exactly one budget"),
        ("peers-room seeds", "Write key=value"),
        ("peers-room learner.gamma=1.5", "learner.gamma=1.5"),
        ("peers-room learner.learning_rate=.nan", "learner.learning_rate"),
        ("peers-room learner.hidden=[64,", "not valid YAML"),
        ("peers-room learner.name=sac", "needs a continuous action space"),
        ("peers-room learner.name=ppo", "dqn, sac or td3"),
        ("peers-room env=pendulum", "needs a discrete action space"),
        ("peers-room env=worlds:Workshop", "needs a task for one agent"),
        ("peers-room learner.replay_size=1e12", "memory"),
        ("peers-room learner.replay_size=1e9 seeds=1000", "lower learner.replay_size"),
        ("peers-room learner.hidden=[1e6,1e6]", "GB of memory"),
        ("peers-room learner.replay_size=4 learner.train_freq=8", "replay_size=4"),
        ("peers-room method.temperature=[1,2,3]", "3 entries for 2 members"),
        ("peers-room method.learners=[{}]", "1 entries for 2 members"),
        ("peers-room method.learners=[{},{name:\tsac}]", "YAML"),
        ("peers-room method.epsilon=0.2", "rule=greedy"),
        ("peers-room method.rule=others method.members=1", "second member"),
        ("peers-room method.advisers=exprt", "Did you mean expert?"),
        ("peers-room method.advisers=math:sqrt", "function of (observation, key)"),
        ("peers-room method.advisers=[{run:·x,membr:·1}]", "Did you mean"),
        ("peers-room method.advisers=worlds:always_seven", "from 0 to 3"),
        ("peers-room method.rule=uniform method.use_trust=false", "reads no signal"),
        ("bench-ppo learner.sequence_length=8", "without an LSTM"),
        ("peers-room start_from=nowhere", "not a run folder"),
        ("peers-room device=gpu", "no GPU"),
        (
            "bench-ppo learner.minibatches=7",
            "does not divide the 2048 steps in a rollout. Try 4 or 8.",
        ),
        ("bench-ppo method.frozen=boss", "no role 'boss'"),
        ("bench-ppo --no-such-flag", "--no-such-flag"),
    ],
)
def test_bad_input_exits_with_2_and_its_cause_before_anything_is_written(
    arguments, message, capsys, tmp_path
):
    assert run_command(["train", *(word.replace("·", " ") for word in arguments.split(" "))]) == 2
    out, err = capsys.readouterr()
    assert message in err
    assert (out, len(err.splitlines()) <= 2) == ("", True)
    assert not list(tmp_path.iterdir())


BOMB = "a0: &a0 [x, x, x]\n" + "".join(
    f"a{i}: &a{i} [*a{i - 1}, *a{i - 1}, *a{i - 1}]\n" for i in range(1, 25)
)
MERGE_BOMB = "a0: &a0 {x: 1}\n" + "".join(
    f"a{i}: &a{i} {{<<: [*a{i - 1}, *a{i - 1}]}}\n" for i in range(1, 40)
)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("env: {name: room\nsteps: 5", "line 2: not valid YAML"),
        ("env:\n\tname: room", "spaces instead of tabs"),
        ("steps: 5\nseed: 1\nsteps: 6", "line 3.*steps is given twice"),
        ("env:\n  name:\xa0room\n  size: 3", "non-breaking space"),
        ("", "must hold `key: value` lines"),
        ("- steps", "must hold `key: value` lines"),
        ("steps: !!python/object/apply:os.system [ls]", "not valid YAML"),
        ("steps: !!int x", "not valid YAML"),
        ("# caf\udce9", "Save it as UTF-8"),
        ("a: " + "[" * 5000, "nested over 32 deep"),
        ("a: &a [*a]", "aliases expand"),
        (BOMB, "aliases expand"),
        (MERGE_BOMB, "aliases expand"),
        ("#" * 300_000, "larger than 256 KiB"),
    ],
    ids=range(14),
)
def test_a_broken_or_hostile_file_is_refused_by_cause(text, message):
    Path("bad.yaml").write_bytes(text.encode(errors="surrogateescape"))
    with pytest.raises(coterie.UserError, match=message):
        read_source("bad.yaml")


VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(10**12), 10**12)
    | st.floats(allow_nan=False)
    | st.text()
    | st.sampled_from(["1e6", "010", "no", "1_0"]),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3)
    ),
    max_leaves=6,
)


@given(VALUES)
def test_what_is_written_reads_back(value):
    assert parse_yaml(dump_yaml({"key": value}), "") == {"key": value}


@given(
    st.sampled_from(
        [
            "env",
            "learner",
            "method",
            "env.name",
            "learner.name",
            "learner.hidden",
            "method.advisers",
            "method.learners",
            "steps",
            "eval",
            "log.wandb",
            "start_from",
        ]
    ),
    VALUES,
)
def test_any_value_is_accepted_or_refused_in_words(key, value):
    with contextlib.suppress(coterie.UserError):
        resolved = build_setup(overlaid(read_source("peers-room"), {key: value})).config.as_dict()
        assert parse_yaml(dump_yaml(resolved), "") == resolved


def test_options_that_have_cached_arrays_compare_by_their_fields():
    first, second = Inspection(), Inspection()
    assert first.tables and second.tables
    assert first == second and hash(first) == hash(second) and first != Inspection(time_limit=1)
