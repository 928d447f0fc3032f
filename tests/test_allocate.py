"""The decision process, its networks, and learning to allocate."""

import functools
import json
from pathlib import Path

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import Bench, assert_trees_close, reference_files, train
from hypothesis import given
from hypothesis import strategies as st
from instances import random_document, two_robots
from test_solve import known_row

import coterie
from coterie import UserError
from coterie.analysis.intervals import paired_p_value
from coterie.core import rollout, trees
from coterie.core.devices import seed_key
from coterie.core.layout import Layout
from coterie.envs.allocation import rules
from coterie.envs.allocation.env import Allocation
from coterie.envs.allocation.observation import observation
from coterie.envs.allocation.problem import as_problem
from coterie.learners.reinforce import Decision, Group, Reinforce, advantages
from coterie.methods.allocate import Allocate
from coterie.methods.dispatch import Sized
from coterie.scheduling.document import build_instance, read_instance
from coterie.scheduling.schedule import timed

KEY = seed_key(0)
SMALL = ("env.tasks=3,5", "env.skills=2", "env.species=2", "env.robots=2")
SMALL += ("learner.width=8", "learner.envs=3", "learner.group=4", "eval.episodes=8")


def asked(floor, deadlock="safe"):
    return rules.asked(floor, jnp.arange(len(floor.free)) / 100, deadlock, 6)


def test_what_the_second_robot_sees_and_may_choose():
    problem = jax.device_put(as_problem(build_instance(two_robots()), 2, 2, 2, rescale=False))

    @functools.partial(jax.jit, static_argnums=0)
    def after_the_first_choice(deadlock):
        floor = asked(rules.chosen(asked(rules.opened(problem), deadlock), jnp.int32(2)), deadlock)
        return floor.decider, floor.mask, observation(floor)

    decider, mask, seen = after_the_first_choice("safe")
    assert (decider, mask.tolist()) == (1, [False, False, True])
    assert seen["robots"][:8, 0].tolist() == [1, 0, 5, 1, 0, 0, -3, 0]
    assert seen["tasks"][:9, 2].tolist() == [0, 1, 1, 1, 1, 6, 0, -3, 0]
    assert seen["tasks"][:9, 0].tolist() == [0, 0, -1, -1, 0, 0, 0, 0, 1]
    assert after_the_first_choice("none")[1].tolist() == [False, True, True]


@functools.partial(jax.jit, static_argnums=(0, 1))
def played(deadlock, sizes, problem, key):
    """Uniformly random choices: the outcome, the decisions taken, and who chose what."""
    env = Sized(padded=sizes, decisions=200, deadlock=deadlock, max_open=2)

    def actor(floor, views, key):
        action = env.action_space.sample(key, floor.mask)
        return jnp.stack([floor.decider, action]), {"agent": action[None]}

    play, log = rollout.record_episodes(env, actor, env.opened(problem, key), key[None], 200)
    episode = trees.take(play.episode, 0)
    return env.outcome(episode.state) | {"return": episode.returns[0]}, episode.length, log[:, 0]


@pytest.mark.parametrize("deadlock", ["safe", "cap"])
@given(seed=st.integers(0, 9999))
def test_any_finished_episode_is_a_schedule_with_the_simulator_s_figures(deadlock, seed):
    instance = build_instance(random_document(seed))
    problem = as_problem(instance, 4, 10, 8, rescale=False)
    outcome, length, log = jax.device_get(played(deadlock, (4, 10, 8), problem, seed_key(seed)))
    assert length <= len(instance.robots) + instance.largest_coalitions.sum()
    if not outcome["solved"]:
        assert deadlock != "safe" and outcome["return"] < -200
        return
    routes = [
        [a - 1 for who, a in log[:length] if a and who == i] for i in range(len(instance.robots))
    ]
    schedule = timed(instance, routes)
    known = schedule.metrics() | {"makespan": schedule.makespan}
    for name in ("makespan", "mean_start", "waiting", "distance"):
        assert outcome[name] == pytest.approx(known[name], abs=1e-3)
    assert outcome["return"] == pytest.approx(
        -known["makespan"] - 10 * outcome["skill_ratio"], abs=1e-3
    )


@functools.partial(jax.jit, static_argnums=(1, 2))
def by_rule(problem, rule, deadlock):
    def decide(floor):
        travel = jnp.hypot(*(problem.places - floor.position[:, floor.decider, None]))
        order = travel if rule == "nearest" else -jnp.arange(len(travel))
        action = jnp.argmin(jnp.append(1e8, jnp.where(floor.mask[1:], order, 1e9)))
        return asked(rules.chosen(floor, jnp.int32(action)), deadlock)

    return jax.lax.while_loop(lambda x: ~x.over, decide, asked(rules.opened(problem), deadlock))


