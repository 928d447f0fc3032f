"""Instances, the checker, the bound and the search."""

import csv
import itertools
import json
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from helpers import reference_files
from hypothesis import given, settings
from instances import documents, random_document, two_robots
from PIL import Image

import coterie
from coterie import UserError
from coterie.cli.main import run_command
from coterie.scheduling.bounds import lower_bound
from coterie.scheduling.document import build_instance, read_instance
from coterie.scheduling.schedule import timed

EXAMPLE = Path(__file__).parents[1] / "examples/allocation"
TOGETHER = {"routes": {"A/0": ["near", "far"], "B/0": ["near", "far"]}}


def test_a_schedule_worked_by_hand():
    result = coterie.solve(two_robots(), check=TOGETHER)
    assert result["tasks"] == {
        "far": {"start": 15, "end": 17, "coalition": ["A/0", "B/0"]},
        "near": {"start": 6, "end": 7, "coalition": ["A/0", "B/0"]},
    }
    figures = [result[key] for key in ("makespan", "distance", "waiting", "skill_ratio")]
    assert figures == [27, 24, 2.5, 1]
    assert coterie.solve(two_robots(), iterations=50)["makespan"] == 27


def test_after_release_and_a_table_worked_by_hand():
    document = two_robots()
    document["tasks"][0] |= {"release": 30}
    document["tasks"][1] |= {"after": ["far"]}
    table = [[0, 9, 1, 2], [9, 0, 3, 4], [1, 3, 0, 5], [2, 4, 5, 0]]
    document["distances"] = {"places": ["A", "B", "far", "near"], "table": table}
    result = coterie.solve(document, iterations=50)
    assert (result["makespan"], result["tasks"]["near"]["start"]) == (51, 42)
    with pytest.raises(UserError, match="near comes after far"):
        coterie.solve(document, check=TOGETHER)


@pytest.mark.parametrize(
    ("routes", "message"),
    [
        ({"A/0": ["near", "far"], "B/0": ["far", "near"]}, "far waits for A/0, which is at near"),
        ({"A/0": ["near", "far"]}, "far needs 1 of the skill b, but its robots bring 0"),
        ({"A/0": ["near", "near"]}, "A/0 visits near more than once"),
        ({"A/1": []}, "unknown robot 'A/1'"),
        ({"A/0": ["naer"]}, "Did you mean near"),
    ],
)
def test_broken_rules_are_named(routes, message):
    with pytest.raises(UserError, match=message):
        coterie.solve(two_robots(), check={"routes": routes})


@settings(max_examples=150)
@given(documents)
def test_any_instance_gets_a_valid_schedule_that_the_bound_does_not_pass(document):
    result = coterie.solve(document, iterations=150)
    assert coterie.solve(document, check=result)["makespan"] == result["makespan"]
    assert lower_bound(build_instance(document)) <= result["makespan"]
    for task in document["tasks"]:
        start = result["tasks"][task["name"]]["start"]
        assert all(start >= result["tasks"][other]["end"] for other in task.get("after", ()))
        assert start >= task.get("release", 0)
    if "distances" not in document:
        backwards = {"routes": {robot: route[::-1] for robot, route in result["routes"].items()}}
        assert coterie.solve(document, check=backwards)["makespan"] == pytest.approx(
            result["makespan"]
        )


@pytest.mark.parametrize("seed", range(8))
def test_the_search_finds_the_optimum_of_tiny_instances(seed):
    document = random_document(seed, tasks=3, species=2, skills=2, amounts=(1,))
    instance, optimum = build_instance(document), np.inf
    robots = range(len(instance.robots))
    teams = [list(x) for size in (1, 2) for x in itertools.combinations(robots, size)]
    for order, *coalitions in itertools.product(itertools.permutations(range(3)), *[teams] * 3):
        routes = [[task for task in order if robot in coalitions[task]] for robot in robots]
        brought = [instance.abilities[instance.species_of[team]].sum(0) for team in coalitions]
        if (brought >= instance.requires).all():
            optimum = min(optimum, timed(instance, routes).makespan)
    assert lower_bound(instance) <= optimum
    assert coterie.solve(document, iterations=3000)["makespan"] == pytest.approx(optimum)


def test_iterations_repeat_and_results_scale_with_the_units():
    document = random_document(1, tasks=25, species=4)
    first = coterie.solve(document, iterations=1000, seed=3)
    for task in document["tasks"]:
        task |= {
            "duration": 60 * task["duration"],
            "location": [1e3 * x + 5e5 for x in task["location"]],
        }
    for kind in document["species"]:
        kind |= {"speed": kind["speed"] * 1e3 / 60, "depot": [1e3 * x + 5e5 for x in kind["depot"]]}
    second = coterie.solve(document, iterations=1000, seed=3)
    assert second["routes"] == first["routes"]
    assert second["makespan"] == pytest.approx(60 * first["makespan"])
    assert coterie.solve(document, iterations=1000, seed=4)["routes"] != first["routes"]


