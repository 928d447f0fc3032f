"""The `controller` method: a learner whose actions are another run's frozen skills."""

from typing import Annotated

from pydantic import BeforeValidator

from coterie.core.env import Env
from coterie.core.options import Listed, described
from coterie.envs.skilled import ThroughSkills
from coterie.methods.base import LoadMember, lone_role
from coterie.methods.solo import Solo


class Controller(Solo):
    """On every step a learner picks one of a run's frozen skills, which then acts."""

    skills: Annotated[str, BeforeValidator(described)]
    """The run whose members are the skills."""
    sees: Annotated[tuple[str, ...], Listed] = ()
    """Extra fields of the environment that the controller observes too, such as `position`."""

    def prepared(self, env: Env, load_member: LoadMember) -> Env:
        _, role = lone_role(env, "controller")
        team = load_member.team(self.skills)
        team.check_fits(role, f"method.skills: {self.skills}")
        game = env.instrumented() if self.sees else env
        return ThroughSkills.of(game, team.networks.policy, len(team.members), self.sees)
