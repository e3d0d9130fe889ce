"""Asking git, without letting it touch the index."""

import os
import subprocess
from pathlib import Path

from heldout.errors import HeldoutError


def git(folder: Path, *arguments: str, index: Path | None = None) -> str:
    settings = {"GIT_OPTIONAL_LOCKS": "0"} | ({"GIT_INDEX_FILE": str(index)} if index else {})
    try:
        command = ["git", "-C", str(folder), *arguments]
        done = subprocess.run(command, capture_output=True, env=os.environ | settings, check=False)
    except OSError as error:
        raise HeldoutError(f"Could not run git: {error}.") from error
    if done.returncode:
        raise HeldoutError(f"git says: {os.fsdecode(done.stderr).strip()}")
    return os.fsdecode(done.stdout).removesuffix("\n")
