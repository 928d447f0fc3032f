"""Each page's shell commands run, in order, at a small budget.

A line is left out only if `ELSEWHERE` matches it. A page may read `runs/PRESET` without showing
how it is trained, and then that preset is trained first.
"""

import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest
from test_docs import PAGES, ROOT, blocks

from coterie.cli.main import run_command
from coterie.runs.grids import SWEEP, read_axes
from coterie.runs.sources import overlaid, presets, read_overrides, read_source

ELSEWHERE = {
    "the network, to install packages": r"^(make|pip) ",
    "a launcher": r"^(mpirun|srun) ",
    "a cluster": r" --(ray|hosts) ",
    "a GPU": r" gpu-|device=gpu|^coterie bench$",  # the manual's bare bench follows a CUDA install
    "other people's files": r"^coterie (train|sweep) (?!examples/)\S+\.yaml",
}

BUDGET = "steps=16 seeds=1 devices=1 eval.episodes=2 eval.every=1e6 log.every=1e6 log.report=false"
OFF_POLICY = "learner.envs=1 learner.learning_starts=8 learner.batch_size=4 learner.replay_size=64"
LEARNERS = {
    "ppo": "learner.envs=4 learner.rollout_steps=4 learner.epochs=1 learner.minibatches=1",
    "dqn": OFF_POLICY,
    "sac": OFF_POLICY,
    "td3": OFF_POLICY,
    "reinforce": "learner.envs=1 learner.group=2 learner.width=8",
}
METHODS = {
    "selfplay": "method.tournament=0 method.league_size=2 method.tables=4",
    "diverse": "method.skills=2 method.cells=4 method.cell_samples=64",
    "robust": "method.main_iterations=1 method.deviator_iterations=1 method.gain_episodes=2",
}
OWN_LENGTH = ("allocation", "contract", "economy")  # `stress` needs the pretrained economy's


def commands(page):
    text = "".join(blocks("sh", [page])).replace("\\\n", " ")
    lines = (shlex.split(line, comments=True) for line in text.splitlines())
    return [
        words
        for words in lines
        if words and not any(re.search(rule, " ".join(words)) for rule in ELSEWHERE.values())
    ]


def settings_of(words):
    source = None if "=" in words[0] else words[0]
    return overlaid(read_source(source), read_overrides(word for word in words if "=" in word))


def small_training(settings):
    env, method = settings["env"]["name"], settings.get("method", {}).get("name")
    learner = settings.get("learner", {}).get("name", "ppo")
    small = f"{BUDGET} {LEARNERS[learner]} {METHODS.get(method, '')}".split()
    if learner != "reinforce" and "pretrained:" not in str(settings.get("start_from")):
        small.append("learner.hidden=[]" if learner == "ppo" else "learner.hidden=8")
    if env not in OWN_LENGTH and not env.startswith("pettingzoo:"):
        small.append("env.time_limit=8")
    return small


def last_levels(words):
    axes = read_axes(word for word in words if "=" in word)
    return [f"{key}={x[SWEEP][-1]}" for key, x in axes.items() if isinstance(x, dict)]


def shrinking(verb, words):
    """What to append. The last of a repeated key wins."""
    text = " ".join(words)
    if "--dry-run" in words:
        return []
    if verb == "train":
        return [*small_training(settings_of(words)), "minutes=null"]
    if verb == "sweep":
        return [*last_levels(words), *small_training(settings_of(words[:1]))]
    if verb == "stress":
        levels = last_levels(words) or ["env.perturb=0.5"]
        return [*levels, *BUDGET.split(), *LEARNERS["ppo"].split()]
    if verb == "eval" and "adapt=" in text:
        one_test = ["adapt=gravity"] if "adapt=all" in words else []
        level = [] if "levels=" in text else ["levels=1"]
        return [*one_test, *level, "episodes=2", "env.time_limit=8"]
    if verb == "eval":
        return ["bouts=2" if "--against" in words else "episodes=2", "env.time_limit=8"]
    return {"audit": ["steps=16", "episodes=2"], "render": ["seconds=0.1"]}.get(verb, [])


def stand_in(preset):
    """Only its policies are read, so it need not compile deviators."""
    is_robust = read_source(preset).get("method", {}).get("name") == "robust"
    return [preset, "method.regret=none"] if is_robust else [preset]


@pytest.fixture(scope="module")
def made():
    """The run folders of each command that has passed, since pages repeat each other's."""
    return {}


def run(words, made):
    for word in words[2:]:
        named = re.fullmatch(r"runs/([\w-]+)(@\w+)?", word)
        is_read = named and f"--out {word}" not in " ".join(words)
        if is_read and named[1] in presets() and not Path("runs", named[1]).exists():
            run(["coterie", "train", *stand_in(named[1])], made)
    if tuple(words) in made and "--out" not in words:
        for folder in made[tuple(words)]:
            shutil.copytree(folder, Path("runs", folder.name), dirs_exist_ok=True)
        return
    program, verb, *rest = words
    assert program == "coterie", f"{shlex.join(words)} is neither run nor excused by ELSEWHERE"
    arguments = [verb, *rest, *shrinking(verb, rest)]
    before = set(Path.cwd().glob("runs/*"))
    assert run_command(arguments) == 0, shlex.join(arguments)
    made[tuple(words)] = set(Path.cwd().glob("runs/*")) - before


@pytest.mark.parametrize("page", [x for x in PAGES if commands(x)], ids=lambda page: page.name)
def test_the_commands_of_a_page_run(page, made, monkeypatch):
    shutil.copytree(ROOT / "examples", "examples")
    for words in commands(page):
        if words[0] == "cd":
            monkeypatch.chdir(words[1])
            monkeypatch.setattr(sys, "path", [*sys.path, str(Path.cwd())])  # as `main` does
        else:
            run(words, made)
