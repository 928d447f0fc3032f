"""The planner's games, and the exact figures that follow from their tables."""

import json
import re
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import yaml
from helpers import TESTS, reference_files
from hypothesis import given
from hypothesis import strategies as st

import coterie
from coterie.analysis.equilibria import nominal, worst_case
from coterie.core.devices import seed_key
from coterie.envs.building import build_env
from coterie.envs.mechanisms.game import concave
from coterie.envs.mechanisms.grids import NMatrix, Officers
from coterie.envs.mechanisms.one_shot import Contract, NormalForm, Patrol, StagHunt
from coterie.methods.exact import exact_gains

EXAMPLE = TESTS.parent / "examples/robust/contract.yaml"


def uniform_gains(game):
    played = [np.full((count, len(game.starts)), 1 / count) for count in game.choices]
    with jax.enable_x64(True):
        return jax.device_get(jax.jit(lambda: exact_gains(game, played, range(len(played) - 1)))())


def test_the_tables_of_seed_0():
    officers, nmatrix = Officers(env_width=4).payoffs, NMatrix(env_width=7).payoffs
    np.testing.assert_allclose(officers[:, 0, 0], [0.548814, 0.020218, 0.456150], atol=1e-6)
    np.testing.assert_allclose(officers.sum((1, 2)), [9.130089, 9.342310, 7.746718], atol=1e-6)
    sums = [-50.539960, -49.153435, -0.226343, -93.391818]
    np.testing.assert_allclose(nmatrix.reshape(4, -1).sum(1), sums, atol=1e-6)


def test_dynamic_programming_with_everyone_uniform():
    returns, regrets = uniform_gains(Officers(env_width=4, time_limit=100))
    np.testing.assert_allclose(
        [*returns[:2], *regrets], [58.3894, 48.417, 24.7673, 11.6031], atol=1e-4
    )
    returns, regrets = uniform_gains(NMatrix(env_width=7, time_limit=500))
    np.testing.assert_allclose(returns, [-10.2360, -0.0471, -19.4485, -10.5248], atol=1e-4)
    np.testing.assert_allclose(regrets, [117.9438, 125.3806, 130.6469], atol=1e-4)


@pytest.mark.reference
@pytest.mark.parametrize("path", reference_files("robust/grid_traces*.json"))
def test_recorded_traces_replay(path):
    for trace in json.loads(path.read_text()):
        options = dict(trace["env"])
        kind = {"toy": Officers, "cooptoy3": NMatrix}[options.pop("env_name")]
        game = kind(**{key: value for key, value in options.items() if key in kind.model_fields})
        axes, start = len(trace["start"]), jnp.int32(trace["start"] + [0] * (kind is Officers))

        def advance(state, actions, game=game):
            state, step = game.step(state, actions, key=seed_key(0))
            return state, (state.position, step.reward)

        actions = {
            "agent": jnp.int32(trace["agent_actions"]),
            "planner": jnp.int32(trace["planner_actions"])[:, None],
        }
        first = game.state(np.ravel_multi_index(tuple(start), game.sides))
        positions, rewards = jax.lax.scan(advance, first, actions)[1]
        assert positions[:, :axes].tolist() == trace["positions"]
        np.testing.assert_allclose(rewards["agent"], trace["agent_rewards"], atol=1e-5)
        np.testing.assert_allclose(rewards["planner"][:, 0], trace["planner_rewards"], atol=1e-5)


def test_concave_utility_by_hand():
    np.testing.assert_allclose(concave(jnp.array([1, -2.0]), 0.5), [0.828427, -4.846050], atol=1e-5)
    np.testing.assert_allclose(concave(jnp.array([1, -2.0]), 0), [1, -2], atol=1e-6)
    assert concave(jnp.array(1.0), 1) == pytest.approx(np.log(2))


@pytest.mark.parametrize(
    "game",
    [
        Officers(env_width=3, action_perturb=0.4, concav=0.5, perturb=0.2),
        NMatrix(env_width=3, num_players=2, action_perturb=0.4, concav=0.5, perturb=0.2),
    ],
    ids=["officers", "nmatrix"],
)
def test_slips_in_play_average_to_those_of_the_audit(game):
    @jax.jit
    def both(number):
        def rewards(key):
            actions = {"agent": jnp.array([1, 2]), "planner": jnp.array([1])}
            return jnp.hstack(
                list(game.step(game.state(number), actions, key=key)[1].reward.values())
            )

        sampled = jax.vmap(rewards)(jax.random.split(seed_key(0), 20_000)).mean(0)
        return sampled, jax.vmap(game.mishaps)(game.tabulated().rewards)[:, 1, 2, 1, number]

    for number in (0, 13, 26):
        np.testing.assert_allclose(*both(number), atol=0.04)


@pytest.mark.parametrize("each_episode", [True, False])
def test_only_an_agent_sees_its_random_stake_in_the_planner(each_episode):
    game, plain = NMatrix(dr=0.5, episode_dr=each_episode), NMatrix()
    actions, key = {"agent": jnp.array([0, 1, 2]), "planner": jnp.array([1])}, seed_key(3)
    state = game.reset(seed_key(0))
    (after, step), usual = (
        game.step(state, actions, key=key),
        plain.step(plain.reset(seed_key(0)), actions, key=key)[1],
    )
    seen = game.observe(state)["agent"].observation[1][:, 0]
    np.testing.assert_allclose(
        step.reward["agent"] - usual.reward["agent"], seen * usual.reward["planner"], atol=1e-6
    )
    assert len(set(seen.tolist())) == 3 and game.roles["planner"] == plain.roles["planner"]
    assert (after.leanings == seen).all() == each_episode


