"""The field's formats and containers, and the roles and ids that every door shares."""

import bz2
import json
import lzma
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from surprise import KNNBasic

from heldout import Corpus, HeldoutError, Task, evaluate, score, top_results
from heldout.adapters import Random, Rules, Surprise
from heldout.qrels import beir, coco, leave_one_out, load_task, read_log, save_task, unlabelled

LOG = "user_id,item_id,timestamp\n007,a,1700000001\n007,b,1700000002\n7,a,1700000003\n"
PAIRS = [["007", "a"], ["007", "b"], ["7", "a"]]
CORPUS = {"a": {"title": "Otters", "text": "Otters swim."}, "b": {"title": "Owls", "text": "Hoot."}}


@pytest.fixture
def saved(tmp_path):
    def save(content, name):
        if isinstance(content, list):
            content = "".join(json.dumps(record) + "\n" for record in content)
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


def pairs(source):
    return read_log(source).interactions[["user_id", "item_id"]].to_numpy().tolist()


@pytest.mark.parametrize("kind", ["bz2", "xz", "zstd", "lz4", "zip"])
def test_a_packed_table_is_read_and_a_cut_one_refused(saved, kind):
    path = saved("", "log")
    if kind == "zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for name in ("data/log.csv", "__MACOSX/._log.csv", "README.txt"):
                archive.writestr(name, LOG if name.startswith("data") else "other")
    elif kind in ("bz2", "xz"):
        path.write_bytes((bz2 if kind == "bz2" else lzma).compress(LOG.encode()))
    else:
        path.write_bytes(pa.compress(LOG.encode(), kind, asbytes=True))
    assert pairs(path) == PAIRS
    with pytest.raises(HeldoutError, match="damaged or incomplete"):
        pairs(saved(path.read_bytes()[:-12], "cut"))


def test_a_hive_folder_keeps_the_ids_in_its_names(saved, tmp_path):
    rows = pa.table(pd.DataFrame(PAIRS, columns=["user_id", "item_id"]))
    pq.write_to_dataset(rows, tmp_path / "log", partition_cols=["user_id"])
    saved("", "log/_SUCCESS")
    assert sorted(pairs(tmp_path / "log")) == PAIRS
    saved("{}", "log/_delta_log/0.json")
    with pytest.raises(HeldoutError, match="plain Parquet parts"):
        pairs(tmp_path / "log")


def test_every_door_gives_the_task_that_beir_gives(saved, tmp_path):
    records = [{"_id": key, **row} for key, row in CORPUS.items()]
    files = (
        saved(records, "corpus.jsonl"),
        saved([{"_id": "q", "text": "owls"}], "queries.jsonl"),
        saved("query-id\tcorpus-id\tscore\nq\tb\t1\n", "qrels/test.tsv"),
    )
    expected = beir(tmp_path).corpus.texts
    assert expected == ["Otters Otters swim.", "Owls Hoot."]
    frame = pd.DataFrame(records)
    renamed = frame.rename(columns={"_id": "doc_id", "text": "body"})
    for corpus in (CORPUS, records, frame, renamed, pa.table(frame), files[0]):
        task = Task(corpus, *files[1:])
        again = load_task(save_task(task, tmp_path / "task", overwrite=True))
        assert again.fingerprint == task.fingerprint
        for made in (
            task,
            again,
            task.replace(corpus=task.corpus.items),
            unlabelled(corpus, ["q"]),
        ):
            assert (list(made.corpus.ids), made.corpus.texts) == (["a", "b"], expected)


def test_a_text_that_was_named_gets_no_title_on_its_way_into_a_task(saved):
    items = pd.DataFrame(CORPUS).T.rename_axis("id")[:1]
    log = read_log(saved(LOG, "log.csv"), items.assign(plot="Wet."), columns={"text": "plot"})
    assert leave_one_out(log).corpus.texts == ["Wet.", ""]


def test_a_recommenders_titles_do_not_move_its_fingerprint():
    rows = pd.DataFrame(PAIRS, columns=["user_id", "item_id"])
    rows = rows.set_axis(["userId", "movieId"], axis=1)
    assert list(Corpus({"a": {"title": "A"}, "b": {"title": "B"}}, rows).items) == ["title"]


def test_ids_that_differ_only_in_unicode_form_are_one(saved):
    composed, apart = "caf\u00e9", "cafe\u0301"
    assert score({composed: [composed]}, saved(f"{apart} Q0 {apart} 1 1 t\n", "run"))["mrr@10"] == 1
    task = Task([apart], [apart], {composed: [composed]}, slices={"all": [apart]})
    assert (list(task.judged.item), list(task.slices["all"])) == ([0], [composed])
    rows = pd.DataFrame({"user_id": [apart, composed], "item_id": [composed, apart]})
    assert Corpus([composed], rows).matrix().shape == (1, 1)
    assert len(read_log(rows, {apart: "Coffee"}).items) == 1


