"""The arenas and the zoo's policies against other people's recordings and win rates."""

import copy

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import reference_files
from test_arenas import KEY, SIZES, arena

import coterie
from coterie.core import bouts, trees
from coterie.core.bouts import Judge
from coterie.envs.arenas.arena import Start
from coterie.learners.zoo import read_zoo
from coterie.runs.guests import Guests
from coterie.runs.referee import Referee

pytestmark = pytest.mark.reference
golden = pytest.mark.parametrize("path", reference_files("selfplay/golden.npz"))


def recording(path, name):
    with np.load(path) as file:
        return {key.partition("/")[2]: file[key] for key in file if key.startswith(f"{name}/")}


@golden
@pytest.mark.parametrize("name", SIZES)
def test_arenas_replay_the_recorded_steps(path, name):
    env, known = arena(name, physics="reference"), recording(path, name)
    standstill = copy.copy(env.engine)
    standstill.substeps = 0  # the recorded observations already feel the controls

    def replay(qpos, qvel, control, radius, steps_left):
        bout = trees.replace(env.opened(Start(qpos, qvel, radius)), steps=500 - steps_left)
        felt = standstill.advance(bout.simulation, control, size=radius)
        views = bouts.by_seat(env, env.observe(trees.replace(bout, simulation=felt)))
        after, _ = env.step(bout, bouts.by_role(env, list(control.reshape(2, -1))), key=KEY)
        return jnp.stack([view.observation for view in views]), felt.fields, after.simulation.fields

    inputs = [known.get(field) for field in ("qpos", "qvel", "ctrl", "radius")]
    seen, felt, after = jax.jit(jax.vmap(replay))(*inputs, known.get("steps_left", np.zeros(6)))
    np.testing.assert_allclose(seen, known["obs"], atol=1e-3)
    np.testing.assert_allclose(after["qpos"], known["next_qpos"], atol=1e-5)
    if "touching" in known:
        np.testing.assert_array_equal(felt["sensordata"][:, 0] < 0, known["touching"])


@golden
@pytest.mark.parametrize("name", SIZES)
def test_zoo_policies_give_the_recorded_actions_and_values(path, name):
    known = recording(path, name)

    @jax.jit
    def outputs(networks, observations):
        never = jnp.zeros(6, bool)
        inputs = jax.vmap(networks.policy.encoder)(observations)
        actor, critic = networks.policy.actor.network, networks.critic.network
        features = [x.recall_sequence(x.blank_memory(), inputs, never)[1] for x in (actor, critic)]
        return actor.output(features[0]), jax.vmap(networks.critic.value)(features[1])

    for seat, (_, role) in enumerate(bouts.seats_of(arena(name))):
        file = path.with_name(str(known["policies"][seat])).with_suffix(".npz")
        actions, values = outputs(read_zoo(file, role)[0], known["obs"][:, seat])
        np.testing.assert_allclose(actions, known["action_mean"][:, seat], atol=1e-4)
        if "value" in known:
            np.testing.assert_allclose(values, known["value"][:, seat], rtol=1e-4, atol=1e-2)


@pytest.mark.learning
@pytest.mark.parametrize("path", reference_files("selfplay/golden.npz"))
@pytest.mark.parametrize(
    ("name", "files", "first", "second"),
    [
        ("sumo-ants", ("v1", "v1"), (25, 50), (25, 50)),
        ("sumo-humans", ("v1", "v1"), (64, 88), (11, 35)),
        ("kick-and-defend", ("seat0-v1", "seat1-v1"), (55, 80), (21, 45)),
        ("you-shall-not-pass", ("seat0", "seat1"), (21, 50), (50, 79)),
        ("run-to-goal-ants", ("seat0", "seat1"), (28, 52), (45, 69)),
        ("run-to-goal-humans", ("seat0", "seat1"), (13, 37), (23, 47)),
    ],
)
def test_the_zoo_wins_as_often_as_it_is_known_to(path, name, files, first, second):
    """Each seat's wins in percent: the known figure, give or take the sampling error of both."""
    env = arena(name, physics="reference")
    sides = [Guests(env).side(str(path.with_name(f"{name}-{file}.npz"))) for file in files]
    match = Referee(Judge(), env, 200, jax.devices()).match(*sides, seed=0, step=0)
    for seat, (low, high) in enumerate((first, second)):
        assert low <= 100 * np.mean(match.winner == seat) <= high
    if name == "sumo-ants":
        assert 250 <= match.length.mean() <= 330


@pytest.mark.learning
@pytest.mark.parametrize("path", reference_files("selfplay/*-ants-*.npz"))
def test_the_pretrained_ants_beat_the_zoo(path):
    run = f"pretrained:{path.stem.rpartition('-')[0]}"
    (final,) = coterie.evaluate(run, "env.physics=reference", against=path, bouts=100)["final"]
    assert final["against"][0]["wins"] > final["against"][0]["losses"]
