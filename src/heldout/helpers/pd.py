"""pandas, imported on first use, for the modules that `heldout score` goes through.

The import takes longer than all the rest of that command on a small run.
"""

from importlib import import_module
from typing import Any


def __getattr__(name: str) -> Any:
    return globals().setdefault(name, getattr(import_module("pandas"), name))
