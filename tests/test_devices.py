"""Spreading a run over devices changes nothing but rounding."""

import functools
import re
import sys
from pathlib import Path
from types import SimpleNamespace

import jax
import numpy as np
import pytest
from helpers import TINY_ROOM, Bench, assert_trees_close
from worlds import Workshop

from coterie.cli.main import run_command
from coterie.cluster.launchers import Rank, launched_rank
from coterie.core.devices import usable_memory
from coterie.core.layout import BATCH, Layout, plan_layout
from coterie.runs import bulk
from coterie.runs.best import Best
from coterie.runs.checkpoints import Checkpoint, save_checkpoint, state_arrays
from coterie.runs.position import Position
from coterie.runs.setup import build_setup
from coterie.runs.sources import overlaid, read_overrides, read_source

ODD_GROUP = (
    "peers-room-expert",
    *TINY_ROOM,
    "method.members=3",
    "learner.batch_size=7",
    "learner.replay_size=51",
)


@pytest.fixture(scope="module")
def one_device():
    return Bench(*ODD_GROUP, "seeds=3")


@pytest.mark.parametrize("layout", [Layout(seed=2), Layout(member=2), Layout(batch=2)], ids=str)
def test_counts_that_do_not_divide_give_the_same_run_and_share_checkpoints(
    one_device, layout, tmp_path, monkeypatch
):
    monkeypatch.setattr(bulk, "_PIECE_BYTES", 500)
    split = Bench(*ODD_GROUP, "seeds=3", layout=layout)
    one_device.restart()
    for bench in (one_device, split):
        bench.run(60, progress=0.5)
    assert_trees_close(*(weights_and_ratings(bench) for bench in (one_device, split)), atol=1e-4)

    for source, target in ((split, one_device), (one_device, split)):
        home = tmp_path / str(source.rounds)
        home.mkdir()
        best = Best.before_any_evaluation(source.trainer.teams(source.engine.fetch(source.state)))
        arrays = functools.partial(state_arrays, source.engine, source.state)
        save_checkpoint(
            home, source.engine, arrays, best, Position(source.rounds), source.setup.config
        )
        target.restart(source.rounds)
        target.state, _ = Checkpoint.latest(home).restore(
            target.engine, target.state, episodes=True
        )
        for bench in (source, target):
            bench.run(20, progress=0.5)
        assert_trees_close(weights_and_ratings(source), weights_and_ratings(target), atol=1e-4)


def weights_and_ratings(bench):
    state = bench.engine.fetch(bench.state)
    return bench.trainer.teams(state), state.agent_values, state.cohorts[0].desk.trust


def test_a_seed_does_not_depend_on_the_others_and_all_differ(one_device):
    alone = Bench(*ODD_GROUP, "seed=2")
    one_device.restart()
    one_device.run(60)
    assert_trees_close(
        alone.trainer.teams(alone.run(60)), alone.trainer.teams(one_device.view(2)), atol=1e-4
    )
    weights = jax.tree.leaves(weights_and_ratings(one_device))[0]
    assert len({leaf.tobytes() for seed in weights for leaf in seed}) == 9


def test_the_grouping_of_rounds_into_chunks_changes_nothing(one_device):
    states = []
    for chunks in ([70], [1, 30, 39]):
        one_device.restart()
        states.append([one_device.run(steps, progress=0.5) for steps in chunks][-1])
    assert_trees_close(*states)


def test_rounds_past_32_bits_have_keys_and_schedules_of_their_own(one_device):
    ends = []
    for start in (2**31 - 10, 2**32 + 2**31 - 10):
        one_device.restart(start)
        ends.append(one_device.run(20, progress=1))
        assert ends[-1].cohorts[0].learner.losses["critic"].count.tolist() == [20] * 3
        assert ends[-1].cohorts[0].desk.follows.count.sum() > 45
    assert not np.array_equal(*(end.cohorts[0].desk.trust for end in ends))


def test_no_step_copies_the_replay_buffer():
    bench = Bench("peers-room", *TINY_ROOM, "learner.replay_size=1000003")
    assert bench.engine._advance.memory_analysis().temp_size_in_bytes < 10_000_000  # of 96 MB
    assert not re.search(r"1000003[^=]* copy\(", bench.engine._advance.as_text())


