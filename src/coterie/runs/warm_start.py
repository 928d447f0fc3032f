"""Starting from another run's weights, which is not resuming: everything else is new."""

from collections.abc import Mapping, Sequence

import jax
import numpy as np

from coterie.core import trees
from coterie.core.errors import UserError, suggestion
from coterie.learners.base import Networks
from coterie.learners.variants import READING
from coterie.methods.team import Team, find_member
from coterie.nets.layers import Network
from coterie.runs.saved import Run


def borrowed_weights(start_from: str | Mapping[str, str], teams: Sequence[Team]) -> dict[int, Team]:
    """For each of `teams` (shapes will do) whose role has a source: that team with its weights.

    The source's members and seeds are dealt out in turn, so their numbers may differ from ours.
    """
    roles = [team.role_name for team in teams]
    sources = dict.fromkeys(roles, start_from) if isinstance(start_from, str) else start_from
    for role in sources.keys() - set(roles):
        raise UserError(f"start_from: there is no role {role!r}. {suggestion(role, set(roles))}")
    return {
        index: _borrow(team, _members_of(teams, team.role_name), Run(sources[team.role_name]))
        for index, team in enumerate(teams)
        if team.role_name in sources
    }


def with_borrowed(teams: Sequence[Team], borrowed: Mapping[int, Team]) -> tuple[Team, ...]:
    """Critics that the source lacks, as for another reward stream, stay as they are."""

    def filled(team: Team, given: Networks) -> Team:
        networks = jax.tree.map(lambda own, x: own if x is None else x, team.networks, given)
        return trees.replace(team, networks=networks)

    return tuple(
        filled(team, borrowed[index].networks) if index in borrowed else team
        for index, team in enumerate(teams)
    )


def _borrow(team: Team, our_members: list[int], source: Run) -> Team:
    seeds = [source.teams_of(seed) for seed in source.config.seed_numbers]
    roles = {each.role_name for each in seeds[0]}
    if team.role_name not in roles and len(roles) > 1:
        raise UserError(f"start_from: {source.reference} has no role {team.role_name!r}.")
    theirs = _members_of(seeds[0], team.role_name if team.role_name in roles else roles.pop())

    def leaves(seed: int, member: int) -> list[np.ndarray | None]:
        donor = find_member(
            seeds[seed % len(seeds)], theirs[our_members.index(member) % len(theirs)]
        )
        _check_fit(donor, team, source.reference)
        given = trees.named_leaves(trees.take(donor.networks, 0))
        return [given.get(name) for name in trees.named_leaves(team.networks)]

    count = jax.tree.leaves(team)[0].shape[0]
    stacked = trees.stack_on_host(
        [
            trees.stack_on_host([leaves(seed, member) for member in team.members])
            for seed in range(count)
        ]
    )
    return trees.replace(
        team, networks=jax.tree.unflatten(jax.tree.structure(team.networks), stacked)
    )


def _members_of(teams: Sequence[Team], role: str) -> list[int]:
    return sorted(member for team in teams if team.role_name == role for member in team.members)


def _check_fit(donor: Team, team: Team, source: str) -> None:
    def form(team: Team, skip: int) -> dict[str, object]:
        networks = trees.nodes(team.networks, Network)
        shapes = {
            name: leaf.shape[skip:] for name, leaf in trees.named_leaves(team.networks).items()
        }
        return {
            "learner.name": type(team.learner).__name__.lower(),
            "learner.activation": networks[0].activation if networks else None,
            **{f"learner.{key}": getattr(team.learner, key, None) for key in READING},
            "env.frame": "world" if team.role.observation.plain is team.role.observation else "own",
            **shapes,
        }

    theirs, ours = form(donor, 1), form(team, 2)
    shared = {_part(name) for name in ours} & {_part(name) for name in theirs}
    for name in ours | theirs:
        spare = _part(name) not in shared and name.startswith(("critic", "log_temperature"))
        if ours.get(name) != theirs.get(name) and not spare:
            raise UserError(
                f"start_from: {name} is {theirs.get(name, 'absent')} in {source}, but "
                f"{ours.get(name, 'absent')} here. Use the same learner, sizes and spaces."
            )


def _part(name: str) -> str:
    """Of a leaf: what one side may lack as a whole, such as the critics of a reward stream."""
    return ".".join(name.split(".")[: 3 if name.startswith("critic.twins") else 1])
