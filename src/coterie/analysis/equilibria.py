"""A planner's extremes over the ε-coarse-correlated equilibria of a one-shot game."""

import numpy as np

from coterie.envs.mechanisms.one_shot import NormalForm


def worst_case(form: NormalForm, chances: np.ndarray, epsilon: float) -> float:
    """The least that the planner gets, choosing by `chances`, from agents of regret ≤ ε.

    Agents may correlate, so this is a certified lower bound for independent ones.
    """
    return _least(form, chances, epsilon, 1.0)


def nominal(form: NormalForm, chances: np.ndarray) -> float:
    """What it gets in the exact equilibrium that suits it best."""
    return -_least(form, chances, 0.0, -1.0)


def _least(form: NormalForm, chances: np.ndarray, epsilon: float, sign: float) -> float:
    """The unknowns: a distribution over joint actions for each case that agents can tell apart,
    and then each agent's regret in each case."""
    from scipy import sparse  # slow to import
    from scipy.optimize import linprog

    planner, agents, chances = form.planner, form.agents.swapaxes(0, 1), chances / chances.sum()
    if not form.agents_see_choice:
        planner, agents = (np.tensordot(chances, table, 1)[None] for table in (planner, agents))
        chances = np.ones(1)
    scale = max(np.abs(agents).max(), 1e-300)  # the solver's tolerances are absolute
    (cases, count), actions = agents.shape[:2], planner.shape[1:]
    gains = sparse.block_diag([sparse.coo_array(_gains(tables / scale)) for tables in agents])
    owners = sparse.kron(sparse.eye_array(cases), np.repeat(np.eye(count), actions, 0))
    totals = sparse.kron(sparse.eye_array(cases), np.ones((1, planner[0].size)))
    costs = sign * (planner.reshape(cases, -1) * chances[:, None]).ravel()
    solved = linprog(
        np.append(costs / max(np.abs(costs).max(), 1e-300), np.zeros(cases * count)),
        sparse.bmat(
            [[gains, -owners], [None, sparse.kron(chances[None], sparse.eye_array(count))]]
        ),
        np.append(np.zeros(gains.shape[0]), np.full(count, max(epsilon, 0.0) / scale)),
        sparse.hstack([totals, sparse.coo_array((cases, cases * count))]),
        np.ones(cases),
        [(0, None)] * planner.size + [(None, None)] * (cases * count),
    )
    return float(costs @ solved.x[: planner.size]) if solved.success else np.nan


def _gains(tables: np.ndarray) -> np.ndarray:
    """What each agent gains by each fixed action, in place of each joint action."""
    return np.array(
        [
            (np.take(table, [action], agent) - table).ravel()
            for agent, table in enumerate(tables)
            for action in range(table.shape[agent])
        ]
    )
