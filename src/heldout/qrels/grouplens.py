"""The MovieLens data sets, in each of their layouts."""

from pathlib import Path

import pandas as pd

from heldout.errors import DataUnavailable, InputError
from heldout.files import PathLike
from heldout.qrels.downloads import data_folder
from heldout.qrels.log import Log
from heldout.task.ids import as_categories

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
_RATING_COLUMNS = ["user_id", "item_id", "rating", "timestamp"]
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
    elif name in CHECKSUMS:
        others = _OTHER_FOLDER_NAMES.get(name, ())
        folder = data_folder(name, ADDRESS.format(name=name), CHECKSUMS[name], *others)
    else:
        known = ", ".join(name.removeprefix("ml-") for name in CHECKSUMS)
        raise InputError(f"{str(name_or_folder)!r} is neither a folder nor one of: {known}.")
    ratings, movies = _read(folder)
    ratings = ratings.assign(
        user_id=as_categories(ratings["user_id"], "The userId"),
        item_id=as_categories(ratings["item_id"], "The movieId"),
        timestamp=pd.to_datetime(ratings["timestamp"], unit="s"),
    )
    return Log(name, ratings, movie_table(*map(movies.get, movies)), details={"credit": CREDIT})


def movie_table(ids: pd.Series, titles: pd.Series, genres: pd.Series) -> pd.DataFrame:
    """The item table, from titles that end in their year and `A|B` genres."""
    titles = titles.fillna("").str.strip()
    features = [[g for g in cell.split("|") if g not in _NO_GENRE] for cell in genres.fillna("")]
    texts = [
        " ".join(filter(None, [title and f"{title}.", listed and f"Genres: {listed}."]))
        for title, listed in zip(titles, map(", ".join, features), strict=True)
    ]
    columns = {"title": list(titles), "text": texts, "features": features}
    return pd.DataFrame(columns, index=pd.Index(ids, name="item_id").astype("str"))


def _read(folder: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    if (folder / "ratings.csv").exists():
        ratings = pd.read_csv(folder / "ratings.csv", engine="pyarrow")
        movies = pd.read_csv(folder / "movies.csv", dtype="str", keep_default_na=False)
        return ratings.set_axis(_RATING_COLUMNS, axis=1), movies
    if (folder / "ratings.dat").exists():
        ratings = pd.read_csv(folder / "ratings.dat", sep=":", header=None, usecols=[0, 2, 4, 6])
        # 10M, the one edition of this layout that has tags, is UTF-8.
        encoding = "utf-8" if (folder / "tags.dat").exists() else "latin-1"
        movies = pd.read_csv(
            folder / "movies.dat", sep="::", header=None, engine="python", encoding=encoding
        )
        return ratings.set_axis(_RATING_COLUMNS, axis=1), movies
    if (folder / "u.data").exists():
        ratings = pd.read_csv(folder / "u.data", sep="\t", names=_RATING_COLUMNS)
        table = pd.read_csv(folder / "u.item", sep="|", header=None, encoding="latin-1", quoting=3)
        flags = table.iloc[:, -len(_GENRES_100K) :].to_numpy(bool)
        genres = ["|".join(pd.Index(_GENRES_100K)[row]) for row in flags]
        return ratings, table[[0, 1]].assign(genres=genres)
    raise DataUnavailable(
        f"{folder} has no ratings.csv, ratings.dat or u.data. Put the MovieLens files there."
    )
