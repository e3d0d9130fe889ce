"""`read_judgments`: any mix of exports, per-annotator qrels and pulled judgments."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from heldout.errors import InputError
from heldout.helpers.files import PathLike
from heldout.helpers.text import TEXT
from heldout.qrels.labels.checksums import as_shown, standing
from heldout.qrels.labels.documents import is_labelling_folder, unlabelled
from heldout.qrels.labels.exports import is_stored_annotation, read_export
from heldout.qrels.labels.fields import BOOKKEEPING, ROLES, column, roles
from heldout.qrels.labels.judgments import VOTE, Judgments, in_order, latest, vote_table
from heldout.qrels.labels.matching import matched
from heldout.qrels.labels.merging import PAIR
from heldout.qrels.labels.pools import read_pool
from heldout.qrels.labels.scales import Scale
from heldout.qrels.labels.store import FORMAT, JUDGMENTS, read_store, stored
from heldout.tables import Column, Source, TableFile, read_json, read_qrels, read_table
from heldout.tables.opening import opened
from heldout.tables.options import options_of
from heldout.task import Task

Sources: TypeAlias = PathLike | Iterable[PathLike]
Pairs: TypeAlias = pd.DataFrame | None

_GRADE = ("relevance", "rel", "label", "score", "rating", "judgment", "judgement")
_EXPORT = re.compile(rb'\s*[\[{].*?"(annotations|annotation_id|data)"\s*:', re.S)


def read_judgments(
    sources: Sources,
    *,
    config: PathLike | None = None,
    scale: Iterable[float] | None = None,
    grades: Mapping[str, float] | None = None,
    control: str | None = None,
    task: Task | None = None,
    annotator: str | None = None,
    into: Path | None = None,
) -> Judgments:
    """Read each annotator's latest grades from files, or from the files of a folder.

    Args:
        config: The project's labelling config, which gives the scale.
        scale: The allowed grades, such as `range(4)`.
        grades: What words are worth, besides "Relevant" (1) and "Not relevant" (0).
        control: Which control or column holds the grades, if there are several.
        task: Set aside the grades of texts that this task no longer has, refuse ids that it never
            had, and accept a query's text for its id. By default a labelling folder's own.
        annotator: Whose answers these are, whatever the files are called.
        into: The folder that is pulling these files, whose past ids are no mistakes.
    """
    known = Scale.of(config, scale, grades, control)
    if task is None and (folder := labelling_folder(sources)):
        task = unlabelled(folder)
    former = into and pd.concat([stored(into).votes[PAIR], read_pool(into, required=False)[PAIR]])
    with nullcontext() if task is None else task.own_ids():
        parts, names = _read_files(_files(sources), known, task, former)
    if annotator:
        judgments = _combined([_named(part, annotator, path) for path, part in parts.items()])
    else:
        judgments = _combined(_told_apart(_by_address(parts), names))
        lone = (p.annotators[0] for p in parts.values() if len(p.annotators) == 1)
        presumed = frozenset([*names.values(), *filter(str.isdecimal, lone)])
        judgments = replace(judgments, presumed=presumed)
    return _newest(judgments) if task is None else standing(judgments, task)


def labelling_folder(sources: Sources) -> Path | None:
    """The labelling folder that the only source is, or whose pulled judgments it is."""
    if isinstance(sources, list | tuple) and len(sources) == 1:
        sources = sources[0]
    if not isinstance(sources, str | os.PathLike):
        return None
    path = Path(sources).expanduser()
    folder = path.parent if path.name == JUDGMENTS else path
    return folder if is_labelling_folder(folder) else None


def of_task(export: Judgments, source: str, task: Task | None, former: Pairs) -> Judgments:
    """An export's votes with the task's ids, and with checksums of the texts that it showed."""
    if task is None:
        return export
    numbers = export.votes["task"]
    votes = matched(export.votes, task, lambda row: f"Task {numbers[row]} of {source}", former)
    return as_shown(replace(export, votes=votes), task)


def _newest(judgments: Judgments) -> Judgments:
    """With no texts to compare, a pair's present version is the one that was graded last."""
    votes = in_order(judgments.votes)
    known = votes["checksum"].where(votes["checksum"] != "")
    stands = known.isna() | (known == known.groupby([votes[x] for x in PAIR]).transform("last"))
    kept = votes[stands].drop_duplicates(VOTE, keep="last").sort_values(VOTE, ignore_index=True)
    return replace(judgments, votes=kept, set_aside=votes[~stands])


