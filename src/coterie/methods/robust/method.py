"""The `robust` method: building the round, and judging the planner."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from jax import Array

from coterie.analysis import equilibria
from coterie.analysis.history import Row, series
from coterie.analysis.pictures import Curve, Curves, Picture, curves
from coterie.core import trees
from coterie.core.env import Env, seat_numbers
from coterie.core.errors import UserError, suggestion
from coterie.core.layout import Split
from coterie.envs.economy.env import Economy
from coterie.envs.finite import FiniteGame
from coterie.envs.mechanisms.one_shot import OneShot
from coterie.learners.base import Learner, Networks
from coterie.learners.ppo import PPO
from coterie.learners.variants import check_copyable, for_one_seat, variant
from coterie.methods import exact
from coterie.methods.base import LoadMember
from coterie.methods.deviators import Deviators
from coterie.methods.robust.learning import Opposition
from coterie.methods.robust.options import RobustOptions
from coterie.methods.robust.trainer import RobustTrainer, planners_score
from coterie.methods.solo import Solo, by_members
from coterie.methods.team import Team

_SLIGHT_EFFORT = 2e6  # exact regret joins every evaluation where it costs no more than this


class Robust(RobustOptions, Solo):
    """A planner learns against agents who harm it as much as a bound on their regret allows."""

    scores: ClassVar[tuple[str, ...]] = ("return", "worst_case")
    usual_evaluation: ClassVar[dict[str, Any]] = {"episodes": 32, "greedy": False}
    usual_learning: ClassVar[dict[str, Any]] = {"normalise_advantages": False}
    learns_with = PPO

    def prepared(self, env: Env, load_member: LoadMember) -> Env:
        return env.with_planner() if isinstance(env, Economy) else env

    def trainer(self, env: Env, learner: Learner, load_member: LoadMember) -> RobustTrainer:
        self._check(env)
        learners: Any = self.role_learners(env, learner)
        if not all(isinstance(each, PPO) for each in learners.values()):
            raise UserError("method.learners: method.name=robust needs ppo for every role.")
        places = {
            name: np.linspace(
                0, role.agents - 1, min(self.training_agents or role.agents, role.agents), dtype=int
            )
            for name, role in env.roles.items()
            if name != self.planner
        }
        main, deviators = (
            Opposition(self, env, learners, self.planner, places, self.adversarial),
            None,
        )
        if self.measures and self.regret == "learned":
            theirs = {
                name: variant(
                    for_one_seat(learners[name], env.roles[name]), self.deviator, "method.deviator"
                )
                for name in places
            }
            deviators = Deviators(env, theirs, {name: own.tolist() for name, own in places.items()})
        elif self.measures and (
            any(x.lstm for x in learners.values()) or not exact.is_solvable(env, {})
        ):
            raise UserError(
                "method.regret=exact needs a small finite game, without env.dr, and policies "
                "without an LSTM. Use method.regret=learned."
            )
        return RobustTrainer(self, main, deviators)

    def evaluate(
        self, env: Env, teams: Sequence[Team], episodes: Split, key: Array, *, greedy: bool
    ) -> dict[str, Array]:
        """`return` is the planner's, before any risk aversion."""
        lineup = self.lineup(env, teams, 0, greedy=greedy)
        result = by_members(planners_score(env, self.planner, lineup, episodes, key), env, teams)
        return result | self._exactly(env, self.seated(env, teams), greedy)

    def review(self, env: Env, history: Sequence[Row], result: Row) -> Row:
        if not (isinstance(env, OneShot) and "planner_choice" in result):
            return {}
        form, chances = env.felt_form, np.array(result["planner_choice"])
        return {
            "nominal": equilibria.nominal(form, chances),
            "worst_case": equilibria.worst_case(form, chances, self.epsilon or 0.0),
        }

    def deviating(self, env: Env) -> list[str]:
        return [name for name in env.roles if name != self.planner]

    def pictures(self, histories: Sequence[Sequence[Row]]) -> list[Picture]:
        def by_agent(key: str, label: str) -> list[Curve]:
            steps, values = series(histories, key)
            count = values.shape[2] if steps.size else 0
            return [Curve(f"agent {i}{label}", steps, values[..., i]) for i in range(count)]

        regret = [*by_agent("gains", ", measured"), *by_agent("eval/regret", ", exact")]
        if regret and self.epsilon is not None:
            ends = np.array([0, histories[0][-1]["step"]])
            regret.append(Curve("ε", ends, np.full((1, 2), self.epsilon), guide=True))
        by_agents = [
            Curves("Regret against ε", "gain from deviating", regret),
            Curves("Multipliers", "λ", by_agent("multipliers", "")),
        ]
        returns = {
            "nominal_return": "nominal: against the deviators",
            "eval/return": "worst found: against its agents",
        }
        choices: list[float] = next(
            (x["eval/planner_choice"] for x in histories[0] if "eval/planner_choice" in x), []
        )
        if choices:
            returns = {
                "eval/nominal": "nominal: the best equilibrium",
                "eval/return": "against its agents",
                "eval/worst_case": "worst case, certified",
            }
        elif not self.measures:
            returns = {}
        labels = {"eval/planner_choice": [f"choice {i}" for i in range(len(choices))]}
        return [
            *(picture for picture in by_agents if picture.curves),
            *curves("The planner's nominal and worst-case return", "return", histories, returns),
            *curves("The planner's choice", "probability", histories, labels),
        ]

    def _exactly(self, env: Env, seated: dict[str, Networks], greedy: bool) -> dict[str, Array]:
        one_shot = isinstance(env, OneShot)
        if not exact.is_solvable(env, seated, exact.MOST_EFFORT if one_shot else _SLIGHT_EFFORT):
            return {}
        assert isinstance(env, FiniteGame)
        played = exact.strategies(env, seated, greedy=greedy)
        seats = [seat for name in self.deviating(env) for seat in seat_numbers(env)[name]]
        regret = {"regret": exact.exact_gains(env, played, seats)[1]}
        return (
            regret | {"planner_choice": trees.take(played[-1], np.s_[:, 0])} if one_shot else regret
        )

    def _check(self, env: Env) -> None:
        if self.planner not in env.roles or len(env.roles) < 2:
            hint = (
                suggestion(self.planner, env.roles) if len(env.roles) > 1 else "Try env=contract."
            )
            raise UserError(
                "method.name=robust needs a planner and agents, but this game has no planner: its "
                f"roles are {', '.join(env.roles)}.\nmethod.planner names its role. {hint}"
            )
        if (planners := env.roles[self.planner].agents) != 1:
            raise UserError(
                f"method.planner: the role {self.planner} has {planners} agents, not one."
            )
        if set(self.frozen) - {self.planner}:
            raise UserError(f"method.frozen: only {self.planner} can be frozen here.")
        if env.turn_based and self.adversarial:
            raise UserError(
                "method.name=robust needs the planner's value on the agents' steps, so nobody may "
                "wait for a turn.\nKeep all active, with a mask of one action while they wait."
            )
        check_copyable(self.deviator, "method.deviator")
