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


def blocks(language):
    texts = (page.read_text("utf-8") for page in PAGES)
    return [
        block for text in texts for block in re.findall(rf"```{language}\n(.*?)```", text, re.S)
    ]


def test_the_table_of_options_is_current():
    page = runpy.run_path(ROOT / "docs/write_options.py")["page"]()
    assert (ROOT / "docs/options.md").read_text("utf-8") == page, "run `make docs`"
    assert "|  |" not in page


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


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
