"""Tasks that need no labelling: one part of an item is the query for the rest of it."""

from heldout.qrels.pairs.columns import column_pairs
from heldout.qrels.pairs.docstrings import docstring_pairs
from heldout.qrels.pairs.readmes import readme_pairs
from heldout.qrels.pairs.titles import document_pairs

__all__ = ["column_pairs", "docstring_pairs", "document_pairs", "readme_pairs"]