@pytest.mark.parametrize(
    ("game", "epsilon", "chances", "best", "worst"),
    [
        (Contract, 0.1, [1, 0, 0], 1.45, 0),
        (Contract, 0.1, [0, 1, 0], 1.1, 0.825),
        (Contract, 0.1, [0, 0, 1], 0.5, 0.45),
        (Contract, 0.02, [1, 0, 0], 1.45, 0.87),
        (Contract, 0.3, [0, 1, 0], 1.1, 0.275),
        (Contract, 0.1, [0.5, 0.5, 0], 1.275, 0.34375),  # all regret goes where it hurts most
        (StagHunt, 0, [1, 0], 1, 0),
        (StagHunt, 0.05, [0, 1], 0.7, 0.63),
        (Patrol, 0.08, [1, 0], 1, 0.2),
        (Patrol, 0.08, [0.75, 0.25], 0.75, 0.35),
        (Patrol, 0.08, [0.5, 0.5], 0.5, 0.5),
    ],
)
def test_the_certified_worst_case(game, epsilon, chances, best, worst):
    form, chances = game().form, np.array(chances, float)
    assert (nominal(form, chances), worst_case(form, chances, epsilon)) == pytest.approx(
        (best, worst), abs=1e-6
    )


@given(st.integers(0, 1000), st.booleans())
def test_no_independent_agents_do_worse_than_the_certificate_at_their_regret(seed, sees):
    draws = np.random.default_rng(seed)
    form = NormalForm(draws.normal(size=(2, 3, 2)), draws.normal(size=(2, 2, 3, 2)), sees)
    chances = draws.dirichlet([1, 1])
    first, second = (draws.dirichlet([0.3] * n, 2)[[0, int(sees)]] for n in (3, 2))
    regrets = []
    for by_action, own in (
        (np.einsum("cab,cb->ca", form.agents[0], second), first),
        (np.einsum("cab,ca->cb", form.agents[1], first), second),
    ):
        best = chances @ by_action.max(1) if sees else (chances @ by_action).max()
        regrets.append(best - chances @ (by_action * own).sum(1))
    value = np.einsum("c,cab,ca,cb", chances, form.planner, first, second)
    assert worst_case(form, chances, max(regrets)) <= value + 1e-6


def test_spite_changes_what_best_responders_give_the_planner():
    form = Contract(perturb=0.25).felt_form
    assert [nominal(form, only) for only in np.eye(3)] == pytest.approx([0, 1.1, 0.5], abs=1e-6)


def test_a_users_tables_read_alike_however_they_are_saved():
    data = yaml.safe_load(EXAMPLE.read_text())
    Path("tabs.json").write_text(json.dumps(data, indent="\t"), "utf-8-sig", newline="\r\n")
    Path("wide.yml").write_text(EXAMPLE.read_text(), "utf-16")
    for file in (EXAMPLE, "tabs.json", "wide.yml"):
        form = build_env({"name": "payoffs", "file": file})[0].form
        np.testing.assert_allclose(form.planner, Contract().form.planner[:2])
        np.testing.assert_allclose(form.agents, Contract().form.agents[:, :2])


def test_agents_may_have_different_numbers_of_actions():
    table = np.arange(12).reshape(2, 3, 2).tolist()
    Path("game.json").write_text(json.dumps({"planner": table, "agents": [table, table]}))
    game = build_env({"name": "payoffs", "file": "game.json"})[0]
    assert game.felt_form.planner.tolist() == table
    assert game.observe(game.state(2))["agent"].mask.tolist() == [[1, 1, 1], [1, 1, 0]]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('{"planner": [[1, 2], [3]], "agents": [[[1, 2], [3, 4]]]}', "ragged: the rows of planner"),
        ('{"planner": [[1, 2]], "agents": [[[1, 2, 3]]]}', "agents[0] has the shape (1, 3)"),
        ('{"planner": [[1, 2]], "agents": [[[1, NaN]]]}', "payoff nan in agents[0]"),
        ('{"planner": [[1, 1e999]], "agents": [[[1, 2]]]}', "payoff inf in planner"),
        ('{"planner": [[1, "2"]], "agents": [[[1, 2]]]}', "must be a finite number"),
        ('{"agents": [[[1, 2]]]}', "has no planner"),
        ('{"planner": [[1, 2]], "agents": []}', "agents must list 1"),
        ('{"planner": [[1]], "planner": [[2]]}', "'planner' is a duplicate"),
        ('{"planner": [[1]], "agent": [[[2]]]}', "Did you mean agents"),
        (
            json.dumps({"planner": [[0] * 50_001], "agents": [[[0] * 50_001]]}),
            "the limit is 100,000",
        ),
        ('{"planner": ' + "[" * 20 + "1" + "]" * 20 + "}", "more than 12 agents"),
        ("[" * 200_000, "nested too deep"),
    ],
    ids=lambda text: text[:30],
)
def test_faulty_tables_are_refused_by_their_cause(text, said):
    Path("game.json").write_text(text)
    with pytest.raises(coterie.UserError, match=re.escape(said)):
        coterie.resolve("robust-contract", env={"name": "payoffs", "file": "game.json"})
