"""The economy's rules, against known answers and invariants."""

import functools
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import coterie
from coterie.core import trees
from coterie.core.devices import seed_key
from coterie.core.layout import Split
from coterie.core.options import parse
from coterie.envs.economy import maps, market, saez, step, tax, welfare, world
from coterie.envs.economy.env import Economy
from coterie.envs.economy.metrics import bracket_names
from coterie.envs.economy.state import Market

SMALL = {"world_size": (7, 8), "sources": 8, "resource_regen_prob": 0.2, "time_limit": 120}
BUSY = SMALL | {"period": 15, "starting_agent_coin": 7, "order_duration": 6, "max_num_orders": 3}
WORLDS = {
    "planner": BUSY | {"n_agents": 6},
    "several actions": BUSY
    | {"layout": "split", "multi_action_mode_agents": True, "isoelastic_eta": 1}
    | {"tax_model": "fixed", "cutoffs": (0, 3), "rates": (1, 0.9), "idle_planner": True},
}


@functools.cache
def random_play(name):
    """`[worlds, steps]` of states and rewards. The actions ignore the masks."""
    env = Economy(**WORLDS[name])

    def one(state, key):
        actions = {
            name: jax.vmap(role.action.sample)(jax.random.split(key, role.agents))
            for name, role in env.roles.items()
        }
        # Moves and houses are few among the actions, so every other step holds only those.
        if not env.multi_action_mode_agents:
            work = jax.random.choice(key, jnp.array([1, 46, 47, 48, 49]), (env.n_agents,))
            actions["worker"] = jnp.where(state.time % 2, work, actions["worker"])
        state, outcome = env.step(state, actions, key=jax.random.fold_in(key, 1))
        return state, (state, outcome)

    def play(key):
        first = env.reset(key)
        return first, *jax.lax.scan(one, first, jax.random.split(key, env.time_limit))[1]

    return env, *jax.device_get(jax.jit(jax.vmap(play))(jax.random.split(seed_key(0), 24)))


@pytest.mark.parametrize("name", WORLDS)
def test_coin_is_conserved_and_nothing_free_is_negative(name):
    env, _, states, _ = random_play(name)
    workers, ledger = states.workers, states.ledger
    assert ledger.houses.any() and ledger.trades.any() and ledger.paid.any()
    made = env.n_agents * env.starting_agent_coin + np.sum(ledger.houses * workers.pay, -1)
    np.testing.assert_allclose(workers.wealth.sum(-1), made, atol=1e-3)
    free = jax.vmap(jax.vmap(lambda x: market.holdings(env, x.workers, x.market.orders)))(states)
    assert min(free.coin.min(), free.goods.min(), free.room.min()) >= 0
    np.testing.assert_array_equal(*ledger.trades.sum(-1).transpose(3, 0, 1, 2))


@pytest.mark.parametrize("name", WORLDS)
def test_workers_stand_apart_on_land_that_is_open_to_them(name):
    env, _, states, _ = random_play(name)
    place = states.workers.place
    assert (np.diff(np.sort(place)) > 0).all()
    under = np.take_along_axis(states.tiles, place, -1)
    assert world.may_enter(under, world.ids(env)).all()
    assert (under >> maps.WORKER_SHIFT == world.ids(env)).all()
    assert (np.sum(states.tiles >> maps.WORKER_SHIFT > 0, -1) == env.n_agents).all()
    assert (np.sum(states.tiles & maps.HOUSE > 0, -1) == states.ledger.houses.sum(-1)).all()


@pytest.mark.parametrize("name", WORLDS)
def test_no_bid_reaches_another_workers_ask_after_a_step(name):
    env, _, states, _ = random_play(name)
    orders = states.market.orders
    prices = np.asarray(market.price_of(env, orders))
    bids, asks = np.where(orders > 0, prices, -1).max(-1), np.where(orders < 0, prices, 99).min(-1)
    assert not np.any((bids[..., None] >= asks[..., None, :]) & ~np.eye(env.n_agents, dtype=bool))


