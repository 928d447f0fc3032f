import struct
from pathlib import Path

import pytest
from helpers import TINY_ROOM, command_json, train
from offline import OFFLINE, require_offline
from tensorboardX.proto.event_pb2 import Event

from coterie.runs.trackers import scalars


def test_rows_become_means_over_seeds():
    rows = [
        {"step": 1, "seed": seed, "a": [seed, None], "b": None, "c": 2 * seed} for seed in (1, 3)
    ]
    assert scalars(rows) == {"a": 2, "a/0": 2, "c": 4}


def test_tensorboard_gets_the_logged_values():
    run = train("solo-room", *TINY_ROOM, "steps=100", "log.tensorboard=true")
    data, found = next(Path("run/tensorboard").iterdir()).read_bytes(), {}
    while data:
        (size,) = struct.unpack("Q", data[:8])
        event, data = Event.FromString(data[12 : 12 + size]), data[16 + size :]
        for value in event.summary.value:
            if value.tag == "eval/return":
                found[event.step] = value.simple_value
    assert found == pytest.approx(
        {row["step"]: row["eval/return"] for row in run.metrics if "eval/return" in row}
    )


def test_a_resumed_run_continues_the_same_wandb_run(tmp_path):
    require_offline()
    options = (
        "log.wandb={project: my-proj, entity: my-team, name: my-run, tags: my-tag, mode: offline}"
    )
    quiet = {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false", "HOME": str(tmp_path)}
    for steps in (100, 200):
        command_json(
            "train",
            "solo-room",
            *TINY_ROOM,
            options,
            f"steps={steps}",
            "--out",
            "run",
            prefix=OFFLINE,
            **quiet,
        )
    logs = list(Path("run/wandb").glob("offline-run-*/*.wandb"))
    assert [log.stem for log in logs] == [f"run-{Path('run/wandb-id.txt').read_text()}"] * 2
    for text in (b"my-proj", b"my-team", b"my-run", b"my-tag", b"eval/return"):
        assert text in logs[0].read_bytes()
