"""Writing files whole or not at all, and reading back versioned ones."""

import hashlib
import json
import os
import re
import shutil
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import platformdirs

from heldout.errors import HeldoutError, InputError, NewerFormat

PathLike = str | os.PathLike[str]


def cache_folder(*parts: str) -> Path:
    """Where downloads and embeddings are kept."""
    root = os.environ.get("HELDOUT_CACHE") or platformdirs.user_cache_dir("heldout")
    return Path(root, *parts).expanduser().absolute()


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path, for a file or a folder, that becomes `path` if the block succeeds.

    A file replaces an older file. A folder never replaces one that has contents.
    """
    scratch = path.with_name(f".{uuid.uuid4().hex[:12]}.partial{path.suffix}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield scratch
        scratch.replace(path)
    except OSError as error:
        if isinstance(error, HeldoutError):
            raise
        raise HeldoutError(f"Could not write {path}: {error.strerror or error}.") from error
    finally:
        if scratch.is_dir():
            shutil.rmtree(scratch)
        elif scratch.exists():
            scratch.unlink()


def write_text(path: Path, text: str) -> None:
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="\n")


def read_versioned(path: Path, kind: str, version: int) -> dict[str, Any]:
    """Read a JSON file of ours, which starts `{"format": "heldout-<kind>", "version": n`."""
    try:
        content = json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"Could not read {path}: {error.strerror}.") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is damaged: it is not valid JSON ({error}).") from error
    if not (
        isinstance(content, dict)
        and content.get("format") == f"heldout-{kind}"
        and isinstance(content.get("version"), int)
    ):
        raise InputError(f"{path} is damaged, or is not a heldout {kind} file.")
    if content["version"] > version:
        raise NewerFormat(
            f"{path} has {kind} format version {content['version']}, newer than the version "
            f"{version} that this heldout reads. Upgrade heldout."
        )
    return content


def json_value(value: Any) -> Any:
    """`default=` for `json.dumps`: NumPy's values and mappings as such, and the rest as text."""
    if hasattr(value, "tolist"):
        return value.tolist()
    return dict(value) if isinstance(value, Mapping) else str(value)


def short_hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def slug(name: str) -> str:
    """A portable file name. A hash keeps names apart that would lose their difference."""
    plain = re.sub(r"[^A-Za-z0-9_.=+-]+", "-", name).strip(".-")[:80]
    if plain == name:
        return name
    return f"{plain}-{short_hash(name.encode())[:6]}".lstrip("-")
