"""Everything that is decided and checked before a run writes anything."""

from dataclasses import dataclass
from typing import Any

from coterie.core import trees
from coterie.core.devices import find_devices, start_jax
from coterie.core.errors import UserError
from coterie.envs.check import check_shapes
from coterie.methods.team import Team
from coterie.runs.engine import Engine
from coterie.runs.folder import RunFolder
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
    devices: list[Any]
    borrowed: dict[int, Team]  # by `start_from`, for a run that has yet to begin


def make_plan(settings: Settings, folder: RunFolder | None) -> Plan:
    """For the run that `folder` holds or will hold; without one, for a new run."""
    start_jax()
    setup = build_setup(settings)
    config, env = setup.config, setup.env
    check_installed(config)
    devices = find_devices(config.device, on_host=env.on_host)[: config.devices]
    check_shapes(env)
    trainer = setup.method.trainer(env, setup.learner, lambda run, member: Run(run).member(member))
    engine = Engine(trainer, config.seed_numbers, devices, keep_endings=config.log.episodes)

    steps_per_unit = {
        "steps": 1.0,
        "episodes": env.time_limit or _USUAL_EPISODE_STEPS,
        "minutes": 60 * trainer.round_steps / engine.round_seconds,
    }
    stored = folder.stored_config() if folder else None
    config = with_cadence(config, stored, steps_per_unit[config.unit], trainer.round_steps)
    setup = trees.replace(setup, config=config)
    if folder and stored and (difference := first_difference(setup, stored)):
        raise UserError(
            f"{folder.path} holds a run with a different config: {difference}.\n"
            "Choose another --out, or repeat its config to resume it."
        )
    engine.check_memory()
    begun = folder is not None and any(folder.checkpoints.glob("step-*"))
    borrows = config.start_from and not begun
    borrowed = (
        borrowed_weights(config.start_from or {}, trainer.teams(engine.shapes)) if borrows else {}
    )
    return Plan(setup, engine, devices, borrowed)
