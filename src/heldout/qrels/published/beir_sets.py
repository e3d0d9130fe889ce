"""The BEIR retrieval benchmarks (Thakur et al., 2021), by name or from a folder."""

from pathlib import Path

import pandas as pd

from heldout.errors import InputError
from heldout.helpers.files import PathLike
from heldout.qrels.folder import MANIFEST, load_task
from heldout.qrels.published.beir_files import read_judgments, read_texts
from heldout.qrels.published.downloads import data_folder
from heldout.task import Corpus, Task
from heldout.task.ids import positions_in

ADDRESS = "https://public.ukp.informatik.tu-darmstadt.de/thakur/BEIR/datasets/{name}.zip"
CHECKSUMS = {
    "arguana": "8ad3e3c2a5867cdced806d6503f29b99",
    "climate-fever": "8b66f0a9126c521bae2bde127b4dc99d",
    "cqadupstack": "4e41456d7df8ee7760a7f866133bda78",
    "dbpedia-entity": "c2a39eb420a3164af735795df012ac2c",
    "fever": "5a818580227bfb4b35bb6fa46d9b6c03",
    "fiqa": "17918ed23cd04fb15047f73e6c3bd9d9",
    "hotpotqa": "f412724f78b0d91183a0e86805e16114",
    "msmarco": "444067daf65d982533ea17ebd59501e4",
    "nfcorpus": "a89dba18a62ef92f7d323ec890a0d38d",
    "nq": "d4d3d2e48787a744b6f6e691ff534307",
    "quora": "18fb154900ba42a600f84b839c173167",
    "scidocs": "38121350fc3a4d2f48850f6aff52e4a9",
    "scifact": "5f7d1de60b170fc8027bb7898e2efca1",
    "trec-covid": "ce62140cb23feb9becf6270d0d1fe6d1",
    "webis-touche2020": "46f650ba5a527fc69e0a6521c5a23563",
}
#: The sets whose published figures leave out the document that has the query's id.
DROPS_OWN_DOCUMENT = ("arguana", "fiqa", "quora")
CREDIT = "From the BEIR benchmark (Thakur et al., 2021). Each set has its own authors and terms."

_FORUMS = (
    *("android", "english", "gaming", "gis", "mathematica", "physics", "programmers", "stats"),
    *("tex", "unix", "webmasters", "wordpress"),
)
_NAMES = (
    *(name for name in CHECKSUMS if name != "cqadupstack"),
    *(f"cqadupstack/{forum}" for forum in _FORUMS),
)


def beir(
    name_or_folder: PathLike,
    split: str = "test",
    *,
    drop_own_document: bool | None = None,
    name: str | None = None,
) -> Task:
    """A BEIR set's judged queries. An item's text is its title, a space and its text.

    Args:
        name_or_folder: Such as `scifact`, `msmarco`, `cqadupstack/android` or a folder's path.
        split: The name of a file in `qrels/`.
        drop_own_document: Whether to leave the item with a query's id out of its ranking. By
            default only ArguAna, FiQA and Quora do, as elsewhere such a match means nothing.
    """
    folder, known = _find(name_or_folder)
    if (folder / MANIFEST).exists() and split == "test":
        # Read as plain BEIR, a saved task would lose its histories and exclusions.
        if drop_own_document is not None:
            raise InputError(f"{folder} has its own exclusions, so leave out drop_own_document.")
        return load_task(folder, **({"name": name} if name else {}))
    qrels, queries = read_judgments(folder, split), read_texts(folder, "queries.jsonl")
    queries = queries[positions_in(qrels["query_id"].cat.categories, queries.index) >= 0]
    if drop_own_document is None:
        drop_own_document = known.lower() in DROPS_OWN_DOCUMENT
    own = pd.DataFrame({"query_id": queries.index, "item_id": queries.index})
    notice = "MS MARCO's test split is TREC DL 2019. BEIR's published figures use split='dev'."
    documents = read_texts(folder, "corpus.jsonl", titles=True)
    corpus = Corpus(documents[["text"]])
    corpus.titles = documents["title"]
    return Task(
        corpus,
        queries,
        qrels,
        name=name or (known if split == "test" else f"{known} {split}"),
        excluded=own if drop_own_document else None,
        protocol={"name": "beir", "split": split, "drop_own_document": drop_own_document},
        notices=[notice] if (known, split) == ("msmarco", "test") else [],
        details={"credit": CREDIT} if known in _NAMES else {},
    )


def _find(name_or_folder: PathLike) -> tuple[Path, str]:
    """The folder and the set's name, which is the same whether it was given by name or by path."""
    folder, name = Path(name_or_folder).expanduser(), str(name_or_folder).lower()
    if name in _NAMES and not (folder / "corpus.jsonl").exists():
        archive, _, forum = name.partition("/")
        return data_folder(archive, ADDRESS.format(name=archive), CHECKSUMS[archive]) / forum, name
    if not folder.is_dir():
        raise InputError(
            f"{str(name_or_folder)!r} is neither a folder nor a BEIR set: {', '.join(_NAMES)}."
        )
    resolved = folder.resolve()
    nested = f"{resolved.parent.name}/{resolved.name}"
    return folder, nested if nested in _NAMES else resolved.name
