"""Repository search: the opening of a README is the query for its repository's code."""

import re
from pathlib import Path

from heldout.errors import InputError, plural
from heldout.helpers.files import PathLike
from heldout.qrels.pairs.building import MAX_SHARED, MIN_WORDS, Pair, pairs_task
from heldout.qrels.pairs.phrases import words
from heldout.qrels.pairs.sources import encodable, existing_folder, source_files
from heldout.task import Task

# Prose and package manifests are left out, as they paraphrase the README.
_CODE = re.compile(
    r"\.(py|[jt]sx?|mjs|vue|java|kt|scala|go|rs|rb|php|swift|cs|[ch](pp)?|cc|m|r|jl|lua|pl|exs?"
    r"|erl|hs|ml|clj|dart|sh|sql|tf|html|css)",
    re.IGNORECASE,
)
_README = re.compile(r"readme(\.(md|markdown|rst|txt))?", re.IGNORECASE)
_FILES_LISTED = 100
_FILES_QUOTED = 20
_CHARACTERS_PER_FILE = 2000
_CHARACTERS_OF_README = 20_000

_NOT_PROSE = re.compile(
    r"(?s:\A---\n.*?\n---\n|<!--.*?-->|^```.*?^```|<h\d.*?</h\d>)"
    r"|^(([=~^*#-])\2{2,}\n)?.+\n([=~^*#-])\3{2,}[ \t]*$|^ {0,3}#.*"  # headings
    r"|^\.\. .*(\n[ \t]+.*)*|^\[[^]\n]+\]: .*|^\|.*",  # directives, targets and tables
    re.MULTILINE,
)
_PICTURE = re.compile(r"!\[[^]\n]*\](\([^)\n]*\)|\[[^]\n]*\])")
# In Markdown, HTML and reStructuredText. One group holds the link's text.
_LINK = re.compile(r"\[([^][]*)\](?:\([^)\n]*\)|\[[^]\n]*\])|<a [^<>]*>([^<]*)</a>|`([^`]*)`_+")
_INLINE_MARKUP = re.compile(r"<[^<>]+>|https?://[^\s)]+|[`*]|^> ?", re.MULTILINE)


def readme_pairs(
    folder: PathLike,
    *,
    min_words: int = MIN_WORDS,
    max_shared: int = MAX_SHARED,
    name: str | None = None,
) -> Task:
    """Find each repository from the first paragraph of its README.

    Each subfolder is a repository. Its text is the names of its source files, and the start of
    those nearest its root. The arguments are those of `docstring_pairs`.
    """
    root = existing_folder(folder)
    repositories = [path for path in root.iterdir() if path.is_dir() and path.name[0] != "."]
    if len(repositories) < 2:
        raise InputError(f"{folder} must hold two or more repositories, each in a subfolder.")
    pairs = [
        Pair(encodable(path.name), _description(path, min_words), _contents(path))
        for path in repositories
    ]
    silent = sum(not pair.query for pair in pairs)
    return pairs_task(
        pairs,
        kind="readme_pairs",
        source=root.name,
        name=name,
        min_words=min_words,
        max_shared=max_shared,
        notices=[f"Found no README text in {plural(silent, 'repository')}."] if silent else [],
    )


def without_markup(text: str) -> str:
    return _INLINE_MARKUP.sub("", _LINK.sub(r"\1\2\3", _PICTURE.sub("", text)))


def _description(repository: Path, min_words: int) -> str:
    readmes = [p for p in repository.iterdir() if _README.fullmatch(p.name) and p.is_file()]
    text = _start(min(readmes), _CHARACTERS_OF_README) if readmes else ""
    paragraphs = [
        without_markup(paragraph)
        for paragraph in re.split(r"\n\s*\n", _PICTURE.sub("", _NOT_PROSE.sub("\n\n", text)))
        if words(_INLINE_MARKUP.sub("", _LINK.sub("", paragraph)))  # more than a row of links
    ]
    # A short line that comes first is a title.
    long_enough = (paragraph for paragraph in paragraphs if len(words(paragraph)) >= min_words)
    return next(long_enough, paragraphs[0] if paragraphs else "")


def _contents(repository: Path) -> str:
    files = [path for path in source_files(repository) if _CODE.fullmatch(path.suffix)]
    files.sort(key=lambda path: len(path.parts))
    names = " ".join(path.relative_to(repository).as_posix() for path in files[:_FILES_LISTED])
    quoted = (_start(path, _CHARACTERS_PER_FILE) for path in files[:_FILES_QUOTED])
    return "\n".join([encodable(names), *quoted])


def _start(path: Path, characters: int) -> str:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return file.read(characters)
