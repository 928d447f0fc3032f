"""Whatever a file holds, it is read or refused in a line or two, and a huge one is never built."""

import json
import random
import re
from pathlib import Path

import pytest
import yaml
from helpers import TESTS

import coterie
from coterie.core import json_text
from coterie.envs.building import build_env
from coterie.envs.locomotion.mjcf_limits import excess
from coterie.runs.setup import build_setup
from coterie.runs.sources import read_source
from coterie.scheduling.spreadsheets import read_spreadsheets
from coterie.solving import open_instance

EXAMPLES = TESTS.parent / "examples"
TASKS, ROBOTS = (EXAMPLES / "allocation" / name for name in ("tasks.csv", "robots.csv"))
PAYOFFS, BODY = EXAMPLES / "robust/contract.yaml", EXAMPLES / "diverse/crawler.xml"
PIECES = [
    *"[]{}\"',;:|&*!#-.<>/=\t\r\n\0 é\xa0\ufeff",
    *("", "null", "true", "[]", "{}", "-1", "0", "1e999", "NaN", "1,200", "9" * 400, "\\ud800"),
    *("&a", "*a", "<<", "!!set", "!!binary", "!!float", "? ", "---", "name", "x", "after"),
]


def mutated(text, rng):
    words = re.findall(r"[\w.]+|\W", text)
    for _ in range(rng.randint(1, 3)):
        start = rng.randrange(len(words))
        stop = start + rng.choice([0, 1, 1, 1, 5])
        words[start:stop] = [rng.choice(rng.choice([PIECES, words]))]
    data = "".join(words).encode(rng.choice([*["utf-8"] * 8, "utf-16", "cp1252"]), "replace")
    return data[: rng.randrange(len(data))] if rng.random() < 0.05 else data


def instance(path):
    return open_instance(path, None, None)


def tasks(path):
    return open_instance(path, ROBOTS, None)


def robots(path):
    return open_instance(TASKS, path, None)


def distances(path):
    Path("t.csv").write_text("task,duration,a\nweld,2,1\ncut,1,1\n")
    Path("r.csv").write_text("robot,speed,a\narm,2,1\n")
    return open_instance("t.csv", "r.csv", path)


def plan(path):
    Path("t.csv").write_text("task,x,y,duration,a\nweld,0,1,2,1\ncut,1,1,1,1\n")
    Path("r.csv").write_text("robot,x,y,a\narm,0,0,1\n")
    return coterie.solve("t.csv", robots="r.csv", check=path)


def config(path):
    return build_setup(read_source(path))


def payoffs(path):
    return build_env({"name": "payoffs", "file": path})[0].form


def body(path):
    return build_env({"name": "mjcf", "file": path})[0].blueprint()


SAMPLES = [
    (instance, ".json", json.dumps(read_spreadsheets(TASKS, ROBOTS, None))),
    (tasks, ".csv", TASKS.read_text()),
    (robots, ".csv", ROBOTS.read_text()),
    (distances, ".csv", ",arm,weld,cut\narm,0,7,2.5\nweld,7,0,6\ncut,2.5,6,0\n"),
    (plan, ".csv", "task,start,robots\nweld,5,arm/0\ncut,12,arm/0\n"),
    (plan, ".json", '{"makespan": 20, "routes": {"arm/0": ["weld", "cut"]}}'),
    (config, ".yaml", "preset: peers-room\nlearner: {hidden: [8, 8]}\neval:\n  every: 1e3\n"),
    (payoffs, ".yaml", PAYOFFS.read_text()),
    (payoffs, ".json", json.dumps(yaml.safe_load(PAYOFFS.read_text()))),
    (body, ".xml", BODY.read_text()),
]


@pytest.mark.parametrize(
    ("read", "suffix", "text"), SAMPLES, ids=[read.__name__ + end for read, end, _ in SAMPLES]
)
def test_a_damaged_file_is_read_or_refused_in_words(read, suffix, text):
    rng, path, refusals = random.Random(0), Path("my file é").with_suffix(suffix), []
    path.write_text(text, "utf-8-sig", newline="\r\n")
    read(path)
    for _ in range(100):
        path.write_bytes(mutated(text, rng))
        try:
            read(path)
        except coterie.UserError as error:
            refusals.append(str(error))
    assert 10 < len(refusals) < 100
    assert [message for message in refusals if message.count("\n") > 1] == []


