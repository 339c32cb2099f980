"""A table as examples: features of settled kinds, labels, and the columns that ride along."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from penchant.errors import Invalid
from penchant.locations import Location
from penchant.model.compiled import Flags
from penchant.model.model import Scorer
from penchant.model.spec import Feature, Kind
from penchant.tables.batch import Batch, join_batches
from penchant.tables.columns import ColumnReader
from penchant.tables.formats import open_table
from penchant.tables.labels import ClassColumn, LabelColumns, is_label
from penchant.tables.source import Chunk, Source, fold
from penchant.tables.times import TimeReader

TIME = "as_of"  # The column of times, unless a flag names another.
RESERVED = ("user", "id", TIME)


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
    `features` has the undeclared columns too once they are settled. Cells such as `a|b` are
    lists where `model` knows their parts.
    Unless declared, a column named after a category, or one of `outcomes`, is no feature.
    """

    def __init__(
        self,
        path: Location | Source,
        choices: Choices | None = None,
        declared: Mapping[str, Feature] | None = None,
        categories: Sequence[str] = (),
        *,
        softmax: bool = False,
        labelled: bool = True,
        only_declared: bool = False,
        keep: Sequence[str] = (),
        outcomes: Sequence[str] = (),
        model: Scorer | None = None,
    ) -> None:
        self.source = source = path if isinstance(path, Source) else open_table(path)
        choices = choices or Choices()
        if labelled and source.weight and source.weight not in choices.drop:
            choices = choices._replace(weight=choices.weight or source.weight)
        self.choices = choices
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
        # That of the feature in each column that is one.
        self.names = self._choose_features(declared or {}, only_declared, kept.values())
        cure = "" if only_declared else ", or name the column in --tokens, --lists or --drop"
        self._reader, self._model = ColumnReader(source, cure), model
        self._is_settled = False
        self._whole: list[tuple[Chunk, float]] = []  # A small table, as `settle` has read it.
        self._time = choices.time or TIME
        time = self.extras.get(self._time)
        if source.options.time_format and not time:
            raise Invalid(f"--time-format: no column of {source.path} is read as the time")
        self._times = TimeReader(source, time, may_be_order=True) if time else None
        self._zeros = [  # Numbers that this file would have, had it not left out all their zeros.
            name
            for name, feature in (declared or {}).items()
            if source.omits_zeros
            and name.isdigit()
            and name not in self.features
            and _needs_zeros(feature)
        ]
        self.features |= {name: (declared or {})[name] for name in self._zeros}
        self._omits_zeros = source.omits_zeros

    def __getstate__(self) -> dict[str, object]:
        """Another process gets what `batch` and `times` need, and not the file."""
        return {**vars(self), "source": None, "_model": None, "_whole": []}

    @property
    def columns(self) -> list[str]:
        """Those that have to be read."""
        labels = self._labels.columns if self._labels else []
        wanted = list(dict.fromkeys([*self.names, *labels, *self.extras.values()]))
        return wanted or self.source.columns[:1]

    @property
    def valued(self) -> set[str]:
        """The features that have a value in some row."""
        self.settle()
        return {self.names[column] for column in self._reader.valued} | set(self._zeros)

    @property
    def notes(self) -> list[str]:
        """What was read in one of two possible ways. Ask after the reading."""
        return self.source.notes + list(self._reader.notes.values())

    def settle(self) -> None:
        """Decide how each column is read, so that `batch` can take chunks in any order."""
        if self._is_settled:
            return
        known = {column: self.features.get(name) for column, name in self.names.items()}
        found = self._reader.settle(self._first_chunks(), known, self.names, self._model)
        self.features |= {self.names[column]: feature for column, feature in found.items()}
        types = self._reader.expected | (self._labels.expected if self._labels else {})
        self.source.expect({one: types[one] for one in types.keys() - self.extras.values()})
        self._is_settled = True

    def _first_chunks(self) -> Iterator[Chunk]:
        """A table that ends among them is kept, unless it is sparse and so far larger as chunks."""
        read = []
        for chunk in self.source.chunks(self.columns):
            if not self.source.is_sparse:
                read.append((chunk, self.source.fraction))
            yield chunk
        self._whole = read

    def read(self) -> Batch:
        return join_batches(self.batches())

    def batches(self) -> Iterator[Batch]:
        self.settle()
        for chunk, fraction in self._whole:
            self.source.fraction = fraction
            yield self.batch(chunk)
        if not self._whole:
            yield from map(self.batch, self.source.chunks(self.columns))
        self.finish()

    def batch(self, chunk: Chunk) -> Batch:
        frame, places = chunk
        given = {cells.name: cells for cells in frame}
        columns = []
        for column, cells in given.items():
            if column in self.names and (feature := self.features.get(self.names[column])):
                cells = self._reader.read(cells, feature.kind, places, feature.strict)
                cells = cells.alias(self.names[column])
                columns.append(
                    cells.fill_null(0) if self._omits_zeros and _needs_zeros(feature) else cells
                )
        if self._omits_zeros:
            unlisted = {name for name, one in self.features.items() if _needs_zeros(one)}
            unlisted -= {cells.name for cells in columns}
            columns += [pl.Series(name, np.zeros(frame.height)) for name in sorted(unlisted)]
        needed = [*self.extras.values(), *(self._labels.columns if self._labels else ())]
        if lacking := [pl.lit(None).alias(column) for column in set(needed) - given.keys()]:
            frame = frame.with_columns(lacking)
        labels = np.empty((frame.height, 0), np.uint8)
        labels = self._labels.read(Chunk(frame, places)) if self._labels else labels
        extras = {name: frame.get_column(column) for name, column in self.extras.items()}
        if weight := self.choices.weight:
            extras[weight] = self._reader.read(extras[weight], "number", places)
        self._reader.check_accents(features := pl.DataFrame(columns), places)
        return Batch(features, labels, pl.DataFrame(extras), places)

    def times(self, batch: Batch) -> pl.Series | None:
        """In UTC or, for plain numbers, integers in their order."""
        return self._times.read(batch.extras[self._time], batch.places) if self._times else None

    def finish(self, positives: Flags | None = None) -> None:
        """After the last batch. `positives` are the categories that had any in other processes."""
        if self._labels:
            self._labels.finish(positives)

    def _choose_features(
        self, declared: Mapping[str, Feature], only_declared: bool, kept: Iterable[str]
    ) -> dict[str, str]:
        source = self.source
        present = set(source.columns)
        alike = {fold(name): name for name in declared if name not in present}
        alike |= {fold(source.aliases[name]): name for name in declared if name in source.aliases}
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
            elif column in source.stated:
                self.features[name] = source.stated[column]
            chosen[column] = name
        for column in (source.column(name, "--lists") for name in source.options.lists):
            feature = self.features.get(names[column])
            if column not in chosen or (feature and feature.kind != "token"):
                raise Invalid(f"--lists: column {column!r} is not read as a feature of tokens")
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


def _needs_zeros(feature: Feature) -> bool:
    """Whether a 0 counts otherwise than no value does."""
    return feature.kind == "number" and not (feature.raw and not feature.bins)
