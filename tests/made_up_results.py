"""Results and runs from given numbers, for the tests of statistics, gates and reports."""

import numpy as np
import pandas as pd

from heldout import Metric, Task, evaluate
from heldout.adapters import Popularity, Random
from heldout.reports.records import run_record
from heldout.reports.register import Register
from heldout.results.building import build_result
from heldout.results.result import TaskInfo
from heldout.task import Corpus

HOSTILE = r"</script><img src=x onerror=alert(1)> |*a*_`[b](c) @you \input{d} 50% & $x^2$"


def result_of(system, values, metric="ndcg@10", *, task="task", groups=None, slices=None):
    ids = pd.Index([f"secret-{n:06}" for n in range(len(values))], dtype="str")
    return build_result(
        system,
        TaskInfo(task, f"print-of-{task}"),
        ids,
        {Metric.named(metric) if isinstance(metric, str) else metric: np.asarray(values, float)},
        slices={name: ids[np.asarray(mask)] for name, mask in (slices or {}).items()},
        groups=None if groups is None else pd.Series(groups, ids),
    )


def run_of(*results, tasks=(), register=None, **options):
    """Only results on `tasks` get previews."""
    register, shown = register or Register(), {task.name for task in tasks}
    entries = [entry for result in results for entry in register.add([result])]
    records = [(entry["result"]["task"], entry["task"]) for entry in entries]
    records = [
        (name, task if name in shown else task | {"preview": None}) for name, task in records
    ]
    return run_record([entry["result"] for entry in entries], records, **options)


def shop(title="Product {}", name="shop"):
    """60 users with ids that must stay private. Low-numbered items are the popular ones."""
    random = np.random.default_rng(0)
    users = [f"secret-{n}" for n in range(60)]
    appeal = 1 / np.arange(1, 41)
    picks = [random.choice(40, 5, False, appeal / appeal.sum()) for _ in users]
    rows = [(user, f"i{n}") for user, own in zip(users, picks, strict=True) for n in own[1:]]
    items = {f"i{n}": title.format(n) for n in range(40)}
    return Task(
        Corpus(items, pd.DataFrame(rows, columns=["user_id", "item_id"])),
        pd.DataFrame({"user": users}, users),
        {user: [f"i{own[0]}"] for user, own in zip(users, picks, strict=True)},
        name=name,
        slices={"early": users[:20], "late": users[20:], "odd": users[1::2]},
    )


def shop_run(task=None):
    task = task or shop()
    return run_of(*(evaluate(ranker, task) for ranker in (Popularity(), Random())), tasks=[task])
