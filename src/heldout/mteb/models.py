"""Rankers and encoders in the shapes that MTEB calls."""

from collections import Counter
from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from heldout.adapters.dense import Dense
from heldout.adapters.encoding.function import as_encoder
from heldout.adapters.encoding.inputs import Inputs, Role
from heldout.adapters.encoding.prompts import Purpose, purpose
from heldout.errors import RankerError, plural, require
from heldout.helpers.arrays import Array
from heldout.helpers.text import TEXT
from heldout.mteb.content import images_of
from heldout.ranking import Ranker, rank
from heldout.task import Task
from heldout.task.ids import as_ids, positions_in

#: An MTEB task's subset and split.
Part = tuple[str, str]

_TIES_THAT_MATTER = 100
_DISTANCES = {"manhattan": 1, "euclidean": 2}


class _Model:
    def __init__(self) -> None:
        meta = require("mteb.models", "mteb").ModelMeta
        self.mteb_model_meta = meta.create_empty({"modalities": ["text", "image"]})


class SearchModel(_Model):
    """MTEB's search protocol. The ranker sees each part's data as a `Task` holds it."""

    def __init__(self, ranker: Ranker, tasks: Mapping[Part, Task], source: Any) -> None:
        super().__init__()
        self._purpose = _purpose(source, source.query_prompt_type, source.document_prompt_type)
        self._ranker, self._tasks = ranker, tasks
        self.notices: dict[Part, list[str]] = {}
        self.measurements: list[dict[str, float]] = []
        #: The length of the ranker's own lists, if it gives only top lists.
        self.depth: int | None = None

    def index(self, corpus: Any, *, hf_subset: str, hf_split: str, **_: Any) -> None:
        earlier = purpose.set(self._purpose)
        try:
            self._ranker.fit(self._tasks[hf_subset, hf_split].corpus)
        finally:
            purpose.reset(earlier)

    def search(
        self, queries: Any, *, hf_subset: str, hf_split: str, top_k: int, **_: Any
    ) -> dict[str, dict[str, float]]:
        task = self._tasks[hf_subset, hf_split]
        wanted = positions_in(as_ids(list(queries["id"]), "An id").unique(), task.queries.ids) >= 0
        asked = task.queries[wanted]
        query, item, _grade, relevant = task.judged
        relevant = relevant & wanted[query]
        pairs = (np.cumsum(wanted) - 1)[query[relevant]], item[relevant]
        above, tied, _sizes, top = rank(self._ranker, task.corpus, asked, pairs, k=top_k)

        notices = self.notices[hf_subset, hf_split] = [*self._ranker.notices()]
        if count := len(np.unique(pairs[0][(tied > 1) & (above < _TIES_THAT_MATTER)])):
            notices.append(
                f"In {plural(count, 'query')} a relevant item ties with another in the top "
                f"{_TIES_THAT_MATTER}. MTEB orders ties by id, where heldout would average them."
            )
        self.measurements.append(self._ranker.measurements())
        self.depth = self._ranker.list_length(top_k) if self._ranker.truncated else None

        ids = task.corpus.ids.to_numpy(object)
        bounds = pairwise(top.query.searchsorted(np.arange(len(asked) + 1)))
        return {
            name: dict(zip(ids[top.item[a:b]], _apart(top.score[a:b]).tolist(), strict=True))
            for name, (a, b) in zip(asked.ids, bounds, strict=True)
        }


def _apart(scores: Array) -> Array:
    """MTEB compares scores as float32. Those that it would merge move apart by the least step.

    They keep their scale, since some tasks compare scores across queries.
    """
    differ = scores[1:] != scores[:-1]
    largest = np.finfo(np.float32).max
    rounded = scores.clip(-largest / 2, largest).astype(np.float32)
    if not np.array_equal(differ, rounded[1:] != rounded[:-1]):
        for place, lower in enumerate(differ, 1):
            above = rounded[place - 1]
            rounded[place] = min(rounded[place], np.nextafter(above, -largest)) if lower else above
    return rounded


