"""The `peers` method: building a group, and judging how it did."""

from collections.abc import Sequence

import numpy as np

from coterie.analysis.history import Row, series
from coterie.analysis.pictures import Curve, Curves, Picture, Shares
from coterie.core.env import Env
from coterie.core.errors import UserError
from coterie.core.spaces import Box
from coterie.learners.base import Learner
from coterie.learners.off_policy import OffPolicyLearner
from coterie.learners.variants import check_in_step, variant
from coterie.methods.apart import Apart
from coterie.methods.base import LoadMember, lone_role
from coterie.methods.peers.advisers import adviser_label, build_adviser
from coterie.methods.peers.cohort import Cohort
from coterie.methods.peers.options import PeerOptions
from coterie.methods.peers.trainer import PeersTrainer

_MOST_TRUST_PICTURES = 4


class Peers(PeerOptions, Apart):
    """Learners in their own copies of a task advise each other, and learn whom to trust."""

    def trainer(self, env: Env, learner: Learner, load_member: LoadMember) -> PeersTrainer:
        role_name, role = lone_role(env, "peers")
        changes = self.learners or ({},) * self.members
        learners = [
            variant(learner, each, f"method.learners.{i}") for i, each in enumerate(changes)
        ]
        alike: dict[OffPolicyLearner, list[int]] = {}
        for member, each in enumerate(learners):
            if not isinstance(each, OffPolicyLearner):
                raise UserError(
                    "method.name=peers needs a learner that can learn from others' actions. "
                    "Set learner.name to dqn, sac or td3."
                )
            each.check(env, role)
            shared_rate = each.model_copy(update={"learning_rate": learner.learning_rate})
            alike.setdefault(shared_rate, []).append(member)
        check_in_step(learners)
        if learners[0].envs > self.trust_buffer_size:
            raise UserError("method.trust_buffer_size is less than learner.envs. Raise it.")
        cohorts = [
            Cohort(
                tuple(members),
                tuple(learners[i].learning_rate for i in members),
                kind,
                self,
                env,
                role_name,
            )
            for kind, members in alike.items()
        ]
        return PeersTrainer(
            cohorts, [build_adviser(each, env, role, load_member) for each in self.advisers]
        )

    def usual_learner(self, env: Env) -> str:
        return "sac" if any(isinstance(role.action, Box) for role in env.roles.values()) else "dqn"

    def conclude(self, history: Sequence[Row]) -> Row:
        return super().conclude(history) | {
            "agent_values": history[-1]["agent_values"],
            "follow_share": _shares(_late_follows(history).sum(0)),
        }

    def pictures(self, histories: Sequence[Sequence[Row]]) -> list[Picture]:
        learners = [f"peer {member}" for member in range(self.members)]
        group = learners + [adviser_label(adviser) for adviser in self.advisers]

        def by_adviser(values: np.ndarray) -> list[Curve]:
            return [Curve(name, steps, values[..., j]) for j, name in enumerate(group)]

        def rating(title: str, values: np.ndarray) -> Curves:
            return Curves(
                title, "rating (logarithmic beyond ±1)", by_adviser(values), compressed=True
            )

        late = _shares(np.sum([_late_follows(history) for history in histories], axis=0))
        steps, totals = series(histories, "follows_total")
        recent = np.diff(totals.sum(2), axis=1, prepend=0)
        followed = np.where(recent.any(-1, keepdims=True), _shares(recent), np.nan)
        trust = series(histories, "trust")[1]
        detailed = learners if 1 < self.members <= _MOST_TRUST_PICTURES else []
        return [
            Shares("Who followed whom (second half)", "learner", "adviser", learners, group, late),
            Curves("Who was followed", "share of advised steps", by_adviser(followed)),
            rating("Agent values", series(histories, "agent_values")[1]),
            rating("Trust, averaged over learners", trust.mean(2)),
            *(rating(f"Trust held by {name}", trust[:, :, i]) for i, name in enumerate(detailed)),
        ]


def _late_follows(history: Sequence[Row]) -> np.ndarray:
    """`[learners, group]` steps since the middle of the run, interpolated if no row is there."""
    steps, totals = series([history], "follows_total")
    middle = steps[-1] / 2
    after = np.searchsorted(steps, middle)
    start, before = (steps[after - 1], totals[0, after - 1]) if after else (0, 0)
    early = before + (totals[0, after] - before) * (middle - start) / (steps[after] - start)
    return totals[0, -1] - early


def _shares(counts: np.ndarray) -> np.ndarray:
    return counts / np.maximum(counts.sum(-1, keepdims=True), 1)
