"""Keeps the ref's process to the ref's own code, however the user's package was installed."""

import json
import os
import shutil
import sys
from collections.abc import Iterator, Sequence
from fnmatch import fnmatch
from importlib.machinery import ModuleSpec, PathFinder
from importlib.metadata import distributions
from importlib.util import spec_from_file_location
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import url2pathname

from heldout.plugin.ref.checkout import Checkout

_WRITING = os.O_WRONLY | os.O_RDWR
_HELDOUT = Path(__file__).resolve().parents[2]


class Isolation:
    """An import finder that sends the working tree's modules to the copy, and a watch behind it."""

    def __init__(self, checkout: Checkout, shared_code: Sequence[str]) -> None:
        self._checkout, self._shared = checkout, shared_code
        self._tree, self._copy = Path(checkout.tree), Path(checkout.copy)
        self._installed = dict(self._installed_from_tree())
        #: Why the ref's results cannot be trusted. It stays, since code may swallow the error.
        self.breach: str | None = None

    def begin(self) -> None:
        sys.path[:] = [str(self._in_copy(entry) or entry) for entry in sys.path]
        for module in list(sys.modules.values()):
            if (file := getattr(module, "__dict__", {}).get("__file__")) and self._in_copy(file):
                self.breach = (
                    f"Python loads {self._shown(file)} from the working tree as it starts."
                )
        sys.meta_path.insert(0, self)
        sys.addaudithook(self._watch)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        others = sys.meta_path[sys.meta_path.index(self) + 1 :]
        spec = next(filter(None, (f.find_spec(name, path, target) for f in others)), None)
        if spec is None:
            return None
        if not spec.has_location:
            if places := spec.submodule_search_locations:  # a namespace package
                moved = [str(self._in_copy(place) or place) for place in places]
                homes = [str(home / name) for home in self._installed.get(name, ())]
                if [*homes, *moved] != list(places):
                    spec.submodule_search_locations = [*homes, *moved]
            return spec
        assert spec.origin
        if name in self._installed and not Path(spec.origin).is_relative_to(self._copy):
            found = PathFinder.find_spec(name, list(map(str, self._installed[name])))
            if not (found and found.has_location):
                self._refuse(
                    f"{name} is installed from the working tree, and the ref has no folder of that "
                    "name at its root or in src/. Install it with `pip install --editable`."
                )
            return found
        if (own := self._in_copy(spec.origin)) is None:
            return spec
        if own.exists():
            self._check(str(own))
            return spec_from_file_location(name, own)
        # It may have moved, as into src/.
        homes = [str(self._copy), str(self._copy / "src")]
        if found := path is None and PathFinder.find_spec(name, homes):
            return found
        raise ModuleNotFoundError(f"No module named {name!r} at the ref", name=name)

    def _watch(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "exec" and hasattr(arguments[0], "co_filename"):
            self._check(arguments[0].co_filename)
        elif event == "open" and arguments[2] & _WRITING and not isinstance(arguments[0], int):
            # A linked file becomes the ref's own before it is written to.
            link = Path(os.fsdecode(arguments[0])).absolute()
            if link.is_symlink() and link.parent.resolve().is_relative_to(self._copy):
                source = link.resolve()
                if source.is_relative_to(self._tree) and source.is_file():
                    link.unlink()
                    if not arguments[2] & os.O_TRUNC:
                        shutil.copyfile(source, link)

    def _check(self, file: str) -> None:
        if Path(file).is_absolute() and self._in_copy(file):
            self._refuse(
                f"It would run {self._shown(file)} from the working tree. Commit that file or, if "
                "both sides should share it, list it in the setting heldout_shared_code."
            )

    def _refuse(self, why: str) -> None:
        self.breach = why
        raise ImportError(why)

    def _in_copy(self, file: str) -> Path | None:
        """The counterpart of a path that leads to the user's code in the working tree."""
        path = Path(file).resolve()
        if not path.is_relative_to(self._tree) or path.is_relative_to(self._copy):
            return None
        own = path.relative_to(self._tree)
        # An environment may be inside the tree, but is not the tree's code.
        prefixes = (Path(prefix).resolve() for prefix in (sys.prefix, sys.base_prefix))
        if (
            {"site-packages", "dist-packages"} & set(own.parts)
            or path.is_relative_to(_HELDOUT)
            or any(path.is_relative_to(p) and not self._tree.is_relative_to(p) for p in prefixes)
            or any(
                fnmatch(own.as_posix(), glob) or fnmatch(own.name, glob) for glob in self._shared
            )
        ):
            return None
        return self._copy / own

    def _shown(self, file: str) -> str:
        return Path(file).resolve().relative_to(self._tree).as_posix()

    def _installed_from_tree(self) -> Iterator[tuple[str, list[Path]]]:
        """The packages that `pip install .` copied, with where the ref may keep each."""
        for distribution in distributions():
            origin = json.loads(distribution.read_text("direct_url.json") or "{}")
            address = urlsplit(origin.get("url", ""))
            source = Path(url2pathname(address.path)).resolve()
            if address.scheme != "file" or not source.is_relative_to(self._tree):
                continue
            roots = [self._checkout.counterpart(source), self._copy]
            homes = [home for root in roots for home in (root, root / "src") if home.is_dir()]
            files = (file for file in distribution.files or () if file.suffix == ".py")
            names = {file.parts[0].removesuffix(".py") for file in files}
            for name in (name for name in names - {"heldout"} if name.isidentifier()):
                # A wheel in the tree may be another project's.
                ours = source.is_dir() or PathFinder.find_spec(name, list(map(str, homes)))
                if ours and not origin.get("dir_info", {}).get("editable"):
                    yield name, homes
