"""Checking that machines share the folder that a run goes to."""

import contextlib
import os
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from coterie.core.errors import UserError

_APPEARS_WITHIN_SECONDS = 3.0  # a network file system may show a new file late


@contextlib.contextmanager
def marked(folder: Path) -> Iterator[Path]:
    """A new file, in `folder` or the nearest one above it that exists."""
    folder = folder.absolute()
    nearest = next(path for path in (folder, *folder.parents) if path.is_dir())
    with tempfile.NamedTemporaryFile(dir=nearest, prefix=".coterie-shared-") as file:
        yield Path(file.name)


def is_visible(mark: Path) -> bool:
    deadline = time.monotonic() + _APPEARS_WITHIN_SECONDS
    while not mark.exists() and time.monotonic() < deadline:
        time.sleep(0.1)
    return mark.exists()


def enter_if_shared(cwd: Path) -> None:
    """So that relative paths in a config mean what they did to the caller."""
    with contextlib.suppress(OSError):
        os.chdir(cwd)


def not_shared(folder: Path, machine: str) -> UserError:
    return UserError(
        f"--out {folder} is not shared with {machine}.\n"
        "Choose a folder that every machine mounts at the same path, such as one on NFS."
    )
