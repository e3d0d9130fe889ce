"""The speed table: every workload beside its peers, as Markdown.

    python perf/table.py            # the rows that have a goal
    python perf/table.py fuse run   # only these
    python perf/table.py other      # the rest, which take much longer

Each script checks that both sides give the same answer.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

from harness import Row, run_process

#: Each name's script, and its arguments.
GOALS = {
    "factors": "full_catalogue games",
    "second-log": "full_catalogue sports",
    "uncut": "full_catalogue uncut",
    "run": "run_files strings",
    "lists": "top_lists lists rerank",
    "fuse": "top_lists fuse",
    "adapter": "own_adapter readme",
    "text": "encode_text",
    "clip": "encode_clip",
    "gpu": "gpu",
    "ease": "ease rectools",
    "surprise": "surprise_ranking SVD users",
    "randomization": "randomization",
    "startup": "startup",
}
OTHER = {
    "plain-scorer": "own_adapter plain",
    "run-shapes": "run_files",
    "ease-peers": "ease",
    "surprise-all": "surprise_ranking",
    **{
        name: name
        for name in ("search", "encode_kinds", "large_log", "large_report", "large_vectors")
    },
}
# These slow a current NumPy, or every import, or hold a side to one thread.
UNSET = (
    *("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "PYTHONDONTWRITEBYTECODE"),
    *("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS"),
)


def rows_of(name):
    environment = {name: value for name, value in os.environ.items() if name not in UNSET}
    script, *arguments = (GOALS | OTHER)[name].split()
    command = [sys.executable, Path(__file__).with_name(f"{script}.py"), *arguments, "--json"]
    output = run_process(command, env=environment)[2]
    return [Row(**json.loads(line)) for line in output.splitlines() if line[:1] == "{"]


def main():
    names = OTHER if sys.argv[1:] == ["other"] else sys.argv[1:] or GOALS
    if set(names) - {*GOALS, *OTHER}:
        sys.exit(f"Name some of: {' '.join(GOALS | OTHER)}")
    print("| Name | Work | heldout | Peer | Ratio | Goal | Notes |\n" + "|---" * 7 + "|")
    failed = []
    for name in names:
        try:
            rows = rows_of(name)
        except subprocess.CalledProcessError:
            failed.append(name)
            continue
        for row in rows:
            missed = ", **missed**" * (row.ratio < (row.target or 0))
            goal = f"{row.target:.3g}x{missed}" if row.target else ""
            print(
                f"| `{name}` | {row.work} | {row.seconds:.3g} s "
                f"| {row.peer} {row.peer_seconds:.3g} s "
                f"| {row.ratio:,.2f}x | {goal} | {row.note} |",
                flush=True,
            )
    if failed:
        sys.exit(f"Failed: {' '.join(failed)}")


if __name__ == "__main__":
    main()
