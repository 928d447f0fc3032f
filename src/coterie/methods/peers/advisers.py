"""Members that advise but do not learn: scripts, users' functions and frozen policies."""

import re
from pathlib import Path

import jax
import jax.numpy as jnp

from coterie.core import trees
from coterie.core.catalogue import IN_PYTHON, imported
from coterie.core.devices import seed_key
from coterie.core.env import Env, Role, Script
from coterie.core.errors import UserError, first_line, suggestion
from coterie.core.policy import Policy, RandomPolicy, ScriptedPolicy
from coterie.core.spaces import Discrete
from coterie.methods.base import LoadMember
from coterie.methods.peers.options import Adviser, FrozenAdviser

_IMPORT_PATH = re.compile(r"[\w.]+:[\w.]+")


def build_adviser(adviser: Adviser, env: Env, role: Role, load_member: LoadMember) -> Policy:
    if isinstance(adviser, FrozenAdviser):
        return _frozen(adviser, role, load_member)
    if not isinstance(adviser, str):
        return _scripted(adviser, adviser_label(adviser), role)
    scripts = env.scripts()
    if adviser in scripts:
        return ScriptedPolicy(scripts[adviser], role.action)
    if adviser == "random":
        return RandomPolicy(role.action)
    if adviser.startswith(IN_PYTHON):
        raise UserError(f"method.advisers: {adviser} was passed from Python. Pass it again.")
    if adviser.startswith("pretrained:"):
        return _frozen(FrozenAdviser(run=adviser), role, load_member)
    if _IMPORT_PATH.fullmatch(adviser):
        return _scripted(imported(adviser, "method.advisers"), adviser, role)
    if not re.search(r"[/\\@]", adviser) and not Path(adviser).is_dir():
        hint = suggestion(adviser, [*scripts, "random"])
        raise UserError(
            f"method.advisers: {adviser!r} is neither a script nor a run folder. {hint}"
        )
    return _frozen(FrozenAdviser(run=adviser), role, load_member)


def adviser_label(adviser: Adviser) -> str:
    if isinstance(adviser, FrozenAdviser):
        return f"{Path(adviser.run).name} #{adviser.member}"
    if isinstance(adviser, str):
        return Path(adviser).name.rpartition(":")[2]
    return getattr(adviser, "__name__", type(adviser).__name__)


def _scripted(script: Script, name: str, role: Role) -> Policy:
    key, wanted = jax.eval_shape(lambda: seed_key(0)), role.action.template()
    try:
        action = jax.eval_shape(
            lambda *a: jnp.asarray(script(*a)), role.observation.template(), key
        )
    except Exception as error:
        raise UserError(
            f"method.advisers: {name} failed ({first_line(error)[:120]}).\nIt must be a function "
            "of (observation, key) that JAX can compile: use jnp, and jnp.where in place of if."
        ) from error
    if action.shape != wanted.shape:
        raise UserError(
            f"method.advisers: {name} gives an action of shape {action.shape}, but the "
            f"action space needs {wanted.shape}."
        )
    if isinstance(role.action, Discrete):
        trial = script(role.observation.zeros(), seed_key(0))
        if jnp.issubdtype(action.dtype, jnp.floating) or not role.action.contains(trial):
            raise UserError(
                f"method.advisers: {name} gave the action {trial}, but an action is a whole "
                f"number from 0 to {role.action.size - 1}."
            )
    return ScriptedPolicy(script, role.action)


def _frozen(adviser: FrozenAdviser, role: Role, load_member: LoadMember) -> Policy:
    team = load_member(adviser.run, adviser.member)
    team.check_fits(role, f"method.advisers: {adviser.run}")
    policy = trees.take(team.networks.policy, 0)
    if policy.blank_memory() is not None:
        raise UserError(
            f"method.advisers: {adviser.run} has an LSTM, but an adviser sees only the state it "
            "is asked about. Use a policy without memory."
        )
    return policy
