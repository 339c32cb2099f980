"""Which columns hold the labels, and what their cells mean."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from penchant import limits
from penchant.errors import Invalid
from penchant.model.compiled import Bytes, Flags
from penchant.model.learning import UNLABELLED
from penchant.tables.cells import GAPS, as_names
from penchant.tables.source import Chunk, Places, Source, find_name, fold, hint, listing, lookalikes

PREFIX = "label_"
_MEANINGS = (
    dict.fromkeys(["1", "+1", "1,0", "true", "t", "yes", "y"], 1)
    | dict.fromkeys(["0", "-1", "0,0", "false", "f", "no", "n"], 0)
    | dict.fromkeys(GAPS, UNLABELLED)
)


def is_label(column: str) -> bool:
    return fold(column).startswith(PREFIX)


class _Label(NamedTuple):
    category: str
    column: str
    positive: str | None  # The value that counts as 1, where the user named it.


class LabelColumns:
    """A column for each category. Those of `known` that have none stay unlabelled."""

    def __init__(
        self, source: Source, asked: Sequence[str], known: Sequence[str], softmax: bool
    ) -> None:
        if source.target and not asked:  # It is about a model's only category, whatever its name.
            asked = known if len(known) == 1 else [source.target]
        asked = asked or [name for name in source.columns if is_label(name)]
        asked = asked or [name for name in known if source.find(name)]
        if not asked:
            raise Invalid(
                f"{source.path} has no {PREFIX}* columns; name its labels with --labels or "
                f"--classes, from {listing(source.columns)}"
                + " (or, if those are values, pass --columns)"
                * hasattr(source, "separator")
            )
        self._labels = [_resolve(source, name, known) for name in asked]
        found = [label.category for label in self._labels]
        for category in found:
            if found.count(category) > 1:
                raise Invalid(f"--labels gives the category {category!r} twice")
        self.categories = tuple(known or found)
        self.columns = list(dict.fromkeys(label.column for label in self._labels))
        self._softmax = softmax
        # For later files, where `y=0` must not be taken to speak of a column `label_y`.
        self.flags = [
            f"{one.column}={one.positive}" if one.positive and is_label(one.column) else flag
            for flag, one in zip(asked, self._labels, strict=True)
        ]
        self._unseen = {label for label in self._labels if label.positive is not None}
        named = {label.column for label in self._unseen}
        self.expected = {column: pl.Int8() for column in self.columns if column not in named}

    def read(self, chunk: Chunk) -> Bytes:
        labels = np.full((chunk.frame.height, len(self.categories)), UNLABELLED, np.uint8)
        for label in self._labels:
            meanings = _meanings(chunk.frame[label.column], label.positive, chunk.places)
            labels[:, self.categories.index(label.category)] = meanings
            if label in self._unseen and (meanings == 1).any():
                self._unseen.discard(label)
        if self._softmax:
            positives = (labels == 1).sum(axis=1)
            bad = np.flatnonzero((positives != 1) & (labels != UNLABELLED).any(axis=1))
            if len(bad):
                raise Invalid(
                    f"{chunk.places.of(bad[0])}: a softmax model needs exactly one positive "
                    f"label, not {positives[bad[0]]}"
                )
        return labels

    def finish(self, positives: Flags | None = None) -> None:
        """A positive value that never occurs is a slip of the keyboard."""
        for label in self._labels:
            is_seen = positives is not None and positives[self.categories.index(label.category)]
            if label in self._unseen and not is_seen:
                raise Invalid(f"--labels: column {label.column!r} never holds {label.positive!r}")


class ClassColumn:
    """One column that names each row's category."""

    def __init__(self, source: Source, asked: str, known: Sequence[str]) -> None:
        self.columns = [source.column(asked, "--classes")]
        self.expected: dict[str, pl.DataType] = {}  # Classes are names, even where they are digits.
        self.categories = tuple(known) or self._find_classes(source)

    def read(self, chunk: Chunk) -> Bytes:
        names = as_names(chunk.frame.get_column(self.columns[0]))
        places = range(len(self.categories))
        chosen = names.replace_strict(self.categories, places, default=-1, return_dtype=pl.Int64)
        reason = f"is not one of the categories {listing(self.categories)}"
        chunk.places.refuse(names, (chosen == -1) & names.is_not_null(), reason)
        labels: Bytes = (chosen.to_numpy()[:, None] == np.array(places)).astype(np.uint8)
        labels[names.is_null().to_numpy()] = UNLABELLED
        return labels

    def finish(self, positives: Flags | None = None) -> None:
        """Every fault shows in the row that has it."""

    def _find_classes(self, source: Source) -> tuple[str, ...]:
        classes: set[str] = set()
        for cells in source.cells(self.columns[0]):
            classes.update(as_names(cells).drop_nulls().unique())
            if len(classes) > limits.CATEGORIES:
                raise Invalid(
                    f"--classes: column {self.columns[0]!r} has over {limits.CATEGORIES:,} values"
                )
        for alike in lookalikes(sorted(classes)):
            source.notes.append(f"The classes {listing(alike)} are spelled alike, but kept apart.")
        return tuple(sorted(classes))


def _resolve(source: Source, asked: str, known: Sequence[str]) -> _Label:
    """`food` is the column `label_food` or `food`; in `y=yes`, `yes` is the positive value."""
    name, positive = asked, None
    if "=" in asked and not (source.find(asked) or source.find(PREFIX + asked)):
        name, positive = (part.strip() for part in asked.split("=", 1))
    column = source.find(PREFIX + name) or source.find(name) or source.target
    column = column or source.column(name, "--labels")
    category = column[len(PREFIX) :] if is_label(column) else name
    if known and (category := find_name(category, known) or category) not in known:
        raise Invalid(
            f"column {column!r}: the model has no category {category!r}{hint(category, known)}"
        )
    return _Label(category, column, positive)


def _meanings(cells: pl.Series, positive: str | None, places: Places) -> Bytes:
    if positive is None and (cells.dtype.is_integer() or cells.dtype == pl.String):
        bits = cells.cast(pl.UInt8, strict=False).to_numpy()
        if bits.max() <= 1:  # Never with a gap, which is NaN.
            return bits
    values = cells.drop_nulls().unique()
    words = [(name or "").strip().lower() for name in as_names(values)]
    if positive is None:
        codes = [_MEANINGS.get(word) for word in words]
    else:
        wanted = as_names(pl.Series([positive.lower()]))[0]
        codes = [1 if word == wanted else 0 if word else UNLABELLED for word in words]
    meanings = cells.replace_strict(values, pl.Series(codes, dtype=pl.UInt8), default=None)
    places.refuse(
        cells,
        meanings.is_null() & cells.is_not_null(),
        "is not a label. Use 1 and 0, yes and no, or true and false, "
        f"or pass --labels {cells.name}=VALUE for the positive one, or --classes {cells.name}",
    )
    return meanings.cast(pl.UInt8).fill_null(UNLABELLED).to_numpy()
