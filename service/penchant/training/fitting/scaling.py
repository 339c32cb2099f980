"""Each number's centre, scale and quantile bins, which freeze at training."""

import functools
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from msgspec.structs import replace

from penchant import limits
from penchant.errors import Invalid
from penchant.model.compiled import Floats, Integers
from penchant.model.spec import Feature, Spec
from penchant.training.fitting.recipe import Recipe
from penchant.training.parallel import in_parallel

_MOST_NUMBERS = 10_000  # They are held dense.
_QUANTILE_SAMPLE = 50_000
_FEWEST_IN_A_BIN = 20


class Spread(NamedTuple):
    """What is known of a number's values, without keeping them."""

    size: int = 0
    mean: float = 0.0
    variance: float = 0.0
    lowest: float = math.inf
    highest: float = -math.inf

    @classmethod
    def of(cls, values: Floats) -> Spread:
        if not len(values):
            return cls()
        return cls(
            len(values), *map(float, (values.mean(), values.var(), values.min(), values.max()))
        )

    def joined(self, other: Spread) -> Spread:
        size, gap = self.size + other.size, other.mean - self.mean
        share = other.size / max(size, 1)
        variance = (1 - share) * (self.variance + share * gap**2) + share * other.variance
        ends = min(self.lowest, other.lowest), max(self.highest, other.highest)
        return Spread(size, self.mean + share * gap, variance, *ends)


def numbers_of(spec: Spec, columns: Sequence[str]) -> list[str]:
    numbers = [name for name in columns if spec.features[name].kind == "number"]
    if len(numbers) > _MOST_NUMBERS:
        raise Invalid(
            f"training takes up to {_MOST_NUMBERS:,} numbers, not {len(numbers):,}; "
            "give one-hot columns as tokens"
        )
    return numbers


def values_of(cells: pl.Series) -> Floats:
    values: Floats = cells.drop_nulls().to_numpy()
    return np.clip(values, -limits.LARGEST_NUMBER, limits.LARGEST_NUMBER)


def frozen_spec(spec: Spec, features: pl.DataFrame, recipe: Recipe) -> Spec:
    """`spec` with all that it leaves open about its numbers settled from `features`."""

    def describe(name: str) -> tuple[Spread, Floats]:
        values = values_of(features.get_column(name))
        return Spread.of(values), values[quantile_sample(len(values))]

    numbers = numbers_of(spec, features.columns)
    described = dict(zip(numbers, in_parallel(describe, numbers), strict=True))
    return frozen_from(spec, described, features.height, recipe)


def frozen_from(
    spec: Spec, numbers: Mapping[str, tuple[Spread, Floats]], rows: int, recipe: Recipe
) -> Spec:
    """The same, from each number's spread and its `quantile_sample`."""
    crosses = () if recipe.linear else spec.crosses
    crossed = {name for cross in crosses for name in cross}
    bins = recipe.bins or int(np.clip(rows ** (1 / 3) / 3, 8, 32))

    def freeze(name: str) -> Feature:
        spread, sample = numbers[name]
        feature = _scaled(spec.features[name], spread) if spread.size else spec.features[name]
        if recipe.linear:
            return replace(feature, clip=False, bins=False)
        if feature.bins is not True or not spread.size:
            return feature
        edges = quantile_edges(sample, bins)
        # Two values need no bins, except to be crossed or to be told from a missing one.
        if name in crossed or spread.size < rows:
            beyond = min(spread.highest + (abs(spread.highest) or 1) / 2, limits.LARGEST_NUMBER)
            return replace(feature, bins=edges or (beyond,))
        return replace(feature, bins=edges if len(edges) > 1 else False)

    frozen = dict(zip(numbers, in_parallel(freeze, list(numbers)), strict=True))
    return replace(spec, features=spec.features | frozen, crosses=crosses)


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


def quantile_edges(values: Floats, bins: int) -> tuple[float, ...]:
    """Upper edges of bins of about equal size.

    A value that would fill a bin alone, as zero does in a count, gets one to itself, and the
    other bins share what is left. An edge lies midway between two values, so that rounding, as to
    float32, cannot carry one of them over it.
    """
    distinct, counts = np.unique(values, return_counts=True)
    below, commonest = np.cumsum(counts), counts.max()
    rest = len(values) - commonest * (commonest > len(values) / bins)
    size, last = max(rest / bins, min(_FEWEST_IN_A_BIN, len(values) / bins)), 0
    edges: list[float] = []
    while True:
        end = int(np.searchsorted(below, last + size))
        if end < len(counts) and counts[end] >= size and end and below[end - 1] - last >= size / 2:
            end -= 1
        if end >= len(counts) or len(values) - below[end] < size / 2:
            return tuple(edges)
        low, high = distinct[end : end + 2].tolist()
        edges.append(min((low + high) / 2, math.nextafter(high, low)))
        last = below[end]
