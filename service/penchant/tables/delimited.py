"""CSV and TSV.

polars cannot tell a quoted cell from a bare one, and fills short rows in silence. So a kernel first
settles quotes, spaces and row lengths, and leaves it plain cells between control characters.
"""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from penchant.errors import Invalid
from penchant.model.compiled import Bytes, Integers, long_kernel, step
from penchant.tables.source import LONGEST_ROW, Chunk, Places, Source

BLOCK_BYTES = 4 * 2**20
_SEPARATORS = "\t;,|"
GUARD, _ROW_END, CELL_END = 0x1D, 0x1E, 0x1F  # polars would drop a guarded "" or final \r.
_QUOTE, _SPACE, _TAB, _RETURN, _NEWLINE = b'" \t\r\n'
_FINE, _CONTROL_CHARACTER, _TEXT_AFTER_QUOTE, _WRONG_WIDTH = range(4)


class Delimited(Source):
    def __init__(self, path: Path, head: bytes) -> None:
        super().__init__(path)
        lines = io.StringIO(head.decode(errors="surrogateescape"), newline="").readlines()
        self._separator, self.header, self._lines_above = _find_header(lines)
        above = "".join(lines[: self._lines_above]).encode(errors="surrogateescape")
        self._check_text(above, 1)
        self._bytes_above = len(above)
        self._set_columns(self.header)
        self.untyped.update(self.columns)

    def chunks(self, columns: Sequence[str]) -> Iterator[Chunk]:
        blanks: list[Chunk] = []
        for plain, places, solid in self._settled():
            frame, lines = self.parse(plain, columns), places.numbers
            if solid:
                yield from blanks
                blanks.clear()
                yield Chunk(frame[:solid], places._replace(numbers=lines[:solid]))
            if solid < len(lines):
                blanks.append(Chunk(frame[solid:], places._replace(numbers=lines[solid:])))

    def plain_blocks(self) -> Iterator[tuple[bytes, Places]]:
        """The rows as text for `parse`. Only for a reader that keeps no blank rows."""
        return ((plain, places) for plain, places, _ in self._settled())

    def _settled(self) -> Iterator[tuple[bytes, Places, int]]:
        """Each block's plain text, its rows' places, and how many come before its last blanks."""
        line, rest, skip = self._lines_above + 1, b"", self._bytes_above
        for block in itertools.chain(self._blocks(BLOCK_BYTES), [b"\n\n"]):
            block, skip = rest + block[skip:], max(skip - len(block), 0)
            out = np.empty(len(block), np.uint8)
            lines = np.empty(len(block) // len(self.header) + 2, np.int64)
            lines[0] = line
            text, width = np.frombuffer(block, np.uint8), len(self.header)
            fault, cells, used, size, rows, solid = _settle(
                text, ord(self._separator), width, self.keeps_blank_rows, out, lines
            )
            if fault:
                self._check_text(block[: block.find(b"\n", used)], line)
                raise Invalid(f"{self.path}, line {lines[rows]}: {self._explain(fault, cells)}")
            self._check_text(block[:used], line)
            line, rest = lines[rows], block[used:]
            if rows:
                yield (
                    out[:size].tobytes(),
                    Places(str(self.path), "line", lines[:rows].copy()),
                    solid,
                )
            if len(rest) > LONGEST_ROW:
                break
        if rest.strip():
            raise Invalid(f"{self.path}, line {line}: a quote is never closed, or the row is huge")

    def parse(self, plain: bytes, columns: Sequence[str]) -> pl.DataFrame:
        places = {name: str(place) for place, name in enumerate(self.header)}
        frame = (
            pl.scan_csv(
                plain,
                has_header=False,
                separator=chr(CELL_END),
                eol_char=chr(_ROW_END),
                quote_char=None,
                schema={str(place): pl.String for place in range(len(self.header))},
            )
            .select(pl.col(places[name]).alias(name) for name in columns)
            .collect(engine="in-memory")
        )
        if GUARD in plain:
            return frame.select(pl.all().str.strip_suffix(chr(GUARD)))
        return frame

    def _check_text(self, text: bytes, first_line: int) -> None:
        try:
            text.decode()
        except UnicodeDecodeError as error:
            line = first_line + text.count(b"\n", 0, error.start)
            raise Invalid(f"{self.path}, line {line}: the text is not UTF-8; save it so") from None

    def _explain(self, fault: int, cells: int) -> str:
        if fault == _WRONG_WIDTH:
            return f"the header has {len(self.header)} cells, but this row has {cells}"
        cell = f"column {self.header[cells]!r}" if cells < len(self.header) else "a cell"
        if fault == _TEXT_AFTER_QUOTE:
            return f'{cell} goes on after its closing quote; write a quote inside a cell as ""'
        return f"{cell} holds a control character"


def _find_header(lines: list[str]) -> tuple[str, list[str], int]:
    """The separator, the header's cells, and the number of lines up to the header's end.

    The separator is the one that gives most rows the same width. A title has one cell at most.
    """
    best: tuple[tuple[float, int], str, list[str], int] = ((-1, 0), ",", [], 0)
    for separator in _SEPARATORS:
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        rows = []
        try:
            for cells in itertools.islice(reader, 50):
                if any(cells := [cell.strip() for cell in cells]):
                    rows.append((cells, reader.line_num))
        except csv.Error:  # A runaway quote, which reading will report with its line.
            pass
        widths = Counter(len(cells) for cells, _ in rows if len(cells) > 1)
        width, fitting = widths.most_common(1)[0] if widths else (1, 0.5)
        for cells, end in rows:
            is_comment = len(cells) != width and re.match("#|sep=", cells[0])
            is_title = width > 1 and (not any(cells[1:]) or 2 * sum(map(bool, cells)) < width)
            if not is_comment and not is_title:
                agreement = fitting if len(cells) == width else fitting / 2
                best = max(best, ((agreement, width), separator, cells, end), key=lambda b: b[0])
                break
    return best[1:] if best[2] else (",", [""], 0)


@step
def _is_space(byte: int, separator: int) -> bool:
    return byte == _SPACE or (byte == _TAB and separator != _TAB)


@step
def _ends_line(text: Bytes, at: int) -> bool:
    return bool(text[at] == _NEWLINE or (text[at] == _RETURN and text[at + 1] != _NEWLINE))


@long_kernel
def _settle(
    text: Bytes, separator: int, width: int, keeps_blanks: bool, out: Bytes, lines: Integers
) -> tuple[int, int, int, int, int, int]:
    """Rewrite the whole rows in `text` to `out`, and note the line on which each begins.

    Returns a fault and the cells before it, the bytes used and written, and the number of rows,
    with and without the blank ones at the end. The last byte is only ever looked ahead to.
    """
    at = size = used = kept = rows = solid = 0
    cells = filled = bare = empty_texts = 0
    line, last = lines[0], len(text) - 1
    while True:
        while at < last and _is_space(text[np.uint64(at)], separator):
            at += 1
        start, quoted = size, at < last and text[np.uint64(at)] == _QUOTE
        if quoted:
            at += 1
            while at < last and (text[at] != _QUOTE or text[at + 1] == _QUOTE):
                if GUARD <= text[at] <= CELL_END:
                    return _CONTROL_CHARACTER, cells, used, kept, rows, solid
                line += _ends_line(text, at)
                out[size] = text[at]
                size += 1
                at += 2 if text[at] == _QUOTE else 1
            at += 1
        closed = size
        while at < last:
            byte = text[np.uint64(at)]
            if byte == separator:
                break
            if byte < _SPACE:
                if byte in (_NEWLINE, _RETURN):
                    break
                if byte >= GUARD or byte == 0:
                    return _CONTROL_CHARACTER, cells, used, kept, rows, solid
            out[np.uint64(size)] = byte
            size += 1
            at += 1
        if at >= last:
            return _FINE, 0, used, kept, rows, solid
        while size > closed and _is_space(out[np.uint64(size - 1)], separator):
            size -= 1
        if quoted and size > closed:
            return _TEXT_AFTER_QUOTE, cells, used, kept, rows, solid
        cells += 1
        bare += not quoted
        if size > start:
            filled = cells
            if quoted and out[size - 1] == _RETURN:
                out[size] = GUARD
                size += 1
        elif quoted and cells <= width:
            out[size] = GUARD
            size += 1
            empty_texts += 1
        if cells <= width:
            out[np.uint64(size)] = CELL_END
            size += 1
        at += 1
        if text[np.uint64(at - 1)] == separator:
            continue

        line += _ends_line(text, at - 1)
        if text[at - 1] == _RETURN and text[at] == _NEWLINE:
            at, line = at + 1, line + 1
        if filled or (keeps_blanks and cells >= width):
            if filled > width or cells < width:
                return _WRONG_WIDTH, cells, used, kept, rows, solid
            if empty_texts and not bare:  # Where every cell is quoted, "" is an empty cell.
                end, size = size, kept
                for place in range(kept, end):
                    out[size] = out[place]
                    size += out[place] != GUARD or (place > kept and out[place - 1] == _RETURN)
            out[size - 1] = _ROW_END
            kept = size
            rows += 1
            solid = rows if filled else solid
        used, size, lines[rows] = at, kept, line
        cells = filled = bare = empty_texts = 0
