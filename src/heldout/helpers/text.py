"""The one type of every column of text, on any pandas."""

import numpy as np
import pandas as pd

#: Strings held by Arrow, with NaN for a gap. This is pandas 3's "str", but pandas 2 takes that name
#: to mean Python objects, and writes a gap as "nan".
TEXT = (
    pd.StringDtype("pyarrow_numpy")
    if pd.__version__.startswith("2.2.")
    else pd.StringDtype("pyarrow", na_value=np.nan)
)
