"""Which weights a name or a folder stands for, found without importing torch."""

import hashlib
import json
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache, partial
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path, PurePosixPath
from typing import Any

from heldout.errors import DataUnavailable, HeldoutError, InputError, require
from heldout.helpers.files import PathLike, cache_folder, read_versioned, slug, write_text
from heldout.parallel.retrying import http_status
from heldout.task.fingerprint import digest

_ASK_HUB_AFTER_SECONDS = 24 * 3600
_HUB_TIMEOUT_SECONDS = 10
_FEWEST_WORDS = 2
_PICKLED_WEIGHTS = (".bin", ".pt", ".pth")
_OTHER_RUNTIMES = (".onnx", ".onnx_data", ".h5", ".ot", ".msgpack", ".gguf", ".tflite")
# A trainer's earlier checkpoints are large, and are no part of the model beside them.
_ASIDE = (".", "checkpoint-")
_OTHER_FOLDERS = ("onnx", "openvino", "coreml", *_ASIDE)
# In the header of a model card: the model that was fine-tuned, or the one that was copied.
_ANCESTOR = re.compile(r"^(?:base_model:\s*(?:- )?|- name: )(.+)", re.M)


@dataclass(frozen=True)
class Checkpoint:
    """A local file or folder, or one commit of a repository on the Hugging Face hub."""

    location: str
    commit: str | None = None
    #: Whether the hub was out of reach, so that it may have a newer commit.
    unconfirmed: bool = field(default=False, compare=False)

    @classmethod
    def find(
        cls, model: PathLike, revision: str | None = None, owner: str = "sentence-transformers"
    ) -> "Checkpoint":
        """A folder, or else a model on the hub, where a bare name is first tried as `owner`'s."""
        path, name = Path(model).expanduser(), str(model)
        if name and path.is_dir():
            return cls(str(path.absolute()))
        if not isinstance(model, str) or name.startswith((".", "~")) or path.is_absolute():
            raise InputError(f"There is no model folder at {name}.")
        return cls.on_hub([name] if "/" in name else [f"{owner}/{name}", name], revision)

    @classmethod
    def on_hub(cls, repositories: list[str], revision: str | None = None) -> "Checkpoint":
        """The first of these that exists, downloaded.

        Without a `revision`, the hub is asked for a newer commit only once a day.
        """
        for repository in repositories if revision is None else []:
            folder = _remembered(repository, "main", _ASK_HUB_AFTER_SECONDS)
            if folder and folder.name == _main_commit(folder):
                return cls(repository, folder.name)
        failures = []
        for repository in repositories:
            try:
                folder, confirmed = _snapshot(repository, revision)
                return cls(repository, folder.name, not confirmed)
            except DataUnavailable as error:
                if _remembered(repository, revision or "main"):  # the name stood for this one
                    raise
                failures.append(error)
        raise failures[-1]

    @property
    def path(self) -> Path:
        """Where the files are. A cluster's worker downloads a copy of its own."""
        return _snapshot(self.location, self.commit)[0] if self.commit else Path(self.location)

    def identity(self) -> str:
        """Changes whenever the files do. A local one depends on their content alone."""
        return self.commit or _content_digest(self.path)

    def notices(self) -> list[str]:
        stale = "The hub was out of reach, so the model is the copy on disk, which may be outdated."
        return [stale] if self.unconfirmed else []

    def lineage(self) -> str:
        """The names of the model and of those that it was made from, in lower case."""
        card = self.path / "README.md"
        header = card.read_text("utf-8", "replace").partition("\n---")[0] if card.is_file() else ""
        origin = self.settings("config.json").get("_name_or_path") or ""
        names = [Path(self.location).name, origin, *_ANCESTOR.findall(header)]
        return " ".join(names).lower().replace("_", "-")

    def settings(self, name: str) -> Any:
        """The content of one of the model's JSON files, or {} if it has no such file."""
        path = self.path / name
        try:
            return json.loads(path.read_bytes()) if path.is_file() else {}
        except ValueError as error:
            raise InputError(f"{path} is damaged: it is not valid JSON ({error}).") from error

    def module_settings(self, name: str) -> list[Any]:
        """The JSON files of this name at the top of the folder and in its modules' folders."""
        folders = (path.name for path in self.path.iterdir() if not path.name.startswith(_ASIDE))
        return [self.settings(f"{folder}/{name}") for folder in (".", *folders)]


@contextmanager
def loading(model: str) -> Iterator[None]:
    """Around a library's loading of a model: its many kinds of failure become one error."""
    try:
        yield
    except HeldoutError:
        raise
    except Exception as error:
        raise InputError(f"Could not load the model {model}: {error}") from error


def check_vocabulary(tokenizer: Any, model: str) -> None:
    """Without tokenizer files, transformers quietly makes one that knows no word."""
    special = getattr(tokenizer, "all_special_ids", None)
    if special is not None and len(tokenizer) <= len(special) + _FEWEST_WORDS:
        raise InputError(
            f"The model {model} has no tokenizer files, so every word would be unknown to it. "
            "Save the tokenizer there too, with tokenizer.save_pretrained(folder)."
        )


