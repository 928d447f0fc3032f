"""The manual says what the code does."""

import re
import runpy
import shlex
from pathlib import Path

import pytest

import coterie
from coterie.cli.main import run_command
from coterie.core.yaml_text import parse_yaml

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
METHODS = ["peers", "selfplay", "allocation", "diverse", "robust", "economy"]
OPTIONAL = "From the original"
TEMPLATE = [
    "How it works",
    "Options",
    "What a run reports",
    "Results",
    OPTIONAL,
    "Where we depart from the original",
]


def blocks(language, pages=PAGES):
    texts = (page.read_text("utf-8") for page in pages)
    return [
        block for text in texts for block in re.findall(rf"```{language}\n(.*?)```", text, re.S)
    ]


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.S)


def anchors(page):
    """As GitHub names them. A repeated heading gets a number."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    names = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
    return {f"{name}-{n}" if n else name for name in names for n in range(names.count(name))}


def test_the_table_of_options_is_current():
    page = runpy.run_path(ROOT / "docs/write_options.py")["page"]()
    assert (ROOT / "docs/options.md").read_text("utf-8") == page, "run `make docs`"
    assert "|  |" not in page and "Undefined" not in page


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_anchors_exist(page):
    links = re.findall(r"\]\((?!http)([^)#]*)#([^)]+)\)", prose(page))
    missing = [
        f"{file}#{anchor}"
        for file, anchor in links
        if anchor not in anchors(page.parent / file if file else page)
    ]
    assert missing == []


@pytest.mark.parametrize("name", METHODS)
def test_method_pages_follow_the_template(name):
    page = ROOT / f"docs/{name}.md"
    headings = re.findall(r"^## (.*)", prose(page), re.M)
    assert headings == [each for each in TEMPLATE if each != OPTIONAL or each in headings]
    opening, _, options, *_, departures = page.read_text("utf-8").split("\n## ")
    assert "```sh" in opening
    assert "](options.md#" in options
    assert "| the original | Coterie | why |" in departures
    (picture,) = re.findall(r"!\[.+\]\((images/.+\.(?:png|gif))\)", opening)
    assert (page.parent / picture).stat().st_size < 600_000


@pytest.mark.parametrize("text", blocks("yaml"), ids=lambda text: str(len(text)))
def test_configs_are_valid(text):
    assert coterie.resolve(parse_yaml(text, "docs"))["steps"]


def test_commands_that_need_no_earlier_run_are_valid():
    Path("examples").symlink_to(ROOT / "examples")
    lines = [line for block in blocks("sh") for line in block.splitlines()]
    for line in lines:
        if line.startswith("coterie train") and not re.search("start_from|# needs|--bind", line):
            words = shlex.split(line.replace("--dry-run", ""), comments=True)[1:]
            assert run_command([*words, "--dry-run"]) == 0, line


@pytest.mark.learning
@pytest.mark.parametrize("code", blocks("python"), ids=lambda text: str(len(text)))
def test_python_examples_run(code):
    Path("example.py").write_text(code)
    runpy.run_path("example.py")
    assert bool(list(Path("runs").glob("*/report.html"))) == ("coterie.train(" in code)
