"""A bare `pytest` at the root does not read pytest.ini here, and still needs the adapters."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parent.parent / "adapters"))