@cache
def library_versions(*names: str) -> list[str | None]:
    """For an identity, since a new release can change what the same weights compute."""

    def installed(name: str) -> str | None:
        try:
            return version(name)
        except PackageNotFoundError:
            return None

    return list(map(installed, names))


def _snapshot(repository: str, revision: str | None) -> tuple[Path, bool]:
    """The hub library's folder with what PyTorch needs, and whether it is known to be current."""
    name = revision or "main"
    folder = _remembered(repository, name)
    if folder and folder.name == revision:
        return folder, True
    hub = require("huggingface_hub", "text")
    try:
        info = hub.model_info(repository, revision=name, timeout=_HUB_TIMEOUT_SECONDS)
        files = _needed([file.rfilename for file in info.siblings])
        folder = Path(hub.snapshot_download(repository, revision=name, allow_patterns=files))
        config = Checkpoint(str(folder)).settings("config.json")
        if config.get("architectures") == ["HF_ColBERT"]:
            with suppress(OSError):  # Its length limits, which a hub mirror may serve but not list.
                hub.hf_hub_download(repository, "artifact.metadata", revision=folder.name)
    except Exception as error:  # the hub's errors and its HTTP client's share no base
        folder = folder or _downloaded_by_others(hub, repository, name)
        status = http_status(error)
        if not folder or folder.name != revision:
            refused = status is not None and status < 500 and status not in (408, 429)
            # A revision asks for the hub's word on every run, unless the hub is switched off.
            if folder and not refused and (revision is None or hub.is_offline_mode()):
                _remember(repository, folder.name, folder)
                return folder, False
            cause = f"HTTP {status}" if status else type(error).__name__
            raise DataUnavailable(
                f"The model {repository} is not a local folder, and could not be downloaded "
                f"({cause}). Check its name, your token and the connection, or pass "
                + (f"revision={folder.name!r} for the copy on disk." if folder else "its folder.")
            ) from error
    for each in {name, folder.name}:
        _remember(repository, each, folder)
    return folder, True


def _remember(repository: str, revision: str, folder: Path) -> None:
    note = {"format": "heldout-snapshot", "version": 1, "folder": str(folder)}
    write_text(_note(repository, revision), json.dumps(note))


def _note(repository: str, revision: str) -> Path:
    return cache_folder("models", f"{slug(f'{repository}@{revision}')}.json")


def _remembered(repository: str, revision: str, seconds: float = float("inf")) -> Path | None:
    note = _note(repository, revision)
    with suppress(OSError, HeldoutError):
        folder = Path(read_versioned(note, "snapshot", 1)["folder"])
        if folder.is_dir() and time.time() - note.stat().st_mtime < seconds:
            return folder
    return None


def _main_commit(snapshot: Path) -> str:
    """What the hub library last saw, which is newer if another program has updated the model."""
    reference = snapshot.parents[1] / "refs" / "main"
    return reference.read_text() if reference.is_file() else snapshot.name


def _downloaded_by_others(hub: Any, repository: str, revision: str) -> Path | None:
    """With the hub out of reach, a copy that sentence-transformers or open_clip has fetched.

    transformers alone leaves out the pooling settings, so its copy would give other vectors.
    """
    with suppress(ValueError):  # not a valid name
        cached = partial(hub.try_to_load_from_cache, repository, revision=revision)
        config = cached("open_clip_config.json") or (
            cached("modules.json") and cached("config.json")
        )
        if isinstance(config, str):
            folder = Path(config).parent
            weights = (".safetensors", *_PICKLED_WEIGHTS)
            return folder if any(path.suffix in weights for path in folder.iterdir()) else None
    return None


def _needed(files: list[str]) -> list[str]:
    """A repository often holds its weights several times over, for other runtimes."""
    paths = [PurePosixPath(file) for file in files if not file.startswith(_OTHER_FOLDERS)]
    # open_clip and transformers each keep their own weights, sometimes in one folder.
    kinds = {path: (path.parent, path.name.startswith("open_clip")) for path in paths}
    safe = {kinds[path] for path in paths if path.suffix == ".safetensors"}
    return [
        str(path)
        for path in paths
        if path.suffix not in _OTHER_RUNTIMES
        and not (path.suffix in _PICKLED_WEIGHTS and kinds[path] in safe)
    ]


def _content_digest(root: Path) -> str:
    if root.is_file():
        return _file_digest(root)
    files = {}
    for folder, subfolders, names in os.walk(root, followlinks=True):
        subfolders[:] = (name for name in subfolders if not name.startswith(_ASIDE))
        for path in filter(Path.is_file, (Path(folder, name) for name in names)):
            files[path.relative_to(root).as_posix()] = _file_digest(path)
    base = Checkpoint(str(root)).settings("adapter_config.json").get("base_model_name_or_path")
    if base and Path(base).is_dir() and not root.samefile(base):
        return digest([files, _content_digest(Path(base))])
    return digest(files)


def _file_digest(path: Path) -> str:
    stat = path.stat()
    # Unlike the time of modification, that of the last change cannot be set back.
    return _hash_once(path, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)


@cache
def _hash_once(path: Path, *_state: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]
