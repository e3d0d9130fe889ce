"""Keeps pytest from rewriting heldout's own asserts, as it does in every plugin's package.

That compiles each module anew, passing over the installed bytecode. It costs half a second in a
fresh environment, and in every run where bytecode cannot be written.
"""

import sys
from importlib.machinery import ModuleSpec, PathFinder
from typing import Any


class _AsInstalled:
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        # The contract tests are the one place whose asserts users read.
        own = name.startswith("heldout.") and name != "heldout.testing"
        return PathFinder.find_spec(name, path) if own else None


sys.meta_path.insert(0, _AsInstalled())
