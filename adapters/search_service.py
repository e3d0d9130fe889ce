"""A search service behind HTTP: GET /search?q=...&k=... gives {"hits": [{"id", "score"}, ...]}."""

import re

import requests
from requests.adapters import HTTPAdapter, Retry

from heldout import Searcher
from heldout.errors import RankerError


class SearchService(Searcher):
    thread_safe = True

    def __init__(self, url, timeout=10, retries=5):
        self.url, self.timeout = url, timeout
        # Rate limits, outages and time-outs are tried again, after the pause that the service asks.
        self.retry = Retry(retries, backoff_factor=0.25, status_forcelist=[429, 500, 502, 503, 504])

    def search(self, queries, k):
        with requests.Session() as session:
            session.mount(self.url, HTTPAdapter(max_retries=self.retry))
            for query, text in zip(queries.ids, queries.texts, strict=True):
                try:
                    asked = {"q": text, "k": k}
                    response = session.get(f"{self.url}/search", params=asked, timeout=self.timeout)
                    response.raise_for_status()
                    yield [(hit["id"], hit["score"]) for hit in response.json()["hits"]]
                except (requests.RequestException, KeyError, TypeError) as error:
                    why = re.sub(r"\S*/search\?\S*", "...", repr(error))  # hides the query's text
                    # An empty list would score 0, and an outage would pass for a bad ranking.
                    raise RankerError(f"{self} failed on query {query!r}: {why}") from None