@pytest.mark.reference
@pytest.mark.parametrize("path", reference_files("allocation/ral/*.json"))
def test_fixed_rules_give_the_recorded_makespans(path):
    problem, known = as_problem(read_instance(path), 5, 20, 15, rescale=False), known_row(path)
    for column, *how in (
        ("last_task", "last", "safe"),
        ("nearest_safe", "nearest", "safe"),
        ("nearest_cap", "nearest", "cap"),
    ):
        with jax.enable_x64(True):
            floor = jax.device_get(by_rule(problem, *how))
        assert (f"{floor.makespan:.6f}" if floor.retired.all() else "unsolved") == known[column]


def test_the_families_and_the_curriculum():
    env = Allocation(families=("MA-AT", "SA-AT", "SA-BT"))
    draw = jax.jit(jax.vmap(lambda stage, key: env.drawn(stage, key).problem, (None, 0)))
    first, middle, last = (
        jax.device_get(draw(x, jax.random.split(KEY, 600))) for x in (0.0, 0.55, 1.0)
    )
    tasks = [problem.requires.any(1).sum(1) for problem in (first, middle, last)]
    assert [(x.min(), x.max()) for x in tasks] == [(15, 15), (15, 34), (15, 50)]
    assert set((last.paces > 0).sum(1).tolist()) == {9, 12, 15, 16, 20, 25}
    assert (last.skills.sum(2) >= last.requires.max(2)).all()
    single, binary = last.skills.sum(1).max(1) == 1, last.requires.max((1, 2)) == 1
    assert np.mean([~single, single & ~binary, single & binary], 1) == pytest.approx(
        1 / 3, abs=0.06
    )
    assert last.durations.mean() == pytest.approx(2.5, abs=0.05)


def test_the_paper_s_network_has_its_number_of_parameters():
    learner, role = Reinforce(network="paper", width=128, heads=8), Allocation().roles["agent"]
    leaves = jax.tree.leaves(jax.eval_shape(lambda: learner.networks(role, KEY)))
    assert sum(leaf.size for leaf in leaves) == 2_188_416


@pytest.mark.parametrize("network", ["swift", pytest.param("paper", marks=pytest.mark.learning)])
def test_padding_changes_nothing_and_permuting_tasks_permutes_the_policy(network):
    learner, document = Reinforce(network=network, width=8, heads=2), random_document(3, tasks=5)
    scorer = jax.jit(
        lambda: learner.networks(Allocation(skills=3).roles["agent"], KEY)
    )().policy.actor

    @jax.jit
    def chances(problem):
        first = asked(rules.opened(problem))
        floor = asked(rules.chosen(first, 1 + jnp.argmax(problem.durations)))
        digest = scorer.digest(observation(floor), floor.mask)
        steps = trees.repeat(Decision(digest, floor.mask, jnp.argmax(floor.mask)), 8, 2)
        steps = jax.tree.map(lambda x: x.at[3:].set(jnp.zeros_like(x[0])), steps)  # as recorded
        group = Group(observation(first), steps, jnp.array([1, 3]), jnp.array([0.0, 1.0]))
        choice = scorer.choice(scorer.encode(group.first), digest, floor.mask)
        return jnp.exp(choice._log_probs()), floor.mask, learner.gradient(scorer, group)[0]

    document["tasks"][2]["duration"] = 4
    instance = build_instance(document)
    plain, mask, _ = chances(as_problem(instance, 3, 5, len(instance.robots)))
    padded, _, gradient = chances(as_problem(instance, 3, 9, 11))
    document["tasks"].reverse()
    backwards, *_ = chances(as_problem(build_instance(document), 3, 9, 11))
    np.testing.assert_allclose(padded[:6], plain, atol=3e-6)
    np.testing.assert_allclose(backwards[1:6], plain[:0:-1], atol=3e-6)
    assert (plain[~mask] == 0).all() and np.ptp(plain[mask]) > 1e-4
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(gradient))