@pytest.mark.parametrize(
    "settings",
    [
        {
            "env": Workshop,
            "learner": {
                "envs": 3,
                "rollout_steps": 12,
                "lstm": 4,
                "sequence_length": 4,
                "minibatches": 3,
                "hidden": 8,
            },
        },
        {
            "env": "halfcheetah",
            "learner": {
                "name": "sac",
                "hidden": 8,
                "batch_size": 5,
                "learning_starts": 4,
                "replay_size": 33,
                "envs": 3,
                "train_freq": 2,
            },
        },
    ],
    ids=["ppo", "sac"],
)
def test_a_split_batch_gives_the_same_update(settings):
    benches = [Bench(None, layout=layout, **settings) for layout in (Layout(), Layout(batch=2))]
    assert_trees_close(*(bench.trainer.teams(bench.run(40)) for bench in benches), atol=2e-4)


@pytest.mark.parametrize(
    ("arguments", "layout"),
    [
        (["peers-room"], Layout()),
        (["peers-room", "seeds=3"], Layout(seed=2)),
        (["peers-halfcheetah"], Layout(member=2)),
        (["peers-halfcheetah", "method.members=3"], Layout(batch=2)),
        (["bench-sac"], Layout(batch=2)),
        (["bench-ppo"], Layout(batch=2)),
    ],
)
def test_a_run_spreads_whatever_it_has_and_no_further_than_pays(arguments, layout):
    assert planned(*arguments, devices=2) == layout


def planned(*arguments, **machines):
    setup = build_setup(overlaid(read_source(arguments[0]), read_overrides(arguments[1:])))
    work = setup.method.trainer(setup.env, setup.learner, None).work()
    return plan_layout(work, setup.config.seeds, **machines)


def test_every_host_is_used_and_seeds_cross_the_network_before_a_batch_does():
    assert planned("peers-room", devices=6, hosts=3).devices == 3
    assert planned("sumo-ants", "seeds=2", devices=8, hosts=2) == Layout(seed=2, batch=4, hosts=2)
    within, across = Layout(seed=2, batch=4, hosts=2), Layout(batch=4, hosts=2)
    assert within.exchange_seconds(BATCH) < across.exchange_seconds(BATCH)


def test_several_gpus_share_seeds_and_large_batches_but_not_small_ones():
    assert planned("bench-sac", devices=4, on_gpu=True).devices == 1
    assert planned("bench-sac", "seeds=8", devices=4, on_gpu=True).seed == 4
    assert planned("bench-ppo", "learner.envs=65536", devices=4, on_gpu=True).batch == 4


def test_the_smallest_gpu_limits_each_ones_share():
    gpus = [
        SimpleNamespace(platform="gpu", memory_stats=lambda limit=limit: {"bytes_limit": limit})
        for limit in (80, 40)
    ]
    assert usable_memory(gpus) == 80


@pytest.mark.parametrize(
    ("words", "variables", "said"),
    [
        (["device=gpu"], {}, r"finds no GPU.*jax\[cuda13\]"),
        (["--ray", "auto"], {}, "pip install ray"),
        (["--hosts", "2"], {}, "Add --ray ADDRESS, or launch with `mpirun -n 2`"),
        (["--hosts", "0"], {}, "hosts"),
        (["--ray", "auto", "--cpus", "0"], {}, "cpus"),
        (["--gpus", "1"], {}, "Add --ray ADDRESS"),
        (["--ray", "auto", "--gpus", "0", "device=gpu"], {}, "reserves none"),
        (["--ray", "auto", "--hosts", "2", "seed={SWEEP: [0, 1]}"], {}, "coterie sweep --ray"),
        (["--hosts", "3"], {"SLURM_STEP_NUM_TASKS": "2", "SLURM_PROCID": "0"}, "2 processes were"),
        ([], {"OMPI_COMM_WORLD_SIZE": "2", "OMPI_COMM_WORLD_RANK": "0"}, "JAX_COORDINATOR_ADDRESS"),
    ],
)
def test_machines_that_are_not_there_are_explained(words, variables, said, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "ray", None)  # as if it were not installed
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert run_command(["train", "solo-room", "--out", "run", *words]) == 2
    assert re.search(said, capsys.readouterr().err)
    assert not Path("run").exists()


def test_hosts_1_keeps_a_slurm_task_to_itself(monkeypatch):
    monkeypatch.setenv("SLURM_STEP_NUM_TASKS", "4")
    monkeypatch.setenv("SLURM_PROCID", "3")
    assert (launched_rank(None), launched_rank(1)) == (Rank(4, 3, "slurm"), None)