def test_numbers_in_an_item_table_are_numbers_and_codes_are_not(saved):
    items = "id;title;price;year;zip;shop_id;size\na;1984;9,5;2020;01067;1;M\n"
    items += "b;300;NULL;2021;10115;2;4\n"
    table = read_log(saved(LOG, "log.csv"), saved(items, "items.csv")).items
    assert table.loc["a"].tolist() == ["1984", 9.5, 2020, "01067", "1", "M", "1984"]
    assert table["price"].isna().tolist() == [False, True]


def test_amazons_files_make_a_task_that_can_be_saved(saved, tmp_path):
    reviews = [
        {"user_id": "u", "asin": f"size-{key}", "parent_asin": key, "timestamp": 1.6e12 + n}
        for n, key in enumerate("ab")
    ]
    meta = [
        {"parent_asin": "a", "title": "Bear", "description": ["Soft.", "Brown."], "price": 9.5}
        | {"categories": [["Toys", "Plush"], ["Baby"]], "details": {}, "images": [{"url": "x"}]},
        {"parent_asin": "b", "title": "Kite", "description": [], "price": "None", "images": []}
        | {"categories": [{"id": 1, "name": "Toys"}], "details": {"Age": 3}},
    ]
    task = leave_one_out(read_log(saved(reviews, "r.jsonl"), saved(meta, "m.jsonl")))
    items = task.corpus.items
    assert task.corpus.texts == ["Bear Soft. Brown.", "Kite"]
    assert list(items["features"]) == [["Toys", "Plush", "Baby"], ["Toys"]]
    assert (items["price"]["a"], json.loads(items["details"]["b"])) == (9.5, {"Age": 3})
    assert load_task(save_task(task, tmp_path / "task")).fingerprint == task.fingerprint
    with pytest.raises(HeldoutError, match="'parent_asin' and 'asin'"):
        read_log(tmp_path / "r.jsonl", [{"asin": "a", "title": "Bear"}])


def test_recboles_sequences_are_lists(saved):
    items = "item_id:token\tgenre:token_seq\tv:float_seq\na\tWar Drama\t1 2\nb\tWar\t3 4\n"
    files = saved(LOG, "log.csv"), saved(items, "films.item")
    assert list(read_log(*files).items["features"]) == [["War", "Drama"], ["War"]]
    assert list(read_log(*files, columns={"features": "v"}).items["features"]) == [[1, 2], [3, 4]]


@pytest.mark.parametrize(
    "topics",
    [
        "<top>\n<num> Number: 051\n<title> Topic: R&D < 5\n<desc> Description:\nMore.\n</top>\n"
        "<top><num>52</num><title>\nred\nboots</title></top>",
        '<?xml version="1.0"?><topics><topic number="51"><query>R&amp;D &lt; 5</query><subtopic '
        'number="1">No</subtopic></topic><!-- <topic> --><topic number="52"><query><![CDATA[red '
        "boots]]></query></topic></topics>",
        "<queries><query><qid>51</qid><content>R&amp;D &lt; 5</content></query>"
        "<query><qid>52</qid><content>red boots</content></query></queries>",
        "<DOC>\n<DOCNO> 51 </DOCNO>\nR&D < 5\n</DOC>\n<DOC>\n<DOCNO>52</DOCNO>\nred boots\n</DOC>",
        "Topics of 2004\n\n<top>\n<num>51\n<title>R&D < 5\n<top><num>52<title>red boots",
        "51:R&D < 5\r\n52:red boots\r\n",
        "51\tR&D < 5\n52\tred boots\n",
    ],
)
def test_topics_keep_their_numbers(saved, topics):
    path = saved(topics, "topics.txt")
    for task in (unlabelled({"d": "text"}, path), Task(["d"], path, {"51": ["d"]})):
        assert task.queries.column("text").to_dict() == {"51": "R&D < 5", "52": "red boots"}


def test_markup_without_queries_is_refused(saved):
    with pytest.raises(HeldoutError, match="topic 1 has no <title>"):
        unlabelled({"d": "text"}, saved("<top><num>1</num><docid>x</docid></top>", "t.txt"))


