"""Results and comparisons as tables in a notebook."""

from collections.abc import Iterable
from html import escape

import pandas as pd


def as_html(title: str, table: pd.DataFrame, notes: Iterable[str] = ()) -> str:
    """Names stay text: the class keeps a notebook from reading dollar signs as mathematics."""
    rows = table.to_html(float_format="{:.4f}".format, na_rep="", index_names=False)
    said = "".join(f"<p><small>{escape(note)}</small></p>" for note in notes)
    return f'<div class="tex2jax_ignore mathjax_ignore"><b>{escape(title)}</b>{rows}{said}</div>'
