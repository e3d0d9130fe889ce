"""bm25s and pytrec_eval on the input that `search.py` wrote, at the best of their settings."""

import json
import sys
import timeit
from pathlib import Path

import bm25s
import pytrec_eval
import Stemmer

ids, texts, queries, qrels = json.loads(Path(sys.argv[1]).read_bytes())


def ndcg(backend):
    options = {"stemmer": Stemmer.Stemmer("english"), "show_progress": False}
    index = bm25s.BM25(backend=backend, csc_backend="scipy")
    index.index(bm25s.tokenize(texts, **options), show_progress=False)
    asked = bm25s.tokenize(list(queries.values()), return_ids=False, **options)
    found = index.retrieve(asked, k=100, n_threads=-1, show_progress=False)
    run = {
        query: {ids[item]: score for item, score in zip(items, scores, strict=True) if score}
        for query, items, scores in zip(queries, *(part.tolist() for part in found), strict=True)
    }
    measures = {"ndcg_cut.10", "recall.10,100", "recip_rank"}
    values = pytrec_eval.RelevanceEvaluator(qrels, measures).evaluate(run)
    return sum(value["ndcg_cut_10"] for value in values.values()) / len(queries)


def timed(backend):
    figure = ndcg(backend)  # this run compiles and warms
    return min(timeit.repeat(lambda: ndcg(backend), "gc.enable()", repeat=2, number=1)), figure


print(json.dumps(min(map(timed, ("numpy", "numba")))))
