"""Training, comparing and drawing economies."""

import json
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import Bench, assert_trees_close, train
from PIL import Image

import coterie
from coterie.core.devices import seed_key
from coterie.core.layout import Layout, Split
from coterie.envs.economy.env import Economy
from coterie.methods.probe import Probe
from coterie.methods.team import as_trained
from coterie.runs.grids import dotted
from coterie.runs.setup import build_setup
from coterie.runs.sources import read_source
from coterie.runs.stress import stress_points

TINY = [
    *("env.world_size=[7,7]", "env.sources=5", "env.episode_length=20", "env.period=2"),
    *("learner.envs=8", "learner.rollout_steps=20", "learner.hidden=8", "learner.minibatches=2"),
    "eval.episodes=2",
]


@pytest.fixture(scope="module")
def saez_run(tmp_path_factory):
    logs = ("env.dense_log_frequency=4", "env.fade_worlds=8")
    return train("economy-saez", *TINY, *logs, steps=1600, out=tmp_path_factory.mktemp("saez"))


def test_a_fixed_model_trains_no_planner_and_its_return_is_welfare(saez_run):
    (final,) = saez_run.summary["final"]
    assert [team.role_name for team in saez_run.teams_of(None)] == ["worker"]
    assert final["return"] == pytest.approx(final["social_welfare/coin_eq_times_productivity"])
    assert sum(final[f"endow/{i}/Coin"] for i in range(4)) == pytest.approx(
        final["social/productivity"], abs=1e-4
    )
    assert "Tax schedules" in saez_run.folder.report.read_text()


def test_the_curriculum_follows_the_horizon(saez_run):
    rows = [row for row in saez_run.metrics if "eval/return" in row]
    costs = [row["eval/labor/weighted_cost"] for row in rows]
    np.testing.assert_allclose(costs[:4], [0, 0.105, 0.21, 0.21], atol=1e-6)
    assert [any(row["eval/schedule/rates"]) for row in rows] == [False] * 4 + [True] * 6


def test_what_saez_has_learned_is_saved_with_the_policy(saez_run):
    (team,) = coterie.load(saez_run.path).teams_of(None)
    assert team.legacy["saez.pooled.size"].tolist() == [8 * 9 * 10 * 4]
    (final,) = coterie.evaluate(saez_run.path)["final"]
    assert final["schedule/rates"] == pytest.approx(saez_run.summary["final"][0]["schedule/rates"])


def test_saez_is_never_scored_on_guessed_rates(saez_run):
    with pytest.raises(coterie.UserError, match="gathered in training"):
        coterie.evaluate(saez_run, "env.usd_scaling=500")


def test_the_best_policy_comes_from_after_the_curriculum(saez_run):
    (team,) = coterie.load(f"{saez_run.path}@best").teams_of(None)
    assert team.legacy["progress"] >= 0.5


def test_a_planners_preset_takes_another_tax_model():
    assert coterie.resolve("economy-planner", "env.tax_model=saez")["env"]["tax_model"] == "saez"


def test_dense_logs_are_written_in_training_and_on_request(saez_run):
    names = sorted(path.name for path in (saez_run.path / "dense_logs").iterdir())
    assert names == ["seed-0-step-1280.json", "seed-0-step-640.json"]
    coterie.render(saez_run, out="episode.json")
    log = json.loads(Path("episode.json").read_text())
    assert [len(log[key]) for key in ("states", "actions", "PeriodicTax")] == [21, 20, 20]


def test_a_dense_log_tells_of_the_episode_that_the_video_shows():
    shown, logged = (
        coterie.render("pretrained:economy-free-market", "env.time_limit=100", out=out)["return"]
        for out in ("map.gif", "episode.json")
    )
    assert logged == pytest.approx(shown, abs=1e-3) and shown > 5


def test_deviators_meet_the_incomes_that_saez_gathered_in_training(saez_run):
    env = as_trained(build_setup(saez_run.config.as_dict()).env, saez_run.teams_of(None))
    worlds = jax.vmap(env.reset)(jax.random.split(seed_key(0), 2))
    pooled = env.pool_worlds(worlds, (0.0, 0.0), Split(2)).legacy.saez.pooled
    assert pooled.size.tolist() == [8 * 9 * 10 * 4] * 2


def test_an_audits_deviators_have_no_early_entropy():
    planner = coterie.load("pretrained:economy")
    env, teams = build_setup(planner.config.as_dict()).env, planner.teams_of(None)
    probe = Probe(planner.method, env, teams, {}, 2, member=0, greedy=False, fresh=False)
    assert teams[1].learner.early_entropy > probe.deviators.learners["planner"].early_entropy == 0


