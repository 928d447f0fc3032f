"""The `selfplay` method: checking the game, and showing how training went."""

from collections.abc import Sequence
from typing import Annotated, Any

from coterie.analysis.history import Row
from coterie.analysis.pictures import Picture, curves
from coterie.core.bouts import seats_of
from coterie.core.env import Env
from coterie.core.options import Listed
from coterie.learners.ppo import PPO
from coterie.methods.base import LoadMember
from coterie.methods.contest import Contest
from coterie.methods.selfplay.curriculum import check_curriculum
from coterie.methods.selfplay.options import LeagueOptions
from coterie.methods.selfplay.trainer import SelfPlayTrainer


class SelfPlay(LeagueOptions, Contest):
    """Two players compete, against each other and against a league of their past selves."""

    yardsticks: Annotated[tuple[str, ...], Listed] = ("random",)
    """Whom evaluations play: `random`, `zero`, runs or `.npz` files."""

    learns_with = PPO

    def rivals(self) -> tuple[str, ...]:
        return self.yardsticks

    def trainer(self, env: Env, learner: Any, load_member: LoadMember) -> SelfPlayTrainer:
        seats_of(env, "method.name=selfplay")
        trainer = SelfPlayTrainer(self, env, learner, self.sides(env), judge=self)
        check_curriculum(self, env, split_rewards=trainer.split_rewards)
        return trainer

    def pictures(self, histories: Sequence[Sequence[Row]]) -> list[Picture]:
        last = histories[0][-1]
        endings = {key: key.partition("/")[2] for key in last if key.startswith("endings/")}
        seats = {"bouts/seat_wins": ["seat 0", "seat 1"], "bouts/no_winner": "nobody"}
        league = {"league/win_rate": "won", "league/loss_rate": "lost"}
        moves = [f"action {index}" for index in range(len(last.get("opening/newest", ())))]
        distances = {"exploitability/newest": "newest policy", "exploitability/league": "league"}
        parts = {"train/dense": "dense", "train/sparse": "sparse"}
        schedules = {
            "curriculum/alpha": "α, the dense share",
            "curriculum/stage": "starts' range",
        }
        charts: list[tuple[str, str, Any]] = [
            ("How training bouts ended", "share of bouts", endings),
            ("Who won training bouts", "share of bouts", seats),
            ("Against the league", "share of bouts", league),
            ("Distance from equilibrium", "exploitability", distances),
            ("The newest policy's first move", "probability", {"opening/newest": moves}),
            ("The league's first move", "probability", {"opening/league": moves}),
            ("Dense and sparse reward", "sum over a bout", parts),
            ("Curriculum", "share", schedules),
        ]
        return [
            *super().pictures(histories),
            *(x for title, unit, keys in charts for x in curves(title, unit, histories, keys)),
        ]
