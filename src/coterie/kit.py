"""What the author of a method builds on, besides `coterie.Method` and `coterie.Trainer`."""

from coterie.analysis.history import Row
from coterie.core import trees
from coterie.core.clock import Clock
from coterie.core.layout import BATCH, MEMBER, Layout, Split, Work, per
from coterie.core.options import Count, Fraction, NonNegative, Positive, Steps
from coterie.core.policy import Policy
from coterie.core.rollout import Carry, Ending, Experience, Transition, begin, unroll
from coterie.core.tally import Tally
from coterie.learners.base import Learner, LearnerState, Networks
from coterie.methods.apart import Apart, begin_apart, practise_apart
from coterie.methods.base import Lineup, LoadMember, alone, lone_role, score
from coterie.methods.population import Population
from coterie.methods.rows import episode_row, loss_row
from coterie.methods.team import Team

__all__ = [
    "BATCH",
    "MEMBER",
    "Apart",
    "Carry",
    "Clock",
    "Count",
    "Ending",
    "Experience",
    "Fraction",
    "Layout",
    "Learner",
    "LearnerState",
    "Lineup",
    "LoadMember",
    "Networks",
    "NonNegative",
    "Policy",
    "Population",
    "Positive",
    "Row",
    "Split",
    "Steps",
    "Tally",
    "Team",
    "Transition",
    "Work",
    "alone",
    "begin",
    "begin_apart",
    "episode_row",
    "lone_role",
    "loss_row",
    "per",
    "practise_apart",
    "score",
    "trees",
    "unroll",
]
