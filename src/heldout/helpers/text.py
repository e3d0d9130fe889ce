"""Columns of text that come out the same on every version of pandas and Arrow."""

import unicodedata
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

#: Strings held by Arrow, with NaN for a gap. This is pandas 3's "str", but pandas 2 takes that name
#: to mean Python objects, and writes a gap as "nan".
TEXT = (
    pd.StringDtype("pyarrow_numpy")
    if pd.__version__.startswith("2.2.")
    else pd.StringDtype("pyarrow", na_value=np.nan)
)


def composed(texts: Any) -> Any:
    """Arrow strings in Unicode's composed form, NFC, which older Arrows get backwards."""
    distinct = pc.unique(texts).drop_null()
    normal = [unicodedata.normalize("NFC", text) for text in distinct.to_pylist()]
    return pc.take(pa.array(normal, texts.type), pc.index_in(texts, distinct))


def matching(texts: Any, pattern: str) -> Any:
    """Which texts are a match from end to end. pandas 2 would read `a|b` as `^a` or `b$`."""
    return texts.str.fullmatch(f"(?:{pattern})", na=False)


def with_text_typed(table: pd.DataFrame) -> pd.DataFrame:
    """The table with TEXT for each column of strings, which pandas 2 leaves as Python objects."""
    loose = ((name, cells) for name, cells in table.items() if cells.dtype == object)
    texts = [name for name, cells in loose if pd.api.types.infer_dtype(cells) == "string"]
    return table.astype(dict.fromkeys(texts, TEXT)) if texts else table