HEADER = "name,x,y,duration,lift"
LONG = "a: &a " + "x" * 100_000


def model(inside="", assets=""):
    return (
        BODY.read_text()
        .replace("<freejoint/>", f"<freejoint/>{inside}")
        .replace("<asset>", f"<asset>{assets}")
    )


@pytest.mark.parametrize(
    ("read", "suffix", "make", "message"),
    [
        (instance, ".json", lambda: "0," * (json_text.MOST_VALUES + 1), "000 values"),
        (instance, ".json", lambda: "[]," * 1_000_001, "lists and objects"),
        (instance, ".json", lambda: '"",' * 2_000_001, "2,000,000 names"),
        (instance, ".json", lambda: json.dumps({"skills": ["a" * 1001]}), "1,000 characters"),
        (instance, ".json", lambda: json.dumps(dict.fromkeys(range(1001))), "1,001 keys"),
        (
            instance,
            ".json",
            lambda: json.dumps({"skills": [], "species": [{key: 0} for key in range(1001)]}),
            "1,000 different keys",
        ),
        (tasks, ".csv", lambda: HEADER + "\n" * 2**21, "1,048,576 lines"),
        (tasks, ".csv", lambda: HEADER + "," * json_text.MOST_VALUES, "000 cells"),
        (tasks, ".csv", lambda: HEADER + "," * 20_000, "16,384 cells"),
        (tasks, ".csv", lambda: HEADER + "".join(map(",c{}".format, range(2000))), "1,100 col"),
        (tasks, ".csv", lambda: HEADER + "\na,1,1,1,1" * 30_000, "20,000 rows"),
        (distances, ".csv", lambda: ",a,b" + "\na,1,1" * 9, "over 3 rows"),
        (payoffs, ".json", lambda: "0," * 300_000, "200,000 values"),
        (config, ".yaml", lambda: f"{LONG}\nb: [{'*a,' * 20}]", "aliases expand"),
        (config, ".yaml", lambda: f"{LONG}\nb: [{'{*a : 1},' * 20}]", "aliases expand"),
        (body, ".xml", lambda: model('<geom size="1"/>' * 60_000), "50,000 tags"),
        (body, ".xml", lambda: model('<replicate count="999">' * 3), "50,000 tags"),
        (body, ".xml", lambda: model('<flexcomp count="99 99 99"/>'), "2,000 joints"),
        (body, ".xml", lambda: model(assets='<texture width="9000" height="1"/>'), "pixels"),
        (body, ".xml", lambda: model(assets='<hfield nrow="20000" ncol="20000"/>'), "pixels"),
    ],
)
def test_an_oversized_file_is_refused_by_its_limit(read, suffix, make, message):
    path = Path("large").with_suffix(suffix)
    path.write_text(make())
    with pytest.raises(coterie.UserError, match=message):
        read(path)


def test_a_models_size_counts_included_files_but_not_comments_or_closed_copies():
    many = '<replicate count="30000"><geom size="1"/></replicate>'
    Path("part.xml").write_text(f"<mujoco>{many}</mujoco>")
    Path("fine.xml").write_text(model(f'<!-- {many} -- --><include file="part.xml"/>'))
    Path("large.xml").write_text(model(f'{many}<include file="part.xml"/>'))
    assert excess(Path("fine.xml")) is None
    assert "50,000 tags" in excess(Path("large.xml"))


def test_a_row_of_sums_is_not_taken_for_robots():
    Path("robots.csv").write_text(ROBOTS.read_text() + "Total,5,50,28,4.2,1,1\n")
    with pytest.raises(coterie.UserError, match="row 4: Total looks like a row of sums"):
        robots("robots.csv")


def test_an_invisible_difference_between_names_is_shown():
    Path("tasks.csv").write_text(TASKS.read_text().replace("d lorry", "d\xa0lorry", 1), "utf-8")
    with pytest.raises(coterie.UserError, match=re.escape(r"Did you mean Unload\xa0lorry?")):
        tasks("tasks.csv")


def test_an_open_quote_does_not_swallow_the_rows_below_it():
    text = TASKS.read_text().replace("scan\n", "scan,notes\n")
    Path("tasks.csv").write_text(text.replace("300,,,,1", '300,,,,1,"urgent'))
    with pytest.raises(coterie.UserError, match="row 6: a cell opens a quote"):
        tasks("tasks.csv")
