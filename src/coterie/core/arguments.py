"""Telling settings from paths, among the words of a command."""

from pathlib import Path


def is_setting(word: object) -> bool:
    """Whether this is `key=value`, and not a file or run with an equals sign in its name."""
    return isinstance(word, str) and "=" in word and not Path(word.split("@")[0]).exists()
