import numpy as np
import pandas as pd
import pytest
from PIL import Image
from toys import Table, task_of

from heldout import Corpus, Task, evaluate
from heldout.adapters import Popularity
from heldout.errors import InputError
from heldout.helpers.arrays import lexsorted
from heldout.images import read_image

ITEMS = pd.DataFrame(
    {"id": ["007", "7", "NA"], "text": ["a", None, "é"], "features": [["x", "y"], [], ["y"]]}
)
ROWS = pd.DataFrame(
    {
        "user_id": ["u", "u", "u", "v"],
        "item_id": ["007", "007", "7", "7"],
        "rating": [5, 4, 2, 4],
        "timestamp": pd.to_datetime([1, 2, 3, 4], unit="s"),
    }
)
QUERIES = pd.DataFrame({"id": ["v", "new", "u"], "user": ["v", "new", "u"]})
QRELS = {"u": {"NA": 1}, "v": {"007": 2, "NA": 0}, "new": {"7": 1}}


def make(items=ITEMS, rows=ROWS, queries=QUERIES, qrels=QRELS, min_rating=4, **options):
    return Task(Corpus(items, rows, min_rating), queries, qrels, **options)


def test_matrices_are_binary_with_a_column_for_every_item():
    task = make()
    assert task.corpus.matrix().toarray().tolist() == [[1, 1, 0], [0, 1, 0]]
    assert task.queries.history.toarray().tolist() == [[0, 1, 0], [0, 0, 0], [1, 1, 0]]
    assert task.queries[1:][1:].liked.toarray().tolist() == [[1, 0, 0]]
    assert task.corpus.counts().tolist() == [2, 2, 0]


def test_a_ranker_cannot_change_the_corpus():
    corpus = make().corpus
    corpus.matrix().data *= 5
    rows = corpus.interactions
    rows.loc[0, "rating"] = 0
    assert corpus.matrix().max() == 1
    assert corpus.interactions["rating"][0] == 5


def test_features_are_labels_or_numbers():
    assert Corpus(ITEMS).features().toarray().tolist() == [[1, 1], [0, 0], [0, 1]]
    numeric = Corpus(ITEMS.assign(features=[[0.5, 2], None, np.array([1, 0])]))
    assert numeric.features().toarray().tolist() == [[0.5, 2], [0, 0], [1, 0]]
    with pytest.raises(InputError, match="'7' has fewer"):
        Corpus(ITEMS.assign(features=[[1, 2], [1], [1, 2]])).features()


def test_the_fingerprint_is_the_one_that_committed_baselines_hold():
    assert make().fingerprint == "7d8bdb0e9e6b14a3"


def test_the_fingerprint_ignores_order_and_storage():
    rows = ROWS[::-1].astype({"rating": "float32", "timestamp": "datetime64[ns]"})
    other = make(ITEMS[::-1], rows[rows.columns[::-1]], QUERIES[::-1], name="x", min_rating=4.0)
    assert other.fingerprint == make().fingerprint


def test_the_fingerprint_sees_every_change():
    pair = pd.DataFrame({"query_id": ["u"], "item_id": ["NA"]})
    tasks = [
        make(),
        make(items=ITEMS.assign(text=[None, "a", "é"])),
        make(items=ITEMS.assign(features=[["x"], ["y"], ["y"]])),
        make(rows=ROWS.assign(rating=[4, 5, 2, 4])),
        make(rows=ROWS[1:]),
        make(qrels=QRELS | {"u": {"NA": 2}}),
        make(min_rating=3),
        make(min_grade=2),
        make(repeats=True),
        make(excluded=pair),
        make(candidates=pair),
        make().sampled(1),
        make().sampled(2),
        make().sampled(1, seed=0),
    ]
    assert len({task.fingerprint for task in tasks}) == len(tasks)


def test_pillow_images_are_kept_without_loss():
    task = Task({"d": {"image": Image.new("RGB", (2, 2), "teal")}}, ["q"], {"q": ["d"]})
    assert task.fingerprint
    assert read_image(task.corpus.images[0]).getpixel((0, 0)) == (0, 128, 128)


