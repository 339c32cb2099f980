"""CSV and TSV. polars reads RFC 4180, so rows that stray from it are first made to fit."""

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import polars as pl

from penchant.errors import Invalid
from penchant.model.compiled import Integers
from penchant.tables.formats.header import find_header
from penchant.tables.formats.text import LONGEST_ROW, TextFile
from penchant.tables.options import ReadOptions
from penchant.tables.source import Chunk, Source

_END = "\x1e"  # A cell added to each row, since polars fills a short row in silence.
_QUOTED, _NOTHING = r'"(?:[^"]|"")*"', r"[^\s\S]"
_NO_QUOTES = "if quotes are plain text here, pass --no-quotes"


class Delimited(Source):
    def __init__(self, text: TextFile, options: ReadOptions) -> None:
        super().__init__(text.name)
        self._text, self._quotes, self.notes = text, options.quotes, text.notes
        self.separator, self._header, self._above = find_header(text, options.columns)
        self._counted = "--columns names" if options.columns else "the header has"
        self._set_columns(self._header)
        self.types = dict.fromkeys(self.columns, pl.String())
        self.untyped.update(self.columns)
        self._expected: Mapping[str, pl.DataType] = {}
        self._backslashes: bool | None = None  # Whether a quote in a cell is \", as Spark has it.

        sep = rf"\x{ord(self.separator):02x}"
        self._spaces = spaces = " " if self.separator == "\t" else " \t"
        self._marks = f'"{spaces}'  # Text that has none of these is standard.
        self._quoted = quoted = _NOTHING if options.quotes is False else _QUOTED
        padded = f"[{spaces}]*{quoted}[{spaces}]*"
        edge, inner = f'[^{sep}"{spaces}\r\n]', f"[^{sep}\n]*"
        self._cell = f"(?:{padded}|[^{sep}]*){sep}"
        self._blank = f'^(?:[{sep}{spaces}\r]|""(?:{sep}|\r?$))*$'
        self._all_quoted = _row_of(quoted, sep)
        self._standard = _row_of(f'{quoted}|(?:{edge}(?:[^{sep}"]*{edge})?)?', sep)
        # A cell may start with a quotation, as `"red shoes" size 9` does, if it holds no separator.
        unquoted = f'[{spaces}]*(?:{edge}{inner}|"[^{sep}"\n]*"[^{sep}"\n]{inner})?'
        self._closed = _row_of(inner if options.quotes is False else f"{padded}|{unquoted}", sep)
        self._header_lines = {self.separator.join(self._header)}
        for line in text.head.split(text.line_end, self._above)[: self._above][-1:]:
            self._header_lines.update(self._tidied(pl.Series([line.removesuffix("\r")])))

    def expect(self, types: Mapping[str, pl.DataType]) -> None:
        self._expected = types

    def chunks(self, columns: Sequence[str]) -> Iterator[Chunk]:
        for rows, numbers in self._rows():
            self.fraction = self._text.fraction
            yield Chunk(self._parse(rows, numbers, columns), self._places(numbers))

    def _rows(self) -> Iterator[tuple[pl.Series, Integers]]:
        """Standard rows, and the line on which each starts."""
        held, first = pl.Series(dtype=pl.String), 1  # Lines that only later ones can explain.
        for block in itertools.chain(self._text.blocks(), [None]):  # None is the file's end.
            lines = pl.Series([block], dtype=pl.String).str.split(self._text.line_end)
            lines = lines.explode(empty_as_null=False, keep_nulls=False)
            above = min(max(self._above + 1 - first, 0), len(lines))
            lines, first = pl.concat([held, lines[above:]]), first + above
            if lines.is_empty():
                continue
            is_plain = block and held.is_empty() and not any(one in block for one in self._marks)
            rows, starts, used = lines, np.arange(len(lines)), len(lines)
            if not is_plain and not (standard := lines.str.contains(self._standard)).all():
                rows, starts, used = self._joined(lines, standard, first, block is None)
                rows = self._tidied(rows.str.strip_suffix("\r"))
            if not is_plain or "\r" in (block or ""):
                rows = rows.str.strip_suffix("\r")
            kept = (~rows.str.contains(self._blank)).to_numpy(writable=True)
            if self.keeps_blank_rows:
                solid = np.flatnonzero(kept).max(initial=-1) + 1
                used = int(starts[solid]) if solid < len(rows) else used
                for row in np.flatnonzero(~kept[:solid]).tolist():
                    kept[row] = rows[row].count(self.separator) >= len(self._header) - 1
            if len(self._header) > 1:  # Files that were joined end to end repeat their header.
                for header in self._header_lines:
                    kept &= (rows != header).to_numpy()
            if kept.any():
                yield rows.filter(kept), first + starts[kept]
            held, first = lines[used:], first + used

    def _joined(
        self, lines: pl.Series, standard: pl.Series, first: int, is_last: bool
    ) -> tuple[pl.Series, Integers, int]:
        """The rows, the index of each one's first line, and how many lines they take up."""
        text = self._unescaped(lines)
        opening = (~standard & ~text.str.contains(self._closed)).arg_true().to_list()
        if not opening:
            return text, np.arange(len(text)), len(text)
        closing = ('"' + text).str.contains(self._closed).arg_true().to_numpy()
        fits = (text.str.count_matches(self.separator, literal=True) + 1).to_numpy()
        fits = (fits == len(self._header)) & (len(self._header) > 1)
        passes = fits | text.str.contains(self._blank).to_numpy()
        rows, is_start, used = text.to_list(), np.ones(len(text), np.bool_), len(text)
        for start in opening:
            if not is_start[start]:
                continue
            at = np.searchsorted(closing, start, "right")
            end = closing[at] + 1 if at < len(closing) else len(text)
            could_be_rows = not self._quotes and fits[start] and passes[start:end].all()
            if could_be_rows and self.separator == "\t" and (is_last or end > start + 1):
                continue  # No cell holds a row's worth of tabs, so this quote is plain text.
            if at == len(closing):
                if is_last or sum(map(len, rows[start:])) > LONGEST_ROW:
                    raise self._fault(first + start, f"a quote is never closed; {_NO_QUOTES}")
                is_start[start:], used = False, start
                break
            if could_be_rows:
                self._doubt_quotes(first + start, first + end - 1)
            rows[start] = self._text.line_end.join(rows[start:end])
            is_start[start + 1 : end] = False
        starts, joined = np.flatnonzero(is_start), pl.Series(rows, dtype=pl.String).filter(is_start)
        broken = joined.str.contains("\n", literal=True) & ~joined.str.contains(self._closed)
        if broken.any():
            problem = f"a quote is never closed, or its cell goes on after it; {_NO_QUOTES}"
            raise self._fault(first + starts[broken.arg_true()[0]], problem)
        return joined, starts, used

    def _doubt_quotes(self, start: int, end: int) -> None:
        """These lines could each be a row. They are one only in a file that quotes other cells."""
        doubt = f"this quote and the one on line {end}"
        edge = f"[{self.separator}]"
        if not re.search(rf'(?m)(^|{edge})"[^"\n]*"\r?($|{edge})', self._text.head):
            advice = f"if they do, pass --quotes, and {_NO_QUOTES}"
            raise self._fault(start, f"{doubt} may enclose one cell; {advice}")
        if not any(_NO_QUOTES in note for note in self.notes):
            self.notes.append(f"{self._fault(start, doubt)} were read as one cell's; {_NO_QUOTES}.")

    def _unescaped(self, lines: pl.Series) -> pl.Series:
        """The first lines that are standard only one way show what a backslash means."""
        marked = lines.filter(lines.str.contains(r"\"", literal=True))
        escapes = {r"\\": "\\", r"\"": '""'}
        if self._backslashes is None and len(marked):
            without = marked.str.contains(self._standard).sum()
            with_them = marked.str.replace_many(escapes).str.contains(self._standard).sum()
            if with_them == without == 0:  # The cell goes on in the next line.
                without, with_them = (
                    (one + '"').str.contains(self._standard).sum()
                    for one in (marked, marked.str.replace_many(escapes))
                )
            self._backslashes = None if with_them == without else with_them > without
        if self._backslashes:
            return lines.str.replace_many(escapes).zip_with(lines.str.contains(r'\\"'), lines)
        return lines

    def _tidied(self, rows: pl.Series) -> pl.Series:
        """Without spaces around cells, and with stray quotes quoted."""
        loose = (~rows.str.contains(self._standard)).arg_true()
        cell = pl.element()
        is_stray = cell.str.contains('"') & ~cell.str.contains(f"^{self._quoted}$")
        quoted = pl.when(is_stray).then('"' + cell.str.replace_all('"', '""') + '"').otherwise(cell)
        tidy = self._cells(rows.gather(loose)).list.eval(quoted).list.join(self.separator)
        return rows.scatter(loose, tidy) if len(loose) else rows

    def _cells(self, rows: pl.Series) -> pl.Series:
        bare = pl.element().str.strip_suffix(self.separator).str.strip_chars(self._spaces)
        return (rows + self.separator).str.extract_all(self._cell).list.eval(bare)

    def _parse(self, rows: pl.Series, numbers: Integers, columns: Sequence[str]) -> pl.DataFrame:
        places = pl.Series([self.separator.join(map(str, range(len(self._header))))])
        lines = pl.concat([places, rows, pl.Series([""])])
        text = lines.str.join(f"{self.separator}{_END}\n").cast(pl.Binary).item()
        try:
            frame = self._read(text, columns, self._expected)
        except pl.exceptions.ComputeError:  # As text, the odd cell is read or refused by its line.
            frame = self._read(text, columns, {})
            self._expected = {
                name: dtype
                for name, dtype in self._expected.items()
                if name in frame
                and frame[name].cast(dtype, strict=False).count() == frame[name].count()
            }
        uneven = frame.drop_in_place(_END).ne_missing(_END).arg_true()
        if len(uneven):
            self._check_widths(rows.gather(uneven), numbers[uneven.to_numpy()])
        if b'"' in text and b'""' in text:  # Where every cell is quoted, "" is an empty cell.
            cells, has_bare = pl.col(pl.String), ~pl.lit(rows.str.contains(self._all_quoted))
            frame = frame.with_columns(pl.when((cells != "") | has_bare).then(cells))
        return frame

    def _read(
        self, text: bytes, columns: Sequence[str], types: Mapping[str, pl.DataType]
    ) -> pl.DataFrame:
        """`text` has numbers for a header, since some of the file's own names may be empty."""
        schema = {str(at): types.get(name, pl.String) for at, name in enumerate(self._header)}
        place = dict(zip(self._header, schema, strict=True))
        scan = pl.scan_csv(
            text,
            separator=self.separator,
            schema=schema | {_END: pl.String},
            truncate_ragged_lines=True,
        )
        scan = scan.select(*(place[name] for name in columns), _END)
        frame = scan.collect(engine="in-memory")
        frame.columns = [*columns, _END]
        return frame

    def _check_widths(self, rows: pl.Series, numbers: Integers) -> None:
        """Only empty cells may follow the last column."""
        cells, width = self._cells(rows), len(self._header)
        beyond = cells.list.slice(width).list.join("").str.contains('[^"]')
        for row in ((cells.list.len() < width) | beyond).arg_true().head(1):
            problem = f"{self._counted} {width} cells, but this row has {len(cells[row])}"
            raise self._fault(numbers[row], problem + f"; {_NO_QUOTES}" * ('"' in rows[row]))

    def _fault(self, line: int, problem: str) -> Invalid:
        return Invalid(f"{self.path}, line {line}: {problem}")


def _row_of(cell: str, separator: str) -> str:
    return f"^(?:{cell})(?:{separator}(?:{cell}))*\r?$"