@pytest.mark.parametrize("name", WORLDS)
def test_rewards_add_up_to_the_change_in_utility_and_welfare(name):
    _, first, states, steps = random_play(name)
    gained = states.utility[:, -1] - first.utility, states.welfare[:, -1] - first.welfare
    np.testing.assert_allclose(steps.reward["worker"].sum(1), gained[0], atol=1e-3)
    np.testing.assert_allclose(steps.reward["planner"].sum((1, 2)), gained[1], atol=1e-3)
    assert steps.terminated["worker"][:, -1].all() and not steps.terminated["worker"][:, :-1].any()


STANDARD = Economy()


@jax.jit
def market_step(book, choice):
    plenty = market.Holdings(jnp.full(4, 99.0), jnp.full((2, 4), 9), jnp.full((2, 4), 5))
    orders, _ = market.place_orders(STANDARD, book.orders, plenty, choice)
    book, units, coin = market.match(STANDARD, Market(orders, book.history))
    return Market(market.aged(STANDARD, book.orders), book.history), units[0], coin[0]


def trades(*orders):
    """Of `(step, worker, side, price)`, in stone: each step's `(buyer, seller, price)`."""
    book, found = market.new_market(STANDARD), []
    for now in range(max(order[0] for order in orders) + 1):
        choice = np.zeros((2, 2, 4), np.int32)
        for time, worker, side, price in orders:
            choice[0, int(side == "ask"), worker] += (time == now) * (price + 1)
        book, units, coin = market_step(book, choice)
        found += [(*np.argmax(units, 1).tolist(), int(coin.max()))] * int(units[0].sum())
    return found


def test_the_older_order_sets_the_price_and_the_ask_breaks_a_tie():
    assert trades((0, 0, "bid", 7), (1, 1, "ask", 3)) == [(0, 1, 7)]
    assert trades((1, 0, "bid", 7), (0, 1, "ask", 3)) == [(0, 1, 3)]
    assert trades((0, 0, "bid", 7), (0, 1, "ask", 3)) == [(0, 1, 3)]
    assert trades((0, 0, "bid", 7), (1, 0, "ask", 3)) == []
    assert trades((0, 3, "bid", 7), (0, 2, "bid", 7), (1, 0, "ask", 3)) == [(2, 0, 7)]
    assert trades((0, 0, "bid", 7), (50, 1, "ask", 3)) == [(0, 1, 7)]
    assert trades((0, 0, "bid", 7), (51, 1, "ask", 3)) == []


def test_known_taxes_cutoffs_and_levels():
    rates = Economy(tax_model="us-federal").reset(seed_key(0)).taxes.rates
    incomes = jnp.array([-5, 9.7, 50, 100, 600])
    due = tax.due(STANDARD.brackets, rates, incomes)
    np.testing.assert_allclose(due, [0, 0.97, 6.8585, 18.1745, 186.9875], rtol=1e-6)
    marginal = tax.marginal_rate(STANDARD.brackets, rates, jnp.array([-5, -1e-6, 9.7, 600]))
    np.testing.assert_allclose(marginal, [0, 0.1, 0.12, 0.37])
    assert Economy(bracket_spacing="log").brackets.tolist() == [0, 12.5, 25, 50, 100]
    assert len(Economy(rate_max=0.3).levels) == 7
    assert len(set(bracket_names(Economy(usd_scaling=1e5).brackets))) == 7


def test_the_cap_rises_by_episodes_or_by_the_horizon():
    def levels(env, **where):
        return int(tax.allowed_levels(env, trees.replace(step.new_legacy(env), **where)).sum())

    theirs, ours = (
        Economy(tax_annealing_schedule=(-100, 0.001)),
        Economy(phase_one=0.4, tax_ramp=0.2),
    )
    assert [levels(theirs, episodes=jnp.float32(e)) for e in (0, 237, 900)] == [3, 7, 21]
    assert [levels(ours, progress=jnp.float32(p)) for p in (0.39, 0.41, 0.5, 0.6)] == [1, 3, 12, 21]


