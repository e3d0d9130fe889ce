"""Finding ids that lost their leading zeros in part of the data, as they do in a spreadsheet."""

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from heldout.helpers.text import TEXT


def padded_twins(*indexes: pd.Index) -> pd.Index:
    """The ids, such as `003`, that are also among these without their leading zeros."""
    ids = pa.concat_tables(pa.table({"id": index.astype(TEXT)}) for index in indexes)["id"]
    lengths = pc.binary_length(ids)
    has_zeros = pc.and_(pc.starts_with(ids, "0"), pc.greater(lengths, 1))
    padded = ids.filter(has_zeros)
    padded = padded.filter(pc.ascii_is_decimal(padded))
    # Only ids shorter than a padded one are hashed, and in sound data there are usually none.
    width = pc.max(pc.binary_length(padded)).as_py() or 0
    short = ids.filter(pc.less(lengths, width))
    if not len(short):
        return pd.Index([], TEXT)
    stripped = pc.ascii_lpad(pc.ascii_ltrim(padded, "0"), 1, "0")
    return pd.Index(padded.filter(pc.is_in(stripped, short)).unique(), TEXT)
