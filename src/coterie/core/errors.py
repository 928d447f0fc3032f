"""The one kind of error that a user can mend."""

import difflib
import traceback
from collections.abc import Iterable
from pathlib import Path


class UserError(Exception):
    """Names a cause and its mend in a line or two. The command prints it and exits with 2."""


class SeveralRuns(UserError):
    """A config that stands for a grid was given where one run is meant."""


def suggestion(word: str, choices: Iterable[str]) -> str:
    """A sentence offering the nearest choice, or all of them when none is near."""
    choices = list(choices)
    nearest = difflib.get_close_matches(word, choices, n=1)
    if nearest:
        return f"Did you mean {nearest[0]}?"
    return f"Choose from: {', '.join(choices)}." if choices else "There are none to choose from."


def explained(error: BaseException) -> str:
    return str(error) if isinstance(error, UserError) else located(error)


def located(error: BaseException) -> str:
    """`first_line`, and the last place outside JAX and Coterie that the exception passed."""
    frames = traceback.extract_tb(error.__traceback__)
    theirs = [f for f in frames if not {"jax", "coterie"} & set(Path(f.filename).parts[-4:-1])]
    return first_line(error) + (
        f" ({theirs[-1].filename}, line {theirs[-1].lineno})" if theirs else ""
    )


def first_line(error: BaseException) -> str:
    """Somebody else's exception, short enough to quote in our message."""
    lines = str(error).strip().splitlines()
    return type(error).__name__ + (f": {lines[0]}" if lines else "")
