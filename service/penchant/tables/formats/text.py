"""A file's bytes as text, unzipped and decoded."""

import bz2
import codecs
import contextlib
import gzip
import itertools
import lzma
import re
import zlib
from collections.abc import Callable, Iterator
from compression import zstd
from pathlib import Path
from typing import IO, Any

from penchant.errors import Invalid

BLOCK_BYTES = 4 * 2**20
LONGEST_ROW = 64 * 2**20
_HEAD_BYTES = 4 * 2**20
_UNZIPPERS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b\x08": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7z": lzma.open,
    b"\x28\xb5\x2f": zstd.open,
}
# What programs and spreadsheets save. A few accents cannot tell the other code pages apart.
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]


class TextFile:
    """`head` is the start of the text, and `fraction` how much of the file has been read."""

    def __init__(self, name: str, path: Path, encoding: str | None) -> None:
        self.name, self._path, self.fraction = name, path, 0.0
        head = next(self._bytes(_HEAD_BYTES), b"")
        found = encoding or _encoding_of(head)
        if not found:
            raise Invalid(f"{name} is full of control characters; if it is text, pass --encoding")
        self._encoding = found.replace("ascii", "utf-8")  # Accents may come after the head.
        try:
            self.head = _unmarked(head.decode(self._encoding, "replace"))
        except LookupError:
            raise Invalid(f"--encoding: {encoding!r} is not one such as utf-8 or cp1252") from None
        self.line_end = "\r" if self.head.count("\r") > 2 * self.head.count("\n") else "\n"
        self.notes = []
        if not encoding and found == "Windows-1252":
            word = "".join(re.findall(r"\w{0,12}[^\0-\x7f]\w{0,12}", self.head)[:1])
            self.notes = [f"{name} was read as {found}, as in {word!r}; --encoding changes that."]

    def pieces(self) -> Iterator[str]:
        """All the text, cut anywhere."""
        decoder, done = codecs.getincrementaldecoder(self._encoding)(), 0
        try:
            for block in self._bytes(BLOCK_BYTES):
                piece = decoder.decode(block)
                if "\0" in piece:
                    raise UnicodeDecodeError("", block, block.find(b"\0"), 0, "NUL")
                yield piece if done else piece.removeprefix("\ufeff")
                done += 1
            decoder.decode(b"", final=True)
        except UnicodeError as error:
            last = getattr(error, "object", b"")[: getattr(error, "start", 0)]
            before = itertools.chain(itertools.islice(self._bytes(BLOCK_BYTES), done), [last])
            line = 1 + sum(block.count(self.line_end.encode()) for block in before)
            cause = ", as it has a NUL" * (getattr(error, "reason", "") == "NUL")
            raise Invalid(
                f"{self.name}, line {line}: this is not {self._encoding} text{cause}; mend it, "
                "or name the file's encoding with --encoding, such as cp1252 or utf-16-le"
            ) from None

    def blocks(self) -> Iterator[str]:
        """All the text, cut at the ends of lines, which are left out there."""
        rest = ""
        for piece in self.pieces():
            whole, end, started = piece.rpartition(self.line_end)
            if end:
                yield _unmarked(rest + whole)
            rest = started if end else rest + started
            if len(rest) > LONGEST_ROW:
                raise Invalid(f"{self.name} has a line of over {LONGEST_ROW:,} characters")
        if rest:
            yield _unmarked(rest)

    def _bytes(self, size: int) -> Iterator[bytes]:
        total = self._path.stat().st_size
        with self._path.open("rb") as stored:
            unzip = _UNZIPPERS.get(stored.peek(3)[:3])
            stream = unzip(stored) if unzip else stored
            try:
                while block := stream.read(size):
                    self.fraction = stored.tell() / total
                    yield block
            except (EOFError, OSError, zlib.error, lzma.LZMAError, zstd.ZstdError) as error:
                kind = f"{unzip.__module__.removesuffix('._zstdfile')} " if unzip else ""
                raise Invalid(f"{self.name} is a damaged {kind}file: {error}") from None


def _unmarked(lines: str) -> str:
    """Files that were joined end to end each start with their own byte-order mark."""
    return re.sub("(?<![^\r\n])\ufeff", "", lines) if "\ufeff" in lines else lines


def _encoding_of(head: bytes) -> str | None:
    """UTF-8 is never valid by chance, and asking chardet would add a tenth to a short command."""
    with contextlib.suppress(UnicodeError):
        if "\0" not in codecs.getincrementaldecoder("utf-8")().decode(head):
            return "utf-8"
    import chardet

    return chardet.detect(head, max_bytes=_HEAD_BYTES, include_encodings=_ENCODINGS)["encoding"]
