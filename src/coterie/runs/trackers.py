"""TensorBoard and Weights & Biases, imported only when they are asked for."""

import contextlib
import importlib
import importlib.util
import sys
import uuid
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from coterie.analysis.history import Row, known_mean
from coterie.core.errors import UserError, first_line
from coterie.core.files import write_text
from coterie.runs.config import Config

Tracker = Callable[[int, dict[str, float]], None]

_MOST_CURVES_PER_METRIC = 64


def check_installed(config: Config) -> None:
    for key, module in (("tensorboard", "tensorboardX"), ("wandb", "wandb")):
        if getattr(config.log, key) and not importlib.util.find_spec(module):
            raise UserError(f"log.{key} needs the package {module}. Run: pip install {module}")


@contextlib.contextmanager
def tracking(config: Config, folder: Path, step: int) -> Iterator[Callable[[Sequence[Row]], None]]:
    """A function that takes one step's rows. `step` is the first that it will be given."""
    with contextlib.ExitStack() as stack:
        trackers = []
        if config.log.tensorboard:
            trackers.append(stack.enter_context(_tensorboard(folder, step)))
        if config.log.wandb:
            trackers.append(stack.enter_context(_wandb(config, folder)))

        def track(rows: Sequence[Row]) -> None:
            for tracker in trackers:
                tracker(rows[0]["step"], scalars(rows))

        yield track


def scalars(rows: Sequence[Row]) -> dict[str, float]:
    """Means over seeds. A list also gives a curve for each entry, such as `trust/0/2`."""
    flat = {}
    for key in rows[0].keys() - {"step", "seed", "eval/against"}:
        values = np.asarray(known_mean([row[key] for row in rows], 0))
        flat[key] = float(known_mean(values))
        if 1 < values.size <= _MOST_CURVES_PER_METRIC:
            flat |= {"/".join([key, *map(str, i)]): float(x) for i, x in np.ndenumerate(values)}
    return {key: value for key, value in sorted(flat.items()) if np.isfinite(value)}


@contextlib.contextmanager
def _tensorboard(folder: Path, step: int) -> Iterator[Tracker]:
    from tensorboardX import SummaryWriter

    # Purging hides what a killed run had logged past its last checkpoint.
    with SummaryWriter(str(folder / "tensorboard"), purge_step=step) as writer:

        def track(step: int, values: dict[str, float]) -> None:
            for key, value in values.items():
                writer.add_scalar(key, value, step)
            writer.flush()

        yield track


@contextlib.contextmanager
def _wandb(config: Config, folder: Path) -> Iterator[Tracker]:
    wandb: Any = importlib.import_module("wandb")
    assert config.log.wandb is not None
    if not (identity := folder / "wandb-id.txt").exists():
        write_text(identity, uuid.uuid4().hex[:12])
    options = {"name": folder.resolve().name} | config.log.wandb.model_dump(exclude_none=True)
    try:
        with contextlib.redirect_stdout(sys.stderr):  # standard output may be kept for --json
            run = wandb.init(
                **options,
                id=identity.read_text().strip(),
                resume="allow",
                dir=folder,
                config=config.as_dict(),
                settings=wandb.Settings(console="off", quiet=True),
            )
    except wandb.Error as error:
        raise UserError(
            f"log.wandb: W&B did not start ({first_line(error)}).\n"
            "Run `wandb login`, or set log.wandb.mode=offline."
        ) from error
    with run:
        yield lambda step, values: run.log(values, step=step, commit=True)