def test_caption_tables_of_open_clip_and_hugging_face(saved, tmp_path):
    red, blue = saved(b"red", "red.png"), saved(b"blue", "blue.png")
    held = [{"bytes": path.read_bytes(), "path": None} for path in (red, blue, red)]
    frame = pd.DataFrame({"image": held, "caption": [["A", "B"], ["C"], ["D"]]})
    frame.assign(split=["test", "test", "train"]).to_parquet(tmp_path / "all.parquet")
    named = [
        {"file_name": path.name, "text": text}
        for path, text in zip((red, red, blue), "ABC", strict=True)
    ]
    tasks = [
        coco(tmp_path / "all.parquet", split="test"),
        coco(saved(f"filepath\ttitle\n{red}\tA\n{red}\tB\n{blue}\tC\n", "val.csv")),
        coco(saved(named, "metadata.jsonl")),
    ]
    for task in tasks:
        assert (task.queries.texts, list(task.judged.item)) == (list("ABC"), [0, 0, 1])
    assert tasks[0].corpus.images == [b"red", b"blue"]
    with pytest.raises(HeldoutError, match="Pass split="):
        coco(tmp_path / "all.parquet")


def test_cosine_neighbours_name_the_ratings_of_zero():
    rows = pd.DataFrame({"user_id": list("uuvv"), "item_id": list("abab"), "rating": [0, 0, 1, 2]})
    task = Task(Corpus(list("abc"), rows), ["u"], {"u": ["c"]})
    with pytest.raises(HeldoutError, match="ratings of 0"):
        evaluate(Surprise(KNNBasic(sim_options={"name": "cosine"}, verbose=False)), task)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["$9.99", "$1,299.00", "", "-$5", "($2.50)", "0"], [9.99, 1299, np.nan, -5, -2.5, 0]),
        (["$999", "$1,299"], [999, 1299]),
        (["0"] * 70 + ["£2"], [0] * 70 + [2]),
        (["1.5e-05", " ", "2"], [1.5e-05, np.nan, 2]),
        (["007", "12"], None),
        (["9,99\u00a0€", "1.299,00\u00a0€", "N/A"], [9.99, 1299, np.nan]),
        (["R$ 9,90", "R$ 100"], [9.9, 100]),
        (["USD 9.99", "USD 10"], [9.99, 10]),
        (["$9.99 USD", "$10 USD"], [9.99, 10]),
        (["CHF 1'200.50", "CHF 3"], [1200.5, 3]),
        (["1 200,50 zł", "3 zł"], [1200.5, 3]),
        (["Rs. 499", "Rs. 20.5"], [499, 20.5]),
        (["15%", "+2.5 %", "-100%"], [0.15, 0.025, -1]),
        (["1,1 % ", "", "0,7%"], [0.011, np.nan, 0.007]),
        (["$9.99", "€9.99"], None),
        (["1.299 €", "15 €"], None),
        (["1,299 €", "15 €"], None),
        (["15%", "0.2"], None),
        (["SKU 12", "SKU 13"], None),
        (["AUD001", "AUD002"], None),
        (["CAD-100", "CAD-101"], None),
        (["COP26", "COP27"], None),
        (["PHP 7.4", "PHP 8.1"], None),
        (["6 Ft", "10 Ft"], None),
        (["007", "$5"], None),
        (["USD 1234567890123456789", "USD 1234567890123456788"], None),
        (["CAD 9.99", "CAD 10"], [9.99, 10]),
        (["EUR9.05", "EUR10"], [9.05, 10]),
        (["5\u200b", "2"], [5, 2]),
        (["$5", "Free"], None),
        (["$5", "$5-$9"], None),
    ],
)
def test_prices_and_percentages_are_numbers_if_they_have_one_reading(tmp_path, cells, expected):
    pd.DataFrame({"id": range(len(cells)), "price": cells}).to_csv(tmp_path / "a.csv", index=False)
    read = Corpus(tmp_path / "a.csv").column("price")
    np.testing.assert_equal(read.tolist(), expected or cells)


def test_a_rule_orders_prices_as_numbers_and_never_as_text(tmp_path):
    (tmp_path / "items.csv").write_text("id,price\na,$9.99\nb,$100\n")
    (tmp_path / "queries.csv").write_text("id,budget\nq,$20\n")
    ranker = Rules(Random(), "price <= budget")
    task = Task(tmp_path / "items.csv", tmp_path / "queries.csv", {"q": ["a"]})
    assert top_results(ranker, task, 2)["item_id"].tolist() == ["a"]
    with pytest.raises(HeldoutError, match="alphabetical"):
        top_results(ranker, Task({"a": {"price": "$9.99"}}, {"q": {"budget": "$20"}}), 2)
