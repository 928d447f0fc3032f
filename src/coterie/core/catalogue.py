"""Finding environments, learners and methods by name or by import path."""

import importlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from coterie.core.errors import UserError, first_line, suggestion

IN_PYTHON = "python:"  # marks an object that was passed to a verb, and cannot be found by name

Entry = TypeVar("Entry")


def imported(path: str, field: str) -> Any:
    """The object at `package.module:Name`."""
    module, _, name = path.partition(":")
    try:
        found = importlib.import_module(module)
        for part in name.split("."):
            found = getattr(found, part)
    except Exception as error:
        raise UserError(
            f"{field}: cannot import {path} ({first_line(error)}). "
            "Install its package, or run from the folder that holds it."
        ) from error
    return found


def import_path(thing: Any) -> str:
    named = thing if hasattr(thing, "__qualname__") else type(thing)
    return f"{named.__module__}:{named.__qualname__}"


@dataclass(frozen=True)
class Catalogue(Generic[Entry]):
    """Built-in classes by short name, imported on first use, and any subclass by import path."""

    section: str
    base: Any
    paths: Mapping[str, str]

    def find(self, name: str) -> type[Entry]:
        field = f"{self.section}.name"
        if name not in self.paths and ":" not in name:
            raise UserError(f"Unknown {field} {name!r}. {suggestion(name, self.paths)}")
        found = imported(self.paths.get(name, name), field)
        # A config can come from a stranger's run, so it may never name an arbitrary callable.
        if not (isinstance(found, type) and issubclass(found, self.base)):
            raise UserError(f"{field}: {name} is not a subclass of coterie.{self.base.__name__}.")
        return found

    def name_of(self, entry: type[Entry]) -> str:
        path = import_path(entry)
        return next((name for name, known in self.paths.items() if known == path), path)
