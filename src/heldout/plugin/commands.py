"""A command line that pastes into the user's shell."""

import os
import re
import shlex
from collections.abc import Sequence

_PLAIN = re.compile(r"[\w./:=-]+")
# Within double quotes, these mean something to cmd or to PowerShell.
_SPECIAL_ON_WINDOWS = re.compile(r'["$%`!\\]')


def command_line(words: Sequence[str], *, windows: bool | None = None) -> str:
    """On Windows it suits both cmd and PowerShell or, if no quoting can, PowerShell."""
    if windows is None:
        windows = os.name == "nt" and "MSYSTEM" not in os.environ  # Git Bash sets it
    return " ".join(map(_for_windows, words)) if windows else shlex.join(words)


def _for_windows(word: str) -> str:
    if _PLAIN.fullmatch(word):
        return word
    return "'" + word.replace("'", "''") + "'" if _SPECIAL_ON_WINDOWS.search(word) else f'"{word}"'
