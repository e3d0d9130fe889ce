"""A ranker may return torch tensors of any type and layout."""

import numpy as np
import pytest
from toys import PairTable, Table, Vectors, task_of

from heldout import evaluate

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("ignore:Sparse .* tensor support is in beta")

SCORES = np.array([[4.0, 2, -1, 0], [0, -2, 1, -1]], np.float32)
TASK = [[0, 0, 1, 0], [0, 0, 0, 1]]


class Tensors(Table):
    def __init__(self, convert):
        super().__init__(SCORES)
        self.convert = convert

    def score(self, queries):
        return self.convert(torch.tensor(super().score(queries), requires_grad=True))


@pytest.mark.parametrize(
    ("convert", "ranks"),
    [
        (lambda x: x, [4, 3]),
        (lambda x: x.bfloat16(), [4, 3]),
        (lambda x: x.half(), [4, 3]),
        (lambda x: x.to(torch.float8_e4m3fn), [4, 3]),
        (lambda x: list(x.bfloat16()), [4, 3]),
        # What a sparse tensor lacks is not retrieved, so the zeros no longer come before -1.
        (lambda x: x.to_sparse(), [3, 2]),
        (lambda x: x.bfloat16().to_sparse(), [3, 2]),
        (lambda x: x.to_sparse_csr(), [3, 2]),
        (lambda x: x.half().to_sparse_csc(), [3, 2]),
    ],
)
def test_scores(convert, ranks):
    result = evaluate(Tensors(convert), task_of(TASK), "mrr")
    np.testing.assert_allclose(1 / result.per_query["mrr"], ranks)


def test_vectors_and_pair_scores_in_bfloat16():
    class Pairs(PairTable):
        def score_pairs(self, *pairs):
            return torch.tensor(super().score_pairs(*pairs)).bfloat16()

    vectors = Vectors(torch.eye(2).bfloat16(), torch.tensor(SCORES.T).bfloat16())
    for ranker in (vectors, Pairs(SCORES)):
        assert evaluate(ranker, task_of(TASK), "mrr")["mrr"] == pytest.approx((1 / 4 + 1 / 3) / 2)
