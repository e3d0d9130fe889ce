"""A report's results, back as `Result`s."""

from dataclasses import replace
from pathlib import Path

from heldout.errors import InputError
from heldout.helpers.files import PathLike
from heldout.reports.records import with_findings
from heldout.reports.schema import read_run
from heldout.results.result import Origin, Result
from heldout.results.stored import load_result


def load_results(source: PathLike = "reports") -> list[Result]:
    """The results in a `results.json` or its folder, to compare, slice, gate or report again.

    The file holds no query ids, so queries go by their place among the sorted ids.
    """
    run = read_run(results_file(Path(source).expanduser()))
    results = []
    for record in run["results"]:
        task = with_findings(run["tasks"][record["task"]], [record["system"]])
        results.append(replace(load_result(record, task), origin=Origin(preview=task["preview"])))
    return results


def results_file(path: Path) -> Path:
    file = path / "results.json" if path.is_dir() else path
    if not file.exists():
        raise InputError(f"{file} does not exist. Run `pytest benchmarks/` to write a report.")
    return file
