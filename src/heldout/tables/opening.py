"""Files as bytes: unpacked, cut into blocks of whole rows, and held to the limits."""

import gzip
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedReader
from pathlib import Path

import numpy as np

from heldout.errors import HeldoutError, InputError

LARGEST_FILE = 64 << 30
#: JSON documents and workbooks are held in memory whole.
LARGEST_DOCUMENT = 2 << 30
LONGEST_LINE = 16 << 20
#: Real tables unpack to at most about 30 times their size. Small files may unpack to any multiple.
MOST_EXPANSION = 200
_SMALL_FILE = 32 << 20
BLOCK = 4 << 20
BOM = b"\xef\xbb\xbf"


class RowError(Exception):
    """A fault at a line of a block, counted from 0. Whoever counts the blocks reports it."""

    def __init__(self, line: int, problem: str) -> None:
        self.line, self.problem = line, problem

    def within(self, label: str, unit: str | None, first: int) -> InputError:
        """The error for the user, given the number of the block's first line."""
        place = f", {unit} {first + self.line}" if unit else ""
        return InputError(f"{label}{place}: {self.problem}")


class Stream:
    """A file's content, which may be gzipped or come through a pipe."""

    def __init__(self, file: BufferedReader, path: Path) -> None:
        self.path = path
        self.packed = file.peek(2).startswith(b"\x1f\x8b")
        self._file = gzip.GzipFile(fileobj=file) if self.packed else file
        self._size = path.stat().st_size
        self._stored = file
        self._taken = 0
        check_size(path, self._size, self._size, LARGEST_FILE)
        #: The first bytes, from which the format is told.
        self.head = self._read(BLOCK).removeprefix(BOM)

    def whole(self) -> bytes:
        check_size(self.path, self._size, self._size, LARGEST_DOCUMENT)
        return b"".join([self.head, *iter(lambda: self._read(BLOCK, LARGEST_DOCUMENT), b"")])

    def blocks(self, *, quotes: bool) -> Iterator[bytes]:
        """Blocks that end with a line, and with `quotes` not inside a quoted field."""
        rest, more = b"", self.head
        newline = b"\r" if re.match(rb'(?:[^\r\n"]++|"[^"]*+")*+\r(?=[^\n])', more) else b"\n"
        while more:
            if newline != b"\n":
                more = more.replace(newline, b"\n")
            end = more.rfind(b"\n") + 1
            if len(rest) - rest.rfind(b"\n") + (more.find(b"\n") if end else len(more)) > (
                LONGEST_LINE
            ):
                raise RowError(
                    rest.count(b"\n"),
                    f"the line is longer than the limit of {LONGEST_LINE >> 20} MB. "
                    "A table has one row on each line.",
                )
            block, rest = (b"".join([rest, memoryview(more)[:end]]), b"") if end else (b"", rest)
            rest += more[end:]
            if quotes and b'"' in block and len(block) < LONGEST_LINE:
                end = _last_unquoted_line_end(block)
                block, rest = block[:end], block[end:] + rest
            if block:
                yield block
            more = self._read(BLOCK)
        if rest:
            yield rest if rest.endswith(b"\n") else rest + b"\n"

    def _read(self, size: int, limit: int = LARGEST_FILE) -> bytes:
        content = self._file.read(size)
        self._taken += len(content)
        stored = self._stored.tell() if self._stored.seekable() else 0
        check_size(self.path, stored, self._taken, limit)
        return content


@contextmanager
def opened(path: Path) -> Iterator[Stream]:
    try:
        with path.open("rb") as file:
            yield Stream(file, path)
    except HeldoutError:
        raise
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{path} is a damaged or incomplete gzip file: {error}.") from error
    except OSError as error:
        raise InputError(f"Could not read {path}: {error.strerror or error}.") from error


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
            'the text is not UTF-8. Save the file as UTF-8 (in a spreadsheet, "CSV UTF-8").',
        ) from error


def _last_unquoted_line_end(block: bytes) -> int:
    content = np.frombuffer(block, np.uint8)
    is_quote = content == ord('"')
    if np.count_nonzero(is_quote) % 2 == 0:
        return len(block)
    ends = np.flatnonzero(content == ord("\n"))
    outside = ends[np.flatnonzero(is_quote).searchsorted(ends) % 2 == 0]
    return int(outside[-1]) + 1 if len(outside) else 0
