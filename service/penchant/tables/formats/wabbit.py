"""Vowpal Wabbit's text, `1 0.5 'id|user city=Lyon age:31 sale`, and libsvm's, `-1 3:1 11:0.5`."""

import re
from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from penchant.model.spec import Feature
from penchant.tables.formats.sparse import (
    MOST_DENSE_COLUMNS,
    SPARSE_NUMBER,
    rows_per_chunk,
    spread,
)
from penchant.tables.formats.text import TextFile
from penchant.tables.labels import PREFIX
from penchant.tables.source import Chunk, Places, Source

_NUMBER = r"[-+]?\.?\d[\d.]*(?:[eE][-+]?\d+)?"
_LABEL = rf"(?:{_NUMBER}|\d+(?:,\d+)+)"
_BEFORE_BAR = (
    rf"^\s*(?:(?P<label>{_LABEL})\s+)?(?:(?P<importance>{_NUMBER})\s+)?(?:{_NUMBER}\s+)?"
    r"(?:'(?P<id>[^\s|]*)\s*|(?P<tag>[^\s|]+))?$"
)
_LIBSVM_LINE = re.compile(
    rf"\s*{_LABEL}?(\s+qid:\d+)?\s+\w+:{_NUMBER}(\s+\w+:|:\S+ \d+:|\s*#|\s*$)"
)
_NAMESPACES = r"\|[^\s|]*\s+[^\s|][^|]*(\s\|[^|]*)*"
_WABBIT_STARTS = [  # Without a label, a line must show otherwise that it is no header with bars.
    rf"({_NUMBER}[,:\d.]*(\s+|(?=\|))){{1,3}}[^\s|]*\s*(\|[^\s|]*\s+)*",
    *(r"'\S*\s*", r"[^\s|]*(?=.*[:=])", r"(?=\|[^|]*$)"),
]
_WABBIT_LINE = re.compile(rf"\s*({'|'.join(_WABBIT_STARTS)}){_NAMESPACES}")
_TERM = r"^(?<name>[^:=]+)(?:=(?<text>[^:]*))?(?::(?<number>.*))?$"
_KEY = pl.concat_str("space", "name", separator=" ")
_LABEL_COLUMN, _WEIGHT_COLUMN, _WORDS = "label", "importance", "words"


def sniff(head: str) -> str | None:
    """`libsvm`, `wabbit` or neither, by the first line, which in CSV would be a header."""
    lines = [line for line in head[:65536].splitlines() if line.strip() and line[0] != "#"][:20]
    bare = rf"\s*{_LABEL}(\s+qid:\d+)?\s*(\|\S*\s*)?"
    first = next((line[:2000] for line in lines if not re.fullmatch(bare, line)), "")
    if _LIBSVM_LINE.match(first):
        return "libsvm"
    return "wabbit" if _WABBIT_LINE.fullmatch(first) else None


