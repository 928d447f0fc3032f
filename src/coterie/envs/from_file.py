"""The options of an environment that a user's file describes."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import model_validator

from coterie.core.errors import UserError
from coterie.core.options import Options, described

LARGEST_FILE = 16 * 2**20


class FromFile(Options):
    file: str
    """The file."""
    checksum: str = ""
    """Filled in from the file, so that a run is not resumed on a changed one."""

    @model_validator(mode="before")
    @classmethod
    def _find(cls, values: Any) -> Any:
        name = described(values.get("file")) if isinstance(values, Mapping) else None
        if not isinstance(name, str):
            return values
        path = Path(name).expanduser().absolute()  # so that the run works from any folder
        if not path.is_file():
            raise UserError(f"env.file: there is no file {name}.")
        if path.stat().st_size > LARGEST_FILE:
            raise UserError(f"env.file: {name} is larger than {LARGEST_FILE >> 20} MiB, the limit.")
        checksum = hashlib.sha256(path.read_bytes()).hexdigest()[:16]
        return {**values, "file": str(path), "checksum": checksum}

    def contents(self) -> bytes:
        return Path(self.file).read_bytes()

    def fault(self, text: str) -> UserError:
        return UserError(f"env.file: {self.file} {text}.")
