"""Walking a source tree."""

import os
from collections.abc import Iterator
from pathlib import Path

from heldout.errors import InputError
from heldout.helpers.files import PathLike

_NOT_OWN_CODE = {"__pycache__", "node_modules", "site-packages"}


def existing_folder(folder: PathLike) -> Path:
    path = Path(folder).expanduser().resolve()
    if not path.is_dir():
        raise InputError(f"{folder} is not a folder.")
    return path


def source_files(root: Path) -> Iterator[Path]:
    """The files in a fixed order, without hidden ones, links and installed dependencies."""
    for folder, folders, files in os.walk(root):
        folders[:] = sorted(
            name
            for name in folders
            if not (name.startswith(".") or name in _NOT_OWN_CODE)
            and not Path(folder, name, "pyvenv.cfg").exists()
        )
        paths = (Path(folder, name) for name in sorted(files) if not name.startswith("."))
        yield from (path for path in paths if path.is_file() and not path.is_symlink())


def encodable(text: str) -> str:
    """File names and string escapes can hold lone surrogates, which no table can."""
    return text.encode(errors="backslashreplace").decode()
