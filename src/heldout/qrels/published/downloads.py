"""Finding a data set: in `HELDOUT_DATA`, in the cache, or by a checked download."""

import os
import tempfile
import zipfile
from pathlib import Path

from filelock import FileLock

from heldout.errors import DataUnavailable, HeldoutError, InputError
from heldout.helpers.files import atomic, cache_folder

#: The largest archive, once unpacked. BEIR's biggest public set is under a fifth of this.
LARGEST_UNPACKED = 64 * 10**9
_TIMEOUT_SECONDS = 30


def offline() -> bool:
    return os.environ.get("HELDOUT_OFFLINE", "").lower() not in ("", "0", "false", "no")


def local_copy(*names: str) -> Path | None:
    """The first of these files or folders that is in `HELDOUT_DATA`."""
    if root := os.environ.get("HELDOUT_DATA"):
        paths = (Path(root, name).expanduser() for name in names)
        return next((path for path in paths if path.exists()), None)
    return None


def data_folder(name: str, url: str, md5: str | None, *other_names: str) -> Path:
    """The folder of a data set that is published as a zip archive."""
    if folder := local_copy(name, *other_names):
        return folder
    folder = cache_folder("data", name)
    if folder.is_dir():
        return folder
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with (
            FileLock(f"{folder}.lock"),
            tempfile.TemporaryDirectory(dir=folder.parent, prefix=".") as scratch,
        ):
            if not folder.is_dir():  # another process may have fetched it while this one waited
                archive = local_copy(f"{name}.zip") or download(url, md5, Path(scratch, "data.zip"))
                _unpack(archive, Path(scratch, "unpacked")).rename(folder)
    except DataUnavailable as error:
        raise DataUnavailable(
            f"{name} is not available. {error} Unpack that archive into the folder that "
            f"HELDOUT_DATA names, as $HELDOUT_DATA/{name}, or pass the path of its folder."
        ) from error
    except OSError as error:
        raise HeldoutError(f"Could not store {name} in {folder.parent}: {error}.") from error
    return folder


def download(url: str, md5: str | None, target: Path, *, progress: bool = True) -> Path:
    """Fetch one file. It appears whole, with its checksum verified, or not at all."""
    if offline():
        raise DataUnavailable(f"HELDOUT_OFFLINE forbids downloading {url}.")
    import pooch
    import requests

    with atomic(target) as scratch:
        try:
            pooch.HTTPDownloader(progress, timeout=_TIMEOUT_SECONDS)(url, str(scratch), None)
        except requests.RequestException as error:
            status = getattr(error.response, "status_code", None)
            reason = f"HTTP {status}" if status else type(error).__name__
            raise DataUnavailable(f"Could not download {url} ({reason}).") from error
        if md5 and (found := pooch.file_hash(str(scratch), "md5")) != md5:
            raise DataUnavailable(f"The md5 checksum of {url} was {found}, not {md5}.")
    return target


def _unpack(archive: Path, into: Path) -> Path:
    """Returns the folder with the contents: the archive's single top folder, if it has one."""
    try:
        with zipfile.ZipFile(archive) as zipped:
            if sum(member.file_size for member in zipped.infolist()) > LARGEST_UNPACKED:
                raise InputError(f"{archive} unpacks to over {LARGEST_UNPACKED // 10**9} GB.")
            into.mkdir()
            # zipfile drops ".." and drive letters from names, and creates no links.
            zipped.extractall(into)
    except zipfile.BadZipFile as error:
        raise DataUnavailable(f"Its archive is damaged ({error}).") from error
    entries = [entry for entry in into.iterdir() if entry.name != "__MACOSX"]
    return entries[0] if len(entries) == 1 and entries[0].is_dir() else into
