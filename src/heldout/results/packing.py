"""Arrays and records as plain JSON values."""

import base64
import json
import zlib
from typing import Any

import numpy as np

from heldout.helpers.arrays import Array
from heldout.helpers.files import json_value


def pack(values: Any, kind: str = "<f4") -> str:
    return base64.b64encode(zlib.compress(np.asarray(values, kind).tobytes(), 1)).decode()


def unpack(text: str, kind: str = "<f4") -> Array:
    return np.frombuffer(zlib.decompress(base64.b64decode(text)), kind)


def plain(record: Any) -> Any:
    """Strict JSON values, which also cross between xdist's processes. NaN becomes None."""
    return json.loads(json.dumps(record, default=json_value), parse_constant=lambda _: None)
