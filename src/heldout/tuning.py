"""A ranker that picks its own parameters, on a validation split of the training rows."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass
from itertools import product
from math import isclose
from typing import Any

from heldout.adapters.learning import Diverged, check_counts
from heldout.errors import InputError, plural, require
from heldout.evaluation import evaluate
from heldout.helpers.describing import Detail, describe
from heldout.metrics import Metric, Needs
from heldout.qrels.logs.log import Log
from heldout.qrels.splits import rating_folds, validation_task
from heldout.ranking import Ranker, Wrapper
from heldout.ratings import rating_errors
from heldout.task import Corpus

Settings = dict[str, Any]


@dataclass(frozen=True)
class Range:
    """Any number from `low` to `high`, or any whole number if both are of type int."""

    low: float
    high: float
    log: bool = False

    def __post_init__(self) -> None:
        if not self.low < self.high or (self.log and self.low <= 0):
            raise InputError(f"{self} needs a low under its high and, with log=True, above 0.")


@dataclass(eq=False, repr=False)
class Tuned(Wrapper):
    """Tries settings on a validation split, then fits the best on all the training rows.

    Like any ranker it sees only the corpus, so no test label can reach the search. The
    validation split follows the task's own protocol.

    Args:
        build: A ranker's class, or a function from keyword arguments to a ranker.
        space: For each argument, a list of values or, with `trials`, a `Range`.
        metric: What to optimize. `rmse` and `mae` tune for rating prediction.
        trials: How many settings Optuna tries. By default, the whole grid is tried without it.
    """

    build: Callable[..., Ranker]
    space: Mapping[str, Iterable[Any] | Range]
    _: KW_ONLY
    metric: str | Metric = "ndcg@10"
    trials: int | None = None
    seed: int = 0
    public_arguments = ("metric",)
    keyword_arguments = ("space",)

    def __post_init__(self) -> None:
        if not callable(self.build) or not isinstance(self.space, Mapping) or not self.space:
            raise InputError(
                "Tuned takes a ranker's class and the values to try, as in "
                "Tuned(EASE, {'l2': [100, 500]})."
            )
        self._metric = Metric.parse(self.metric)
        self._space = {key: self._choices(key, given) for key, given in self.space.items()}
        if self.trials is not None:
            check_counts(self, "trials")

    def fit(self, corpus: Corpus) -> None:
        validate = self._validator(corpus)
        self._tried: list[tuple[Settings, float | None]] = []

        def attempt(settings: Settings) -> float | None:
            try:
                value = validate(self._ranker(settings))
            except Diverged:
                value = None
            self._tried.append((settings, value))
            return value

        if self.trials is None:
            for values in product(*self._space.values()):
                attempt(dict(zip(self._space, values, strict=True)))
        else:
            self._search(attempt, self.trials)
        scored = [(settings, value) for settings, value in self._tried if value is not None]
        if not scored:
            raise Diverged(f"Every setting of {self} diverged. Try lower learning rates.")
        pick = min if self._metric.lower_is_better else max
        #: The chosen arguments.
        self.best: Settings = pick(scored, key=lambda trial: trial[1])[0]
        top = pick(value for _, value in scored)
        level = (tried for tried, value in scored if isclose(value, top, rel_tol=1e-9))
        self._tied = len({describe(tried, Detail.EXACT) for tried in level})
        self.chosen = self._ranker(self.best)
        self.chosen.fit(corpus)

    def provenance(self) -> dict[str, Any]:
        trials = [{"settings": _plain(tried), "value": value} for tried, value in self._tried]
        tuning = {"chosen": _plain(self.best), "metric": str(self._metric), "trials": trials}
        return super().provenance() | {"tuning": tuning}

    def notices(self) -> list[str]:
        notices = [f"Tuning chose {self.chosen}, by {self._metric} on a validation split."]
        if self._tied > 1:
            notices.append(
                f"{self._tied} settings tie for the best {self._metric}, so validation could not "
                "tell them apart, and the first was taken."
            )
        if failed := sum(value is None for _, value in self._tried):
            notices.append(f"{plural(failed, 'setting')} diverged, and had no part in the choice.")
        return notices + super().notices()

    def _choices(self, key: str, given: Any) -> Any:
        if isinstance(given, Range):
            if self.trials is None:
                raise InputError(f"A grid cannot cover the range of {key}. Pass trials=20.")
            return given
        listed = isinstance(given, Iterable) and not isinstance(given, str | Mapping)
        if not listed or not (choices := list(given)):
            raise InputError(f"Tuned needs a list of values for {key}, not {given!r}.")
        return (
            sorted(choices, key=lambda choice: describe(choice, Detail.EXACT))
            if isinstance(given, set | frozenset)
            else choices
        )

    def _ranker(self, settings: Settings) -> Ranker:
        try:
            ranker = self.build(**settings)
        except TypeError as error:
            raise InputError(f"{self} could not build a ranker: {error}.") from error
        if not isinstance(ranker, Ranker):
            raise InputError(
                f"{self} built {type(ranker).__name__}, which is not a ranker. Pass a function "
                "that wraps it, such as lambda **settings: Surprise(SVD(**settings))."
            )
        return ranker

    def _validator(self, corpus: Corpus) -> Callable[[Ranker], float]:
        metric = self._metric
        if Needs.RATINGS not in metric.needs:
            task = validation_task(corpus, seed=self.seed)
            return lambda ranker: evaluate(ranker, task, metric)[metric]
        if "rating" not in corpus.interactions:
            raise InputError(f"{self} cannot tune for {metric}: the training rows have no ratings.")
        log = Log("the training rows", corpus.interactions, corpus.items)
        training, test = next(rating_folds(log, seed=self.seed))

        def error(ranker: Ranker) -> float:
            ranker.fit(training)
            return metric.mean(rating_errors(ranker, training, test))

        return error

    def _search(self, attempt: Callable[[Settings], float | None], trials: int) -> None:
        optuna = require("optuna", "tuning")
        study = optuna.create_study(
            direction="minimize" if self._metric.lower_is_better else "maximize",
            sampler=optuna.samplers.TPESampler(seed=self.seed),
        )
        for _ in range(trials):
            trial = study.ask()
            value = attempt({key: _suggest(trial, key, self._space[key]) for key in self._space})
            study.tell(trial, value, optuna.trial.TrialState.PRUNED if value is None else None)


def _suggest(trial: Any, key: str, choices: Any) -> Any:
    if not isinstance(choices, Range):
        # By position, since Optuna stores only plain values.
        return choices[trial.suggest_categorical(key, range(len(choices)))]
    whole = isinstance(choices.low, int) and isinstance(choices.high, int)
    suggest = trial.suggest_int if whole else trial.suggest_float
    return suggest(key, choices.low, choices.high, log=choices.log)


def _plain(settings: Settings) -> dict[str, str]:
    return {key: describe(value) or "not shown" for key, value in settings.items()}
