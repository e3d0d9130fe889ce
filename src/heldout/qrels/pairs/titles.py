"""Document search: a document's title is the query for its body."""

import re

from heldout.errors import plural
from heldout.helpers.files import PathLike
from heldout.qrels.labels.documents import read_documents
from heldout.qrels.pairs.building import MAX_SHARED, MIN_WORDS, Pair, pairs_task
from heldout.qrels.pairs.readmes import without_markup
from heldout.qrels.pairs.sources import encodable, existing_folder, source_files
from heldout.task import Task

_FRONT_MATTER = re.compile(
    r"\A(---|\+\+\+)[ \t]*\n(?=[\w-]+ *[:=]).*?\n\1[ \t]*$", re.DOTALL | re.M
)
_TITLE_FIELD = re.compile(r"""^title *[:=][ \t]*(["']?)(?:[>|]-?\s+)?(.*?)\1[ \t]*$""", re.I | re.M)
_TITLE = re.compile(
    r"(?s:^```.*?^```|<!--.*?-->)"  # matched only to be passed over
    r"|^ {0,3}#{1,6}[ \t]+(?P<marked>.+)"
    r"|^(?:[=~^*#-]{3,}\n)?(?P<underlined>.*\w.*)\n[=~^*#-]{3,}[ \t]*$"
    # A short first line that neither ends as a sentence nor runs on into the next.
    r"|\A(?P<plain>(?![a-z])\w.{0,99})(?<![.,;: ]) *\n(?![a-z])",
    re.MULTILINE,
)


def document_pairs(
    folder: PathLike,
    *,
    min_words: int = MIN_WORDS,
    max_shared: int = MAX_SHARED,
    name: str | None = None,
) -> Task:
    """Find each Markdown, reStructuredText or plain text document from its title.

    The title is that of the front matter, else a short first line or the first heading. The ids
    are those of `unlabelled`, and the arguments those of `docstring_pairs`.
    """
    root = existing_folder(folder)
    documents, notices = read_documents(root, source_files(root))
    pairs = [
        Pair(encodable(key), *_title_and_body(document["text"]))
        for key, document in documents.items()
        if "text" in document
    ]
    if images := len(documents) - len(pairs):
        notices.append(f"Left out {plural(images, 'image')}.")
    if untitled := sum(bool(pair.text) and not pair.query for pair in pairs):
        notices.append(f"Found no title in {plural(untitled, 'document')}.")
    return pairs_task(
        pairs,
        kind="document_pairs",
        source=root.name,
        name=name,
        min_words=min_words,
        max_shared=max_shared,
        notices=notices,
    )


def _title_and_body(text: str) -> tuple[str, str]:
    # The other fields go too, as a slug or a description would give the title away.
    if front := _FRONT_MATTER.match(text):
        text = text[front.end() :].strip()
        if field := _TITLE_FIELD.search(front[0]):
            return field[2], text
    for found in _TITLE.finditer(text):
        if found.lastgroup:
            title = without_markup(re.sub(r" #+ *$", "", found[found.lastgroup]))
            return title, text[: found.start()] + text[found.end() :]
    return "", text
