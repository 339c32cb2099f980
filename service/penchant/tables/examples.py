"""A table as examples: features of settled kinds, labels, and the columns that ride along."""

import itertools
import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from penchant.errors import Invalid
from penchant.model.compiled import Flags
from penchant.model.spec import Feature, Kind
from penchant.tables.batch import Batch, join_batches, stack
from penchant.tables.cells import as_numbers, as_tokens
from penchant.tables.formats import open_table
from penchant.tables.kinds import has_fractions_or_gaps, infer_kind
from penchant.tables.labels import ClassColumn, LabelColumns, is_label
from penchant.tables.source import Chunk, Source, fold

TIME = "as_of"  # The column of times, unless a flag names another.
RESERVED = ("user", "id", TIME)
_SAMPLE_ROWS = 20_000


class Choices(NamedTuple):
    """What the user's flags say about the columns."""

    labels: Sequence[str] = ()
    classes: str | None = None
    tokens: Sequence[str] = ()
    numbers: Sequence[str] = ()
    drop: Sequence[str] = ()
    weight: str | None = None
    time: str | None = None

    @property
    def left_out(self) -> list[str]:
        """The columns that must never become features."""
        return [*self.drop, *filter(None, (self.weight, self.time))]


class Examples:
    """`declared` and `categories` come from a model or a spec, and are obeyed.

    `keep` names columns to hand over as extras, as the weight and the time are. With
    `only_declared`, those may be features too, and undeclared columns are not read at all.
    `features` grows if a column is empty in the first rows, and `notes` if a kind is in doubt.
    Unless declared, a column named after a category, or one of `outcomes`, is no feature.
    """

    def __init__(
        self,
        path: str | os.PathLike[str] | Source,
        choices: Choices | None = None,
        declared: Mapping[str, Feature] | None = None,
        categories: Sequence[str] = (),
        *,
        softmax: bool = False,
        labelled: bool = True,
        only_declared: bool = False,
        keep: Sequence[str] = (),
        outcomes: Sequence[str] = (),
    ) -> None:
        self.choices = choices = choices or Choices()
        self.source = source = path if isinstance(path, Source) else open_table(path)
        source.keeps_blank_rows = not labelled  # Each row is owed a score, in its own place.
        self.softmax = softmax or choices.classes is not None
        self._labels: LabelColumns | ClassColumn | None = None
        if choices.labels and choices.classes is not None:
            raise Invalid("pass --labels or --classes, not both")
        if choices.classes is not None:
            self._labels = ClassColumn(source, choices.classes, categories)
        elif labelled:
            self._labels = LabelColumns(source, choices.labels, categories, softmax)
            if choices.labels:
                self.choices = choices._replace(labels=self._labels.flags)
        self.categories = self._labels.categories if self._labels else ()
        self._reserved = {*RESERVED, *map(fold, (*self.categories, *outcomes))}
        dropped = {source.find(name) for name in choices.drop}
        self.extras = {
            name: column
            for name in RESERVED
            if (column := source.find(name)) and column not in dropped
        }
        flags = [("--weight", choices.weight), ("--time", choices.time)]
        flags += [("--keep", name) for name in keep]
        kept = {name: source.column(name, flag) for flag, name in flags if name}
        self.extras |= kept
        self.features: dict[str, Feature] = {}
        self.notes: list[str] = []
        self._has_looked_ahead = False
        self._valued: set[str] = set()
        self._cure = "" if only_declared else ", or name the column in --tokens or --drop"
        # That of the feature in each column that is one.
        self.names = self._choose_features(declared or {}, only_declared, kept.values())

    def __getstate__(self) -> dict[str, object]:
        """Another process gets what `batch` needs, and not the file."""
        return {**vars(self), "source": None}

    @property
    def columns(self) -> list[str]:
        """Those that have to be read."""
        return self.columns_for(set(self.names.values()))

    def columns_for(self, features: Collection[str]) -> list[str]:
        """Those of a batch that has only these features."""
        labels = self._labels.columns if self._labels else []
        own = [column for column, name in self.names.items() if name in features]
        wanted = list(dict.fromkeys([*own, *labels, *self.extras.values()]))
        return wanted or self.source.columns[:1]

    def read(self) -> Batch:
        return join_batches(self.batches())

    def batches(self) -> Iterator[Batch]:
        yield from map(self.batch, self._settling(self.source.chunks(self.columns)))
        self.finish()

    def batch(self, chunk: Chunk) -> Batch:
        frame, places = chunk
        columns = self._feature_columns(chunk)
        labels = self._labels.read(chunk) if self._labels else np.empty((frame.height, 0), np.uint8)
        extras = [frame.get_column(column).alias(name) for name, column in self.extras.items()]
        return Batch(pl.DataFrame(columns), labels, pl.DataFrame(extras), places)

    @cached_property
    def valued(self) -> set[str]:
        """The features that have a value in some row. After the batches, it seldom reads again."""
        for most in (1, None):  # One chunk settles most columns, so few are read to the end.
            unseen = self.features.keys() - self._valued
            columns = [column for column, name in self.names.items() if name in unseen]
            for chunk in itertools.islice(self.source.chunks(columns), most) if columns else ():
                self._feature_columns(chunk)
                if unseen <= self._valued:
                    break
        return self._valued

    def settle(self) -> None:
        """Decide every kind now, so that `batch` can take chunks in any order and any process."""
        if not self.settle_by_first_rows():
            self._look_ahead()

    def settle_by_first_rows(self) -> bool:
        """False if some column is empty in all of them."""
        if self._unsettled():
            next(self._settling(self.source.chunks(self._unsettled())))
        return not self._unsettled()

    def finish(self, positives: Flags | None = None) -> None:
        """After the last batch. `positives` are the categories that had any in other processes."""
        if self._labels:
            self._labels.finish(positives)

    def _feature_columns(self, chunk: Chunk) -> list[pl.Series]:
        frame, places = chunk
        columns, given = [], set(frame.columns)
        for column, name in self.names.items():
            if column in given and (feature := self.features.get(name)):
                cells = frame.get_column(column)
                is_number = feature.kind == "number"
                cells = as_numbers(cells, places, self._cure) if is_number else as_tokens(cells)
                columns.append(cells.alias(name))
                if name not in self._valued and cells.null_count() < len(cells):
                    self._valued.add(name)
        return columns

    def _choose_features(
        self, declared: Mapping[str, Feature], only_declared: bool, kept: Iterable[str]
    ) -> dict[str, str]:
        source = self.source
        present = set(source.columns)
        alike = {fold(name): name for name in declared if name not in present}
        names = {
            column: column if column in declared else alike.pop(fold(column), column)
            for column in source.columns
        }
        flagged = self._flagged_kinds(
            {column: declared.get(name) for column, name in names.items()}
        )
        taken = set(self._labels.columns if self._labels else ())
        if not only_declared:
            taken.update(kept)
        chosen = {}
        for column, name in names.items():
            feature = Feature(flagged[column]) if column in flagged else None
            if feature is None or feature.kind != "ignored":
                feature = declared.get(name, feature)
            if column in taken or (feature and feature.kind == "ignored"):
                continue
            is_reserved = (
                fold(column) in self._reserved or is_label(column) or column in source.event_fields
            )
            if feature:
                self.features[name] = feature
            elif only_declared or (is_reserved and column not in source.event_features):
                continue
            elif column in source.event_numbers:
                self.features[name] = Feature("number")
            chosen[column] = name
        return chosen

    def _flagged_kinds(self, declared: Mapping[str, Feature | None]) -> dict[str, Kind]:
        """By column, as `declared` is. A flag may drop a declared feature, but not change it."""
        source, choices = self.source, self.choices
        flagged: dict[str, Kind] = {}
        flags: list[tuple[str, Kind, Sequence[str]]] = [
            ("--tokens", "token", choices.tokens),
            ("--numbers", "number", choices.numbers),
            ("--drop", "ignored", choices.drop),
        ]
        for flag, kind, asked in flags:
            for column in [source.column(name, flag) for name in asked]:
                if flagged.setdefault(column, kind) != kind:
                    raise Invalid(f"{flag}: another flag names the column {column!r} too")
                known = declared[column]
                if known and kind not in ("ignored", known.kind):
                    raise Invalid(f"{flag}: the kind of {column!r} is already {known.kind!r}")
        return flagged

    def _settling(self, chunks: Iterator[Chunk]) -> Iterator[Chunk]:
        held: list[Chunk] = []
        for chunk in chunks:
            held.append(chunk)
            if not self._unsettled() or sum(one.frame.height for one in held) >= _SAMPLE_ROWS:
                break
        if not held:
            raise Invalid(f"{self.source.path} has no rows")
        self._settle_kinds(held)
        for chunk in itertools.chain(_drain(held), chunks):
            self._settle_kinds([chunk])
            # Whether a word such as "none" is a gap or a token depends on what follows it.
            if any(chunk.frame.get_column(column).count() for column in self._unsettled()):
                self._look_ahead()
            yield chunk

    def _look_ahead(self) -> None:
        for chunk in () if self._has_looked_ahead else self.source.chunks(self._unsettled()):
            self._settle_kinds([chunk])
            if not self._unsettled():
                break
        self._has_looked_ahead = True

    def _unsettled(self) -> list[str]:
        return [column for column, name in self.names.items() if name not in self.features]

    def _settle_kinds(self, chunks: list[Chunk]) -> None:
        for column in self._unsettled():
            parts = [chunk.frame.get_column(column) for chunk in chunks]
            if all(part.dtype.is_numeric() or part.dtype == pl.Null for part in parts):
                cells = pl.concat([part.cast(pl.Float64) for part in parts])
            else:
                cells = stack(parts)
            # The first rows alone decide, where they can, since chunks differ between formats.
            if kind := self._kind_of(cells.head(_SAMPLE_ROWS)) or self._kind_of(cells):
                self.features[self.names[column]] = Feature(kind)

    def _kind_of(self, cells: pl.Series) -> Kind | None:
        """Where the format marks digits as text, that may or may not have been meant."""
        kind, column = infer_kind(cells), cells.name
        if kind != "number" or cells.dtype != pl.String or column in self.source.untyped:
            return kind
        if column in self.source.event_features:  # To the service, text is a token.
            return "token"
        kind, other = ("number", "token") if has_fractions_or_gaps(cells) else ("token", "number")
        self.notes.append(
            f"Column {column!r} holds numbers stored as text, which were read as {kind}s; "
            f"--{other}s changes that."
        )
        return kind


def _drain(chunks: list[Chunk]) -> Iterator[Chunk]:
    """Lets go of each chunk as it is taken."""
    while chunks:
        yield chunks.pop(0)