def test_advantages_and_the_gate():
    assert advantages(jnp.array([-30.0, -20, -25]), normalise=False).tolist() == [-5, 5, 0]
    assert paired_p_value(np.array([1.0, 2, 3, 4])) == pytest.approx(0.030466, abs=1e-6)
    held, promotes = np.zeros(4), Allocate().promotes
    verdicts = [promotes(x, held) for x in ([1, 2, 3, 4], [-1, -2, -3, -4], [9, 0, 0, -1], held)]
    assert verdicts == [True, False, False, False]


@pytest.fixture(scope="module")
def small_run(tmp_path_factory):
    """On one instance, so that only the policy moves the makespan."""
    folder = tmp_path_factory.mktemp("allocate")
    (folder / "one.json").write_text(json.dumps(random_document(4, amounts=(1.0,))))
    changes = (f"env.instances={folder}", "learner.learning_rate=0.01", "log.episodes=true")
    return train("allocate", *SMALL, *changes, steps=21_600, out=folder / "run")


def test_a_run_learns_counts_decisions_and_gates_its_best(small_run):
    rows = small_run.metrics
    episodes = np.diff([0, *(row["episodes"] for row in rows)])
    decisions = episodes @ [row["train/length"] for row in rows]
    assert len(small_run.folder.episodes.read_text().splitlines()) == 1 + episodes.sum()
    assert 0 <= decisions - 21_600 < 12 * 40
    assert rows[-1]["train/makespan"] < 0.9 * np.mean([row["train/makespan"] for row in rows[:3]])
    promoted = [row["eval/promoted"] for row in rows if "eval/promoted" in row]
    assert promoted[0] and not all(promoted)
    assert "Makespan" in (small_run.path / "report.html").read_text()


def test_a_policy_solves_other_sizes_and_refuses_what_it_cannot_honour(small_run):
    document = random_document(5, tasks=14, skills=7)
    sampled = coterie.solve(document, policy=small_run, samples=8)
    assert (sampled["method"], sampled["samples"]) == ("policy", 8)
    with pytest.raises(UserError, match="cannot honour `after`, `release`, `distances`"):
        coterie.solve(random_document(5, extended=True), method="policy")


@pytest.mark.parametrize(
    ("ability", "need", "robots"), [(1 / 3, 1, 3), (0.33333333, 1, 4), (12.345678, 12.345678, 1)]
)
def test_the_pretrained_policy_takes_just_enough_robots(ability, need, robots):
    document = two_robots()
    document["species"][0] |= {"count": 5, "skills": {"a": ability}}
    document["tasks"][0]["requires"]["a"], document["tasks"][1]["requires"]["a"] = need, 1.1 * need
    assert len(coterie.solve(document, method="policy")["tasks"]["far"]["coalition"]) == robots + 1


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("env.species=40", "only 31 distinct species"),
        ("env.tasks=9,3", "the least first"),
        ("env.max_requirement=4", "more than the fewest robots"),
        ("env.instances=nowhere", "must be a folder"),
        ("learner=ppo", "Try reinforce"),
        ("env=room", "needs env.name=allocation"),
    ],
)
def test_impossible_settings_are_refused(override, message):
    with pytest.raises(UserError, match=message):
        coterie.resolve("allocate", override)


@pytest.mark.learning
def test_own_instances_resume_exactly_and_play_at_other_sizes():
    Path("mine").mkdir()
    for seed in range(3):
        Path(f"mine/{seed}.json").write_text(json.dumps(random_document(seed, tasks=4 + seed)))
    arguments = ("allocate", *SMALL, "env.instances=mine", "horizon=4000", "log.episodes=true")
    whole = train(*arguments, steps=4000, out="whole")
    train(*arguments, steps=1500)
    resumed = train(*arguments, steps=4000)
    assert resumed.summary["weights_sha256"] == whole.summary["weights_sha256"]
    assert resumed.metrics == whole.metrics
    best = (coterie.load(f"{name}@best").weights[0] for name in ("whole", "run"))
    assert eqx.tree_equal(*map(jax.tree.leaves, best))
    other = ("env.instances=null", "env.tasks=30")
    assert coterie.evaluate(whole, *other)["final"][0]["solved"] == 1
    assert coterie.render(whole, *other, out="floor.gif")["steps"] > 30


@pytest.mark.learning
@pytest.mark.parametrize("preset", ["allocate", "allocate-paper"])
def test_one_device_and_two_make_the_same_updates(preset):
    one, two = (
        Bench(preset, *SMALL, "learner.learning_rate=1e-4", layout=layout).run(300)
        for layout in (Layout(), Layout(batch=2))
    )
    assert one.updates > 1
    assert_trees_close(one, two, atol=1e-3)
