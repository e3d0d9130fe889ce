import hashlib
import json
import shutil

import pytest

from heldout import DataUnavailable, HeldoutError, audit, top_results
from heldout.adapters import Random
from heldout.qrels import beir
from heldout.qrels.published import beir_sets

CORPUS = [
    {"_id": "1", "title": "Cats", "text": "They purr.", "metadata": {"a": [1]}},
    {"_id": "2", "title": "", "text": "Dogs bark.", "metadata": {"a": "b"}},
    {"_id": 3, "text": "Fish swim."},
]
QUERIES = [{"_id": "2", "text": "Dogs bark."}, {"_id": "unjudged", "text": "Birds?"}]


def make(folder, corpus=CORPUS, qrels="query-id\tcorpus-id\tscore\r\n2\t1\t2\r\n2\tgone\t1\r\n"):
    (folder / "qrels").mkdir(parents=True)
    (folder / "qrels" / "test.tsv").write_bytes(qrels.encode())
    for name, rows in {"corpus": corpus, "queries": QUERIES}.items():
        (folder / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return folder


def test_text_is_title_space_text_and_only_judged_queries_count(tmp_path):
    task = beir(make(tmp_path / "pets"))
    assert task.name == "pets"
    assert list(task.corpus.ids) == ["1", "2", "3"]
    assert task.corpus.texts == ["Cats They purr.", "Dogs bark.", "Fish swim."]
    assert list(task.queries.ids) == ["2"]
    assert {f.kind: f.count for f in audit(task)} == {"missing-items": 1, "own-document": 1}


def test_the_first_judgment_of_a_headerless_file_counts(tmp_path):
    assert len(beir(make(tmp_path, qrels="2\t1\t1\n2\t3\t1\n")).qrels) == 2


@pytest.mark.parametrize(
    ("name", "option", "ranked"),
    [
        *((name, None, {"1", "3"}) for name in ("arguana", "fiqa", "quora")),
        *((name, None, {"1", "2", "3"}) for name in ("scifact", "msmarco", "mine")),
        ("mine", True, {"1", "3"}),
        ("quora", False, {"1", "2", "3"}),
    ],
)
def test_only_some_sets_drop_the_querys_own_document(tmp_path, name, option, ranked):
    task = beir(make(tmp_path / name), drop_own_document=option)
    assert set(top_results(Random(), task, 3)["item_id"]) == ranked


def test_a_repeated_document_counts_once_unless_it_differs(tmp_path):
    assert len(beir(make(tmp_path / "a", [*CORPUS, CORPUS[0]])).corpus) == 3
    with pytest.raises(HeldoutError, match=r"corpus\.jsonl, line 4: '1' is listed twice"):
        beir(make(tmp_path / "b", [*CORPUS, {"_id": "1", "text": "Other."}]))


def test_mistakes_are_named(tmp_path):
    with pytest.raises(HeldoutError, match=r"neither a folder nor a BEIR set.*cqadupstack/tex"):
        beir("cqadupstack")
    with pytest.raises(HeldoutError, match=r"no split 'dev'. It has: test"):
        beir(make(tmp_path / "a"), "dev")
    with pytest.raises(HeldoutError, match="query 'lost'"):
        beir(make(tmp_path / "b", qrels="lost\t1\t1\n"))
    with pytest.raises(HeldoutError, match=r"corpus\.jsonl (has no rows|is empty)"):
        beir(make(tmp_path / "c", corpus=[]))
    (tmp_path / "a" / "corpus.jsonl").unlink()
    with pytest.raises(HeldoutError, match=r"no corpus\.jsonl"):
        beir(tmp_path / "a")


@pytest.mark.parametrize("name", ["nq", "cqadupstack/tex"])
def test_a_set_is_downloaded_by_name_and_checked(
    name, tmp_path, serve, downloads_allowed, monkeypatch
):
    archive = name.split("/")[0]
    local = beir(make(tmp_path / "source" / name))
    shutil.make_archive(tmp_path / "site" / archive, "zip", tmp_path / "source")
    monkeypatch.setattr(beir_sets, "ADDRESS", serve(tmp_path / "site") + "/{name}.zip")
    with pytest.raises(DataUnavailable, match="checksum"):
        beir(name)
    md5 = hashlib.md5((tmp_path / "site" / f"{archive}.zip").read_bytes()).hexdigest()
    monkeypatch.setitem(beir_sets.CHECKSUMS, archive, md5)
    task = beir(name)
    assert (task.name, task.fingerprint) == (name, local.fingerprint)
    assert local.name == name


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("name", "split"), [("scifact", "test"), ("nfcorpus", "dev")])
def test_real_sets_read_as_in_beirs_own_loader(name, split, data_folder):
    loader = pytest.importorskip("beir.datasets.data_loader").GenericDataLoader
    corpus, queries, qrels = loader(str(data_folder(name))).load(split)
    task = beir(name, split)
    texts = {id_: f"{row['title']} {row['text']}" for id_, row in corpus.items()}
    assert task.corpus.column("text").to_dict() == texts
    assert task.queries.column("text").to_dict() == queries
    assert set(task.qrels.itertuples(index=False, name=None)) == {
        (query, item, grade) for query, judged in qrels.items() for item, grade in judged.items()
    }
