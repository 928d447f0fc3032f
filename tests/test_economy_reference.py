"""The economy against recordings of the original."""

import json

import economies
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import reference_files

import coterie
from coterie.core import trees
from coterie.core.devices import seed_key
from coterie.envs.economy import dense_log, saez
from coterie.envs.economy.env import Economy
from coterie.envs.economy.maps import parsed
from coterie.runs.evaluation import spelled_out
from coterie.runs.launch import grid_of

pytestmark = pytest.mark.reference


def close(found, wanted, tolerance, name):
    exact = np.asarray(wanted).dtype.kind in "biu"
    found = np.asarray(found, float).reshape(np.shape(wanted))
    np.testing.assert_allclose(
        found, wanted, rtol=0, atol=1e-4 if exact else tolerance, err_msg=name
    )


def check_replay(path, on_reals, on_rewards):
    env, about, trace = economies.opened(path)
    states, views, rewards = economies.replay(env, about, trace)
    for name, found in economies.as_recorded(env, states).items():
        close(found, trace[name], on_reals, name)
    close(rewards["worker"], trace["reward"], on_rewards, "reward")
    close(rewards["planner"], trace["planner_reward"], on_rewards, "planner_reward")
    for role, prefix in (("worker", ""), ("planner", "planner_")):
        seen = dict(views[role].observation)
        if "board" in seen:
            seen |= {"map": seen["board"][:, :, :-2], "ids": seen["board"][:, :, -2:]}
        seen = {f"obs_{name}": x for name, x in seen.items()} | {"mask": views[role].mask}
        seen["obs_agents"] = seen.get("obs_workers")
        for name in ("obs_flat", "obs_map", "obs_ids", "obs_agents", "mask"):
            if (wanted := trace.get(prefix + name)) is not None:
                rounding = 2e-7 * np.abs(wanted.astype(float)).max()
                close(seen[name], wanted, on_reals + rounding, prefix + name)
    figures = spelled_out(jax.device_get(jax.jit(env.episode_figures)(trees.take(states, -1))))
    for name, wanted in about["metrics"].items():
        close(figures[name], np.float64(wanted), max(on_reals, 1e-7 * abs(wanted or 0)), name)


@pytest.mark.parametrize("path", reference_files("economy/traces/*.npz"))
def test_economy_replay(path):
    with jax.enable_x64(True):
        check_replay(path, 1e-8, 1e-8)


@pytest.mark.parametrize("path", reference_files("economy/traces/*.npz")[::5])
def test_economy_replay_in_single_precision(path):
    check_replay(path, 5e-3, 1e-3)


def assert_same_json(found, wanted, where):
    if isinstance(wanted, dict):
        assert found.keys() == wanted.keys(), where
        for key in wanted:
            assert_same_json(found[key], wanted[key], f"{where}.{key}")
    elif isinstance(wanted, list):
        assert len(found) == len(wanted), where
        for index, pair in enumerate(zip(found, wanted, strict=True)):
            assert_same_json(*pair, f"{where}.{index}")
    else:
        assert found == (wanted if isinstance(wanted, str) else pytest.approx(wanted, abs=1e-8)), (
            where
        )


@pytest.mark.parametrize("path", reference_files("economy/traces/*.dense_log.json"))
def test_a_dense_log_is_the_originals(path):
    with jax.enable_x64(True):
        env, about, trace = economies.opened(path.with_name(path.name.split(".")[0] + ".npz"))
        first = economies.start(env, about, trace)
        _, entries = jax.lax.scan(
            lambda state, given: dense_log.logged_step(env, state, *given),
            first,
            economies.inputs(env, trace),
        )
        log = dense_log.as_json(env, *jax.device_get((first, entries)))
    assert_same_json(json.loads(json.dumps(log)), json.loads(path.read_text()), "log")


@pytest.mark.parametrize("path", reference_files("economy/saez_cases.json"))
@pytest.mark.parametrize(("double", "tolerance"), [(True, 1e-9), (False, 2e-3)])
def test_the_saez_cases(path, double, tolerance):
    for case in json.loads(path.read_text()):
        given, wanted = case["input"], case["output"]
        cutoffs, uniform = np.array(given["cutoffs"], float), given["weights"] == "uniform"
        with jax.enable_x64(double):
            samples = jnp.array([given["income"], given["marginal_rate"]], float).T
            found = saez.census(samples, jnp.ones(len(samples), bool), cutoffs[-1])
            elasticity = saez.next_elasticity(given["previous_elasticity"], found)
            assumed = elasticity if given["fixed_elasticity"] is None else given["fixed_elasticity"]
            weight, tail = saez.weights_and_tails(found, cutoffs[-1], uniform=uniform)
            by_bin = saez.bin_rates(found, cutoffs[-1], assumed, uniform=uniform)
            rates = jnp.clip(saez.bracket_rates(by_bin, cutoffs), given["rate_min"], given["cap"])
        tails = np.where([a is None for a in wanted["a"]], np.nan, tail)
        ours = {"elasticity": elasticity, "g": weight, "a": tails, "bin_rates": by_bin}
        for name, values in (ours | {"rates": rates}).items():
            np.testing.assert_allclose(
                values, np.float64(wanted[name]), tolerance, tolerance, err_msg=case["name"] + name
            )


@pytest.mark.parametrize("path", reference_files("economy/maps.json"))
def test_the_originals_maps_are_read(path, tmp_path):
    for name, text in json.loads(path.read_text()).items():
        (tmp_path / name).write_text(text)
        env = Economy(env_layout_file=name, fixed_four_skill_and_loc=False)
        assert len(env.land.sources) == text.count("S") + text.count("W")
        assert env.land.height == env.land.width == len(parsed(text))
    assert jax.eval_shape(env.reset, seed_key(0)).workers.place.shape == (4,)


@pytest.mark.parametrize("path", reference_files("economy/configs/phase*.yaml"))
def test_the_two_phase_files_import(path):
    with pytest.raises(coterie.UserError, match=r"(?s)map_folder=FOLDER.*layout=quadrants"):
        coterie.resolve(path)
    resolved = coterie.resolve(path, "env.layout=quadrants")
    (config,), second = resolved["runs"], "2" in path.name
    assert config["env"]["tax_model"] == ("planner" if second else "free-market")
    assert resolved["unbound"] == ["phase1"] * second
    learner = config["learner"]
    assert (learner["envs"], learner["minibatches"], learner["lstm"]) == (30, 16, 128)
    assert (learner["conv"], learner["sequence_length"]) == ([16, 32], 25)
    if second:
        planner = config["method"]["learners"]["planner"]
        assert (planner["lstm"], planner["minibatches"]) == (256, 4)
        assert planner["entropy_points"] == [[0, 2], [50_000_000, 0.125]]


@pytest.mark.parametrize("path", reference_files("robust/configs/aie*.yaml"))
def test_the_robust_configs_import(path):
    grid = grid_of(path, [{"env.layout": "quadrants"}], None)
    config, trains = (
        coterie.resolve(grid.points[-1].settings | {"start_from": None}),
        "train" in path.name,
    )
    assert len(grid.points) == (10 if trains else 5) and len(grid.remarks.unbound) == 1
    assert config["method"]["name"] == ("robust" if trains else "solo")
    assert config["method"]["share"] and config["learner"]["envs"] == config["env"]["fade_worlds"]
