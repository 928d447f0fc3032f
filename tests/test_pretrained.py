"""The policies that come with Coterie."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import coterie
from coterie.runs.saved import pretrained

LARGEST = {"sumo-ants": 2e6, "run-to-goal-ants": 2e6, "allocate": 5e6, "diverse-halfcheetah": 3e6}
LARGEST |= {f"economy{x}": 1.2e6 for x in ("", "-free-market", "-us-federal", "-saez")}


@pytest.mark.parametrize("name", LARGEST)
def test_each_is_small_and_names_the_command_that_made_it(name):
    run = coterie.load(f"pretrained:{name}")
    assert pretrained().keys() == {f"pretrained:{name}" for name in LARGEST}
    assert sum(path.stat().st_size for path in run.path.rglob("*")) < LARGEST[name]
    assert run.folder.config.read_text().splitlines()[1].startswith(f"# coterie train {name}")


def test_the_sumo_ants_beat_a_random_one():
    (final,) = coterie.evaluate("pretrained:sumo-ants", against="random", bouts=24)["final"]
    assert final["against"][0]["wins"] > 14
    assert coterie.load("pretrained:sumo-ants").policy()(np.ones(137)).shape == (8,)


@pytest.mark.learning
def test_a_bout_is_drawn_into_the_working_folder():
    result = coterie.render("pretrained:run-to-goal-ants", against="zero")
    assert result["winner"] == 0 and Path(result["video"]) == Path("episode.gif")
    assert Image.open("episode.gif").n_frames > 10
