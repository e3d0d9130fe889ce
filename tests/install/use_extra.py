"""`python use_extra.py NAME` runs the feature of one extra. It needs nothing else installed."""

import socket
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

import heldout
from heldout import adapters, qrels
from heldout.testing import check_ranker, planted_task

MINILM = "sentence-transformers/all-MiniLM-L6-v2"


def text():
    check_ranker(adapters.Dense(adapters.SentenceEncoder(MINILM)))


def colours():
    from PIL import Image

    for colour in ("red", "blue"):
        Path("colours", colour).mkdir(parents=True)
        Image.new("RGB", (64, 64), colour).save(f"colours/{colour}/a.png")
    return qrels.image_classes("colours", template="{}")


def clip():
    ranker = adapters.Dense(adapters.ClipEncoder("ViT-B-32-quickgelu", "openai"))
    assert heldout.evaluate(ranker, colours(), "hit@1")["hit@1"] == 1


def images():
    def colour(inputs):
        return [
            [x == "red", 0, x == "blue"] if isinstance(x, str) else x.getpixel((0, 0))
            for x in inputs
        ]

    assert heldout.evaluate(adapters.Dense(colour), colours(), "hit@1")["hit@1"] == 1


def bm25():
    check_ranker(adapters.BM25())


def chroma():
    check_ranker(adapters.Chroma(adapters.PureSVD(5)))


def beir():
    from beir.retrieval.models import SentenceBERT
    from beir.retrieval.search.dense import DenseRetrievalExactSearch

    from heldout.beir import BeirSearch

    ranker = BeirSearch(DenseRetrievalExactSearch(SentenceBERT(MINILM)))
    assert heldout.evaluate(ranker, planted_task())["recall@10"] > 0.9


def mteb():
    from heldout.mteb import mteb_task

    task = heldout.Task({"a": "bread and cake", "b": "stars"}, {"q": "galaxy"}, {"q": ["b"]})
    assert heldout.evaluate(adapters.SentenceEncoder(MINILM), mteb_task(task))["ndcg@10"] == 1


def surprise():
    from surprise import KNNBasic

    check_ranker(adapters.Surprise(KNNBasic()), learns=False)


def implicit():
    check_ranker(adapters.ItemKNN())


def neural():
    check_ranker(adapters.Autoencoder())


def tuning():
    from heldout.tuning import Range, Tuned

    check_ranker(Tuned(adapters.EASE, {"l2": Range(1, 100)}, trials=2))


def excel():
    rows = [["user", "item"], ["u", "a"], ["u", "b"]]
    cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    body = "".join(
        f"<table:table-row>{''.join(map(cell.format, r))}</table:table-row>" for r in rows
    )
    with zipfile.ZipFile("log.ods", "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        book.writestr("content.xml", f'<table:table table:name="log">{body}</table:table>')
    assert len(qrels.read_log("log.ods")) == 2


def label():
    """The SDK and uv load, and the command gets as far as calling a server."""
    import uv

    from heldout.labelling.client import invitation
    from heldout.labelling.server import Server

    assert Path(uv.find_uv_bin()).exists()
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        server = Server(f"http://127.0.0.1:{closed.getsockname()[1]}", "0" * 40)
        with pytest.raises(heldout.HeldoutError, match="does not answer"):
            invitation(server)


def cluster():
    from distributed import LocalCluster

    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "n_workers": 1}
    with LocalCluster(**local) as scheduler, heldout.cluster(scheduler.scheduler_address):
        remote = heldout.evaluate(adapters.EASE(), planted_task())
    assert np.array_equal(
        remote.per_query, heldout.evaluate(adapters.EASE(), planted_task()).per_query
    )


if __name__ == "__main__":
    globals()[sys.argv[1]]()
