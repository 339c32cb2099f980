"""Two quick readings of a table, which settle its scaling, its bins and its split.

They come to what `frozen_spec` and `hold_out` would, had the table been in memory.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from penchant.errors import Invalid
from penchant.model.compiled import Flags, Floats, Integers
from penchant.model.spec import Spec
from penchant.training.dataset import Dataset
from penchant.training.evaluation.fingerprint import Fingerprint
from penchant.training.evaluation.gate import clock_of, latest
from penchant.training.evaluation.sample import Sample
from penchant.training.fitting import scaling, splitting
from penchant.training.fitting.recipe import Recipe
from penchant.training.fitting.scaling import Spread
from penchant.training.fitting.splitting import Draw
from penchant.training.streaming.pieces import Pieces

_TIME_STRIDE = 1024  # One in so many times is kept, to find roughly where the held-out rows start.

Key = tuple[str, int]


def key_of(piece: Dataset) -> Key:
    """What tells a piece from the others, wherever it is read."""
    return piece.table.places.file, int(piece.table.places.numbers[0])


def _counted_stamps(piece: Dataset) -> Integers:
    """The times of the rows that have a weight. A table without times has none."""
    if piece.times is None:
        return np.empty(0, np.int64)
    stamps: Integers = piece.times.to_physical().to_numpy()[piece.weights > 0]
    return stamps


class Start(NamedTuple):
    """What comes before a piece."""

    rows: int
    negatives: int


class Split(NamedTuple):
    """All that a piece needs to know of the others, to say which of its rows count how."""

    starts: dict[Key, Start]
    counted_rows: int  # Those that have a weight.
    holdout: Draw
    since: int | None  # The first held-out time, where the split is by time.
    negatives: Draw

    def held_out(self, piece: Dataset) -> Flags:
        if self.since is None or piece.times is None:
            rows = self.holdout.among(self.starts[key_of(piece)].rows, piece.table.size)
        else:
            rows = piece.times.to_physical().to_numpy() >= self.since
        return rows & (piece.weights > 0)

    def sampled(self, piece: Dataset) -> Floats:
        if self.negatives.wanted == self.negatives.size:
            return piece.weights
        before = self.starts[key_of(piece)].negatives
        return splitting.thinned(piece.table.labels, piece.weights, self.negatives, before)


class _Glance(NamedTuple):
    key: Key
    fingerprint: Fingerprint
    sample: Sample
    clock: str | None
    negatives: int
    positives: Flags
    counted_rows: int
    spreads: list[Spread]
    until: int | None
    times: Integers  # Of the counted rows: one in each stride, in order, and then the last.


class _Look(NamedTuple):
    values: list[Floats]  # For each number, its part of the quantile sample.
    earlier: int  # Rows before the times that might start the held-out rows.
    times: Integers  # Those times and the first after them, over how often each occurs.


class Survey:
    def __init__(
        self, name: str, pieces: Pieces[Dataset], numbers: list[str], categories: tuple[str, ...]
    ) -> None:
        self._pieces, self._numbers = pieces, numbers
        self._starts: dict[Key, Start] = {}
        self._values_before: dict[Key, Integers] = {}
        self._spreads = [Spread()] * len(numbers)
        self.rows = self._counted_rows = self._negatives = 0
        self.fingerprint, self.sample = Fingerprint(), Sample()
        ends, times, positives = [], [], []
        for one in pieces.map(partial(_glance, numbers, categories)):
            self._starts[one.key] = Start(self.rows, self._negatives)
            self._values_before[one.key] = np.array([spread.size for spread in self._spreads])
            self._spreads = list(map(Spread.joined, self._spreads, one.spreads, strict=False))
            self.fingerprint, self.clock = self.fingerprint.then(one.fingerprint), one.clock
            self.rows, self.sample = self.fingerprint.rows, self.sample.joined(one.sample)
            self._negatives += one.negatives
            self._counted_rows += one.counted_rows
            ends.append(one.until)
            times.append(one.times)
            positives.append(one.positives)
        if not self._counted_rows:
            lacks = "row with a label and a weight above 0" if self.rows else "rows"
            raise Invalid(f"{name} has no {lacks}")
        self.positives: Flags = np.any(positives, axis=0)
        self.until = max((end for end in ends if end is not None), default=None)
        lasts = np.concatenate([own[-1:] for own in times])
        strides = np.sort(np.concatenate([own[:-1] for own in times]))
        self._times = np.append(strides, np.sort(lasts)[-1:])

    def settle(self, spec: Spec, recipe: Recipe) -> tuple[Spec, Split]:
        """The frozen spec, and the split."""
        by_time = splitting.holdout_draw(self._counted_rows, recipe.holdout)
        near = self._times_near(by_time)
        sizes = [0 if recipe.linear else spread.size for spread in self._spreads]
        look = partial(_look, self._numbers, sizes, self._values_before, near)
        looks = list(self._pieces.map(look)) if any(sizes) or near else []
        described = {
            name: (spread, np.concatenate([np.empty(0), *(one.values[at] for one in looks)]))
            for at, (name, spread) in enumerate(zip(self._numbers, self._spreads, strict=True))
        }
        since = None
        if near:
            seen, uses = np.hstack([one.times for one in looks])
            times, places = np.unique(seen, return_inverse=True)
            counts = np.bincount(places, uses).astype(np.int64)
            since = splitting.nearest_cut(by_time, times, counts, sum(one.earlier for one in looks))
        negatives = splitting.negatives_draw(self._negatives, recipe.negatives)
        frozen = scaling.frozen_from(spec, described, self.rows, recipe)
        at_random = splitting.holdout_draw(self.rows, recipe.holdout)
        return frozen, Split(self._starts, self._counted_rows, at_random, since, negatives)

    def _times_near(self, holdout: Draw) -> tuple[int, int] | None:
        """Two times between which the first wanted row lies. Each piece blurs it by a stride."""
        if not (holdout.wanted and len(self._times) and self._times[0] < self._times[-1]):
            return None
        low = (holdout.size - holdout.wanted) // _TIME_STRIDE
        high = min(low + len(self._starts), len(self._times) - 1)
        return int(self._times[low]), int(self._times[high])


def _glance(numbers: list[str], categories: tuple[str, ...], piece: Dataset) -> _Glance:
    features, labels = piece.table.features, piece.table.labels
    ordered = np.sort(_counted_stamps(piece))
    return _Glance(
        key_of(piece),
        Fingerprint.of(piece.table, categories),
        Sample.of(piece.table, categories),
        clock_of(piece.times),
        len(splitting.negative_rows(labels)),
        (labels == 1).any(axis=0),
        int(np.count_nonzero(piece.weights)),
        [Spread.of(scaling.values_of(features.get_column(name))) for name in numbers],
        latest(piece.times, piece.weights > 0),
        np.concatenate([ordered[::_TIME_STRIDE], ordered[-1:]]),
    )


def _look(
    numbers: list[str],
    sizes: list[int],
    before: dict[Key, Integers],
    near: tuple[int, int] | None,
    piece: Dataset,
) -> _Look:
    values = []
    for name, size, first in zip(numbers, sizes, before[key_of(piece)], strict=True):
        cells, places = piece.table.features.get_column(name), scaling.quantile_sample(size)
        cells = cells.drop_nulls()
        start, end = np.searchsorted(places, [first, first + len(cells)])
        values.append(scaling.values_of(cells.gather(places[start:end] - first)))
    if near is None:
        return _Look(values, 0, np.empty((2, 0), np.int64))
    times = np.array(np.unique(_counted_stamps(piece), return_counts=True))
    start, end = np.searchsorted(times[0], [near[0], near[1] + 1])
    return _Look(values, int(times[1, :start].sum()), times[:, start : end + 1].copy())