def test_a_level_above_the_cap_keeps_the_rate():
    env = Economy(tax_annealing_schedule=(-100, 0.001))
    rates, _ = tax.opened(env, env.reset(seed_key(0)), jnp.array([3, 4, 0, 1, 21, 2, 2]), None)
    np.testing.assert_allclose(rates, [0.1, 0, 0, 0, 0, 0.05, 0.05])


def test_phase_one_has_no_taxes_even_with_a_least_rate():
    env = Economy(phase_one=0.4, rate_min=0.2)
    state = trees.replace(jax.eval_shape(env.reset, seed_key(0)), legacy=step.new_legacy(env))
    state = trees.replace(state, taxes=tax.new_taxes(env, jnp.zeros(4), state.legacy))
    for progress, rate in ((0.3, 0), (0.5, 0.2)):
        now = trees.replace(state, legacy=trees.replace(state.legacy, progress=progress))
        np.testing.assert_allclose(tax.opened(env, now, jnp.zeros(7, int), None)[0], rate)


def test_later_settings_win_and_a_split_map_has_one_river():
    assert Economy(episode_length=300, time_limit=200).time_limit == 200
    assert Economy(time_limit=200, episode_length=300).time_limit == 300
    land = Economy(layout="split", water_row=5).land
    assert np.flatnonzero((land.unpadded(land.tiles) & maps.WATER).any(1)).tolist() == [5]


def test_known_welfare_and_utility():
    wealth = jnp.array([10.0, 20, 30, 40])
    assert welfare.equality(wealth) == pytest.approx(2 / 3)
    assert welfare.welfare("coin_eq_times_productivity", wealth, wealth) == pytest.approx(50 / 3)
    weighted = welfare.welfare("inv_income_weighted_coin_endowments", wealth, 0 * wealth)
    assert weighted == pytest.approx(19.2)
    utility = welfare.utility(jnp.array([0.0, 100]), jnp.array([0.0, 50]), 0.23, 0.21)
    np.testing.assert_allclose(utility, [-1.298701, 33.232059], rtol=1e-6)
    assert welfare.equality(jnp.zeros(4)) == 1
    assert welfare.equality(jnp.zeros(40).at[3].set(9)) == pytest.approx(0, abs=1e-6)


def test_ranked_pay_is_the_expected_order_statistic():
    np.testing.assert_allclose(world.ranked_pay(4, 3.000001), world.ranked_pay(4, 3), rtol=2e-3)
    workers = Economy(world_size=(12, 20), layout="open").reset(seed_key(3)).workers
    rows, columns = Economy(world_size=(12, 20)).land.row_and_column(workers.place)
    corners = np.stack([rows, columns], 1)[np.argsort(workers.pay)]
    assert corners.tolist() == [[0, 19], [11, 0], [0, 0], [11, 19]]
    np.testing.assert_allclose(workers.pay, 10 * (1 + 2 * workers.skill), rtol=1e-6)


def test_in_a_split_world_the_named_ranks_start_above_the_water():
    env, first, *_ = random_play("several actions")
    above = env.land.row_and_column(first.workers.place)[0] < 3
    assert (above == (first.workers.pay == first.workers.pay.max())).all()


def test_drawn_skills_follow_their_distributions():
    env = Economy(n_agents=200, fixed_four_skill_and_loc=False, gather_skill_dist="lognormal")
    drawn = jax.jit(jax.vmap(lambda key: world.new_workers(env, key)))(
        jax.random.split(seed_key(0), 50)
    )
    assert np.median(drawn.skill) == pytest.approx(2**0.25 - 1, rel=0.05)
    assert np.median(drawn.bonus) == pytest.approx(np.exp(-2.022) / 2, rel=0.05)
    assert (np.diff(np.sort(drawn.place)) > 0).all() and np.isin(drawn.place, env.land.dry).all()


