"""Which part of the suite a run covers."""

import json
import os
from collections.abc import Iterator
from fnmatch import fnmatch
from pathlib import Path

import pytest

from heldout.plugin.settings import option, report_folder

_DESELECTING = {"keyword": "-k", "markexpr": "-m", "deselect": "--deselect", "stepwise": "--sw"}
_NOT_COLLECTING = {"lf": "--lf", "ignore": "--ignore", "ignore_glob": "--ignore-glob"}
_DEEPEST_SUITE = 3


def arguments(config: pytest.Config) -> list[str]:
    return list(getattr(config, "args", None) or option(config, "file_or_dir") or ["."])


def paths(config: pytest.Config) -> list[Path]:
    here = config.invocation_params.dir
    return [(here / given.partition("::")[0]).resolve() for given in arguments(config)]


def selection(config: pytest.Config, *, deselected: bool) -> str:
    """What left benchmarks out, if anything did. The options' values may be users' text."""
    flags = _NOT_COLLECTING | (_DESELECTING if deselected else {})
    used = [flag for name, flag in flags.items() if option(config, name)]
    chosen, patterns = paths(config), config.getini("python_files")
    others = (file for path in chosen if path.is_file() for file in path.parent.glob("*.py"))
    if any("::" in given for given in arguments(config)):
        used.append("their ids")
    elif any(f not in chosen and any(fnmatch(f.name, p) for p in patterns) for f in others):
        used.append("their files")
    return " and ".join(used) or ("a plugin" if deselected else "")


def covers_last_report(config: pytest.Config) -> bool:
    """Whether the run was pointed at benchmarks that the report on disk is about."""
    try:
        tests = list(json.loads((report_folder(config) / "results.json").read_bytes())["tests"])
    except (OSError, ValueError, KeyError, TypeError):
        return False
    files = {(config.rootpath / test.partition("::")[0]).resolve() for test in tests}
    return any(file.is_relative_to(path) for file in files for path in paths(config))


def baseline_files(config: pytest.Config) -> Iterator[Path]:
    """The committed baselines under the run's paths, also where their test file is gone."""
    for root in {path if path.is_dir() else path.parent for path in paths(config)}:
        for folder, inner, _ in os.walk(root):
            yield from Path(folder).glob("baselines/*/*.json")
            too_deep = len(Path(folder).relative_to(root).parts) >= _DEEPEST_SUITE
            inner[:] = [
                name
                for name in inner
                if not (
                    too_deep or name == "baselines" or Path(folder, name, "pyvenv.cfg").exists()
                )
                and not any(fnmatch(name, pattern) for pattern in config.getini("norecursedirs"))
            ]
