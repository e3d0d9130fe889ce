from heldout.adapters import BM25, Chunked, Dense, Fuse, SentenceEncoder


def my_search():
    hybrid = Fuse(BM25(), Dense(SentenceEncoder("all-MiniLM-L6-v2")))
    return Chunked(hybrid, size=800, overlap=200, name="my search")