@pytest.mark.parametrize("early", [0, 1])
def test_releases_may_be_clock_times(early):
    def makespan_after(release):
        document = random_document(2, tasks=12)
        for task in document["tasks"][early:]:
            task["release"] = release
        return coterie.solve(document, iterations=3000)["makespan"] - release

    assert makespan_after(1.7e9) == pytest.approx(makespan_after(50), rel=0.01)


def test_unread_keys_are_listed_and_a_weak_species_does_not_swell_the_limits():
    document = json.loads(with_task(deadline=9, requires={"a": 5000}))
    document["species"][0] |= {"count": 3000, "skills": {"a": 6000}}
    document["species"][1] |= {"count": 10, "skills": {"a": 1, "b": 1}}
    assert build_instance(document).largest_coalitions.tolist() == [11, 2]
    assert coterie.solve(document, iterations=1)["ignored"] == ["deadline"]


def test_no_tasks_and_no_robots():
    result = coterie.solve(two_robots(tasks=[]), plot="plan.png", out="plan.csv")
    assert (result["makespan"], result["gap"], result["routes"]) == (0, 0, {"A/0": [], "B/0": []})
    assert (
        coterie.solve({"skills": [], "species": [], "tasks": []}, plot="plan.svg")["routes"] == {}
    )


def test_ctrl_c_returns_the_best_so_far():
    coterie.solve(two_robots(), iterations=1)
    threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
    result = coterie.solve(random_document(1, tasks=60), seconds=100)
    assert result["interrupted"] and len(result["tasks"]) == 60


def test_solving_leaves_jax_unimported():
    code = "import coterie, sys; coterie.solve; import coterie.scheduling.search.chains; "
    subprocess.run([sys.executable, "-c", code + "assert 'jax' not in sys.modules"], check=True)


def test_names_stay_text_in_every_output(capsys):
    document, names = two_robots(), ["=SUM(A1) é", "<b>$x^$ 日本"]
    for task, name in zip(document["tasks"], names, strict=True):
        task |= {"name": name, "duration": 20}
    Path("in.json").write_text(json.dumps(document, ensure_ascii=False), "utf-16")
    words = "solve in.json --iterations 9 --out s.json --csv s.csv --plot s.svg"
    assert run_command(words.split()) == 0
    assert names[0] in capsys.readouterr().out
    with Path("s.csv").open(encoding="utf-8-sig") as file:
        assert {row["task"] for row in csv.DictReader(file)} == {"'" + names[0], names[1]}
    assert "&lt;b&gt;$x^$ 日本" in Path("s.svg").read_text("utf-8")
    checked = [coterie.solve("in.json", check=name) for name in ("s.csv", "s.json")]
    assert checked[0]["routes"] == checked[1]["routes"] and checked[1]["claim_holds"]
    assert run_command(["render", "in.json", "seconds=1", "--schedule", "s.json"]) == 0
    assert Image.open("schedule.gif").n_frames > 5
    assert run_command(["solve", "in.json", "--out", "in.json"]) == 2


def with_task(**changes):
    document = two_robots()
    document["tasks"][0] |= changes
    return json.dumps(document)


def with_species(**changes):
    document = two_robots()
    document["species"][0] |= changes
    return json.dumps(document)


