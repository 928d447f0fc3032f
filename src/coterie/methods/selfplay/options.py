"""The options of `selfplay`."""

from typing import Annotated, Literal

from pydantic import Field

from coterie.core.options import Count, Fraction, Options, Positive, Whole


class LeagueOptions(Options):
    lineages: Annotated[Count, Field(le=64)] = 1
    """Policies trained at once, as an ensemble. Each has its own worlds and meets them all."""
    latest: Fraction = 0.5
    """Share of the tables at which both seats are live and learn. The rest meet the league."""
    tables: Annotated[Count, Field(le=256)] = 8
    """The most groups into which `learner.envs` is divided. Each has one opponent at a time."""
    opponents: Literal["uniform", "hard", "even"] = "uniform"
    """How league opponents are drawn: evenly over time, by (1 - x)^`hardness`, or by x(1 - x),
    where x is the learner's record against each."""
    delta: Fraction = 0.0
    """Draw only snapshots from this share of the run so far onwards. 1 is the newest alone."""
    hardness: Positive = 2.0
    """The power with which `hard` favours opponents that still win."""
    limp: Fraction = 0.0
    """Share of the guests that do nothing. No past self stands still, so none teaches that case."""
    wild: Fraction = 0.0
    """Share of the other guests that act at random, and so reach states that no past self does."""
    record_decay: Fraction = 0.99
    """What is left of each record after a round."""
    league_size: Annotated[Count, Field(ge=2, le=4096)] = 32
    """Snapshots kept of each policy. They are thinned, so that they always span the whole run."""
    anneal: Fraction | None = None
    """Share of the horizon over which the reward moves from dense alone to sparse alone. By
    default it is their sum throughout."""
    widen: Fraction | None = None
    """Share of the horizon over which starts widen to their full range, which is the default."""
    tournament: Annotated[Whole, Field(ge=0, le=32)] = 6
    """Snapshots, first to last, that play each other at the end for the cross-play and ratings."""
    tournament_bouts: Annotated[Count, Field(le=100_000)] = 24
    """Bouts between each two of them."""