def test_images_count_by_content_not_by_path(tmp_path):
    def fingerprint(name, content):
        (tmp_path / name).write_bytes(content)
        return Task({"d": {"image": tmp_path / name}}, ["q"], {"q": ["d"]}).fingerprint

    assert fingerprint("a", b"1") == fingerprint("b", b"1") != fingerprint("b", b"2")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"qrels": {"u": ["7"]}}, "'7' of query 'u' is also in its user's training"),
        ({"qrels": {"w": ["7"]}}, "query 'w'"),
        ({"qrels": {"u": ["d7"]}}, "No relevant item is in the corpus"),
        ({"qrels": {"u": {"NA": float("nan")}}}, "NaN or blank for query 'u'"),
        (
            {"qrels": pd.DataFrame({"query_id": "u", "item_id": "NA", "grade": [1, 1, 0]})},
            "'u' has conflicting grades for item 'NA'",
        ),
        ({"qrels": pd.DataFrame({"query_id": "u", "item_id": "NA", "x": [0]})}, "no grade column"),
        ({"queries": ["u"], "qrels": {"u": ["7"]}}, "also in its user's training"),
        ({"queries": {"q": {"user_id": "u"}}, "qrels": {"q": ["7"]}}, "also in its user's"),
        ({"excluded": pd.DataFrame({"query_id": ["U"], "item_id": "7"})}, "None of the exclusions"),
        ({"slices": {"odd": "uv"}}, "not one string"),
        ({"items": "items.csv"}, "Could not read items.csv"),
        ({"items": {"7": "photos/a.JPG"}}, "column named 'image'"),
        ({"items": ITEMS[:0]}, "empty"),
        ({"items": ITEMS[1:]}, "'007', not in the corpus"),
        ({"items": ITEMS.iloc[[0, 1, 2, 1]]}, "'7' is listed twice"),
        ({"rows": ROWS.assign(user_id=["u", None, "u", "v"])}, "missing in row 2"),
        ({"slices": {"odd": ["w"]}}, "'odd' names the query 'w'"),
        ({"groups": {"u": 1, "v": 1}}, "'new' has no group"),
    ],
)
def test_a_faulty_task_is_refused(change, message):
    with pytest.raises(InputError, match=message):
        make(**change)


def test_repeats_rank_seen_items():
    assert evaluate(Popularity(), make(qrels={"u": ["7"]}, repeats=True))["mrr@10"] == 0.75


def test_queries_without_a_relevant_item_are_left_out_and_absent_items_are_missed():
    task = Task(["d0", "d1"], ["q0", "q1", "q2"], {"q0": {"d0": 0}, "q1": ["d0", "gone"]})
    result = evaluate(Table([[1, 0]] * 3), task)
    assert result.per_query["recall@10"].to_dict() == {"q1": 0.5}
    assert any("2 queries" in notice for notice in result.notices)
    assert any("1 judgment" in notice for notice in result.notices)


def test_a_seeded_draw_is_uniform_over_unseen_items_and_ignores_row_order():
    grades = np.tile([1] + [np.nan] * 9, (2000, 1))
    task = task_of(grades, np.tile(np.arange(10) % 4 == 1, (2000, 1)))
    drawn = task.sampled(3, seed=1).queries.candidates.toarray()
    assert (drawn.sum(axis=1) == 4).all()
    assert drawn.mean(axis=0) == pytest.approx([1, 0, 0.5, 0.5, 0.5, 0, 0.5, 0.5, 0.5, 0], abs=0.04)
    backwards = task.replace(corpus=task.corpus.items[::-1], queries=task.queries.table[::-1])
    assert backwards.sampled(3, seed=1).fingerprint == task.sampled(3, seed=1).fingerprint
    assert task.queries.candidates is None


def test_sampling_is_labelled_and_needs_one_relevant_item():
    assert "sampled" in make().sampled(100).name
    with pytest.raises(InputError, match="one relevant item"):
        task_of([[1, 1]]).sampled(100)


def test_a_task_takes_the_qrels_that_read_qrels_takes(tmp_path):
    rows = [(query, item, grade) for query in QRELS for item, grade in QRELS[query].items()]
    frame = pd.DataFrame(rows, columns=["qid", "docno", "relevance"])
    frame.to_csv(tmp_path / "qrels.csv")
    for qrels in (frame, rows, tmp_path / "qrels.csv", QRELS | {"u": ["NA"]}):
        assert make(qrels=qrels).fingerprint == make().fingerprint
    assert all(make(qrels=none).qrels.empty for none in (None, {}, {"u": []}, frame[:0]))


@pytest.mark.parametrize("size", [0, 1, 5000])
def test_the_quick_order_of_integer_keys_is_that_of_lexsort(size):
    random = np.random.default_rng(0)
    ends = np.array([-(2**63), -1, 0, 2**62, 2**63 - 1])
    keys = [random.random(size) < 0.5, random.choice(ends, size), np.zeros(size, np.int8)]
    keys += [random.choice(ends, size).view(np.uint64), random.integers(-128, 127, size, np.int8)]
    assert lexsorted(*keys).tolist() == np.lexsort(keys).tolist()