def with_table(*rows):
    return json.dumps(two_robots(distances={"places": ["A", "B", "far", "near"], "table": rows}))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (with_task(requires={"a": 1.5}), "Task far cannot be done: it needs 1.5 of the skill a"),
        (with_species(count=0), "all the robots together have 0"),
        (with_task(after="far"), "cycle: far after far"),
        (with_task(after=["nearr"]), "task far: after: unknown task 'nearr'"),
        (with_task(name="near"), "'near' is a duplicate"),
        (with_task(requires={"c": 1}), "task far: requires: unknown skill 'c'"),
        (with_task(requires={"a": 0}), "task far: requires nothing"),
        (with_task(duration=-1), "task far: duration is -1"),
        (with_task(duration=float("nan")), "task far: duration is nan"),
        (with_task(duration="2"), "should be a number"),
        (with_task(duration=10**400), "should be finite"),
        (with_task(location=[1]), "task far: location is [1]"),
        (with_task(relase=5), "Did you mean release?"),
        (with_task(release_time=5), "Did you mean release?"),
        (with_species(speed=0), "species A: speed is 0"),
        (with_species(count=1.5), "whole number"),
        (with_species(count=1e9), "the limit is 10,000"),
        (with_species(name="a/b"), "cannot hold /"),
        (with_table([0, 1, 1, 1], [2, 0, 1, 1], [1, 1, 0, 1], [1, 1, 1, 0]), "from A to B is 1"),
        (with_table([0, 1, 1, -1], [1, 0, 1, 1], [1, 1, 0, 1], [1, 1, 1, 0]), "A to near is -1"),
        ('{"skills": [],\n "skills": []}', "'skills' is a duplicate"),
        ('{"skills": [],\n ]', "at line 2, column 2"),
        ("[" * 100_000, "nested too deep"),
        ("[]", "should be an object"),
        (json.dumps(two_robots(tasks=[{}] * 20_001)), "the limit is 20,000"),
    ],
    ids=lambda value: value if len(value) < 60 else "",
)
def test_faults_in_an_instance_are_placed(text, message, capsys):
    Path("in.json").write_text(text)
    assert run_command(["solve", "in.json"]) == 2
    assert message in capsys.readouterr().err


def german(text):
    return text.replace(",", ";").replace("1.2", "1,2").replace("\n", "\r\n")


def solved_sheets(change=str, encoding="utf-8"):
    for name in ("tasks.csv", "robots.csv"):
        text = (EXAMPLE / name).read_text().replace("Load van", "Café à thé")
        Path(name).write_bytes(change(text).encode(encoding))
    result = coterie.solve("tasks.csv", robots="robots.csv", iterations=200)
    return result["makespan"], result["tasks"]["Café à thé"]["start"] >= 600, result["routes"]


@pytest.mark.parametrize(
    ("change", "encoding"),
    [
        (str, "utf-8-sig"),
        (german, "cp1252"),
        (lambda text: "sep=;\n" + german(text), "utf-8"),
        (lambda text: text.replace(",", "\t"), "utf-16"),
        (lambda text: "Monday's shift,,\n,,\n" + text.replace("\n", ",,\n,,,\n"), "utf-8"),
        (
            lambda text: text.replace("duration", " Duration (s)").replace("name,", "Name , "),
            "utf-8",
        ),
        (
            lambda text: text.replace("scan\n", "scan,notes\n").replace(",1\n", ",1,urgent\n"),
            "utf-8",
        ),
    ],
)
def test_spreadsheets_as_excel_saves_them(change, encoding):
    assert solved_sheets(change, encoding) == solved_sheets()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text.replace("600", '"1,200"'), "row 8, column release: 1,200 is ambiguous"),
        (lambda text: text.replace("240", "4:00"), "row 2, column duration: '4:00' is not"),
        (lambda text: text.replace("speed", "sped"), "Did you mean speed"),
        (
            lambda text: text.replace("tion", "tion (min)").replace("eed", "eed (m/s)"),
            "units of time",
        ),
        (lambda text: text.replace("duration", "time"), "no column duration"),
        (lambda text: text.replace("240", "240,5,0"), "row 2: it has more cells"),
    ],
)
def test_faults_in_a_spreadsheet_are_placed(change, message):
    with pytest.raises(UserError, match=message):
        solved_sheets(change)


def test_a_spreadsheet_of_distances():
    Path("t.csv").write_text("task,duration,a\nweld,2,1\n")
    Path("r.csv").write_text("robot,speed,a\narm,2,1\n")
    Path("d.csv").write_text(",arm,weld\nweld,7,0\narm,0,7\n")
    assert coterie.solve("t.csv", robots="r.csv", distances="d.csv", plot="p.pdf")["makespan"] == 9


def known_row(path):
    with path.with_name("reference.csv").open() as file:
        return next(row for row in csv.DictReader(file) if row["instance"] == path.stem)


@pytest.mark.reference
@pytest.mark.parametrize("path", reference_files("allocation/ral/*.json"))
def test_known_schedules_and_bounds(path):
    best = float(known_row(path)["best_known"])
    result = coterie.solve(path, check=path.parents[1] / "schedules" / path.name)
    assert result["makespan"] == pytest.approx(best, abs=1e-5)
    assert lower_bound(read_instance(path)) < best


@pytest.mark.reference
@pytest.mark.parametrize("path", reference_files("allocation/*/r*_0.json"))
def test_schedules_pass_the_independent_checker(path):
    checker = path.parents[3] / "tools/check_schedule.py"
    if not checker.exists():
        pytest.skip(f"there is no {checker}")
    coterie.solve(path, iterations=300, out="plan.json")
    subprocess.run([sys.executable, checker, path, "plan.json"], check=True)