class EncoderModel(_Model):
    """MTEB's encoder protocol, for classification, clustering, similarity and the like.

    Vectors go as the model gives them, since a classifier or a distance also reads their lengths.
    """

    def __init__(self, ranker: Dense, source: Any) -> None:
        super().__init__()
        self._ranker, self._source = ranker, source
        #: As last used, so with the task's prompts.
        self.encoder = as_encoder(ranker.encoder)
        self._remarks: dict[tuple[str, str], None] = {}

    def encode(self, inputs: Any, *, prompt_type: Any = None, **_: Any) -> Array:
        encoder = self.encoder = self.encoder.for_purpose(
            _purpose(self._source, *[prompt_type] * 2)
        )
        role: Role = "document" if prompt_type == "document" else "query"
        columns = _columns(inputs)
        if len(columns) > 1 and "text+image" in encoder.modalities:
            rows = pd.DataFrame(columns).to_dict("records")
            columns = {"text+image": rows}
        parts = []
        for modality in encoder.modalities:
            if modality in columns:
                vectors, cut = encoder.encode(Inputs.of(columns[modality], modality, role), "raw")
                parts.append(self._ranker.shortened(vectors))
                if modality == "text":
                    texts = pd.Series(columns["text"], dtype=TEXT).fillna("")
                    self._remark("cut at the model's length limit", texts[cut])
                    self._remark("empty", texts[texts.str.strip() == ""])
        if not parts:
            raise RankerError(f"{encoder} cannot encode {' or '.join(columns)}s.")
        return np.asarray(np.sum(parts, axis=0))  # as MTEB's own CLIP models join the two

    def similarity(self, first: Any, second: Any) -> Any:
        first, second = self._tensors(first, second)
        power = _DISTANCES.get(self.encoder.similarity)
        return -require("torch", "mteb").cdist(first, second, power) if power else first @ second.T

    def similarity_pairwise(self, first: Any, second: Any) -> Any:
        first, second = self._tensors(first, second)
        power = _DISTANCES.get(self.encoder.similarity)
        return -(first - second).norm(power, dim=1) if power else (first * second).sum(dim=1)

    def notices(self) -> list[str]:
        counts = Counter(remark for remark, _ in self._remarks)
        found = (f"{plural(n, 'distinct text')}: {remark}." for remark, n in counts.items())
        return [*self.encoder.notices(), *found]

    def _tensors(self, *sides: Any) -> list[Any]:
        torch = require("torch", "mteb")
        tensors = [torch.atleast_2d(torch.as_tensor(side, dtype=torch.float32)) for side in sides]
        by_cosine = self.encoder.similarity == "cosine"
        return list(map(torch.nn.functional.normalize, tensors)) if by_cosine else tensors

    def _remark(self, remark: str, texts: pd.Series) -> None:
        self._remarks.update(dict.fromkeys((remark, text) for text in texts))


def _columns(loader: Any) -> dict[str, list[Any]]:
    """The texts and images behind one of MTEB's data loaders."""
    dataset = loader.dataset
    if hasattr(dataset, "column_names"):
        present = {"text", "image"} & set(dataset.column_names)
        return {n: images_of(dataset) if n == "image" else list(dataset[n]) for n in present}
    columns: dict[str, list[Any]] = {}
    for batch in loader:
        for name in batch.keys() & {"text", "image"}:
            columns.setdefault(name, []).extend(batch[name])
    return columns


def _purpose(source: Any, query: Any, document: Any) -> Purpose:
    """`query` and `document` are MTEB's prompt types for the two roles."""
    facts = source.metadata
    instruction = facts.prompt or getattr(source, "abstask_prompt", "")
    sides = {"query": query and query.value, "document": document and document.value}
    return Purpose(facts.name, facts.type, instruction, sides)  # type: ignore[arg-type]