class Wabbit(Source):
    """`a:1.5` is a number, `a=b` a token, and a namespace's bare words are a list in its name."""

    has_fixed_types = False

    def __init__(self, text: TextFile, is_libsvm: bool) -> None:
        super().__init__(text.name)
        self._text, self.notes, self.omits_zeros = text, text.notes, is_libsvm
        keys, rows, values, outer, listed = [], 0, 0, {_LABEL_COLUMN}, set[str]()
        self._weighted = pl.Series(dtype=pl.String)  # The words that some line gives a number.
        for lines, places in self._lines(2**20):
            heads, terms = self._parse(lines, places)
            keys.append(terms.select("space", "name", "is_number").unique(maintain_order=True))
            rows, values = rows + len(lines), values + terms.height
            outer.update(cells.name for cells in heads if cells.count())
            labels = heads[_LABEL_COLUMN].drop_nulls().unique().head(10_000)
            self.lists_labels |= bool(labels.str.contains(",").any())
            listed.update(labels.str.split(",").explode(empty_as_null=False))
        self._values_per_row = values / rows
        self._listed = sorted(listed, key=float) if self.lists_labels else []
        self.target = None if self.lists_labels else _LABEL_COLUMN
        self.weight = _WEIGHT_COLUMN if _WEIGHT_COLUMN in outer else None
        self._outer = sorted(outer) + [PREFIX + label for label in self._listed]
        self._name_terms(every := pl.concat(keys).unique(maintain_order=True))
        self._weighted = every.filter("is_number").select(_KEY).to_series()
        self.event_fields.update(self._outer)
        self._set_columns([*self._outer, *self.stated])

    def _name_terms(self, keys: pl.DataFrame) -> None:
        """A name takes its namespace, as `user.age` does, only if another has the name too."""
        name, space = pl.col("name"), pl.col("space")
        full = pl.when(space == "").then(name).otherwise(space + "." + name)
        is_shared = (space.n_unique().over("name") > 1) | name.is_in(self._outer)
        keys = keys.with_columns(column=pl.when(is_shared).then(full).otherwise(name), full=full)
        keys = keys.sort(name.str.len_bytes(), name) if self.omits_zeros else keys
        self._keys = keys.select("space", "name", "column").unique()
        self.aliases = dict(keys.select("full", "column").iter_rows())
        kinds = keys.group_by("column", maintain_order=True).agg(pl.col("is_number").all())
        self.is_sparse = kinds.height > MOST_DENSE_COLUMNS
        number = SPARSE_NUMBER if self.is_sparse else Feature("number")
        self.stated = {
            column: number if is_number else Feature("token") for column, is_number in kinds.rows()
        }
        self.event_features.update(self.stated)

    def chunks(self, columns: Sequence[str]) -> Iterator[Chunk]:
        keys = self._keys.filter(pl.col("column").is_in(columns))
        for lines, places in self._lines(rows_per_chunk(len(columns), self._values_per_row)):
            heads, terms = self._parse(lines, places)
            labels = pl.col(_LABEL_COLUMN).str.split(",").list
            heads = heads.with_columns(
                pl.col(_WEIGHT_COLUMN).fill_null("1"),
                *(labels.contains(label).alias(PREFIX + label) for label in self._listed),
            )
            terms = terms.join(keys, on=["space", "name"], maintain_order="left")
            terms = terms.with_columns(name="column")
            numbers = terms.filter(pl.col("is_number").all().over("name"))
            tokens = terms.filter(~pl.col("is_number").all().over("name"))
            cells = ["name", "row"]
            numbers = numbers.group_by(cells, maintain_order=True).agg(value=pl.sum("number"))
            text = pl.coalesce("text", pl.col("number").cast(pl.String))
            tokens = tokens.group_by(cells, maintain_order=True).agg(value=text)
            is_list = pl.col("value").list.len().max().over("name") > 1
            single = tokens.filter(~is_list).with_columns(pl.col("value").list.first())
            found = {name: heads[name] for name in self._outer}
            for entries in (numbers, single, tokens.filter(is_list)):
                found |= {one.name: one for one in spread(entries, len(lines))}
            empty = pl.Series([None] * len(lines))
            names = [name for name in columns if name in found or not self.is_sparse]
            frame = {name: found.get(name, empty) for name in names}
            yield Chunk(pl.DataFrame(frame or None, height=len(lines)), places)

    def _lines(self, most: int) -> Iterator[tuple[pl.Series, Places]]:
        first = 1
        for block in self._text.blocks():
            self.fraction = self._text.fraction
            lines = pl.Series(block.split(self._text.line_end)).str.strip_chars()
            kept = ~lines.str.contains("^(#|$)")
            numbers, first = first + kept.arg_true().to_numpy().astype(np.int64), first + len(lines)
            lines = lines.filter(kept)
            if self.omits_zeros:
                lines = lines.str.replace_all(r"\s*#.*|\sqid:\d+", "")
                lines = lines.str.replace(r"^([^\s:]+(\s|$))?", "$1 | ")
            for at in range(0, len(lines), most):
                yield lines[at : at + most], self._places(numbers[at : at + most])

    def _parse(self, lines: pl.Series, places: Places) -> tuple[pl.DataFrame, pl.DataFrame]:
        """What stands before each line's first bar, and a row for each term after it."""
        before, after = lines.str.splitn("|", 2).struct.unnest()
        # Vowpal Wabbit takes a lone label that touches the bar as a label, not as a tag.
        before = before.str.replace(rf"^({_LABEL})$", "$1 ").alias("label")
        reason = "is not a label, a weight and a tag, followed by |; costs and actions are not read"
        is_bad = (
            ~before.str.contains(_BEFORE_BAR)
            | after.is_null()
            | before.str.contains(r"^\d+:|^shared ")
        )
        places.refuse(before, is_bad, reason)
        heads = before.str.extract_groups(_BEFORE_BAR).struct.unnest()
        heads = heads.select(_LABEL_COLUMN, _WEIGHT_COLUMN, id=pl.coalesce("id", "tag"))

        spaces = after.str.split("|").to_frame("part").with_row_index("row")
        spaces = spaces.explode("part", empty_as_null=False).select(
            "row",
            pl.col("part")
            .str.extract_groups(r"^(?<space>[^\s:]*)(?::(?<scale>\S*))?")
            .struct.unnest(),
            term=pl.col("part").str.replace(r"^\S*", "").str.extract_all(r"\S+"),
        )
        terms = spaces.explode("term", empty_as_null=False).with_columns(
            pl.col("term").str.extract_groups(_TERM).struct.unnest()
        )
        name, space, text, written = map(pl.col, ("name", "space", "text", "number"))
        number, scale = (
            pl.col(one).fill_null("1").cast(float, strict=False) for one in ("number", "scale")
        )
        is_weighted = pl.concat_str(_KEY, text, separator="=", ignore_nulls=True).is_in(
            self._weighted.implode()
        )
        is_number = (written.is_not_null() & text.is_null()) | (number * scale != 1) | is_weighted
        is_word = text.is_null() & ~is_number
        terms = terms.select(
            "row",
            "term",
            is_bad=name.is_null() | (number * scale).is_null(),
            space=pl.when(is_word).then(pl.lit("")).otherwise(space),
            name=pl.when(is_word)
            .then(space.replace("", _WORDS))
            .when(is_number)
            .then(pl.concat_str(name, text, separator="=", ignore_nulls=True))
            .otherwise(name),
            is_number=is_number,
            number=number * scale,
            text=pl.when(is_word).then(name).otherwise(text),
        )
        reason = "is not name:number, name=token or a word"
        own = places._replace(numbers=places.numbers[terms["row"].to_numpy()])
        own.refuse(terms["term"], terms["is_bad"], reason)
        return heads, terms
