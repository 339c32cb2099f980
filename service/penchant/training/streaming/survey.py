"""Two quick readings of a table, which settle its scaling, its bins and its split."""

from collections.abc import Sequence
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from penchant.errors import Invalid
from penchant.model.compiled import Flags, Floats, Integers
from penchant.model.learning import UNLABELLED
from penchant.model.spec import Spec
from penchant.training.dataset import Dataset, Key
from penchant.training.evaluation.learned import Outline, clock_of, latest
from penchant.training.evaluation.sample import Sample
from penchant.training.fitting import scaling, splitting
from penchant.training.fitting.geometry import unit_of
from penchant.training.fitting.recipe import Recipe
from penchant.training.fitting.scaling import Spread, Values
from penchant.training.fitting.splitting import Split, Start
from penchant.training.parallel import in_parallel
from penchant.training.streaming.pieces import Pieces

_TIME_STRIDE = 1024  # Times are summed up in runs of so many, to find roughly where to cut.


class _Glance(NamedTuple):
    key: Key
    rows: int
    skipped: int
    partly_labelled: int
    weight: float
    sample: Sample
    clock: str | None
    until: int | None
    negatives: int
    positives: Flags
    spreads: list[Spread]
    runs: tuple[Integers, Integers, Floats]  # The first time, last time and weight of each.


class _Look(NamedTuple):
    values: list[Values]  # For each number, its part of the quantile sample.
    earlier: float  # The weight before the times that might start the held-out rows.
    times: Integers  # Those times, and the first after them.
    weights: Floats  # At each of them.


class Survey:
    """`numbers` are the features to describe, and `hashed` those to know the rows again by."""

    def __init__(
        self,
        name: str,
        pieces: Pieces[Dataset],
        categories: tuple[str, ...],
        numbers: Sequence[str] = (),
        hashed: tuple[str, ...] | None = None,
    ) -> None:
        self.pieces, self.categories, self._numbers = pieces, categories, numbers
        self._starts: dict[Key, Start] = {}
        self._values_before: dict[Key, Integers] = {}
        self._spreads = [Spread()] * len(numbers)
        self.rows = self.skipped = self.partly_labelled = self._negatives = 0
        self.positives, self._weight = np.zeros(len(categories), np.bool_), 0.0
        sample, ends, runs, self._clock = Sample(), [], [], None
        for one in pieces.map(partial(_glance, numbers, categories, hashed)):
            self._starts[one.key] = Start(self.rows, self._negatives)
            self._values_before[one.key] = np.array([spread.size for spread in self._spreads])
            self._spreads = list(map(Spread.joined, self._spreads, one.spreads, strict=True))
            sample, self._clock = sample.joined(one.sample), one.clock
            self.rows, self.skipped = self.rows + one.rows, self.skipped + one.skipped
            self._weight, self._negatives = (
                self._weight + one.weight,
                self._negatives + one.negatives,
            )
            self.partly_labelled += one.partly_labelled
            self.positives |= one.positives
            ends.append(one.until)
            runs.append(one.runs)
        if not self.rows:
            lacks = "row with a label and a weight above 0" if self.skipped else "rows"
            raise Invalid(f"{name} has no {lacks}")
        self._samples = {hashed: sample}
        self._until = max((end for end in ends if end is not None), default=None)
        self._runs = [np.concatenate(side) for side in zip(*runs, strict=True)]
        self.unit = unit_of(self._weight, self.rows)

    @property
    def outline(self) -> Outline:
        return Outline(self.rows, self._until, self._clock, self._sample)

    @property
    def undivided(self) -> Split:
        """With every row held out, as for `evaluate`."""
        return Split(
            self._starts, self.rows, None, None, splitting.negatives_draw(self._negatives, 1)
        )

    def settle(self, spec: Spec, recipe: Recipe) -> tuple[Spec, Split]:
        """The spec with its scales and bins frozen, and the split."""
        size = self._weight / self.unit
        earlier = (size - splitting.held_out_count(size, recipe.holdout)) * self.unit
        near = self._times_near(earlier) if recipe.holdout else None
        sizes = [0 if recipe.linear else spread.size for spread in self._spreads]
        look = partial(_look, self._numbers, sizes, self._values_before, near)
        looks = list(self.pieces.map(look)) if any(sizes) or near else []
        described = {
            name: (spread, [one.values[at] for one in looks])
            for at, (name, spread) in enumerate(zip(self._numbers, self._spreads, strict=True))
        }
        since = None
        if near:
            times, places = np.unique(np.hstack([one.times for one in looks]), return_inverse=True)
            weights = np.bincount(places, np.hstack([one.weights for one in looks])).astype(float)
            since = splitting.nearest_cut(earlier, times, weights, sum(o.earlier for o in looks))
        at_random = splitting.holdout_draw(self.rows, recipe.holdout)
        negatives = splitting.negatives_draw(self._negatives, recipe.negatives)
        frozen = scaling.frozen(spec, described, self.rows, self._weight, recipe)
        return frozen, Split(self._starts, self.rows, at_random, since, negatives)

    def since(self, split: Split) -> str | None:
        """The first held-out time, where the split is by time."""
        return None if split.since is None else splitting.spell_time(split.since, bool(self._clock))

    def _sample(self, features: tuple[str, ...]) -> Sample:
        if features not in self._samples:
            categories = self.categories
            parts = self.pieces.map(lambda piece: Sample.of(piece.table, categories, features))
            self._samples[features] = reduce(Sample.joined, parts)
        return self._samples[features]

    def _times_near(self, earlier: float) -> tuple[int, int] | None:
        """Two times between which the rows' weights add up to `earlier`. None without two times."""
        firsts, lasts, weights = self._runs
        if not len(firsts) or firsts.min() == lasts.max():
            return None

        def reached(times: Integers) -> int:
            order = np.argsort(times)
            return int(
                times[order][np.searchsorted(weights[order].cumsum()[:-1], earlier, "right")]
            )

        return reached(firsts), reached(lasts)


