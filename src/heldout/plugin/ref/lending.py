"""Giving the ref's copy the files that git does not track, which is where the data usually is."""

import os
import re
import shutil
import sys
from collections.abc import Sequence
from contextlib import suppress
from fnmatch import fnmatch
from pathlib import Path

from heldout.helpers.git import git

#: Small files are copied, so that the ref cannot write to today's. The rest are linked.
_LARGEST_COPIED, _MOST_COPIED = 32 << 20, 256 << 20
_MOST_ENTRIES = 2000
CODE = (".py", ".pyc", ".so", ".pyd")
_CACHES = ("__pycache__", ".pytest_cache")
WEIGHTS = re.compile(
    r"(\.(np[yz]|pkl|pickle|joblib|dill|pth?|ckpt|bin|safetensors|onnx|faiss|index|ann|h5|hdf5|keras"
    r"|cbm|ubj|gguf|tflite|pb|model)|(model|booster)[^/]*\.json)$",
    re.I,
)


def is_listed(name: str, patterns: Sequence[str]) -> bool:
    """Whether a pattern matches the file's path, its last part, or a folder above it."""
    forms = (name, Path(name).name, *(folder.as_posix() for folder in Path(name).parents))
    return any(fnmatch(form, pattern.rstrip("/")) for form in forms for pattern in patterns)


def link(source: Path, target: Path) -> None:
    """Symbolic links take a privilege on Windows, and junctions and hard links do not."""
    try:
        target.symlink_to(source, source.is_dir())
    except OSError:
        if sys.platform == "win32" and source.is_dir():
            import _winapi

            _winapi.CreateJunction(str(source), str(target))
        else:
            target.hardlink_to(source)


def link_or_copy(source: Path, target: Path) -> None:
    try:
        link(source, target)
    except OSError:
        (shutil.copytree if source.is_dir() else shutil.copy2)(source, target)


class Lender:
    def __init__(self, tree: Path, copy: Path, shared_data: Sequence[str]) -> None:
        self._tree, self._copy, self._shared_data = tree, copy, shared_data
        self._budget = _MOST_COPIED
        self.lent: set[str] = set()
        #: A library may read weights where Python cannot see it, so these stay empty until Python
        #: opens them.
        self.empty: set[str] = set()

    def lend_all(self) -> None:
        def others(*options: str) -> list[str]:
            listing = git(self._tree, "ls-files", "-z", "--others", "--exclude-standard", *options)
            return [name.rstrip("/") for name in listing.split("\0") if name]

        # Code that is new on this branch is no part of the ref.
        new = (n for n in others() if not n.endswith(CODE) and not os.path.lexists(self._copy / n))
        for name in (*others("--ignored", "--directory"), *new):
            above = Path(name).parents
            if not any(f.as_posix() in self.lent for f in above):
                folder = (self._copy / name).parent
                with suppress(FileExistsError, NotADirectoryError):  # the ref has a file there
                    if folder.resolve() == folder:
                        folder.mkdir(parents=True, exist_ok=True)
                        self._lend(name)

    def _lend(self, name: str) -> None:
        source, target = self._tree / name, self._copy / name
        if source.name in _CACHES or name in self.lent or target.is_symlink():
            return
        if source.is_dir() and not source.is_symlink():
            entries = list(source.iterdir())
            tool = source.name == "node_modules" or source.name.startswith(".")
            whole = tool or len(entries) > _MOST_ENTRIES or (source / "pyvenv.cfg").exists()
            if target.is_dir() or not (whole or target.exists()):
                target.mkdir(exist_ok=True)
                for entry in entries:
                    self._lend(f"{name}/{entry.name}")
                return
        code = name.endswith(CODE)
        if not source.exists() or target.is_dir() or (code and target.exists()):
            return
        target.unlink(missing_ok=True)
        self.lent.add(name)
        size = source.stat().st_size if source.is_file() else None
        if size and WEIGHTS.search(name) and not is_listed(name, self._shared_data):
            self.empty.add(name)
            target.touch()
            os.utime(target, (0, 0))
        elif size is not None and not code and size <= min(_LARGEST_COPIED, self._budget):
            self._budget -= size
            shutil.copy2(source, target)
        else:
            link_or_copy(source, target)
