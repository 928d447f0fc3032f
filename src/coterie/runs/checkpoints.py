"""Everything that resuming needs, in a folder that appears whole or not at all."""

import contextlib
import dataclasses
import itertools
import json
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np

from coterie.core import trees
from coterie.core.cores import usable_cores
from coterie.core.errors import UserError
from coterie.core.files import atomically
from coterie.core.layout import Placement
from coterie.core.options import parse
from coterie.runs import bulk
from coterie.runs.best import Best
from coterie.runs.config import Config
from coterie.runs.engine import Engine, without_key_type
from coterie.runs.files import FORMAT_VERSION, ArrayFile, DamagedFile, check_format, write_arrays
from coterie.runs.position import Position

_ARRAYS, _MANIFEST = "arrays.safetensors", "manifest.json"


def platform_of(engine: Engine) -> dict[str, Any]:
    """What must stay the same for a resumed run to match an unbroken one bit for bit."""
    kind = engine.devices[0].platform
    return {
        "jax": jax.__version__,
        "device": kind,
        "cores": usable_cores(),
        "layout": engine.layout.shape,
    } | ({"hosts": engine.hosts.count} if engine.hosts.count > 1 else {})


def state_arrays(engine: Engine, state: Any) -> dict[str, np.ndarray]:
    """The state by name, whatever its devices. Only the first host keeps the bulk fields."""
    arrays = trees.named_leaves({"state": engine.fetch(state)})
    ours = itertools.chain.from_iterable(
        bulk.pieces(f"state.{name}", array, shape.shape)
        for name, array, shape, place in _fields(engine, state)
        if place.bulk
    )
    while pieces := engine.hosts.pooled(dict(itertools.islice(ours, 1))):
        arrays |= pieces if engine.hosts.first else {}
    return arrays


def save_checkpoint(
    home: Path,
    engine: Engine,
    state: Callable[[], dict[str, np.ndarray]],
    best: Best,
    position: Position,
    config: Config,
) -> None:
    """`state` gives `state_arrays`, and is called only if this step is not yet saved."""
    step = position.rounds * engine.trainer.round_steps
    path = home / f"step-{step:015d}"
    if path.exists():
        return
    arrays = state() | trees.named_leaves({"best": best})
    manifest = {
        "format": FORMAT_VERSION,
        "step": step,
        "platform": platform_of(engine),
        "position": dataclasses.asdict(position),
        "config": config.as_dict(),  # config.yaml may be edited; this is what was trained
    }
    with atomically(path) as scratch:
        scratch.mkdir()
        write_arrays(scratch / _ARRAYS, arrays, manifest)
        (scratch / _MANIFEST).write_text(json.dumps(manifest, indent=2))
    for old in _saved(home)[
        : -config.checkpoint.keep
    ]:  # renamed first, so that half of one is never taken for one
        old.rename(old.with_name(f".{old.name}.partial"))
    for leftover in home.glob(".step-*.partial"):
        shutil.rmtree(leftover)


class Checkpoint:
    def __init__(self, path: Path) -> None:
        self.path = path
        with self._explained():
            try:
                manifest = json.loads((path / _MANIFEST).read_bytes())
            except (OSError, ValueError) as error:
                raise DamagedFile(f"{path / _MANIFEST} is damaged: {error}.") from None
            check_format(manifest, path / _MANIFEST)
            self._file = ArrayFile(path / _ARRAYS)
            if manifest != self._file.details:
                raise DamagedFile(f"{path / _MANIFEST} is damaged: it does not match its arrays.")
        self.position, self.platform = Position(**manifest["position"]), manifest["platform"]
        self.config = parse(Config, manifest["config"])

    @staticmethod
    def latest(home: Path) -> "Checkpoint | None":
        saved = _saved(home)
        return Checkpoint(saved[-1]) if saved else None

    def restore(self, engine: Engine, state: Any, *, episodes: bool) -> tuple[Any, Best]:
        """Fill a new `state`. Without `episodes`, it keeps the ones that it has just begun."""

        def wanted(shape: Any, place: Placement) -> Any:
            skipped = place.bulk or (place.episodic and not episodes)
            return None if skipped else without_key_type(shape)

        with self._explained():
            light = jax.tree.map(wanted, engine.shapes, engine.placements)
            state = engine.put(state, self._file.read_like(light, "state."))
            leaves = []
            for name, array, _, place in _fields(engine, state):
                if place.bulk:
                    like = jax.ShapeDtypeStruct(array.shape, array.dtype, sharding=array.sharding)
                    array.delete()
                    array = bulk.assemble(f"state.{name}", self._file, like)
                leaves.append(array)
            blank = Best.before_any_evaluation(engine.trainer.teams(engine.shapes))
            best = self._file.read_like(blank, "best.")
        return jax.tree.unflatten(jax.tree.structure(state), leaves), best

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except DamagedFile as error:
            mend = f"delete {self.path} to resume from the checkpoint before it"
            if len(_saved(self.path.parent)) == 1:
                mend = f"keep the weights with start_from={self.path.parents[1]} and another --out"
            raise UserError(f"{error}\nRestore this checkpoint, or {mend}.") from None


def _saved(home: Path) -> list[Path]:
    return sorted(home.glob("step-" + "[0-9]" * 15))


def _fields(engine: Engine, state: Any) -> Iterator[tuple[str, Any, Any, Placement]]:
    named = trees.named_leaves(state)
    shapes, places = jax.tree.leaves(engine.shapes), jax.tree.leaves(engine.placements)
    return zip(named, named.values(), shapes, places, strict=True)
