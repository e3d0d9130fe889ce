"""Files as bytes: unpacked, cut into blocks of whole rows, and held to the limits."""

import bz2
import codecs
import gzip
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from io import BufferedReader, BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from heldout.errors import HeldoutError, InputError
from heldout.tables.options import say

LARGEST_FILE = 64 << 30
#: JSON documents and workbooks are held in memory whole.
LARGEST_DOCUMENT = 2 << 30
LONGEST_LINE = 16 << 20
#: Real tables unpack to at most about 30 times their size. Small files may unpack to any multiple.
MOST_EXPANSION = 200
_SMALL_FILE = 32 << 20
BLOCK = 4 << 20
BOM = b"\xef\xbb\xbf"
_NOT_DATA = r"(?i)/$|(^|/)(\.|__MACOSX|readme|licen[cs]e)"
_WHOLE_ROWS = re.compile(rb'(?:(?:[^"\n]++|"[^"]*+")*+\n)*+')
_DAMAGE = (EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, NotImplementedError)


class RowError(Exception):
    """A fault at a line of a block, counted from 0. Whoever counts the blocks reports it."""

    def __init__(self, line: int, problem: str) -> None:
        self.line, self.problem = line, problem

    def within(self, label: str, unit: str | None, first: int) -> InputError:
        """The error for the user, given the number of the block's first line."""
        place = f", {unit} {first + self.line}" if unit else ""
        return InputError(f"{label}{place}: {self.problem}")


class Stream:
    """A file's content, which may be compressed, zipped or come through a pipe."""

    def __init__(self, file: BufferedReader, path: Path, encoding: str | None) -> None:
        self.path, self._stored, self._taken = path, file, 0
        self._size = path.stat().st_size
        check_size(path, self._size, self._size, LARGEST_FILE)
        unpack = next((way for mark, way in _PACKED.items() if file.peek(9).startswith(mark)), None)
        self.packed = unpack is not None
        content = unpack(file) if unpack else file
        self._file = codecs.EncodedFile(content, "utf-8", encoding) if encoding else content
        #: The first bytes, from which the format is told.
        self.head = self._read(BLOCK).removeprefix(BOM)

    def whole(self) -> bytes:
        check_size(self.path, self._size, self._size, LARGEST_DOCUMENT)
        return b"".join([self.head, *iter(lambda: self._read(BLOCK, LARGEST_DOCUMENT), b"")])

    def blocks(self, quoting: str | None) -> Iterator[bytes]:
        """Blocks that end with a line, and not inside a quoted field."""
        # Once glibc has freed this much at once, it reuses blocks' memory and asks for no more.
        np.empty(7 * BLOCK, np.uint8)
        rest, more = b"", self.head
        newline = b"\r" if re.match(rb'(?:[^\r\n"]++|"[^"]*+")*+\r(?=[^\n])', more) else b"\n"
        while more:
            if newline != b"\n":
                more = more.replace(newline, b"\n")
            end = more.rfind(b"\n") + 1
            longest = len(rest) - rest.rfind(b"\n") + (more.find(b"\n") if end else len(more))
            if longest > LONGEST_LINE:
                raise RowError(
                    rest.count(b"\n"),
                    f"the line is longer than the limit of {LONGEST_LINE >> 20} MB. "
                    "A table has one row on each line.",
                )
            block, rest = (b"".join([rest, memoryview(more)[:end]]), b"") if end else (b"", rest)
            rest += more[end:]
            if quoting != "none" and b'"' in block and len(block) < LONGEST_LINE:
                plain = re.sub(rb"\\.", b"__", block) if quoting == "backslash" else block
                rows = plain.count(b'"') % 2 and _WHOLE_ROWS.match(plain)
                end = rows.end() if rows else len(block)
                block, rest = block[:end], block[end:] + rest
            if block:
                yield block
            more = self._read(BLOCK)
        if rest:
            yield rest if rest.endswith(b"\n") else rest + b"\n"

    def _read(self, size: int, limit: int = LARGEST_FILE) -> bytes:
        content: bytes = self._file.read(size)
        self._taken += len(content)
        stored = self._stored.tell() if self._stored.seekable() else 0
        check_size(self.path, stored, self._taken, limit)
        return content


def _unzipped(file: BufferedReader) -> Any:
    """The one file of an archive. A workbook is an archive too, and stays whole."""
    content = file if file.seekable() else BytesIO(file.read(LARGEST_DOCUMENT))
    archive = zipfile.ZipFile(content)
    members = [m for m in archive.infolist() if not re.search(_NOT_DATA, m.filename)]
    if {"[Content_Types].xml", "mimetype"} & set(archive.namelist()):
        sizes = sum(m.compress_size for m in members), sum(m.file_size for m in members)
        check_size(Path(file.name), *sizes, LARGEST_DOCUMENT)
        content.seek(0)
        return content
    if len(members) != 1 or members[0].flag_bits & 1:
        names = ", ".join(member.filename for member in members[:10]) or "nothing"
        raise InputError(
            f"{file.name} is a zip archive that is locked or does not hold just one table (it has "
            f"{names}). Unpack it, and give the table."
        )
    return archive.open(members[0])


_PACKED: dict[bytes, Callable[[BufferedReader], Any]] = {
    b"\x1f\x8b": gzip.open,
    **{b"BZh%d1AY" % level: bz2.open for level in range(1, 10)},
    b"\xfd7zXZ": lzma.open,
    b"\x28\xb5\x2f\xfd": lambda file: pa.CompressedInputStream(file, "zstd"),
    b"\x04\x22\x4d\x18": lambda file: pa.CompressedInputStream(file, "lz4"),
    b"PK\x03\x04": _unzipped,
}


@contextmanager
def opened(path: Path, encoding: str | None = None) -> Iterator[Stream]:
    try:
        codecs.lookup(encoding or "utf-8")
    except LookupError:
        raise InputError(f"There is no encoding {encoding!r}. Try cp1252 or utf-16.") from None
    try:
        with path.open("rb") as file:
            yield Stream(file, path, encoding)
    except HeldoutError:
        raise
    except (OSError, UnicodeError, *_DAMAGE) as error:
        reason = getattr(error, "strerror", None) or f"it is damaged or incomplete ({error})"
        raise InputError(f"Could not read {path}: {reason}.") from error


def check_size(path: Path, stored: int, unpacked: int, limit: int) -> None:
    if unpacked > limit:
        raise InputError(
            f"{path} holds more than the limit of {limit >> 30} GB for its format. "
            "Split it, or store it as Parquet."
        )
    if stored and unpacked > max(_SMALL_FILE, MOST_EXPANSION * stored):
        raise InputError(
            f"{path} unpacks to more than {MOST_EXPANSION} times its size, which is the limit. "
            "If it is a real table, unpack it first."
        )


def decoded(block: bytes) -> str:
    try:
        return block.decode()
    except UnicodeDecodeError as error:
        raise RowError(
            block.count(b"\n", 0, error.start),
            'the text is not UTF-8. Save the file as UTF-8 (in a spreadsheet, "CSV UTF-8"), or '
            f"name its encoding, as in {say('encoding', 'cp1252')}.",
        ) from error
