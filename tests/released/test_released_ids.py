"""Version 1 stored ids in any spelling. `former-ids/` has folders that it wrote with such ids."""

import json
import shutil
from pathlib import Path

import pytest

from heldout import Searcher, Task, evaluate
from heldout.adapters import RunFile
from heldout.qrels import label_studio, load_task, save_task
from heldout.qrels.labels.store import record_texts

FOLDERS = Path(__file__).parent / "former-ids"
#: By folder, the fingerprint and the NDCG of the catalogue's order, as version 1 gave them.
EXPECTED = json.loads((FOLDERS / "expected.json").read_text())


def opened(folder):
    if (folder / "task.json").exists():
        return load_task(folder)
    return label_studio(folder, single_annotator=True)


@pytest.mark.parametrize("name", EXPECTED)
def test_a_folder_keeps_its_fingerprint_and_its_score(name, tmp_path):
    folder = shutil.copytree(FOLDERS / name, tmp_path / name)
    fingerprint, ndcg = EXPECTED[name]
    task = opened(folder)
    assert "have been changed" not in str(task.notices)
    run = RunFile({query: list(task.corpus.ids) for query in task.queries.ids})
    assert evaluate(run, task, "ndcg@10")["ndcg@10"] == pytest.approx(ndcg, abs=1e-6)
    record_texts(folder, task)  # This rewrites any judgments in today's format.
    saved_again = load_task(save_task(task, tmp_path / "again"))
    for same in (task, task.replace(name="other"), opened(folder), saved_again):
        assert same.fingerprint == fingerprint


def test_a_service_may_return_ids_as_its_owner_spells_them():
    class Service(Searcher):
        def search(self, queries, k):
            return [["cafe\u0301"]] * len(queries)

    task = Task({"cafe\u0301": "a", "tea": "b"}, {"q": "a"}, {"q": ["cafe\u0301"]})
    assert evaluate(Service(), task, "mrr@1")["mrr@1"] == 1