def read_grades(
    source: Source, scale: Scale, annotator: str, task: Task | None, former: Pairs = None
) -> Judgments:
    """A table of query, item and grade. Without an annotator column it is all `annotator`'s."""
    columns = [
        Column("query_id", "key", (*ROLES["query_id"], *ROLES["query"])),
        column("item_id"),
        Column("grade", "raw", _GRADE, blank=True),
        column("annotator", required=False),
        column("checksum", required=False, blank=True),
    ]
    with nullcontext() if task is None else task.own_ids():
        table = read_table(source, columns, what="The grades", names={"grade": scale.control})
    return _graded(table.frame, table.label, scale, annotator, task, former, table.where)


def _graded(
    rows: pd.DataFrame,
    source: str,
    scale: Scale,
    annotator: str,
    task: Task | None,
    former: Pairs,
    where: Callable[[int], str],
) -> Judgments:
    answers = rows["grade"].dropna().astype(TEXT).str.strip().loc[lambda given: given != ""]
    worth = {}
    for row, answer in answers.drop_duplicates().items():
        query, item = rows.loc[row, PAIR]
        worth[answer] = scale.grade(answer, f"{where(row)} (query {query!r}, item {item!r})")
    graded = rows.loc[answers.index].assign(grade=answers.map(worth))
    names = graded.get("annotator", pd.Series(annotator, graded.index, TEXT))
    # A name typed once as Bo and once as bo is one person.
    votes = vote_table(graded.assign(annotator=names.groupby(names.str.lower()).transform("first")))
    votes = matched(votes, task, where, former)
    empty = Counter({"empty results": len(rows) - len(graded)})
    return Judgments(latest(votes, source), scale.grades, +empty)


def _files(sources: Sources) -> dict[Path, TableFile]:
    files: dict[Path, TableFile] = {}
    for source in [sources] if isinstance(sources, str | os.PathLike) else sources:
        if not isinstance(source, str | os.PathLike):
            raise InputError(f"Judgments are read from paths, not from a {type(source).__name__}.")
        found = [path := Path(source).expanduser()]
        if (path / JUDGMENTS).exists():
            found = [path / JUDGMENTS]
        elif is_labelling_folder(path):
            raise InputError(f"{path} has no {JUDGMENTS} yet. Run `heldout label pull {path}`.")
        elif path.is_dir():
            found = sorted(f for f in path.glob("[!.]*") if f.is_file() and f.suffix != ".xml")
        # The same file twice would agree with itself perfectly.
        files |= {each.resolve(): replace(options_of(source), path=each) for each in found}
    if not files:
        raise InputError("There is no file of judgments to read. Name one or more.")
    return {Path(file): file for file in files.values()}


def _annotator_names(files: list[Path]) -> dict[Path, str]:
    """For each file, the shortest name that tells it from the others."""
    namings: tuple[Callable[[Path], str], ...] = (
        lambda path: path.stem,
        lambda path: path.name,
        lambda path: f"{path.parent.name}/{path.name}",
    )
    naming = next((n for n in namings if len(set(map(n, files))) == len(files)), str)
    return {path: naming(path) for path in files}


def _read_files(
    files: dict[Path, TableFile], scale: Scale, task: Task | None, former: Pairs
) -> tuple[dict[Path, Judgments], dict[Path, str]]:
    """Each source's judgments, and its name. A target storage's folder is one source."""

    def exported(content: Any, path: Path) -> Judgments:
        export = read_export(content, str(path), scale, corrections=former is None)
        return of_task(export, str(path), task, former)

    parts, storages, names = {}, defaultdict(list), _annotator_names(list(files))
    for path, file in files.items():
        with opened(path, file.encoding) as stream:
            head = stream.head
        if FORMAT.encode() in head[:100]:
            kept = read_store(path, scale)
            parts[path] = replace(kept, votes=matched(kept.votes, task, str, kept.votes))
        elif not _EXPORT.match(head):
            parts[path] = _read_table(file, names[path], scale, task, former)
        elif is_stored_annotation(content := read_json(path)):
            storages[path.absolute().parent].append(content)
            del names[path]
        else:
            parts[path] = exported(content, path)
    parts |= {folder: exported(records, folder) for folder, records in storages.items()}
    return parts, names | _annotator_names(list(storages))


