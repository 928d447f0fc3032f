"""What is written down about a run as it goes: rows, evaluations, and policy files."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from coterie.analysis.history import Row, known_mean, plain
from coterie.core import trees
from coterie.core.errors import UserError
from coterie.methods.team import Team
from coterie.runs.best import Best
from coterie.runs.dense_logs import DenseLogger, dense_log_period
from coterie.runs.evaluation import evaluator_for, final_results, summarised
from coterie.runs.folder import RunFolder
from coterie.runs.keys import Purpose, as_words, key_for
from coterie.runs.logs import Logs
from coterie.runs.plan import Plan
from coterie.runs.policy_files import save_teams
from coterie.runs.referee import Referee, judge_of
from coterie.runs.saved import Run

_FAILURE = "a non-finite observation or reward"
_FAILED_EPISODES = ("failed_episodes", f"An episode ended in {_FAILURE}")


class Recorder:
    """Its methods take `view`, the state of all seeds on the host."""

    best: Best

    def __init__(self, plan: Plan, folder: RunFolder, note: Callable[[str], None]) -> None:
        config, self._method = plan.setup.config, plan.setup.method
        self._folder, self._trainer, self._note = folder, plan.engine.trainer, note
        self._seeds, self._env, self._devices = config.seed_numbers, plan.setup.env, plan.devices
        sizes = plan.checkpoint.position.log_sizes if plan.checkpoint else {}
        self.logs = Logs(folder, self._seeds, sizes, episodes=config.log.episodes)
        self.evaluator = evaluator_for(
            self._method, plan.setup.env, config.eval, self._seeds, plan.devices, plan.rivals
        )
        self._evaluated: tuple[int, list[Row]] = (-1, [])
        self._dense_period = dense_log_period(self._env)
        if self._dense_period:
            self._dense = DenseLogger(self._method, self._env, greedy=False)

    def rows(self, view: Any, step: int) -> list[Row]:
        """One for each seed, not yet logged."""
        rows = []
        for index, history in enumerate(self.logs.histories):
            metrics = self._trainer.metrics(trees.take(view, index), history)
            rows.append(plain({"step": step, "seed": self._seeds[index], **metrics}))
        return rows

    def evaluate(self, view: Any, step: int) -> list[Row]:
        if self._evaluated[0] != step:
            teams = self._trainer.teams(view)
            results = self.evaluator(teams, step)
            promoted = self._gate(results, step) if self._method.gated else []
            self._evaluated = (step, [summarised(result) for result in results])
            if self._method.repertoire or teams[0].legacy:
                results = [_as_a_whole(result) for result in results]
            self.best = self.best.updated(teams, results, promoted)
        return self._evaluated[1]

    def log(self, rows: Sequence[Row], results: Sequence[Row]) -> None:
        """`results` are an evaluation's, or none. They are added to `rows`."""
        for row, result, history in zip(rows, results, self.logs.histories, strict=False):
            result = result | plain(self._method.review(self._env, history, result))
            row |= {f"eval/{key}": value for key, value in result.items()}
            if row.get("failed_episodes") and not row["episodes"] and result["return"] is None:
                raise UserError(f"env: every episode so far ended in {_FAILURE}. Try check_env.")
        for key, mishap in (_FAILED_EPISODES, *self._trainer.mishaps):
            if any(row.get(key) for row in rows) and not self._latest(key):
                self._note(f"{mishap}. `{key}` counts how often.")
        self.logs.add_rows(rows)

    def write_dense_logs(self, view: Any, step: int) -> None:
        """Before a row is logged: one for each seed, if one fell due since the last row."""
        before = self.logs.histories[0][-1]["step"] if self.logs.histories[0] else 0
        if not self._dense_period or step // self._dense_period == before // self._dense_period:
            return
        for index, seed in enumerate(self._seeds):
            teams, name = trees.take(self._trainer.teams(view), index), f"seed-{seed}-step-{step}"
            key = key_for(seed, Purpose.EVALUATE, as_words(step))
            self._dense.write(teams, key, self._folder.path / "dense_logs" / f"{name}.json")

    def save_policies(self, view: Any, step: int) -> None:
        save_teams(self._folder.policy_file("final"), self._trainer.teams(view), step)
        if np.isfinite(self.best.returns).any():
            save_teams(self._folder.policy_file("best"), self.best.teams, step)

    def final(self, view: Any, step: int) -> list[Row]:
        results = self.evaluate(view, step)
        finals = final_results(self._method, self._seeds, results, self.logs.histories)
        fields = [self._trainer.veterans(trees.take(view, i)) for i in range(len(finals))]
        if fields[0]:
            bouts = self._trainer.tournament_bouts
            referee = Referee(judge_of(self._method), self._env, bouts, self._devices)
            for final, sides in zip(finals, fields, strict=True):
                final["tournament"] = referee.tournament(sides, final["seed"], step)
        return finals

    def write_skills(self, seconds: Sequence[float]) -> None:
        if not seconds:  # not a repertoire, or not yet evaluated
            return
        opened = functools.lru_cache(64)(lambda step: Run(f"{self._folder.path}@{step}"))

        def team_at(seed: int, step: int) -> Team:
            return opened(step).teams_of(seed)[0]

        for seed, history in zip(self._seeds, self.logs.histories, strict=True):
            (folder := self._folder.skills / f"seed-{seed}").mkdir(parents=True, exist_ok=True)
            own = functools.partial(team_at, seed)
            self._method.write_files(folder, self._env, history, seconds, own)

    def key_figure(self) -> str:
        for key in (self._method.key_figure, "train/return"):
            if (value := self._latest(key)) is not None:
                return f"{key} {value:,.1f}"
        return ""

    def _gate(self, results: Sequence[Row], step: int) -> list[bool]:
        """The best so far plays the same episodes. A seed's first policy has nothing to beat."""
        first = not np.isfinite(self.best.returns).any()
        held = results if first else self.evaluator(self.best.teams, step)
        for new, old in zip(results, held, strict=True):
            new["promoted"] = first or self._method.promotes(new["each_return"], old["each_return"])
        return [result["promoted"] for result in results]

    def _latest(self, key: str) -> float | None:
        """The mean over seeds, at the last step that has one."""
        for rows in zip(*map(reversed, self.logs.histories), strict=True):
            if values := [row[key] for row in rows if row.get(key) is not None]:
                return float(known_mean(values))
        return None


def _as_a_whole(result: Row) -> Row:
    """Skills, or an economy's members, from different steps do not belong together."""
    score = result["return"] if result.get("curriculum/over", True) else None
    return result | {"returns": [score] * len(result["returns"])}