def test_selfplay_refuses_a_curriculum_that_it_would_ignore():
    with pytest.raises(coterie.UserError, match="own curriculum"):
        env = {"name": "economy", "n_agents": 2, "tax_model": "us-federal"}
        coterie.resolve(env=env, method={"name": "selfplay"}, steps=1)


def test_the_map_is_animated(saez_run):
    assert coterie.render(saez_run, out="map.gif")["steps"] == 20
    assert Image.open("map.gif").n_frames == 21


def test_a_stress_test_gives_each_regime_the_same_workers():
    planner = coterie.load("pretrained:economy")
    points = list(stress_points(planner, planner, {}, keep_agents=False).values())
    assert [x.values["env.isoelastic_eta"] for x in points] == [0.11, 0.19, 0.23, 0.27, 0.35]
    setup = build_setup(points[0].settings)
    assert setup.method.frozen == ("planner",) and len(setup.config.start_from) == 2
    entropy = {"learner.entropy_coeff": {"SWEEP": [0.25, 2.5]}}
    saez = coterie.load("pretrained:economy-saez")
    _, last = stress_points(saez, planner, entropy, keep_agents=False).values()
    config = dotted(coterie.resolve(last.settings))
    assert (config["env.tax_model"], config["learner.entropy_coeff"]) == ("saez", 2.5)
    assert config["start_from.worker"] == "pretrained:economy"


def test_pretrained_workers_fit_any_brackets_and_number():
    schedule = {"cutoffs": list(range(0, 120, 10)), "rates": [0.2] * 12, "n_agents": 7}
    assert coterie.resolve("economy-custom", env=schedule)["env"]["n_agents"] == 7


@pytest.mark.learning
def test_saez_and_its_workers_are_the_same_on_one_device_or_two():
    one, two = (
        Bench("economy-saez", *TINY, "env.phase_one=0", layout=Layout(batch=n)).run(480)
        for n in (1, 2)
    )
    assert_trees_close(one.legacy, two.legacy, atol=1e-3)
    assert_trees_close(one.learners, two.learners, atol=1e-3)


def test_the_published_towers_have_the_published_sizes():
    settings = read_source("economy-paper")
    settings["env"]["planner_gets_spatial_info"] = True
    setup = build_setup(settings)
    learners = setup.method.role_learners(setup.env, setup.learner)
    for name, seen, width in (("worker", 128 + 136 + 1, 128), ("planner", 800 + 86 + 32 + 1, 256)):
        role = setup.env.roles[name]
        networks = jax.eval_shape(lambda k, n=name, r=role: learners[n].networks(r, k), seed_key(0))
        for tower in (networks.policy.actor.network, networks.critic.network):
            channels = 15 if name == "worker" else 14
            assert [x.weight.shape for x in tower.stem.filters[0]] == [
                (9 * channels, 16),
                (144, 32),
            ]
            assert tower.layers[0].weight.shape == (seen, width)
            assert tower.norm.scale.shape == (width,)


def test_a_board_is_read_by_an_unpadded_convolution_of_stride_two():
    setup = build_setup(read_source("economy-paper"))
    role = setup.env.roles["worker"]
    stem = jax.jit(lambda key: setup.learner.networks(role, key))(seed_key(0)).critic.network.stem
    board = np.random.default_rng(0).integers(0, [[[2]]] * 7 + [[[6]]] * 2, (9, 11, 11))
    pixels = np.dstack([*board[:7], *np.asarray(stem.embedding)[board[7:]]])[None]
    for layer in stem.filters[0]:
        kernel, order = layer.weight.reshape(3, 3, -1, len(layer.bias)), ("NHWC", "HWIO", "NHWC")
        pixels = jax.nn.relu(
            jax.lax.conv_general_dilated(
                jnp.float32(pixels), kernel, (2, 2), "VALID", None, None, order
            )
        )
    found = jax.jit(lambda x: stem(x))(jnp.float32(board.ravel()))
    np.testing.assert_allclose(found, pixels.ravel(), atol=1e-4)


@pytest.mark.learning
@pytest.mark.parametrize(
    "settings",
    [
        {"observation": "published", "multi_action_mode_planner": False},
        {"observation": "published", "full_observability": True, "tax_model": "saez"},
        {"layout": "split", "multi_action_mode_agents": True, "max_num_orders": None},
    ],
)
def test_it_keeps_the_contract(settings):
    assert coterie.check_env(Economy(time_limit=60, period=10, **settings)) is None


@pytest.mark.learning
def test_free_market_workers_trade_and_specialise():
    final = train("economy-free-market", "env.phase_one=1", steps=4e6).summary["final"][0]
    houses, sold = final["by_skill/houses"], final["by_skill/sold"]
    assert houses[3] > 50 > 5 * houses[0] and sold[0] > 30 > sold[3]
