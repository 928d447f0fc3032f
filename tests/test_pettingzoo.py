"""PettingZoo's environments as ours, and ours as PettingZoo's and Gymnasium's."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from games import Nim, Shoal
from gymnasium.utils.env_checker import check_env
from helpers import Bench, random_rollout, train
from pettingzoo.test import api_test, parallel_api_test, parallel_seed_test
from worlds import Workshop

import coterie
from coterie import Box, Composite, Discrete
from coterie.core.devices import seed_key
from coterie.envs.building import build_env
from coterie.nets.convolution import Image, images_in, spans_unit_range
from coterie.nets.layers import Stem
from coterie.runs.setup import build_setup, first_difference

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # the checkers' advice on style


def test_agents_that_die_keep_their_last_step_and_a_cut_off_one_bootstraps():
    env, _ = build_env({"name": "pettingzoo:games"})
    assert {name: role.agents for name, role in env.roles.items()} == {"fish": 3, "shark": 1}
    steps = jax.tree.map(lambda x: x[0], random_rollout(env, 5)[0])
    fish, shark = steps.roles["fish"], steps.roles["shark"]
    assert fish.view.active.sum(1).tolist() == [3, 2, 1, 0, 3]
    assert fish.terminated.sum(1).tolist() == [1, 2, 3, 3, 1]
    np.testing.assert_array_equal(fish.reward, fish.view.active & (fish.action == [0, 1, 0]))
    assert shark.ended[:, 0].tolist() == [0, 0, 0, 1, 0] and not shark.terminated.any()
    assert shark.next_view.active.all()
    assert shark.next_view.observation[:, 0, 0, 0, 0].tolist() == [1, 2, 3, 4, 1]


@pytest.mark.learning
def test_solo_trains_any_number_with_convolutions_for_those_that_see_images():
    learner = {"envs": 4, "rollout_steps": 8, "hidden": [8], "learning_rate": 0.03}
    state = Bench(None, env=Shoal, learner=learner).run(1000)
    policies = {name: each.networks.policy for name, each in state.learners.items()}
    assert policies["shark"].actor.network.stem and not policies["fish"].actor.network.stem
    assert state.carry.record.returns.mean(0)[:3].sum() > 0.8 * 6


def test_selfplay_solves_a_turn_based_game_with_masks_and_the_user_can_say_who_won():
    learner = {"envs": 8, "rollout_steps": 16, "hidden": [], "learning_rate": 0.03}
    method = {"name": "selfplay", "tables": 4, "tournament": 0}
    run = train(env=Nim, learner=learner, method=method, steps=4096, log={"report": False})
    assert [run.policy()(sticks, [1, 1, 1]) + 1 for sticks in (6, 3, 2)] == [2, 3, 2]
    assert run.policy()({"observation": 3, "action_mask": [1, 1, 0]}) != 2

    def first_seat(**settings):
        result = coterie.evaluate(run, against="random", bouts=20, greedy=True, **settings)
        seat = result["final"][0]["against"][0]["seats"][0]
        return seat["wins"], seat["losses"]

    assert first_seat() == (10, 0)
    assert first_seat(env={"winner_info": "crowned"}) == (0, 10)


@pytest.mark.parametrize(
    "name", ["connect_four_v3", "classic/connect_four-v3", "pettingzoo.classic.connect_four_v3"]
)
def test_names_of_a_real_game(name):
    config = coterie.resolve(env=f"pettingzoo:{name}", method="selfplay", steps=1)
    assert config["learner"]["conv"] == [16, 32]


def test_a_misspelt_game_gets_a_suggestion():
    with pytest.raises(coterie.UserError, match="Did you mean connect_four_v3"):
        coterie.resolve(env="pettingzoo:conect_four_v3", steps=1)


@pytest.mark.parametrize(
    ("space", "as_it_is"),
    [
        (Box(0, 255, (64, 64, 3), "uint8"), True),
        (Box(0, 1, (6, 7, 2)), True),
        (Box(0, 1, (4, 4), "uint8"), False),
        (Box(0, 255, (7, 7, 3), "uint8"), False),
        (Box(shape=(6, 7, 2)), False),
    ],
)
def test_only_images_that_fill_0_to_1_go_without_a_normaliser(space, as_it_is):
    assert spans_unit_range(space) == as_it_is


def test_a_run_on_images_without_convolutions_continues_without_them():
    settings = {"env": {"name": Shoal}, "steps": 1}
    flat = build_setup(settings | {"learner": {"conv": []}}).config
    older = flat.model_copy(
        update={"learner": {k: v for k, v in flat.learner.items() if k != "conv"}}
    )
    for earlier in (flat, older):
        assert first_difference(build_setup(settings, earlier), earlier) is None


def test_images_are_found_in_any_layout():
    parts = [Discrete(5), Box(shape=(4, 9, 9)), Box(shape=(7, 7)), Box(0, 255, (6, 7), "uint8")]
    assert images_in(Composite(parts)) == (Image(5, 9, 9, 4, True), Image(378, 6, 7, 1))


@pytest.mark.parametrize(("side", "stride", "window"), [(6, 1, 3), (14, 2, 4), (48, 4, 8)])
def test_the_stem_is_a_convolution(side, stride, window):
    stem = Stem.create([Image(1, side, side + stride, 2)], [3], seed_key(0))
    x = np.random.default_rng(0).normal(size=2 + side * (side + stride) * 2).astype(np.float32)
    weight, blocks = np.array(stem.filters[0][0].weight), window // stride
    kernel = weight.reshape(blocks, blocks, stride, stride, 2, 3).swapaxes(1, 2)
    known = jax.lax.conv_general_dilated(
        x[1:-1].reshape(1, side, -1, 2),
        kernel.reshape(window, window, 2, 3),
        (stride, stride),
        "VALID" if stride > 1 else "SAME",
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
    )
    expected = np.r_[x[0], np.maximum(known, 0).ravel(), x[-1]]
    np.testing.assert_allclose(jax.jit(Stem.__call__)(stem, x), expected, atol=1e-4)


ARENAS = [name for name in coterie.envs.ENVS.paths if "arenas" in coterie.envs.ENVS.paths[name]]
SINGLES = [
    "hallway",
    "cartpole",
    "pendulum",
    "hopper",
    "walker2d",
    "halfcheetah",
    "ant",
    "humanoid",
]


def slow(*values):
    return [pytest.param(value, marks=pytest.mark.learning) for value in values]


@pytest.mark.parametrize("env", ["inspection", Workshop, *slow(*ARENAS, "rock-paper-scissors")])
def test_ours_pass_pettingzoo_s_tests(env):
    parallel_api_test(coterie.to_pettingzoo(env), num_cycles=50)
    api_test(coterie.to_pettingzoo(env, parallel=False), num_cycles=50)
    parallel_seed_test(lambda: coterie.to_pettingzoo(env), num_cycles=20)


@pytest.mark.parametrize("env", ["room", "sumo-ants", Nim, *slow(*SINGLES, *ARENAS[1:])])
def test_ours_pass_gymnasium_s_tests(env):
    against = "random" if env in (*ARENAS, Nim) else None
    made = coterie.to_gymnasium(env, against=against)
    if env is not Nim:  # the checker ignores masks
        check_env(made, skip_render_check=True)
    _, info = made.reset(seed=1)
    for _ in range(1000):
        *_, terminated, truncated, info = made.step(
            made.action_space.sample(info.get("action_mask"))
        )
        if terminated or truncated:
            return
    pytest.fail("the episode never ended")


def test_a_reward_that_is_not_finite_never_leaves_even_on_an_agents_last_step():
    class Poisoned(Workshop):
        def transition(self, time, actions, key):
            time, step = super().transition(time, actions, key)
            paid = jnp.where(self.alive(time), step.reward["worker"], jnp.nan)
            return time, coterie.Step(step.reward | {"worker": paid}, step.terminated)

    game = coterie.to_pettingzoo(Poisoned())
    game.reset(seed=0)
    for _ in range(2):
        _, rewards, _, cut, _ = game.step({x: game.action_space(x).sample() for x in game.agents})
    assert set(rewards.values()) == {0} and all(cut.values())
