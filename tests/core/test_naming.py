from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from heldout import Scorer
from heldout.adapters import EASE, Embeddings, Popularity
from heldout.helpers.files import slug
from heldout.helpers.naming import configuration, former_name, parameters


class Mine(Scorer):
    def __init__(self, source, depth=3, **options):
        pass

    def score(self, queries):
        raise NotImplementedError


class Declared(Mine):
    public_arguments = ("source",)


@dataclass
class Settings:
    rate: float = 0.1
    layers: int = 2


@pytest.mark.parametrize(
    ("ranker", "name"),
    [
        (Popularity(), "Popularity"),
        (EASE(500.0), "EASE(l2=500)"),
        (EASE(l2=1, name="tight"), "tight"),
        (Mine("a", name="ours"), "ours"),
        (Mine(EASE(l2=2), 4), "Mine(EASE(l2=2), depth=4)"),
        (Mine(Settings(layers=3)), "Mine(Settings(layers=3))"),
        (Mine(object(), mode={"b", "a"}), "Mine(object)"),
        (Mine(Path("/home/models/v2"), 1), "Mine(depth=1)"),
        (Mine("a", base_url="http://localhost:1", key="id"), "Mine"),
        (Mine("a", port=8080, warm=True, top=[1, "x"]), "Mine(warm=True, top=[1])"),
        (Mine({"ann": 0.5, 17: 1}), "Mine({...: 0.5, ...: 1})"),
        (
            Mine(partial(print, "x", file="y", flush=True)),
            "Mine(partial(print, [], {'flush': True}))",
        ),
        (Declared(Path("/home/models/v2"), key="k"), "Declared('v2')"),
        (Mine(Declared("small", key="k")), "Mine(Declared('small'))"),
        (Mine(np.mean), "Mine(mean)"),
        (Mine(np.ones(3)), "Mine(ndarray)"),
    ],
)
def test_names(ranker, name):
    assert str(ranker) == name


@pytest.mark.parametrize(
    "key", ["17850", "u12345", "u7", "user_17", "ann@example.com", "Ann", "3f2a-11ee", "a1b2c3"]
)
def test_a_keyword_that_reads_like_an_id_stays_out(key):
    assert str(Mine("a", **{key: 0.5})) == "Mine({...: 0.5})"


def test_a_grids_keywords_name_it_as_written_ones_do():
    grid = {"n_factors": 8, "l2": 1, "C": 2, "use_fp16": True}
    assert str(Mine("a", **grid)) == "Mine(n_factors=8, l2=1, C=2, use_fp16=True)"


def test_a_keyword_that_came_from_data_stays_out():
    class Passing(Mine):
        public_arguments = ("index",)

        def __init__(self, **options):
            pass

    boosts = {"ann": 0.5, "user-17": 1}
    ranker = Mine("a", **boosts)
    for each in (ranker, partial(Mine, "a", **boosts)()):
        assert str(each) == "Mine({...: 0.5, ...: 1})"
    assert str(Mine(partial(Mine, **boosts))) == "Mine(partial(Mine, [], {...: 0.5, ...: 1}))"
    assert str(Mine("a", **{f"u{n}": n for n in range(99)})) == "Mine(dict)"
    assert parameters(ranker) == {"depth": "3", "**options": "{...: 0.5, ...: 1}"}
    assert former_name(ranker) == "Mine('a', ann=0.5, user-17=1)"
    assert configuration(ranker) != configuration(Mine("a", **{"bo": 0.5, "user-17": 1}))
    assert configuration(Mine("a", warm=1)) == configuration(Mine("a", **{"warm": 1}))  # noqa: PIE804
    declared = {"depth": 2, "index": "shop", "Ann": 1}
    assert str(Passing(**declared)) == "Passing(depth=2, index='shop', {...: 1})"


def test_credentials_stay_out_of_names_and_parameters():
    ranker = Declared("https://me:hunter2@localhost/search?key=hunter2", api_key="hunter2")
    assert str(ranker) == "Declared('https://localhost/search')"
    assert "hunter2" not in str(parameters(ranker))


def test_configurations_differ_where_names_do_not():
    ones, twos = pd.DataFrame([[1.0]]), pd.DataFrame([[2.0]])
    assert str(Embeddings(ones, ones)) == str(Embeddings(ones, twos))
    assert configuration(Embeddings(ones, ones)) != configuration(Embeddings(ones, twos))
    assert configuration(Embeddings(ones, ones)) == configuration(Embeddings(ones.copy(), ones))
    assert configuration(Embeddings(ones, ones)) != configuration(
        Embeddings(ones, ones.set_axis([7]))
    )
    changed = EASE(l2=1)
    changed.l2 = 2
    assert (configuration(changed), parameters(changed)) == (configuration(EASE(2)), {"l2": "2"})
    assert configuration(EASE(l2=1, name="a")) != configuration(EASE(l2=2, name="a"))


def test_file_names_are_safe_and_distinct():
    slugs = [slug(name) for name in ("a/b", "a b", "a-b", "..", "../x", "模型", "x" * 300)]
    assert len(set(slugs)) == len(slugs)
    assert all(Path(name).name == name and 0 < len(name) < 100 and name[0] != "." for name in slugs)
