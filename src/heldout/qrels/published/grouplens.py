"""The MovieLens data sets, in each of their layouts."""

from dataclasses import replace
from itertools import compress
from pathlib import Path

import pandas as pd

from heldout.errors import DataUnavailable, InputError
from heldout.helpers.files import PathLike
from heldout.helpers.text import TEXT
from heldout.qrels.logs.log import Log
from heldout.qrels.logs.reading import NO_HEADER, read_log
from heldout.qrels.published.downloads import data_folder
from heldout.tables import Column, TableFile, read_table

ADDRESS = "https://files.grouplens.org/datasets/movielens/{name}.zip"
CHECKSUMS = {
    "ml-latest-small": "31a303aabbc519bd33d025e44d6c2570",
    "ml-100k": "0e33842e24a9c977be4e0107933c0723",
    "ml-1m": "c4d9eecfca2ab87c1945afe126590906",
    "ml-10m": "ce571fd55effeba0271552578f2648bd",
    "ml-20m": "cd245b17a1ae2cc31bb14903e1204af3",
    "ml-25m": "6b51fb2759a8657d3bfcbfc42b592ada",
    "ml-32m": "d472be332d4daa821edc399621853b57",
}
CREDIT = "MovieLens, by GroupLens Research (Harper and Konstan, 2015)."

_OTHER_FOLDER_NAMES = {"ml-10m": ("ml-10M100K",)}
_LAYOUTS = {"ratings.csv": "movies.csv", "ratings.dat": "movies.dat", "u.data": "u.item"}
_GENRES_100K = (
    *("unknown", "Action", "Adventure", "Animation", "Children's", "Comedy", "Crime"),
    *("Documentary", "Drama", "Fantasy", "Film-Noir", "Horror", "Musical", "Mystery"),
    *("Romance", "Sci-Fi", "Thriller", "War", "Western"),
)
_NO_GENRE = ("", "unknown", "(no genres listed)")


def movielens(name_or_folder: PathLike = "latest-small") -> Log:
    """A MovieLens log, by name (latest-small, 100k, 1m, 10m, 20m, 25m, 32m) or from its folder.

    Item text is `Title (year). Genres: A, B.` and the genres are the features.
    """
    name = "ml-" + str(name_or_folder).lower().removeprefix("ml-")
    folder = Path(name_or_folder).expanduser()
    if folder.is_dir():
        name = folder.resolve().name
        name = next((n for n, others in _OTHER_FOLDER_NAMES.items() if name in others), name)
    elif name in CHECKSUMS:
        others = _OTHER_FOLDER_NAMES.get(name, ())
        folder = data_folder(name, ADDRESS.format(name=name), CHECKSUMS[name], *others)
    else:
        known = ", ".join(name.removeprefix("ml-") for name in CHECKSUMS)
        raise InputError(f"{str(name_or_folder)!r} is neither a folder nor one of: {known}.")
    for ratings, movies in _LAYOUTS.items():
        if (folder / ratings).exists():
            log = read_log(folder / ratings, _movies(folder / movies), name=name, credit=CREDIT)
            # These layouts are known, so their lack of a header is no news.
            return replace(log, notices=tuple(n for n in log.notices if NO_HEADER not in n))
    raise DataUnavailable(
        f"{folder} has no ratings.csv, ratings.dat or u.data. Put the MovieLens files there."
    )


def movie_table(ids: pd.Series, titles: pd.Series, genres: pd.Series) -> pd.DataFrame:
    """The item table, from titles that end in their year and `A|B` genres."""
    titles = titles.fillna("").str.strip()
    features = [[g for g in cell.split("|") if g not in _NO_GENRE] for cell in genres.fillna("")]
    texts = [
        " ".join(filter(None, [title and f"{title}.", listed and f"Genres: {listed}."]))
        for title, listed in zip(titles, map(", ".join, features), strict=True)
    ]
    columns = {"title": list(titles), "text": texts, "features": features}
    return pd.DataFrame(columns, index=pd.Index(ids, name="item_id").astype(TEXT))


def _movies(path: Path) -> pd.DataFrame:
    flags = [Column(genre, "number") for genre in _GENRES_100K] if path.name == "u.item" else []
    columns = [
        Column("movie_id", "key"),
        Column("title", "text", blank=True),
        *(flags or [Column("genres", "text", blank=True)]),
    ]
    # u.item has two dates and an address between the title and its flags.
    layout = ["movie_id", "title", *([None] * 3 if flags else []), *(c.name for c in columns[2:])]
    # 100K and 1M are Latin-1. 10M, the one `.dat` edition that has tags, is UTF-8 like the rest.
    latin = path.suffix != ".csv" and not path.with_name("tags.dat").exists()
    separator = {".item": "|", ".dat": "::"}.get(path.suffix)
    file = TableFile(
        path,
        separator=separator,
        quoting="none" if separator else None,
        encoding="latin-1" if latin else None,
    )
    movies = read_table(file, columns, headerless=[layout]).frame
    if flags:
        marked = movies[list(_GENRES_100K)].to_numpy(bool)
        movies["genres"] = ["|".join(compress(_GENRES_100K, row)) for row in marked]
    return movie_table(movies["movie_id"], movies["title"], movies["genres"])
