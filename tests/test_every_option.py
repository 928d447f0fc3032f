"""No option of a learner or of peers is accepted and then ignored."""

import jax
import numpy as np
import pytest

from coterie.core import trees
from coterie.core.clock import Clock
from coterie.core.devices import seed_key
from coterie.core.layout import Layout
from coterie.learners import LEARNERS
from coterie.methods import METHODS
from coterie.runs.setup import build_setup

pytestmark = pytest.mark.learning  # each option traces a program

SMALL = {"hidden": [4], "replay_size": 5000}
BASES = {
    "ppo": {"env": {"name": "pendulum"}, "learner": {"name": "ppo", "lstm": 2}},
    "dqn": {"env": {"name": "room"}, "learner": {"name": "dqn", **SMALL}},
    "sac": {"env": {"name": "pendulum"}, "learner": {"name": "sac", **SMALL}},
    "td3": {"env": {"name": "pendulum"}, "learner": {"name": "td3", **SMALL}},
    "peers": {"env": {"name": "room"}, "learner": SMALL, "method": {"name": "peers"}},
}
CHOSEN = {
    "hidden": [3],
    "schedule": "linear",
    "activation": "relu",
    "target_entropy": 1,
    "learners": [{}, {}, {}, {"gamma": 0.5}],
    "advisers": ["expert"],
    "rule": "uniform",
    "temperature": 2,
    "temperature_decay": 1,
    "max_peer_epochs": 1,
    "switch_ratio": 1,
}
NEEDS = {"epsilon": {"rule": "greedy"}, "min_epoch_length": {"switch_ratio": 1}}


def program(settings):
    """All that decides a run: its schedules, and the code of its start and of one round."""
    setup = build_setup({**settings, "steps": 1})
    trainer = setup.method.trainer(setup.env, setup.learner, None)
    rounds = np.arange(0, 60_000, 7)
    timetable = trainer.timetable(Clock(rounds, trainer.round_steps, rounds / 60_000))

    def one_round(key, tick):
        return trainer.advance(trainer.init(key, Layout()), tick, key, Layout())

    code = jax.jit(one_round).lower(seed_key(0), trees.take(timetable, 0)).as_text()
    return code, [np.asarray(table).tobytes() for table in jax.tree.leaves(timetable)]


def another(option, value):
    if option in CHOSEN:
        return CHOSEN[option]
    if isinstance(value, bool):
        return not value
    return 2 * value if isinstance(value, int) else value / 2 or 0.25


@pytest.mark.parametrize("name", BASES)
def test_each_option_changes_the_program(name):
    section, catalogue = ("method", METHODS) if name == "peers" else ("learner", LEARNERS)
    base, ignored = BASES[name], []
    usual = program(base)
    assert program(base) == usual
    for option, field in catalogue.find(name).model_fields.items():
        before = base[section] | NEEDS.get(option, {})
        after = before | {option: another(option, before.get(option, field.default))}
        reference = program(base | {section: before}) if option in NEEDS else usual
        if program(base | {section: after}) == reference:
            ignored.append(option)
    assert ignored == []
