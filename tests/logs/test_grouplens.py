import hashlib
import shutil

import pytest

from heldout import DataUnavailable, HeldoutError
from heldout.qrels import leave_one_out, movielens
from heldout.qrels.published import grouplens

RATINGS = [(1, 1, 5, 900000002), (1, 2, 4, 900000001), (2, 2, 4, 900000003), (2, 1, 3, 900000000)]
MOVIES = [
    (1, "Misérables, Les: One (1995)", "Drama|War"),
    (2, '"Great" Day (1996)', "Comedy"),
    (3, "Unrated (1997)", "(no genres listed)"),
]
FOLDERS = {"10m": "ml-10M100K"}


def write(path, rows, separator, encoding="utf-8"):
    path.write_text("".join(separator.join(map(str, row)) + "\n" for row in rows), encoding)


def make(root, name):
    """A tiny data set in the layout of this edition."""
    folder = root / FOLDERS.get(name, f"ml-{name}")
    folder.mkdir(parents=True)
    if name == "100k":
        write(folder / "u.data", RATINGS, "\t")
        flags = {1: (8, 17), 2: (5,), 3: (0,)}
        rows = [
            (id_, title, "01-Jan-1995", "", "", *(int(n in flags[id_]) for n in range(19)))
            for id_, title, _ in MOVIES
        ]
        write(folder / "u.item", rows, "|", "latin-1")
    elif name in ("1m", "10m"):
        write(folder / "ratings.dat", RATINGS, "::")
        write(folder / "movies.dat", MOVIES, "::", "latin-1" if name == "1m" else "utf-8")
        (folder / ("users.dat" if name == "1m" else "tags.dat")).touch()
    else:
        write(folder / "ratings.csv", [("userId", "movieId", "rating", "timestamp"), *RATINGS], ",")
        rows = [(id_, '"' + title.replace('"', '""') + '"', g) for id_, title, g in MOVIES]
        write(folder / "movies.csv", [("movieId", "title", "genres"), *rows], ",")
    return folder


@pytest.mark.parametrize("name", ["latest-small", "100k", "1m", "10m", "20m", "25m", "32m"])
def test_every_edition_by_download_and_by_folder(
    name, tmp_path, serve, downloads_allowed, monkeypatch
):
    folder = make(tmp_path / "source", name)
    archive = tmp_path / "site" / f"ml-{name}.zip"
    shutil.make_archive(archive.with_suffix(""), "zip", folder.parent)
    monkeypatch.setattr(grouplens, "ADDRESS", serve(archive.parent) + "/{name}.zip")
    monkeypatch.setitem(
        grouplens.CHECKSUMS, archive.stem, hashlib.md5(archive.read_bytes()).hexdigest()
    )
    task = leave_one_out(movielens(name.upper()), 4)
    assert task.corpus.texts == [
        "Misérables, Les: One (1995). Genres: Drama, War.",
        '"Great" Day (1996). Genres: Comedy.',
        "Unrated (1997).",
    ]
    assert list(task.corpus.column("features")) == [["Drama", "War"], ["Comedy"], []]
    assert task.qrels.to_numpy().tolist() == [["1", "1", 1.0]]
    assert task.notices == ()
    local = leave_one_out(movielens(folder), 4)
    assert (local.name, local.fingerprint) == (task.name, task.fingerprint)
    assert task.fingerprint == leave_one_out(movielens(make(tmp_path, "32m")), 4).fingerprint


def test_the_published_archive_matches_its_checksum(
    data_folder, serve, downloads_allowed, monkeypatch
):
    monkeypatch.setattr(grouplens, "ADDRESS", serve(data_folder("archives")) + "/{name}.zip")
    log = movielens()
    assert (len(log), len(log.items)) == (100_836, 9_742)
    assert log.items["text"]["2"] == "Jumanji (1995). Genres: Adventure, Children, Fantasy."
    task = leave_one_out(log, min_rating=4, min_liked=6, same_time="keep")
    assert (len(task.queries), len(task.corpus.interactions)) == (599, 98_882)
    assert 61 <= len(task.slices["cold"]) <= 65


def test_missing_data_says_what_to_do(tmp_path, downloads_allowed, monkeypatch):
    monkeypatch.setenv("HELDOUT_OFFLINE", "1")
    with pytest.raises(DataUnavailable, match=r"\$HELDOUT_DATA/ml-1m"):
        movielens("1m")
    with pytest.raises(DataUnavailable, match=r"no ratings\.csv"):
        movielens(tmp_path)
    with pytest.raises(HeldoutError, match="neither a folder nor one of: latest-small"):
        movielens("2m")
