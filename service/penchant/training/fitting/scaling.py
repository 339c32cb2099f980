"""Each number's centre, scale and quantile bins, which freeze at training."""

import functools
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from penchant import limits
from penchant.errors import Invalid
from penchant.model.compiled import Floats, Integers
from penchant.model.spec import Feature, Spec
from penchant.training.dataset import Dataset, numbers_in
from penchant.training.fitting.geometry import unit_of
from penchant.training.fitting.recipe import Recipe
from penchant.training.parallel import in_parallel

_MOST_NUMBERS = 10_000  # They are held dense.
_QUANTILE_SAMPLE = 50_000
_FEWEST_IN_A_BIN = 20


class Values(NamedTuple):
    """A number's values in the rows that have one, and those rows' weights."""

    values: Floats
    weights: Floats

    @classmethod
    def of(cls, piece: Dataset, name: str, places: Integers | None = None) -> Values:
        """With rising `places` among those rows, only the ones that lie in this piece."""
        if (cells := piece.table.features.get_column(name, default=None)) is None:
            return cls(np.empty(0), np.empty(0))
        cells, weights = numbers_in(cells), piece.weights
        if cells.has_nulls():
            cells, weights = cells.drop_nulls(), weights[cells.is_not_null().to_numpy()]
        if places is not None:
            places = places[slice(*np.searchsorted(places, [0, len(cells)]))]
            cells, weights = cells.gather(places), weights[places]
        values = np.clip(cells.to_numpy(), -limits.LARGEST_NUMBER, limits.LARGEST_NUMBER)
        return cls(values, _ones_or(weights) if places is not None else weights)


def _ones_or(weights: Floats) -> Floats:
    """Weights of 1, which most tables have, take no memory."""
    return np.broadcast_to(1.0, len(weights)) if (weights == 1).all() else weights


class Spread(NamedTuple):
    """What is known of a number's values, without keeping them."""

    size: int = 0
    weight: float = 0.0
    mean: float = 0.0
    variance: float = 0.0
    lowest: float = math.inf
    highest: float = -math.inf

    @classmethod
    def of(cls, known: Values) -> Spread:
        values, weights = known
        if not len(values):
            return cls()
        weight = weights.sum()
        mean = np.einsum("i,i", values, weights) / weight  # BLAS would start threads of its own.
        away = values - mean
        variance = np.einsum("i,i,i", away, away, weights) / weight
        return cls(len(values), *map(float, (weight, mean, variance, values.min(), values.max())))

    def joined(self, other: Spread) -> Spread:
        weight, gap = self.weight + other.weight, other.mean - self.mean
        share = other.weight / (weight or 1)
        variance = (1 - share) * (self.variance + share * gap**2) + share * other.variance
        ends = min(self.lowest, other.lowest), max(self.highest, other.highest)
        return Spread(self.size + other.size, weight, self.mean + share * gap, variance, *ends)


def numbers_of(spec: Spec, columns: Sequence[str]) -> list[str]:
    numbers = [name for name in columns if spec.features[name].kind == "number"]
    if len(numbers) > _MOST_NUMBERS:
        raise Invalid(
            f"training takes up to {_MOST_NUMBERS:,} numbers, not {len(numbers):,}; "
            "give one-hot columns as tokens"
        )
    return numbers


def frozen(
    spec: Spec,
    numbers: Mapping[str, tuple[Spread, list[Values]]],
    rows: int,
    weight: float,
    recipe: Recipe,
) -> Spec:
    """`spec` with all that it leaves open about its numbers settled.

    Each has its spread, and its `quantile_sample` in parts. `weight` is that of all the `rows`.
    """
    unit = unit_of(weight, rows)
    crosses = () if recipe.linear else spec.crosses
    crossed = {name for cross in crosses for name in cross}
    bins = recipe.bins or int(np.clip((weight / unit) ** (1 / 3) / 3, 8, 32))

    def freeze(name: str) -> Feature:
        spread, sample = numbers[name]
        feature = _scaled(spec.features[name], spread) if spread.size else spec.features[name]
        if recipe.linear:
            return replace(feature, clip=False, bins=False)
        if feature.bins is not True or not spread.size:
            return feature
        values, weights = map(np.concatenate, zip(*sample, strict=True))
        edges = quantile_edges(values, bins, weights / unit)
        # Two values need no bins, except to be crossed or to be told from a missing one.
        if name in crossed or spread.size < rows:
            beyond = min(spread.highest + (abs(spread.highest) or 1) / 2, limits.LARGEST_NUMBER)
            return replace(feature, bins=edges or (beyond,))
        return replace(feature, bins=edges if len(edges) > 1 else False)

    settled = dict(zip(numbers, in_parallel(freeze, list(numbers)), strict=True))
    return replace(spec, features=spec.features | settled, crosses=crosses)


def _scaled(feature: Feature, spread: Spread) -> Feature:
    if feature.raw:  # The same line through zero, in units that the penalty can compare.
        size = math.sqrt(spread.variance + spread.mean**2)
        return replace(feature, raw=False, clip=False, centre=0.0, scale=size or 1.0)
    if feature.scale is not None:
        return feature
    if spread.lowest == spread.highest:
        return replace(feature, centre=spread.lowest, scale=abs(spread.lowest) or 1.0)
    return replace(feature, centre=spread.mean, scale=math.sqrt(spread.variance))


@functools.lru_cache(maxsize=128)
def quantile_sample(size: int) -> Integers:
    """The places, in order, of the values that decide a number's bins."""
    if size <= _QUANTILE_SAMPLE:
        return np.arange(size)
    return np.sort(np.random.default_rng(0).integers(size, size=_QUANTILE_SAMPLE))


def quantile_edges(values: Floats, bins: int, weights: Floats) -> tuple[float, ...]:
    """Upper edges of bins of about equal weight.

    A value that would fill a bin alone, as zero does in a count, gets one to itself, and the
    other bins share what is left. An edge lies midway between two values, so that rounding, as to
    float32, cannot carry one of them over it.
    """
    distinct, copies = np.unique(values, return_counts=True)
    is_weighted = (weights != 1).any()
    counts = np.bincount(np.searchsorted(distinct, values), weights) if is_weighted else copies
    below, commonest = np.cumsum(counts), counts.max()
    total = below[-1]
    rest = total - commonest * (commonest > total / bins)
    size, last = max(rest / bins, min(_FEWEST_IN_A_BIN, total / bins)), 0
    edges: list[float] = []
    while True:
        end = int(np.searchsorted(below, last + size))
        if end < len(counts) and counts[end] >= size and end and below[end - 1] - last >= size / 2:
            end -= 1
        if end >= len(counts) or total - below[end] < size / 2:
            return tuple(edges)
        low, high = distinct[end : end + 2].tolist()
        edges.append(min((low + high) / 2, math.nextafter(high, low)))
        last = below[end]
