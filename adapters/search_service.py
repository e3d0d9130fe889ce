"""A search service behind HTTP: GET /search?q=...&k=... gives {"hits": [{"id", "score"}, ...]}."""

import json
from http.client import HTTPException
from urllib.parse import urlencode
from urllib.request import urlopen

from heldout import Searcher
from heldout.errors import RankerError


class SearchService(Searcher):
    thread_safe = True

    def __init__(self, url, timeout=10):
        self.url, self.timeout = url, timeout

    def search(self, queries, k):
        for query, text in zip(queries.ids, queries.texts, strict=True):
            address = f"{self.url}/search?{urlencode({'q': text, 'k': k})}"
            try:
                with urlopen(address, timeout=self.timeout) as response:
                    hits = [(hit["id"], hit["score"]) for hit in json.load(response)["hits"]]
            except (OSError, HTTPException, ValueError, KeyError, TypeError) as error:
                # An empty list would score 0, and an outage would pass for a bad ranking.
                raise RankerError(f"{self} failed on query {query!r}: {error!r}") from error
            yield hits
