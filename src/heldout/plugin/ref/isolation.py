"""Keeps the ref's process to the ref's own code, however the user's package was installed."""

import json
import os
import sys
import tomllib
from collections.abc import Iterator, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from importlib.metadata import distributions
from importlib.util import spec_from_file_location
from pathlib import Path
from typing import Any, NoReturn
from urllib.parse import urlsplit
from urllib.request import url2pathname

from heldout.plugin.ref.checkout import Checkout
from heldout.plugin.ref.lending import is_listed

_HELDOUT = Path(__file__).resolve().parents[2]


class Isolation:
    """An import finder that sends the working tree's modules to the copy, and a watch behind it."""

    def __init__(self, checkout: Checkout, shared_code: Sequence[str]) -> None:
        self._checkout, self._shared = checkout, shared_code
        self._tree, self._copy = Path(checkout.tree), Path(checkout.copy)
        prefixes = (Path(prefix).resolve() for prefix in (sys.prefix, sys.base_prefix))
        self._libraries = [_HELDOUT, *(p for p in prefixes if not self._tree.is_relative_to(p))]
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
        found = self._at_the_ref(name, spec, top=path is None)
        if path is None and found is not spec and found.origin:
            # For the processes that the ref starts, which have no such finder.
            home = str(Path(found.origin).parents[bool(found.submodule_search_locations)])
            sys.path.insert(0, home)
            os.environ["PYTHONPATH"] = os.pathsep.join([home, os.environ["PYTHONPATH"] or home])
        return found

    def _at_the_ref(self, name: str, spec: ModuleSpec, *, top: bool) -> ModuleSpec:
        origin = Path(str(spec.origin))
        if name in self._installed and not origin.is_relative_to(self._copy):
            return self._in_place_of_installed(name, origin)
        own = self._in_copy(str(origin))
        if own and own.exists():
            self._check(str(own))
            return spec_from_file_location(name, own) or spec
        if not own and (origin.is_relative_to(self._copy) or self._is_shared(origin.resolve())):
            return spec
        # It may have moved, as into src/.
        found = _module_in([self._copy, self._copy / "src"], name) if top else None
        if own is None and found:
            self._refuse(
                f"Both sides would run {name} from another checkout, {origin.parent}. Install this "
                "one with `pip install --editable`, or put it on PYTHONPATH."
            )
        if own and not found:
            raise ModuleNotFoundError(f"No module named {name!r} at the ref", name=name)
        return found or spec

    def _in_place_of_installed(self, name: str, origin: Path) -> ModuleSpec:
        homes, fix = self._installed[name], "Install it with `pip install --editable`."
        if not (found := _module_in(homes, name)):
            self._refuse(
                f"{name} is installed from the working tree, and the ref has no folder of that "
                f"name at its root or in src/. {fix}"
            )
        package = origin.stem == "__init__"
        for file in origin.parent.rglob("*.py") if package else [origin]:
            inner = file.relative_to(origin.parents[package])
            sources = (self._tree / home.relative_to(self._copy) / inner for home in homes)
            source = next((s for s in sources if s.exists() and self._in_copy(str(s))), file)
            if source.read_bytes() != file.read_bytes():
                self._refuse(f"The installed {inner.as_posix()} is not the working tree's. {fix}")
        return found

    def _watch(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "exec" and hasattr(arguments[0], "co_filename"):
            self._check(arguments[0].co_filename)

    def _check(self, file: str) -> None:
        if Path(file).is_absolute() and self._in_copy(file):
            self._refuse(
                f"It would run {self._shown(file)} from the working tree. Commit that file or, if "
                "both sides should share it, list it in the setting heldout_shared_code."
            )

    def _refuse(self, why: str) -> NoReturn:
        self.breach = why
        raise ImportError(why)

    def _in_copy(self, file: str) -> Path | None:
        """The counterpart of a path that leads to the user's code in the working tree."""
        path = self._checkout.original(Path(file))
        if not path.is_relative_to(self._tree) or path.is_relative_to(self._copy):
            return None
        own = path.relative_to(self._tree)
        listed = is_listed(own.as_posix(), self._shared)
        return None if listed or self._is_shared(path) else self._copy / own

    def _is_shared(self, path: Path) -> bool:
        """An environment may be inside the tree, but is not the tree's code."""
        inner = path.relative_to(self._tree) if path.is_relative_to(self._tree) else path
        libraries = {"site-packages", "dist-packages"} & set(inner.parts)
        return bool(libraries) or any(map(path.is_relative_to, self._libraries))

    def _shown(self, file: str) -> str:
        return self._checkout.original(Path(file)).relative_to(self._tree).as_posix()

    def _installed_from_tree(self) -> Iterator[tuple[str, list[Path]]]:
        """The packages that `pip install .` copied, with where the ref may keep each."""
        project = list(distributions(name=name)) if (name := _project_name(self._copy)) else []
        for distribution in [*distributions(), *project]:
            origin = json.loads(distribution.read_text("direct_url.json") or "{}")
            address = urlsplit(origin.get("url", ""))
            source = Path(url2pathname(address.path)).resolve()
            if distribution in project:  # by way of a wheel, wherever that was
                source = self._tree
            elif address.scheme != "file" or not source.is_relative_to(self._tree):
                continue
            roots = [self._checkout.counterpart(source), self._copy]
            homes = [home for root in roots for home in (root, root / "src") if home.is_dir()]
            files = (file for file in distribution.files or () if file.suffix == ".py")
            names = {file.parts[0].removesuffix(".py") for file in files}
            for name in (name for name in names - {"heldout"} if name.isidentifier()):
                # A wheel in the tree may be another project's.
                ours = source.is_dir() or _module_in(homes, name)
                if ours and not origin.get("dir_info", {}).get("editable"):
                    yield name, homes


def _module_in(homes: Sequence[Path], name: str) -> ModuleSpec | None:
    found = PathFinder.find_spec(name, list(map(str, homes)))
    return found if found and found.has_location else None


def _project_name(root: Path) -> str | None:
    try:
        return str(tomllib.loads((root / "pyproject.toml").read_text("utf-8"))["project"]["name"])
    except (OSError, ValueError, KeyError):
        return None
