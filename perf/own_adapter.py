"""The README's adapter on a generated log of 1.2M rows, beside SciPy's product in batches.

The loop is timed on every tenth batch, and scaled to all of them.
"""

import re

import numpy as np
from harness import ROOT, Row, best_of, main, parts
from trained import task_on

from heldout import Scorer, evaluate
from heldout.helpers.arrays import spans

BATCH, STEP = 314, 10


class Plain(Scorer):
    def fit(self, corpus):
        seen = corpus.matrix()
        self.together = seen.T @ seen

    def score(self, queries):
        return queries.history @ self.together


def readme_adapter():
    names = {}
    exec(re.search(r"```python\n(.*?)@pytest", (ROOT / "README.md").read_text(), re.S)[1], names)
    return names["CoViews"]()


def beside_the_loop(work, ranker, target=None):
    task, plain = task_on("generated"), Plain()
    seconds, result = best_of(lambda: evaluate(ranker, task), 1, warm=False)
    fit_seconds, _ = best_of(lambda: plain.fit(task.corpus), 1, warm=False)
    batches = list(spans(len(task.queries), BATCH))
    loop_seconds, answers = 0, dict(zip(*task.judged[:2], strict=True))
    for rows in batches[::STEP]:
        queries = task.queries[rows]
        taken, scores = best_of(lambda batch=queries: plain.score(batch).toarray(), 1, warm=False)
        loop_seconds += taken
        scores[queries.history.nonzero()] = 0
        own = scores[np.arange(len(queries)), [answers[n] for n in range(rows.start, rows.stop)]]
        above, tied = (compare(scores.T, own).sum(axis=0) for compare in (np.greater, np.equal))
        expected = np.clip((100 - above) / tied, 0, 1) * (own > 0)
        np.testing.assert_allclose(result.per_query.loc[queries.ids, "recall@100"], expected)
    scaled = fit_seconds + loop_seconds * len(batches) / len(batches[::STEP])
    yield Row(work, "SciPy's product in batches", scaled, seconds, target)


def measure():
    yield from parts(
        readme=lambda: beside_the_loop("The README's adapter, 1.2M rows", readme_adapter(), 10),
        plain=lambda: beside_the_loop("The same model as a plain `Scorer`", Plain()),
    )


if __name__ == "__main__":
    main(measure)
