"""A file's bytes as text, unzipped and decoded."""

import bz2
import codecs
import gzip
import itertools
import lzma
import re
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

import charset_normalizer

from penchant.errors import Invalid

BLOCK_BYTES = 4 * 2**20
LONGEST_ROW = 64 * 2**20
_HEAD_BYTES = 4 * 2**20
_UNZIPPERS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b\x08": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7z": lzma.open,
}
# Likeliest first. Given more to choose from, the library takes French for Czech in a short file.
_ENCODINGS = ["utf_8", "utf_32", "utf_16", "cp1252"]


class TextFile:
    """`head` is the start of the text, and `fraction` how much of the file has been read."""

    def __init__(self, name: str, path: Path, encoding: str | None) -> None:
        self.name, self._path, self.fraction = name, path, 0.0
        head = next(self._bytes(_HEAD_BYTES), b"")
        if len(head) == _HEAD_BYTES:  # Cut between characters, also in UTF-16.
            head = head[: (head.rfind(b"\n") + 1) // 2 * 2 or None]
        self._encoding = encoding or _encoding_of(head)
        try:
            self.head = head.decode(self._encoding, "replace").removeprefix("\ufeff")
        except LookupError:
            raise Invalid(f"--encoding: {encoding!r} is not one such as utf-8 or cp1252") from None
        self.line_end = "\r" if self.head.count("\r") > 2 * self.head.count("\n") else "\n"
        self.notes = []
        if not encoding and self._encoding == "cp1252":
            word = re.findall(r"\w{0,12}[^\0-\x7f]\w{0,12}", self.head[:_HEAD_BYTES])[:1]
            self.notes = [
                f"{name} was read as Windows-1252, as in {''.join(word)!r}; "
                "--encoding changes that."
            ]

    def pieces(self) -> Iterator[str]:
        """All the text, cut anywhere."""
        decoder, done = codecs.getincrementaldecoder(self._encoding)(), 0
        try:
            for block in self._bytes(BLOCK_BYTES):
                piece = decoder.decode(block)
                if "\0" in piece:
                    raise UnicodeDecodeError("", block, block.find(b"\0"), 0, "")
                yield piece if done else piece.removeprefix("\ufeff")
                done += 1
            decoder.decode(b"", final=True)
        except UnicodeError as error:
            last = getattr(error, "object", b"")[: getattr(error, "start", 0)]
            before = itertools.chain(itertools.islice(self._bytes(BLOCK_BYTES), done), [last])
            line = 1 + sum(block.count(self.line_end.encode()) for block in before)
            raise Invalid(
                f"{self.name}, line {line}: this is not {self._encoding.replace('_', '-')} text; "
                "name the file's encoding with --encoding, such as cp1252 or utf-16-le"
            ) from None

    def blocks(self) -> Iterator[str]:
        """All the text, cut at the ends of lines, which are left out there."""
        rest = ""
        for piece in self.pieces():
            whole, end, started = piece.rpartition(self.line_end)
            if end:
                yield rest + whole
            rest = started if end else rest + started
            if len(rest) > LONGEST_ROW:
                raise Invalid(f"{self.name} has a line of over {LONGEST_ROW:,} characters")
        if rest:
            yield rest

    def _bytes(self, size: int) -> Iterator[bytes]:
        total = self._path.stat().st_size
        with self._path.open("rb") as stored:
            unzip = _UNZIPPERS.get(stored.peek(3)[:3])
            stream = unzip(stored) if unzip else stored
            try:
                while block := stream.read(size):
                    self.fraction = stored.tell() / total
                    yield block
            except (EOFError, OSError, zlib.error, lzma.LZMAError) as error:
                kind = f"{unzip.__module__} " if unzip else ""
                raise Invalid(f"{self.name} is a damaged {kind}file: {error}") from None


def _encoding_of(head: bytes) -> str:
    matches = charset_normalizer.from_bytes(
        head, cp_isolation=_ENCODINGS, threshold=float("inf"), preemptive_behaviour=False
    )
    possible = {name for match in matches for name in match.could_be_from_charset}
    return next((name for name in _ENCODINGS if name in possible), _ENCODINGS[0])
