"""Results and comparisons as tables, in a notebook and as text."""

from collections.abc import Iterable
from html import escape
from typing import Any

import pandas as pd

_STYLE: dict[str, Any] = {"float_format": "{:.4f}".format, "na_rep": "", "index_names": False}


def as_html(
    title: str, table: pd.DataFrame, notes: Iterable[str] = (), detail: pd.DataFrame | None = None
) -> str:
    """Names stay text: the class keeps a notebook from reading dollar signs as mathematics."""
    rows, more = ("" if own is None else own.to_html(**_STYLE) for own in (table, detail))
    said = "".join(f"<p><small>{escape(note)}</small></p>" for note in notes)
    content = f"<b>{escape(title)}</b>{rows}{said}{more}"
    return f'<div class="tex2jax_ignore mathjax_ignore">{content}</div>'


def as_text(
    title: str, table: pd.DataFrame, notes: Iterable[str] = (), detail: pd.DataFrame | None = None
) -> str:
    more = [] if detail is None else ["", detail.to_string(**_STYLE)]
    return "\n".join([title, table.to_string(**_STYLE), *notes, *more])
