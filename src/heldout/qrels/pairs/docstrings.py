"""Code search: a function's docstring is the query for its code."""

import ast
import re
import textwrap
import warnings
from collections import Counter
from collections.abc import Iterator
from importlib.util import decode_source
from itertools import accumulate
from pathlib import Path
from typing import Any

from heldout.errors import InputError, plural
from heldout.helpers.files import PathLike
from heldout.qrels.pairs.building import MAX_SHARED, MIN_WORDS, Pair, pairs_task
from heldout.qrels.pairs.sources import encodable, existing_folder, source_files
from heldout.task import Task

_Function = ast.FunctionDef | ast.AsyncFunctionDef
# A blank line, an example, a field such as ":param x:", or a section's heading.
_END_OF_SUMMARY = re.compile(
    r"\n[ \t]*\n|^[ \t]*(>>>|[:@](param|arg|type|return|rtype|raise)"
    r"|(Args|Arguments|Parameters|Returns|Yields|Raises|Examples?):[ \t]*$|\w+\n[ \t]*-{3})",
    re.MULTILINE,
)


def docstring_pairs(
    folder: PathLike,
    *,
    min_words: int = MIN_WORDS,
    max_shared: int = MAX_SHARED,
    name: str | None = None,
) -> Task:
    """Find each Python function from the first paragraph of its docstring.

    The items are all functions and methods under the folder, without their docstrings, with ids
    like `shapes.py::Circle.area`. Files are parsed, never imported.

    Args:
        min_words: Shorter queries are dropped.
        max_shared: A query that more different items share is boilerplate, and is dropped.
    """
    root = existing_folder(folder)
    pairs: list[Pair] = []
    skipped = 0
    for path in python_files(root):
        try:
            pairs += _file_pairs(path, encodable(path.relative_to(root).as_posix()))
        except (SyntaxError, ValueError, LookupError, RecursionError, MemoryError, OSError):
            skipped += 1
    if not pairs and not skipped:
        raise InputError(
            f"{folder} has no Python functions. For Markdown or text, use document_pairs "
            "(on the command line, --documents)."
        )
    return pairs_task(
        pairs,
        kind="docstring_pairs",
        source=root.name,
        name=name,
        min_words=min_words,
        max_shared=max_shared,
        notices=[f"Skipped {plural(skipped, 'file')} that did not parse."] if skipped else [],
    )


def python_files(root: Path) -> Iterator[Path]:
    return (path for path in source_files(root) if path.suffix.lower() == ".py")


def _file_pairs(path: Path, label: str) -> list[Pair]:
    text = decode_source(path.read_bytes())
    with warnings.catch_warnings(action="ignore"):
        tree = ast.parse(text)
    # The parser counts columns in UTF-8 bytes.
    source = text.encode()
    lines = [0, 0, *accumulate(len(line) + 1 for line in source.split(b"\n"))]
    pairs, seen = [], Counter[str]()
    for name, node in _definitions(tree, ""):
        if isinstance(node, _Function):
            seen[name] += 1
            # A property's setter, for one, repeats a name.
            item_id = f"{label}::{name}" + (f"#{seen[name]}" if seen[name] > 1 else "")
            summary = _END_OF_SUMMARY.split(ast.get_docstring(node) or "", maxsplit=1)[0]
            pairs.append(Pair(item_id, encodable(summary), _code(node, source, lines)))
    return pairs


def _definitions(parent: ast.AST, prefix: str) -> Iterator[tuple[str, _Function | ast.ClassDef]]:
    blocks = ("body", "handlers", "orelse", "finalbody", "cases")
    for node in (node for block in blocks for node in getattr(parent, block, ())):
        if isinstance(node, _Function | ast.ClassDef):
            yield prefix + node.name, node
            yield from _definitions(node, f"{prefix}{node.name}.")
        else:
            yield from _definitions(node, prefix)


def _code(function: Any, source: bytes, lines: list[int]) -> str:
    """The function as written, less its docstring, those of its inner ones, and blank lines."""
    start = lines[min(node.lineno for node in (function, *function.decorator_list))]
    pieces = []
    for node in (function, *(inner for _, inner in _definitions(function, ""))):
        if ast.get_docstring(node, clean=False) is not None:
            docstring: Any = node.body[0]
            pieces.append(source[start : lines[docstring.lineno] + docstring.col_offset])
            start = lines[docstring.end_lineno] + docstring.end_col_offset
    pieces.append(source[start : lines[function.end_lineno + 1]])
    written = (line.rstrip() for line in b"".join(pieces).decode().split("\n"))
    return textwrap.dedent("\n".join(filter(None, written)))
