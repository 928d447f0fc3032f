"""Telling settings from paths, among the words of a command."""

import os


def is_setting(word: object) -> bool:
    """Whether this is `key=value`, and not a file or run with an equals sign in its name."""
    # Path.exists would raise for a setting that is longer than a file's name may be.
    return isinstance(word, str) and "=" in word and not os.path.exists(word.split("@")[0])  # noqa: PTH110
