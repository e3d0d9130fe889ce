import hashlib
import zipfile
from http.server import BaseHTTPRequestHandler

import pytest

from heldout import DataUnavailable, HeldoutError
from heldout.helpers.files import atomic, read_versioned, write_text
from heldout.qrels.published import downloads
from heldout.qrels.published.downloads import data_folder


@pytest.fixture
def published(tmp_path, serve, downloads_allowed):
    def publish(members):
        (site := tmp_path / "site").mkdir()
        with zipfile.ZipFile(site / "set.zip", "w") as archive:
            for name, content in members.items():
                archive.writestr(name, content)
        return f"{serve(site)}/set.zip", hashlib.md5((site / "set.zip").read_bytes()).hexdigest()

    return publish


def cached(cache):
    return [path for path in cache.rglob("*") if path.is_file() and path.suffix != ".lock"]


def test_an_archive_is_downloaded_once(published, tmp_path):
    url, md5 = published({"set/a.txt": "one"})
    assert (data_folder("set", url, md5) / "a.txt").read_text() == "one"
    (tmp_path / "site" / "set.zip").unlink()
    assert (data_folder("set", url, md5) / "a.txt").read_text() == "one"


def test_a_wrong_checksum_or_address_leaves_nothing(published, downloads_allowed):
    url, md5 = published({"set/a.txt": "one"})
    with pytest.raises(DataUnavailable, match="checksum"):
        data_folder("set", url, "0" * 32)
    with pytest.raises(DataUnavailable, match=r"HTTP 404.*HELDOUT_DATA/set"):
        data_folder("set", url + "x", md5)
    assert cached(downloads_allowed) == []


def test_a_broken_transfer_leaves_nothing(serve, downloads_allowed):
    class StopsHalfway(BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: 9999\r\n\r\nPK")

    with pytest.raises(DataUnavailable, match="Could not download"):
        data_folder("set", serve(StopsHalfway), None)
    assert cached(downloads_allowed) == []


def test_offline_forbids_the_download_but_takes_a_local_archive(published, monkeypatch, tmp_path):
    url, md5 = published({"a.txt": "one"})
    monkeypatch.setenv("HELDOUT_OFFLINE", "1")
    with pytest.raises(DataUnavailable, match="HELDOUT_OFFLINE"):
        data_folder("set", url, md5)
    monkeypatch.setenv("HELDOUT_DATA", str(tmp_path / "site"))
    assert (data_folder("set", url, md5) / "a.txt").read_text() == "one"


def test_an_archive_stays_inside_its_folder(published, downloads_allowed, tmp_path):
    folder = data_folder("set", *published({"../../../../out.txt": "x", "b.txt": "y"}))
    assert list(tmp_path.rglob("out.txt")) == [folder / "out.txt"]


def test_an_oversized_archive_is_refused(published, monkeypatch, downloads_allowed):
    monkeypatch.setattr(downloads, "LARGEST_UNPACKED", 10)
    with pytest.raises(HeldoutError, match="unpacks to over"):
        data_folder("set", *published({"a.txt": "x" * 11}))
    assert cached(downloads_allowed) == []


@pytest.mark.parametrize(
    ("fault", "seen"),
    [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(28, "No space left"), HeldoutError)],
)
def test_a_failed_write_keeps_the_old_file(tmp_path, fault, seen):
    def write_half():
        with atomic(tmp_path / "a") as scratch:
            scratch.write_text("ha")
            raise fault

    write_text(tmp_path / "a", "old")
    with pytest.raises(seen):
        write_half()
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("content", "message"),
    [("{", "damaged"), ("[]", "not a heldout x"), ('{"format":"heldout-x","version":2}', "newer")],
)
def test_a_damaged_or_newer_file_is_refused(tmp_path, content, message):
    write_text(tmp_path / "a", content)
    with pytest.raises(HeldoutError, match=message):
        read_versioned(tmp_path / "a", "x", 1)
