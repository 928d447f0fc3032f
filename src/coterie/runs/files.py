"""Files of arrays that are checked when they are read, and failures to write in plain words."""

import contextlib
import errno
import json
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from coterie.core import trees
from coterie.core.errors import UserError

FORMAT_VERSION = 1

_CANNOT_WRITE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO, errno.EROFS, errno.EACCES)


class DamagedFile(UserError):
    pass


@contextlib.contextmanager
def explained_writes(folder: Path) -> Iterator[None]:
    """A full disk or a read-only folder, as an error that says what is safe."""
    try:
        yield
    except OSError as error:
        if error.errno not in _CANNOT_WRITE:
            raise
        raise UserError(
            f"Could not write to {folder}: {error.strerror}.\nAny checkpoint there is whole. "
            "Free some disk space or mend the folder, then run the same command."
        ) from error


def write_arrays(path: Path, arrays: Mapping[str, Any], details: Mapping[str, Any]) -> None:
    # safetensors writes any other memory order scrambled, without an error.
    ordered: dict[str, Any] = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    checksums = {name: zlib.crc32(array) for name, array in ordered.items()}
    header = json.dumps({"format": FORMAT_VERSION, "details": details, "checksums": checksums})
    try:
        save_file(ordered, path, {"coterie": header, "checksum": str(zlib.crc32(header.encode()))})
    except SafetensorError as error:
        raise OSError(errno.EIO, str(error)) from error
    path.chmod(path.parent.stat().st_mode & 0o666)  # safetensors makes it private to its owner


class ArrayFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        with self._opened() as file:
            metadata = file.metadata() or {}
            header = json.loads(metadata["coterie"])
        check_format(header, path)
        if str(zlib.crc32(metadata["coterie"].encode())) != metadata.get("checksum"):
            raise DamagedFile(f"{path} is damaged: its header fails its checksum.")
        self.details: dict[str, Any] = header["details"]
        self.checksums: dict[str, int] = header["checksums"]

    def read(self, name: str) -> np.ndarray:
        with self._opened() as file:  # closed each time, or all that was read would stay mapped
            return self._checked(file, name)

    def read_like(
        self, like: trees.Tree, prefix: str = "", leading: tuple[int, ...] = ()
    ) -> trees.Tree:
        """The arrays named as the leaves of `like`, whose shapes they must have after `leading`."""
        leaves = []
        with self._opened() as file:
            for name, wanted in trees.named_leaves(like).items():
                if prefix + name not in self.checksums:
                    raise UserError(f"{self.path} does not fit this run: it lacks {prefix}{name}.")
                leaves.append(array := self._checked(file, prefix + name))
                if (array.shape, array.dtype) != ((*leading, *wanted.shape), wanted.dtype):
                    raise UserError(
                        f"{self.path} does not fit this run: {prefix}{name} is {array.dtype} "
                        f"of shape {array.shape}, not {wanted.dtype} of shape "
                        f"{(*leading, *wanted.shape)}."
                    )
        return jax.tree.unflatten(jax.tree.structure(like), leaves)

    def _checked(self, file: Any, name: str) -> np.ndarray:
        array = file.get_tensor(name)
        if zlib.crc32(array) != self.checksums[name]:
            raise DamagedFile(f"{self.path} is damaged: {name} fails its checksum.")
        return array

    @contextlib.contextmanager
    def _opened(self) -> Iterator[Any]:
        try:
            with safe_open(self.path, "numpy") as file:
                yield file
        except (SafetensorError, OSError, KeyError, ValueError) as error:
            raise DamagedFile(f"{self.path} is damaged or not ours: {error}.") from None


def check_format(header: Any, path: Path) -> None:
    version = header.get("format") if isinstance(header, dict) else None
    if not isinstance(version, int):
        raise DamagedFile(f"{path} is damaged: it has no format version.")
    if version > FORMAT_VERSION:
        raise UserError(
            f"{path} has format version {version}, and this Coterie reads up to "
            f"{FORMAT_VERSION}. Upgrade Coterie."
        )