def _glance(
    numbers: Sequence[str],
    categories: tuple[str, ...],
    hashed: tuple[str, ...] | None,
    piece: Dataset,
) -> _Glance:
    times, weights = _in_time_order(piece)
    firsts = np.arange(0, len(times), _TIME_STRIDE)
    lasts = np.minimum(firsts + _TIME_STRIDE, len(times)) - 1
    return _Glance(
        piece.key,
        piece.table.size,
        piece.skipped,
        int((piece.table.labels == UNLABELLED).any(axis=1).sum()),
        float(piece.weights.sum()),
        Sample() if hashed is None else Sample.of(piece.table, categories, hashed),
        clock_of(piece.times),
        latest(piece.times),
        len(splitting.negative_rows(piece.table.labels)),
        (piece.table.labels == 1).any(axis=0),
        list(in_parallel(lambda name: Spread.of(Values.of(piece, name)), numbers)),
        (times[firsts], times[lasts], np.add.reduceat(weights, firsts)),
    )


def _look(
    numbers: Sequence[str],
    sizes: list[int],
    before: dict[Key, Integers],
    near: tuple[int, int] | None,
    piece: Dataset,
) -> _Look:
    def sampled(at: int) -> Values:
        places = scaling.quantile_sample(sizes[at]) - before[piece.key][at]
        return Values.of(piece, numbers[at], places)

    values = list(in_parallel(sampled, range(len(numbers))))
    if near is None:
        return _Look(values, 0, np.empty(0, np.int64), np.empty(0))
    times, weights = _in_time_order(piece)
    times, firsts = np.unique(times, return_index=True)
    weights = np.add.reduceat(weights, firsts)
    start, end = np.searchsorted(times, [near[0], near[1] + 1])
    own = slice(start, end + 1)
    return _Look(values, float(weights[:start].sum()), times[own].copy(), weights[own].copy())


def _in_time_order(piece: Dataset) -> tuple[Integers, Floats]:
    """The rows' times and weights. A table without times has none of either."""
    if (stamps := piece.stamps) is None:
        return np.empty(0, np.int64), np.empty(0)
    order = np.argsort(stamps, kind="stable")
    return stamps[order], piece.weights[order]
