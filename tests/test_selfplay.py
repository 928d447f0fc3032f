"""Self-play from the inside, and as a user runs it."""

import json
import pickle
import shutil
from pathlib import Path

import equinox as eqx
import jax
import numpy as np
import pytest
from games import Echo
from helpers import Bench, assert_trees_close, train

import coterie
from coterie.cli.main import run_command
from coterie.core.layout import Layout

TINY = {"hidden": [], "envs": 12, "rollout_steps": 4, "epochs": 1, "minibatches": 1}
SMALL_GAME = ("method.tables=4", "method.league_size=8", "method.latest=0.5", "log.every=4096")


def test_an_opponent_stays_for_a_whole_bout_and_the_curriculum_reaches_the_game():
    """The live policy plays its round's number, so the game sees any change of player."""
    learner = TINY | {"learning_rate": 1e-9, "initial_log_std": -9, "gamma": 0}
    method = {"name": "selfplay", "latest": 0, "tables": 2, "anneal": 1, "widen": 1}
    bench, met = Bench(None, env=Echo, learner=learner, method=method | {"league_size": 64}), set()
    for number in range(40):
        view = bench.engine.fetch(bench.state)
        bias = view.learners[0].networks.policy.actor.network.output.bias
        bias[...] = number
        bench.state = bench.engine.put(bench.state, view)
        state = bench.run(1, progress=0.25)
        met |= set(np.round(state.carry.episode.state["first"][0, 0, :, 0]).tolist())
    sparse = state.scoreboard.rewards.total[0, :, 1]  # by table, then seat
    assert sparse[0, 1] == sparse[1, 0] == 0  # the learner never saw its guest change
    assert sparse[0, 0] > 0 and sparse[1, 1] > 0  # though the guest saw the learner change
    assert len(met) > 5
    assert (state.carry.episode.state["stage"] == 0.25).all()
    critic, policy = state.learners[0].networks.critic, state.learners[0].networks.policy
    assert critic.scale.mean == pytest.approx(0.75 * 1.5)  # αD, over both seats
    assert policy.encoder.normaliser.count == 40 * 12 * 4  # guests' steps are not trained on
    row, (league,) = bench.trainer.metrics(state, []), state.leagues
    assert row["bouts/seat_wins"] == [0, 1] and 0.4 < row["league/win_rate"] < 0.6
    assert 0.4 < league.score.sum() / league.bouts.sum() < 0.6
    kept = league.snapshots.actor.network.output.bias[0, :40, 0]
    np.testing.assert_allclose(kept, np.arange(40), atol=1e-4)  # snapshots are copies


@pytest.mark.learning
def test_an_ensemble_with_memory_trains_alike_on_one_device_and_two():
    settings = {
        "env": "inspection",
        "learner": TINY | {"lstm": 3, "sequence_length": 2},
        "method": {"name": "selfplay", "lineages": 2, "tables": 4, "opponents": "hard"},
    }
    one, two = (Bench(None, layout=x, **settings).run(480) for x in (Layout(), Layout(batch=2)))
    assert_trees_close(one, two, atol=1e-4)
    assert (one.leagues[0].bouts.sum(-1) > 0).all()  # each lineage has met each


@pytest.fixture(scope="module")
def duel(tmp_path_factory):
    out = tmp_path_factory.mktemp("duel") / "run"
    return train("inspection", *SMALL_GAME, "log.episodes=true", steps=20_480, out=out)


def test_a_run_rates_its_past_selves_and_reports_them(duel):
    (final,) = duel.summary["final"]
    table = final["tournament"]
    assert table["steps"][0] == table["elo"][0] == 0 and table["steps"][-1] == 20_480
    wins = np.array(table["wins"])
    np.testing.assert_array_equal(wins + wins.T + table["draws"], 24 * (1 - np.eye(len(wins))))
    page = (duel.path / "report.html").read_text()
    assert all(x in page for x in ("Cross-play", "Ratings over training", "How training bouts"))
    episodes = np.loadtxt(duel.path / "episodes.csv", delimiter=",", skiprows=1)
    smuggler, inspector = (episodes[episodes[:, 2] == member, 5] for member in (0, 1))
    assert smuggler.mean() > 0.2 and inspector.mean() < -0.2


def test_resuming_equals_an_unbroken_run(duel):
    arguments = ("inspection", *SMALL_GAME, "log.episodes=true", "horizon=20480")
    train(*arguments, "method.tournament=6", "log.report=false", steps=8192)
    resumed = train(*arguments, "log.report=false", steps=20_480)
    assert resumed.summary["weights_sha256"] == duel.summary["weights_sha256"]
    assert resumed.metrics == duel.metrics and resumed.summary["final"] == duel.summary["final"]


def test_eval_plays_each_opponent_from_both_seats(duel, capsys):
    words = ["eval", str(duel.path), "--against", "zero", str(duel.path), "bouts=1201", "--json"]
    assert run_command(words) == 0
    zero, itself = json.loads(capsys.readouterr().out)["final"][0]["against"]
    assert zero["opponent"] == "zero" and zero["wins"] + zero["losses"] + zero["draws"] == 1201
    assert zero["seats"][0]["wins"] + zero["seats"][0]["losses"] == 601
    low, high = itself["intervals"]["wins"]
    assert low < 0.5 < high and high - low < 0.06


