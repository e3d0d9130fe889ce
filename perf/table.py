"""The speed table: every workload beside its peers, as Markdown.

Each script checks that both sides give the same answer. Name scripts to run only those.
"""

import json
import os
import sys
from pathlib import Path

from harness import Row, run_process

WORKLOADS = (
    *("full_catalogue", "run_files", "ease", "surprise_ranking", "encode_text", "encode_clip"),
    "encode_kinds",
    *("randomization", "startup", "search", "large_log", "large_report", "large_vectors"),
)
# These slow a current NumPy, or every import, and would distort the ratios.
UNSET = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "PYTHONDONTWRITEBYTECODE")


def main():
    environment = {name: value for name, value in os.environ.items() if name not in UNSET}
    print("| Work | heldout | Peer | Ratio | Goal | Peak | Notes |\n" + "|---" * 7 + "|")
    for name in sys.argv[1:] or WORKLOADS:
        script = Path(__file__).with_name(f"{name}.py")
        _, peak, output = run_process([sys.executable, script, "--json"], env=environment)
        for row in (Row(**json.loads(line)) for line in output.splitlines() if line[:1] == "{"):
            goal = (
                row.target and f"{row.target:.3g}x{'' if row.ratio >= row.target else ', missed'}"
            )
            print(
                f"| {row.work} | {row.seconds:.3g} s | {row.peer} {row.peer_seconds:.3g} s "
                f"| {row.ratio:,.2f}x | {goal or ''} | {peak / 1e9:.1f} GB | {row.note} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
