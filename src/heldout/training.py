"""Any task as an evaluator for sentence-transformers' trainers."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from heldout import adapters
from heldout.adapters.encoding.encoder import Encoder
from heldout.adapters.encoding.inputs import Modality, Role
from heldout.adapters.encoding.prompts import named_prompt
from heldout.errors import require
from heldout.evaluation import SelfScoringTask, evaluate
from heldout.helpers.arrays import Array
from heldout.metrics import Metrics, listed
from heldout.ranking import PairScorer, Ranker
from heldout.results.result import Result
from heldout.task import Corpus, Queries, Task

__all__ = ["TaskEvaluator"]

_Evaluator: Any = require("sentence_transformers.base.evaluation", "text").BaseEvaluator


class TaskEvaluator(_Evaluator):  # type: ignore[misc]
    """Scores the model in training, be it dense, sparse, multi-vector or a cross-encoder.

    Its figures are logged as `eval_<name>_<metric>`, and the first metric is the primary one.

    Args:
        ranker: Builds the system from the model's own ranker, as does
            `lambda model: Chunked(model, size=800)`.
        name: By default the task's.
        query_prompt, document_prompt: By default those stored with the model.
    """

    def __init__(
        self,
        task: Task | SelfScoringTask,
        metrics: Metrics | None = None,
        *,
        ranker: Callable[[Ranker], Ranker] = lambda model: model,
        name: str | None = None,
        query_prompt: str | None = None,
        document_prompt: str | None = None,
        batch_size: int = 32,
    ) -> None:
        super().__init__()
        self.task, self.metrics = task, None if metrics is None else listed(metrics)
        self.name, self._build, self._batch_size = name or task.name, ranker, batch_size
        self._prompts = {"query": query_prompt, "document": document_prompt}
        #: The result of each call so far, to compare or report.
        self.results: list[Result] = []

    def __call__(
        self, model: Any, output_path: str | None = None, epoch: int = -1, steps: int = -1
    ) -> dict[str, float]:
        label = model.model_type + (f" at step {steps}" if steps >= 0 else "")
        was_training = model.training
        try:
            result = evaluate(self._build(self._ranker(model, label)), self.task, self.metrics)
        finally:
            model.train(was_training)
        self.results.append(result)
        self.primary_metric = next(iter(result.metrics))
        self.greater_is_better = not result.metric(self.primary_metric).lower_is_better
        figures: dict[str, float] = self.prefix_name_to_metrics(result.metrics, self.name)
        self.store_metrics_in_model_card_data(model, figures, epoch, steps)
        return figures

    def _ranker(self, model: Any, label: str) -> Ranker:
        options = {"batch_size": self._batch_size, "show_progress_bar": False}
        if model.model_type == "CrossEncoder":
            return _LivePairs(model, options, name=label)
        encoder = _LiveEncoder(model, options, self._prompts, name=label)
        kind = {"SparseEncoder": "Sparse", "MultiVectorEncoder": "MaxSim"}.get(model.model_type)
        return getattr(adapters, kind or "Dense")(encoder)  # type: ignore[no-any-return]


class _LiveEncoder(Encoder):
    """The weights change at every step, so nothing is cached."""

    def __init__(
        self, model: Any, options: dict[str, Any], prompts: Mapping[str, str | None], name: str
    ) -> None:
        self.name, self._model, self._options, self._prompts = name, model, options, prompts

    @property
    def modalities(self) -> tuple[Modality, ...]:
        kinds: tuple[Modality, ...] = ("text", "image")
        found = tuple(kind for kind in kinds if kind in self._model.modalities)
        return (*found, "text+image") if ("image", "text") in self._model.modalities else found

    @property
    def similarity(self) -> str:
        return str(self._model.similarity_fn_name)

    @property
    def normalizes(self) -> bool:
        return self.similarity not in ("dot", "euclidean")

    def embed(self, inputs: Sequence[Any], modality: Modality, role: Role) -> Any:
        model, prompt = self._model, self._prompts[role]
        if prompt is None:
            stored = {key: text for key, text in model.prompts.items() if text}
            prompt = named_prompt(self.name, stored, role) or stored.get(model.default_prompt_name)
        found = getattr(model, f"encode_{role}")(list(inputs), prompt=prompt, **self._options)
        if self.similarity == "meanmaxsim" and role == "query":
            return [tokens / len(tokens) for tokens in found]
        if model.model_type == "SparseEncoder" and self.similarity == "cosine":
            return require("torch", "text").nn.functional.normalize(found.to_dense())
        return found


class _LivePairs(PairScorer):
    def __init__(self, model: Any, options: dict[str, Any], name: str) -> None:
        self.name, self._model, self._options = name, model, options

    def fit(self, corpus: Corpus) -> None:
        self._texts = np.array(corpus.texts, object)

    def score_pairs(self, queries: Queries, rows: Array, items: Array) -> Array:
        pairs = list(zip(np.array(queries.texts, object)[rows], self._texts[items], strict=True))
        # Copies must tie, and logits are kept from the sigmoid that would round them into ties.
        distinct = {pair: row for row, pair in enumerate(dict.fromkeys(pairs))}
        raw = require("torch", "text").nn.Identity()
        scores: Array = self._model.predict(list(distinct), activation_fn=raw, **self._options)
        return scores[[distinct[pair] for pair in pairs]]
