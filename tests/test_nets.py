import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from coterie import Box, Discrete, MultiDiscrete
from coterie.core.devices import seed_key
from coterie.nets.distributions import Categorical, Gaussian, Squashed, squash
from coterie.nets.heads import CategoricalHead, GreedyHead, SquashedHead
from coterie.nets.layers import Network
from coterie.nets.normaliser import Normaliser, statistics

KEY = seed_key(0)


@pytest.mark.parametrize("size", [3, 12])
def test_a_forbidden_action_is_never_drawn_however_large_its_logit(size):
    head, mask = CategoricalHead(Discrete(size)), jnp.arange(size) < 2
    logits = jnp.where(mask, 0.0, 1e9)
    choice = head(logits, None, mask)
    assert set(np.unique(jax.vmap(choice.sample)(jax.random.split(KEY, 10**6)))) == {0, 1}
    assert choice.mode() == GreedyHead()(logits, None, mask).mode() == 0
    assert choice.entropy() == pytest.approx(np.log(2))

    def objective(logits):
        choice = head(logits, None, mask)
        return choice.log_prob(jnp.array(1)) + choice.entropy()

    np.testing.assert_allclose(
        jax.grad(objective)(logits), [-0.5, 0.5] + [0] * (size - 2), atol=1e-6
    )


def test_an_empty_mask_allows_everything():
    choice = CategoricalHead(Discrete(4))(jnp.zeros(4), None, jnp.zeros(4, bool))
    assert choice.entropy() == pytest.approx(np.log(4))


def test_the_parts_of_a_multi_discrete_action_add():
    choice = CategoricalHead(MultiDiscrete((2, 3)))(
        jnp.log(jnp.array([1, 3, 1, 1, 2.0])), None, None
    )
    assert choice.log_prob(jnp.array([1, 2])) == pytest.approx(np.log(0.75 * 0.5))
    assert choice.mode().tolist() == [1, 2]


def test_gaussian_density_and_entropy():
    choice = Gaussian(jnp.array([1.0]), jnp.log(jnp.array([2.0])))
    assert choice.log_prob(jnp.array([3.0])) == pytest.approx(-2.112086)
    assert choice.entropy() == pytest.approx(2.112086)


def test_the_squashed_density_integrates_to_one():
    action, log_density = squash(0.4, jnp.linspace(-6, 6, 4001), -0.3)
    assert np.trapezoid(np.exp(log_density), action) == pytest.approx(1, abs=1e-3)


def test_a_squashed_action_on_its_bound_stays_finite():
    def total(output):
        choice = SquashedHead(Box(-2, 2, (1,)))(output, None, None)
        return squash(choice.mean, *choice.noise(jnp.ones(1)))[1].sum() + choice.sample(KEY).sum()

    output = jnp.array([50.0, 1000.0])
    assert SquashedHead(Box(-2, 2, (1,)))(output, None, None).mode() == 2
    assert np.isfinite([total(output), *jax.grad(total)(output)]).all()


def test_state_dependent_noise_is_the_features_times_a_matrix():
    choice = Squashed(
        jnp.zeros(1), jnp.log(jnp.array([[0.1], [0.2]])), Box(-1, 1, (1,)), jnp.array([3.0, 2.0])
    )
    noise, log_std = choice.noise(jnp.array([[1.0], [-2.0]]))
    assert jnp.exp(log_std) == pytest.approx(0.5, abs=1e-5)
    assert noise * jnp.exp(log_std) == pytest.approx(3 * 0.1 - 2 * 0.4)


def test_weights_and_biases_start_within_one_over_root_fan_in():
    network = Network.create(100, [400], 3, key=KEY)
    for values in (network.layers[0].weight, network.layers[0].bias):
        assert 0.095 < np.abs(values).max() <= 0.1
    assert 0.048 < np.abs(network.output.weight).max() <= 0.05


def test_a_sequence_matches_single_steps_and_forgets_at_an_episode_end():
    network = Network.create(2, [4], 1, key=KEY, lstm=3)
    inputs, ended = jax.random.normal(KEY, (4, 2)), jnp.array([False, True, False, False])
    _, together = network.recall_sequence(network.blank_memory(), inputs, ended)
    for start in (0, 2):
        memory, _ = network.recall(network.blank_memory(), inputs[start])
        np.testing.assert_allclose(
            network.recall(memory, inputs[start + 1])[1], together[start + 1], atol=1e-6
        )


@given(st.integers(0, 2**31), st.sampled_from([0.0, 1000.0]))
def test_running_moments_equal_those_of_all_the_kept_data(seed, offset):
    generator = np.random.default_rng(seed)
    data, kept = offset + generator.normal(size=(3, 8, 2)), generator.random((3, 8)) < 0.7
    kept[0], kept[1, 0] = False, True
    normaliser = Normaliser.identity(2)
    for batch, keep in zip(data, kept, strict=True):
        fresh = statistics(jnp.where(keep[:, None], batch, jnp.nan), jnp.float32(keep))
        normaliser = normaliser.merged(fresh)
    np.testing.assert_allclose(normaliser.mean, data[kept].mean(0), atol=1e-3)
    np.testing.assert_allclose(normaliser.variance, data[kept].var(0), atol=2e-3)


@pytest.mark.parametrize("choices", [3, 20])
def test_keys_of_consecutive_seeds_draw_each_choice_by_its_chance(choices):
    chances = np.arange(choices) / np.arange(choices).sum()
    choice = Categorical(jnp.log(chances + 1e-9), chances > 0)
    drawn = jax.jit(jax.vmap(lambda seed: choice.sample(jax.random.key(seed))))(jnp.arange(40_000))
    np.testing.assert_allclose(np.bincount(drawn) / 40_000, chances, atol=0.01)
    assert drawn.min() == 1
