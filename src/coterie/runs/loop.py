"""The one training loop: compiled chunks, with logging, checkpoints and Ctrl-C between them."""

import json
import math
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from coterie.analysis.history import Row
from coterie.core import trees
from coterie.core.errors import UserError
from coterie.core.files import write_text
from coterie.core.yaml_text import dump_yaml
from coterie.methods.team import Team
from coterie.runs.checkpoints import Checkpoint, platform_of, save_checkpoint
from coterie.runs.folder import RunFolder
from coterie.runs.interrupts import Interrupted, held_signals
from coterie.runs.orders import LiveState
from coterie.runs.plan import Plan
from coterie.runs.policy_files import save_teams, weights_sha256
from coterie.runs.position import Calendar, Position
from coterie.runs.progress import Reporter
from coterie.runs.recorder import Recorder
from coterie.runs.trackers import tracking

Callback = Callable[[Row], Any]

_CHUNK_SECONDS = 0.5
_LONG_ROUND_SECONDS = 5.0  # by the rough estimate of its cost
_MOST_SAVING_SHARE = 0.05


class Training:
    """One start of a run, in a folder whose lock is held. Only the first host has one."""

    def __init__(
        self,
        plan: Plan,
        folder: RunFolder,
        bar: Reporter,
        callback: Callback | None,
        started: float,
    ) -> None:
        """Compiles and loads. Nothing is written until `run`."""
        self.config, self.folder, self.engine = plan.setup.config, folder, plan.engine
        self.trainer, self.bar, self.callback = plan.engine.trainer, bar, callback
        self.calendar = Calendar(self.config, self.trainer.round_steps)
        checkpoint, self._guests, self.method = plan.checkpoint, plan.guests, plan.setup.method
        self.position = checkpoint.position if checkpoint else Position()
        self.recorder = Recorder(plan, folder, bar.note)
        self._clock_zero = started - self.position.seconds
        for caution in self.trainer.cautions:
            bar.note(caution)
        self._compile()
        self.live = LiveState(plan)
        self.recorder.best = self.live.first_best
        if checkpoint:
            self._note_resuming(checkpoint, plan)
        self._view: Any = None

    @property
    def view(self) -> Any:
        """The state on the host. Copying it is slow, so that waits until something reads it."""
        if self._view is None:
            self._view = self.live.fetch()
            self._check_finite()
        return self._view

    @property
    def step(self) -> int:
        return self.position.rounds * self.trainer.round_steps

    @property
    def teams(self) -> tuple[Team, ...]:
        return self.trainer.teams(self.view)

    @property
    def work(self) -> int:
        """Steps of all members and seeds."""
        return round(
            self.step * (self.trainer.copies + self.trainer.side_steps) * self.config.seeds
        )

    def run(self) -> None:
        self.folder.checkpoints.mkdir(exist_ok=True)
        self.folder.summary.unlink(missing_ok=True)
        write_text(self.folder.config, dump_yaml(self.config.as_dict()))
        self._guests.save(self.step)
        self.recorder.logs.rewind()
        first_new_step = self.step + (self.position.recorded_rounds == self.position.rounds)
        with (
            held_signals() as signals,
            tracking(self.config, self.folder.path, first_new_step) as self.track,
        ):
            if self.engine.round_seconds > _LONG_ROUND_SECONDS:
                self.bar.note("Training. The first figures follow its first round, which is long.")
            self.bar.begin(self._share, self.work)
            most_rounds, stopped = 1, False
            next_save = time.perf_counter() + self.config.checkpoint.seconds
            while not self.calendar.finished(self.position):
                stopped = self._record()
                signals += self.live.signals
                if signals or stopped:
                    break
                if time.perf_counter() >= next_save:
                    next_save = self._save()
                most_rounds = self._advance(most_rounds)
            # Saved before the closing row, so that an extended run logs as an unbroken one does.
            self._save()
            if signals and not (stopped or self.calendar.finished(self.position)):
                self.recorder.write_skills(self.position.evaluated_at)
                message = f"Stopped at step {self.step:,}. Run the same command to resume."
                raise Interrupted(signals[0], message)
            self._record(closing=True)
            self._close()
            self.recorder.write_skills(self.position.evaluated_at)

    def _compile(self) -> None:
        cores, hosts = self.engine.layout.devices, self.engine.hosts.count
        where, each = (f" on {hosts} hosts", " on each") if hosts > 1 else ("", "")
        self.bar.note(
            f"Compiling for {cores} device{'s' * (cores > 1)}{where}. The training state takes "
            f"{math.ceil(self.engine.check_memory() / 1e6):,} MB{each}."
        )
        started, teams = time.perf_counter(), self.trainer.teams(self.engine.shapes)
        with ThreadPoolExecutor() as pool:  # one program compiles while the next is traced
            waits = [
                self.engine.compile(pool.submit),
                self.recorder.evaluator.compile(teams, pool.submit),
            ]
            for wait in waits:
                wait()
        self.position.compile_seconds += time.perf_counter() - started
        self.engine.check_memory()

    def _note_resuming(self, checkpoint: Checkpoint, plan: Plan) -> None:
        self.bar.note(f"Resuming from step {self.step:,}.")
        if not plan.setup.env.saveable:
            self.bar.note("This environment's state cannot be saved, so its episodes start afresh.")
        if checkpoint.platform != platform_of(self.engine):
            self.bar.note("The devices or JAX version have changed, so rounding will differ.")
        horizon = self.calendar.horizon
        if plan.setup.learner.schedule != "constant" and self.config.budget > horizon:
            self.bar.note(f"The learning rate stays at 0 past horizon={horizon:g}.")

    def _advance(self, most_rounds: int) -> int:
        """Train for one chunk, and say how many rounds the next may have."""
        position, started = self.position, time.perf_counter()
        clock, endings = self.live.advance(position, most_rounds)
        self._view, position.rounds = None, position.rounds + len(clock.rounds)
        if endings is not None:
            self.recorder.logs.add_episodes(endings, clock)
        if self.calendar.due(self.calendar.census_period, position.rounds):
            rows = self.recorder.rows(self.view, self.step)
            position.episodes = min(row["episodes"] for row in rows)
        seconds = time.perf_counter() - started
        position.training_seconds += seconds
        position.seconds = time.perf_counter() - self._clock_zero
        if not self.calendar.finished(position):
            self._show_progress()
        fitting = round(len(clock.rounds) * _CHUNK_SECONDS / seconds)
        return max(1, min(fitting, 16 * most_rounds, self.engine.most_rounds))

    def _check_finite(self) -> None:
        for name, leaf in trees.named_leaves(self.teams).items():
            if not np.isfinite(leaf).all():
                seed = self.config.seed_numbers[np.argwhere(~np.isfinite(leaf))[0, 0]]
                raise UserError(
                    f"Weights became non-finite by step {self.step:,} (seed {seed}, "
                    f"{name.partition('.networks.')[2]}). Any earlier checkpoint is whole.\n"
                    "Lower learner.learning_rate, or scale down the rewards, with another --out."
                )

    def _record(self, *, closing: bool = False) -> bool:
        """Do what falls due at this step, once. True if the callback asks to stop."""
        rounds, due = self.position.rounds, self.calendar.due
        if self.position.recorded_rounds == rounds:
            return False
        self.position.recorded_rounds = rounds
        kept = None
        if (every := self.config.keep_every) and due(every, rounds):
            kept = self.step // every * every
            save_teams(self.folder.policy_file(kept), self.teams, self.step)
        if not (closing or self.calendar.logs(rounds)):
            return False
        started, rows = time.perf_counter(), self.recorder.rows(self.view, self.step)
        self.position.training_seconds += time.perf_counter() - started
        evaluates = closing or due(self.config.eval.every, rounds)
        self.recorder.write_dense_logs(self.view, self.step)
        self.recorder.log(rows, self.recorder.evaluate(self.view, self.step) if evaluates else [])
        if evaluates and self.method.repertoire:  # any of these may enter the archive
            self.position.evaluated_at.append(time.perf_counter() - self._clock_zero)
            if kept != self.step:
                policies = tuple(team.policies_only() for team in self.teams)
                save_teams(self.folder.policy_file(self.step), policies, self.step)
        self.track(rows)
        answers = [self.callback(dict(row)) for row in rows] if self.callback else []
        return any(answers)

    def _save(self) -> float:
        """Write a checkpoint, and say when the next is due."""
        started, position = time.perf_counter(), self.position
        if position.rounds:
            view = self.view  # which refuses weights that are not finite
            position.seconds = started - self._clock_zero
            position.log_sizes = self.recorder.logs.durable_sizes()
            home, best = self.folder.checkpoints, self.recorder.best
            save_checkpoint(home, self.engine, self.live.arrays, best, position, self.config)
            self.recorder.save_policies(view, self.step)
        now = time.perf_counter()
        return now + max(self.config.checkpoint.seconds, (now - started) / _MOST_SAVING_SHARE)

    def _close(self) -> None:
        final = self.recorder.final(self.view, self.step)
        self.recorder.save_policies(self.view, self.step)
        self._show_progress()
        summary = {
            "steps": self.step,
            "seconds": time.perf_counter() - self._clock_zero,
            "compile_seconds": self.position.compile_seconds,
            "steps_per_second": self.work / self.position.training_seconds,
            "weights_sha256": weights_sha256(self.teams),
            **platform_of(self.engine),
            "final": final,
        }
        write_text(self.folder.summary, json.dumps(summary, indent=2) + "\n")

    @property
    def _share(self) -> float:
        return self.calendar.spent(self.position) / self.config.budget

    def _show_progress(self) -> None:
        self.bar.update(self._share, self.step, self.work, self.recorder.key_figure())