@pytest.mark.learning
def test_an_exploiter_finds_the_best_response_and_outlives_its_victim_s_folder(duel):
    shutil.copytree(duel.path, "victim")
    method = {"name": "exploiter", "victim": "victim"}
    run = train(
        "inspection", "log.report=false", "learner.entropy_coeff=0", method=method, steps=51_200
    )
    shutil.rmtree("victim")
    (final,) = coterie.evaluate(run, bouts=4000)["final"]
    gain = duel.metrics[-1]["exploitability/newest"]
    assert final["against"][0]["opponent"] == "victim"
    assert final["win_percent"] == pytest.approx(50 + 50 * gain, abs=4)


@pytest.mark.learning
def test_an_exploiter_of_one_seat_plays_only_that_seat():
    run = train(
        "inspection", method={"name": "exploiter", "victim": "zero", "seat": 1}, steps=20_480
    )
    (against,) = coterie.evaluate(run, greedy=True)["final"][0]["against"]
    assert [seat["bouts"] for seat in against["seats"]] == [0, 32] and against["wins"] == 32
    with pytest.raises(coterie.UserError, match="only the seat that the run plays"):
        coterie.evaluate(run, against=run)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("train env=cartpole method=selfplay steps=1", "two players, but this one has 1"),
        ("train env=pettingzoo:games method=selfplay steps=1", "two players, but this one has 4"),
        ("train inspection learner=dqn", "method.name=selfplay. Try ppo"),
        ("train inspection method.anneal=0.5", "`dense` and `sparse`"),
        ("train inspection method.widen=0.5", "starts can widen"),
        ("train inspection learner.envs=37", "cannot be divided"),
        ("train inspection method=exploiter", "one policy for each seat"),
        ("train inspection env.days=4 method.yardsticks=DUEL", "has the wrong shape"),
        ("train env=sumo-ants env.frame=own learner=sac steps=1", "needs learner.name=ppo"),
        ("eval DUEL --against rnadom", "Did you mean random?"),
        ("eval DUEL --against nowhere.npz", "no such file"),
        ("eval DUEL --against bouts=3", "needs an opponent"),
        ("eval DUEL --against weights.pkl", "holds a pickle"),
        ("train inspection start_from=weights.pkl", "holds a pickle"),
        ("train inspection method.latest=1 method.lineages=2", "never meet"),
        ("eval DUEL --against objects.npz", "holds a pickle"),
        ("eval DUEL --against junk.npz", "not an .npz file"),
        ("eval DUEL --against seat0.npz", "takes 9 observations"),
        ("eval DUEL --against other.npz", "no array 'obs_mean'"),
        ("eval DUEL --against SOLO", "not trained in a game for two"),
        ("eval SOLO --against zero", "two players"),
    ],
)
def test_mistakes_are_named(words, message, duel, capsys):
    Path("weights.pkl").write_bytes(pickle.dumps(np.zeros(3)))
    Path("junk.npz").write_text("weights")
    np.savez("objects.npz", obs_mean=np.array([{}]))
    np.savez("seat0.npz", obs_mean=np.zeros(9), log_std=np.zeros(2))
    np.savez("other.npz", x=np.zeros(2))
    solo = Path(__file__).parent / "data/format-1/solo"
    words = words.replace("DUEL", str(duel.path)).replace("SOLO", str(solo))
    assert run_command(words.split()) == 2
    assert message in capsys.readouterr().err


@pytest.mark.learning
@pytest.mark.parametrize(("game", "near"), [("rock-paper-scissors", 0.03), ("inspection", 0.1)])
def test_latest_only_play_cycles_and_the_league_nears_equilibrium(game, near):
    def late(key, *overrides):
        run = train(game, "seeds=4", "log.report=false", *overrides, out=f"run{len(overrides)}")
        return np.array([[row[key] for row in rows[len(rows) // 2 :]] for rows in run.histories])

    assert late("exploitability/league")[:, -1].max() < near
    assert late("exploitability/newest", "method.latest=1").mean(1).min() > 0.5
    first_action = late("opening/newest", "method.latest=1")[..., 0]
    crossings = np.diff(first_action > first_action.mean(1, keepdims=True)).sum(1)
    assert crossings.min() >= 4


@pytest.mark.learning
def test_two_live_learners_in_an_arena_resume_exactly():
    arguments = ("two-learner", "horizon=4096", "eval.episodes=2", "method.tournament=0")
    whole = train(*arguments, steps=4096, out="whole")
    train(*arguments, steps=2048)
    assert (
        train(*arguments, steps=4096).summary["weights_sha256"] == whole.summary["weights_sha256"]
    )
    assert not eqx.tree_equal(*(jax.device_get(whole.policy(i).policy) for i in (0, 1)))