def _read_table(
    file: TableFile, annotator: str, scale: Scale, task: Task | None, former: Pairs
) -> Judgments:
    path = Path(file)
    try:
        ids = [column(role, required=False, blank=True) for role in (*PAIR, "annotator")]
        rows = read_table(file, ids, others=True).frame
    except InputError:
        # No header of ours: TREC qrels, or a fault that this reader reports as well.
        rows = read_qrels(file)
        return _graded(rows, str(path), scale, annotator, task, former, lambda _: str(path))
    if roles(rows).keys().isdisjoint(BOOKKEEPING) or "annotator" not in rows:
        return read_grades(file, scale, annotator, task, former)
    headers, cells = list(rows), rows.astype(object).where(rows.notna(), None).to_numpy().tolist()
    records = [dict(zip(headers, row, strict=True)) for row in cells]
    return of_task(read_export(records, str(path), scale), str(path), task, former)


def _named(part: Judgments, annotator: str, path: Path) -> Judgments:
    if len(part.annotators) > 1:
        raise InputError(f"{path} names several annotators, so it cannot all be {annotator}'s.")
    return replace(part, votes=part.votes.assign(annotator=annotator), addresses={})


def _by_address(parts: dict[Path, Judgments]) -> dict[Path, Judgments]:
    """Exports of several servers number their users differently, but addresses hold."""
    users = {user for part in parts.values() for user in part.addresses.items()}
    if len(users) == len(dict(users)) == len({address for _, address in users}):
        return parts
    return {
        path: replace(part, votes=part.votes.replace({"annotator": part.addresses}), addresses={})
        for path, part in parts.items()
    }


def _told_apart(parts: dict[Path, Judgments], names: dict[Path, str]) -> list[Judgments]:
    """People who each label on a server of their own are all its user 1. Name them by file.

    Files hold different people if each holds one annotator, they grade some pair in common, no
    answer is in both, and no address says otherwise.
    """
    alone = defaultdict(list)
    for path, part in parts.items():
        if len(part.annotators) == 1 and part.annotators[0].isdecimal():
            alone[part.annotators[0]].append(path)
    for user, paths in alone.items():
        if len(paths) < 2:
            continue
        votes = pd.concat(
            parts[p].votes[[*PAIR, "time"]].assign(file=n) for n, p in enumerate(paths)
        )
        both = votes.merge(votes, on=PAIR).query("file_x < file_y")
        copies = (both["time_x"] == both["time_y"]).groupby([both["file_x"], both["file_y"]]).any()
        if all(copies) or all(user in parts[path].addresses for path in paths):
            continue
        if any(copies):
            raise InputError(
                f"Of {', '.join(map(str, paths))}, some hold the same answers and some those of "
                f"different people, all as user {user}. Give one file for each person."
            )
        notice = "Files with different answers under one user number are read as different people."
        for path in paths:
            part = _named(parts[path], names[path], path)
            parts[path] = replace(part, notices=(*part.notices, notice))
    return list(parts.values())


def _combined(parts: list[Judgments]) -> Judgments:
    declared = {part.declared for part in parts if part.declared}
    if len(declared) > 1:
        raise InputError("The files are on different scales, so their grades cannot be mixed.")
    return Judgments(
        latest(pd.concat(part.votes for part in parts), "these files"),
        next(iter(declared), None),
        sum((part.left_out for part in parts), Counter()),
        {key: shown for part in parts for key, shown in part.queries.items()},
        {key: shown for part in parts for key, shown in part.items.items()},
        {key: address for part in parts for key, address in part.addresses.items()},
        pd.concat([part.orders for part in parts], ignore_index=True),
        tuple(dict.fromkeys(notice for part in parts for notice in part.notices)),
        models={name: model for part in parts for name, model in part.models.items()},
    )