def test_saez_pools_each_income_once_and_the_fades_follow_all_steps():
    env = Economy(tax_model="saez", fade_worlds=30)
    states = jax.device_get(trees.repeat(jax.jit(env.reset)(seed_key(0)), 3))
    incomes = jnp.array([[1.0, 2, 3, 600], [-1, 2, 3, 4], [0, 20, 30, 700]])
    memory = jax.vmap(saez.remembered)(states.legacy.saez, incomes, 0 * incomes)
    states = trees.replace(states, legacy=trees.replace(states.legacy, saez=memory))
    legacy = jax.jit(lambda x: env.pool_worlds(x, (7.0, 0.5), Split(3)))(states).legacy
    found = trees.take(legacy.saez.pooled, 2)
    assert (found.size, found.counts.sum(), found.counts[-1], found.top_income) == (12, 11, 2, 1300)
    np.testing.assert_allclose([legacy.episodes[0], legacy.pace[0]], [7, 0.1])


@given(
    st.sampled_from(["quadrants", "open", "split"]),
    st.tuples(st.integers(5, 60), st.integers(5, 60)),
    st.integers(0, 99),
)
def test_a_generated_map_has_its_sources_and_a_way_to_them(layout, size, seed):
    land = Economy(layout=layout, world_size=size, map_seed=seed, sources=4).land
    assert (land.height, land.width) == size
    assert [np.sum(land.tiles & bit > 0) for bit in (maps.STONE, maps.WOOD)] == [4, 4]
    assert (land.walks[land.dry] < land.walks[0]).all()


@pytest.mark.parametrize(
    "text",
    [
        "W.@;..S;S..",
        "W @;  S;S  ;\n",
        "\ufeffW.@;\r\n..S;\r\nS..;\r\n",
        "W.@\r\n..S\r\nS..\r\n\r\n",
    ],
)
def test_a_map_is_read_as_people_save_it(text):
    Path("my maps").mkdir()
    Path("my maps/é.txt").write_bytes(text.encode())
    env = Economy(env_layout_file="é.txt", map_folder="my maps", fixed_four_skill_and_loc=False)
    assert [row.replace(" ", ".") for row in env.map] == ["W.@", "..S", "S.."]
    assert Economy(**dict(env)).map == env.map and env.env_layout_file is None


@given(st.text("SW@. ;\n\tx", max_size=40))
def test_any_map_text_is_read_or_refused(text):
    settings = {"map": maps.parsed(text), "fixed_four_skill_and_loc": False}
    try:
        land = parse(Economy, settings, "env").land
    except coterie.UserError as error:
        assert "map" in str(error)
    else:
        assert len(land.sources) == text.count("S") + text.count("W")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"map": ["S..", "..W", "..."], "world_size": [8, 8]}, r"world_size=\[3,3\]"),
        ({"map": ["S.@", "..W", "..."]}, "row 0, column 2 is blocked by water"),
        ({"map": ["S..", ".W"]}, "row 2 of the map has 2 tiles"),
        ({"n_agents": 60, "world_size": [6, 6]}, "blocked by"),
        ({"env_layout_file": "quadrant_40x40_50each.txt"}, "layout=quadrants"),
        ({"env_layout_file": "mine.txt"}, "no file mine.txt"),
        ({"tax_model": "fixed", "cutoffs": [0, 9], "rates": [0.1, 25]}, "from 0 to 1, and 25"),
        ({"tax_model": "fixed", "cutoffs": [0, 9], "rates": [0.1]}, "1 entries for 2 brackets"),
        ({"tax_model": "fixed", "cutoffs": [5, 9], "rates": [0, 1]}, "begin with 0"),
        ({"n_brackets": 10}, "does nothing without bracket_spacing"),
        ({"phase_one": 0.9, "tax_ramp": 0.5}, "more than the horizon"),
        ({"map": ["S.W"] * 3, "env_layout_file": "quadrant_40x40_50each.txt"}, "there is no"),
        ({"rates": [0.1] * 7}, "tax_model=fixed"),
        ({"scenario_name": "uniform/simple_wood_and_stone"}, "uniform/simple.* not supported"),
        ({"components": [{"WealthRedistribution": {}}]}, "WealthRedistribution is not supported"),
        ({"components": [{"Build": {"paymnet": 3}}]}, "Did you mean payment"),
        ({"components": [{"Gather": None}]}, "in that order"),
    ],
)
def test_a_bad_setting_is_named(settings, message):
    with pytest.raises(coterie.UserError, match=message):
        coterie.resolve(env={"name": "economy", **settings}, steps=1)
