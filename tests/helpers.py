import json
import os
import subprocess
import sys
import time
from pathlib import Path

import jax
import numpy as np
import pytest

import coterie
from coterie.core import rollout, trees
from coterie.core.clock import Clock
from coterie.core.devices import seed_key
from coterie.runs.engine import Engine
from coterie.runs.guests import Guests
from coterie.runs.setup import build_setup
from coterie.runs.sources import overlaid, read_overrides, read_source

TESTS = Path(__file__).parent
IMPORT_PATH = os.pathsep.join([str(TESTS), str(Path(coterie.__file__).parents[1])])
TINY_ROOM = [
    "env.size=5",
    "env.time_limit=10",
    "learner.hidden=8",
    "learner.batch_size=8",
    "learner.learning_starts=20",
    "learner.replay_size=150",
    "eval.episodes=4",
    "log.report=false",
]
REFERENCE = Path(os.environ.get("COTERIE_REFERENCE_DATA", TESTS.parents[1] / "shared/data"))


def reference_files(pattern):
    """Parameters for a `reference` test: the files that match, or one that skips."""
    found = [pytest.param(path, id=path.name) for path in sorted(REFERENCE.resolve().glob(pattern))]
    absent = pytest.mark.skip(reason=f"$COTERIE_REFERENCE_DATA holds no {pattern}")
    return found or [pytest.param(None, id="absent", marks=absent)]


def train(*arguments, out="run", **settings):
    return coterie.train(*arguments, out=out, progress=False, **settings)


class Bench:
    """Training without a run folder, evaluation or report, for tests that look inside the state."""

    def __init__(self, source, *overrides, layout=None, **settings):
        merged = overlaid(
            overlaid(read_source(source), read_overrides(overrides)), {"steps": 1, **settings}
        )
        self.setup = build_setup(merged)
        env = self.setup.method.prepared(self.setup.env, Guests(self.setup.env))
        self.trainer = self.setup.method.trainer(env, self.setup.learner, Guests(env))
        self.engine = Engine(
            self.trainer,
            self.setup.config.seed_numbers,
            jax.devices()[: layout.devices if layout else 1],
            layout=layout,
        )
        self.engine.compile_now()
        self.restart()

    def restart(self, rounds=0):
        self.state, self.rounds = self.engine.init(), rounds

    def run(self, steps, progress=None):
        """The first seed's state, after `steps` more steps. Schedules run over those steps."""
        total = -(-steps // self.trainer.round_steps)
        for part in np.array_split(np.arange(total), -(-total // self.engine.most_rounds)):
            spent = part / total if progress is None else np.full(len(part), float(progress))
            clock = Clock(self.rounds + part, self.trainer.round_steps, spent)
            self.state, _ = self.engine.advance(self.state, clock, clear=False)
        self.rounds += total
        return self.view()

    def view(self, seed=0):
        return trees.take(self.engine.fetch(self.state), seed)


def random_rollout(env, steps, worlds=1):
    """`[worlds, steps]` transitions under random actions, and the carries after them."""

    def actor(cue, memory, views, key):
        return None, {
            name: jax.vmap(role.action.sample)(jax.random.split(key, role.agents), views[name].mask)
            for name, role in env.roles.items()
        }

    def play(key):
        return rollout.unroll(
            env, actor, rollout.begin(env, None, key), steps, jax.random.fold_in(key, 1)
        )

    carry, transitions = jax.jit(jax.vmap(play))(jax.random.split(seed_key(0), worlds))
    return jax.device_get((transitions, carry))


def assert_trees_close(first, second, atol=0.0):
    first, second = trees.named_leaves(first), trees.named_leaves(second)
    assert first.keys() == second.keys()
    for name in first:
        np.testing.assert_allclose(first[name], second[name], rtol=atol, atol=atol, err_msg=name)


def start_command(*arguments, prefix=(), **environment):
    return subprocess.Popen(
        [*prefix, sys.executable, "-m", "coterie", *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | {"PYTHONPATH": IMPORT_PATH} | environment,
    )


def command_json(*arguments, **options):
    process = start_command(*arguments, "--json", **options)
    out, err = process.communicate(timeout=300)
    assert process.returncode == 0, err
    return json.loads(out)


def wait_for(condition, *processes):
    """The condition's value, once it has one. The processes must not end before."""
    deadline = time.monotonic() + 300
    while not (value := condition()):
        for process in processes:
            assert process.poll() is None, process.communicate()
        assert time.monotonic() < deadline
        time.sleep(0.002)
    return value


def snapshot(folder):
    return {
        path: path.read_bytes()
        for path in Path(folder).rglob("*")
        if path.is_file() and path.name != ".lock"
    }
