"""Queries that are not a table: TREC's topics, tagged or XML, and one query on each line."""

import html
import re
from pathlib import Path

import pandas as pd

from heldout.errors import InputError
from heldout.tables.opening import RowError, decoded, opened
from heldout.tables.options import options_of
from heldout.tables.reading import MARKUP, Source
from heldout.tables.spellings import QUERY_TEXTS

# Tagged topics close few of their tags and escape nothing, so an XML parser cannot read them.
_FIELD = re.compile(r"<(\w[\w-]*)([^<>]*)>((?:[^<]|<(?![\w/!]))*+)")
_CDATA = re.compile(r"<!\[CDATA\[(.*?)(?:\]\]>|\Z)|<!--.*?(?:-->|\Z)", re.S)
_TOPIC = re.compile(rb"(?im)(^|>)[ \t]*<(top>|top |topic |num>)")
_ID_TAGS = ("num", "qid", "docno", "identifier", "number")
_TEXT_TAGS = ("title", "en-title", "query", "content", "text", "desc", "description", "question")
_LABEL = re.compile(r"(?i)^(number|topic|description):\s*")
_NUMBERED = re.compile(r"(?!\d\d?:\d\d\b)(\w*-?\d+):(?:\d:)?(.*\S.*)")


def written_queries(source: Source, path: Path) -> pd.DataFrame | None:
    """The queries of a file in one of these forms, or None if it is a table."""
    options = options_of(source)
    with opened(path, options.encoding) as stream:
        is_markup = MARKUP.match(stream.head) or _TOPIC.search(stream.head[:4096])
        if not is_markup and (".txt" not in path.name.lower() or options.separator):
            return None
        try:
            text = decoded(stream.whole())
        except RowError as error:
            raise error.within(str(path), "line", 1) from error
    if is_markup:
        return _topics(text, path)
    lines = [line for line in map(str.strip, re.split("[\r\n]", text)) if line]
    if not lines:
        raise InputError(f"{path} is empty. Write one query on each line.")
    if 2 * sum("\t" in line or line.startswith('{"') for line in lines) > len(lines):
        return None
    numbered = {found[1]: found[2] for found in map(_NUMBERED.fullmatch, lines) if found}
    if len(numbered) == len(lines) > 1:  # As the Million Query and Terabyte tracks have them.
        return pd.DataFrame({"id": list(numbered), "text": list(numbered.values())})
    headed = lines[0].lower().rstrip(":") in ("queries", "text", *QUERY_TEXTS)
    return pd.DataFrame({"text": lines[headed:]})


def _topics(text: str, path: Path) -> pd.DataFrame:
    text = _CDATA.sub(lambda found: html.escape(found[1] or ""), text)
    text = re.sub(r"(?i)</docno>", "<text>", text)
    unit = next((t for t in ("top", "topic", "doc") if re.search(rf"(?i)<{t}[\s>]", text)), "query")
    topics: list[dict[str, str]] = []
    for tag, attributes, content in _FIELD.findall(text):
        if tag.lower() == unit:
            number = re.search(r"""\b(?:number|id)\s*=\s*["']([^"']*)""", attributes)
            topics.append({"number": number[1]} if number else {})
        if topics and (words := _LABEL.sub("", " ".join(_unescaped(content).split()))):
            # NIST's qrels have 51 for the topic "Number: 051", and 1 for "Number: MB001".
            padded = re.match(r"\s*Number:\s*(?:MB)?0*(\d+)\s*$", content)
            topics[-1].setdefault(tag.lower(), padded[1] if padded else words)
    rows = []
    for place, topic in enumerate(topics or [{}], 1):
        key, query = (
            next(filter(None, map(topic.get, tags)), "") for tags in (_ID_TAGS, (*_TEXT_TAGS, unit))
        )
        rows.append((key, query))
        if not (key and query):
            lacks = "<title> or <query>" if key else "number"
            raise InputError(
                f"{path} is markup, but as TREC topics, its topic {place} has no {lacks}. "
                "Give topics that have both, or a table of id and text."
            )
    return pd.DataFrame(rows, columns=["id", "text"])


def _unescaped(text: str) -> str:
    """Only whole entities, as a browser would also find one in `R&reg`."""
    return re.sub(r"&#?\w{1,8};", lambda found: html.unescape(found[0]), text)
