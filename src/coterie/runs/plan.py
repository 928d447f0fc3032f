"""Everything that is decided and checked before a run writes anything."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from coterie.core import trees
from coterie.core.bouts import Side
from coterie.core.devices import find_devices, start_jax
from coterie.core.errors import UserError
from coterie.core.options import described
from coterie.methods.team import Team
from coterie.runs.checkpoints import Checkpoint
from coterie.runs.engine import Engine
from coterie.runs.folder import RunFolder
from coterie.runs.guests import Guests
from coterie.runs.hosts import ALONE, Hosts
from coterie.runs.saved import Run
from coterie.runs.setup import Setup, build_setup, first_difference, with_cadence
from coterie.runs.sources import Settings
from coterie.runs.trackers import check_installed
from coterie.runs.warm_start import borrowed_weights

_USUAL_EPISODE_STEPS = 200


@dataclass(frozen=True)
class Plan:
    setup: Setup
    engine: Engine
    devices: list[Any]  # this host's
    checkpoint: Checkpoint | None
    borrowed: dict[int, Team]  # by `start_from`, for a run that has yet to begin
    guests: Guests
    rivals: dict[str, Side]  # whom evaluations play


def make_plan(settings: Settings, folder: RunFolder | None, hosts: Hosts = ALONE) -> Plan:
    """For the run that `folder` holds, or will hold. Without one, for a new run."""
    start_jax()
    checkpoint = _checkpoint_in(folder) if folder else None
    stored = checkpoint.config if checkpoint else None
    donor = described(settings.get("start_from"))
    setup = build_setup(settings, stored or (Run(donor).config if isinstance(donor, str) else None))
    config, env = setup.config, setup.env
    check_installed(config)
    for other in () if checkpoint else config.log.beside:
        Run(other)  # now, and not once training is over
    devices = find_devices(config.device, on_host=env.on_host)[: config.devices]
    guests = Guests(env, folder, begun=checkpoint is not None)
    env = setup.method.prepared(env, guests)
    trainer = setup.method.trainer(env, setup.learner, guests)
    rivals = {name: guests.side(name) for name in setup.method.rivals()}
    engine = Engine(
        trainer, config.seed_numbers, devices, keep_endings=config.log.episodes, hosts=hosts
    )
    steps_per_unit = {
        "steps": 1.0,
        "episodes": env.time_limit or _USUAL_EPISODE_STEPS,
        "minutes": 60 * trainer.round_steps / engine.round_seconds,
    }
    config = with_cadence(config, stored, steps_per_unit[config.unit], trainer.round_steps)
    setup = trees.replace(setup, config=config, env=env)
    if folder and checkpoint:
        _check_continues(setup, checkpoint, trainer.round_steps, folder.path)
    engine.check_memory()
    start_from = None if checkpoint else config.start_from
    borrowed = borrowed_weights(start_from or {}, trainer.teams(engine.shapes))
    return Plan(setup, engine, devices, checkpoint, borrowed, guests, rivals)


def _checkpoint_in(folder: RunFolder) -> Checkpoint | None:
    """None only where starting afresh loses nothing."""
    folder.check_ours()
    checkpoint = Checkpoint.latest(folder.checkpoints)
    if not checkpoint and (folder.summary.exists() or folder.policy_file("final").exists()):
        raise UserError(
            f"{folder.path} holds a trained run, but no checkpoint to resume from.\n"
            f"Choose another --out; start_from={folder.path} keeps the weights."
        )
    return checkpoint


def _check_continues(setup: Setup, checkpoint: Checkpoint, round_steps: int, path: Path) -> None:
    if difference := first_difference(setup, checkpoint.config):
        raise UserError(
            f"{path} holds a run with a different config: {difference}.\n"
            "Choose another --out, or repeat its config to resume it."
        )
    taken = checkpoint.position.rounds * round_steps
    if setup.config.steps and taken - round_steps >= setup.config.steps:
        raise UserError(
            f"steps={setup.config.steps}: {path} has already taken {taken:,} steps. "
            "Give a larger budget, or another --out."
        )
