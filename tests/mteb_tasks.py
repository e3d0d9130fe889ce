"""Small local tasks for MTEB."""

import mteb
from datasets import Dataset
from mteb import abstasks


def local(base, dataset, attributes=(), **facts):
    facts = {"name": "Local", "type": "Retrieval", "main_score": "ndcg_at_10", **facts}
    facts.setdefault("eval_langs", ["eng-Latn"])
    metadata = mteb.TaskMetadata(description="", dataset={"path": "x", "revision": "1"}, **facts)

    def load_data(self, **options):
        self.dataset, self.data_loaded = dataset, True

    return type(
        "Local", (base,), {"metadata": metadata, "load_data": load_data, **dict(attributes)}
    )()


def split_of(task, **changes):
    qrels = {}
    for query, item, grade in task.qrels.itertuples(index=False):
        qrels.setdefault(query, {})[item] = int(grade)
    corpus, queries = ({"id": list(x.ids), "text": x.texts} for x in (task.corpus, task.queries))
    corpus["title"] = ["w1", ""] * (len(task.corpus) // 2)
    data = {"corpus": Dataset.from_dict(corpus), "queries": Dataset.from_dict(queries)}
    return {"test": {**data, "relevant_docs": qrels, "top_ranked": None, **changes}}


def retrieval(split, attributes=(), **facts):
    return local(abstasks.AbsTaskRetrieval, {"default": split}, attributes, **facts)
