"""An example adapter. Replace its insides with your own search."""

import math
import re
from collections import Counter, defaultdict

from heldout import Searcher


def words(text):
    return set(re.findall(r"\w+", text.lower()))


class MySearch(Searcher):
    """Finds the documents that share words with the query. Rare words count for more.

    `search` may just as well call your service. An embedding model needs no class of its own:
    use `heldout.adapters.Dense(model.encode)`.
    """

    def fit(self, corpus):
        self.size = len(corpus)
        self.index = defaultdict(list)
        for document, text in zip(corpus.ids, corpus.texts, strict=True):
            for word in words(text):
                self.index[word].append(document)

    def search(self, queries, k):
        for text in queries.texts:
            scores = Counter()
            for word in sorted(words(text) & self.index.keys()):
                found = self.index[word]
                scores.update(dict.fromkeys(found, math.log(1 + self.size / len(found))))
            yield scores.most_common(k)  # (id, score) pairs, the best first
