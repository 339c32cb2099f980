"""Which rows are held out, and which of the others are sampled.

Each answer depends only on a row's place or time, so any stretch of a file can be split alone.
"""

import functools
import math
from typing import NamedTuple

import numpy as np
import polars as pl

from penchant.model.compiled import Bytes, Flags, Floats, Integers
from penchant.tables.times import UTC_TIME, spell_order

_BLOCK = 2**20  # Rows are drawn within blocks of this many.


class Holdout(NamedTuple):
    rows: Flags
    since: str | None  # The first held-out time, where the split is by time.


class Draw(NamedTuple):
    """Exactly `wanted` of `size` places, at random."""

    size: int
    wanted: int
    seed: int

    def among(self, start: int, count: int) -> Flags:
        """Whether each of `count` places from `start` on is drawn."""
        first, last = start // _BLOCK, -(-(start + count) // _BLOCK)
        blocks = [np.empty(0, np.bool_), *(_drawn(self, block) for block in range(first, last))]
        return np.concatenate(blocks)[start % _BLOCK :][:count]


@functools.lru_cache(maxsize=8)
def _drawn(draw: Draw, block: int) -> Flags:
    start, end = block * _BLOCK, min((block + 1) * _BLOCK, draw.size)
    wanted = draw.wanted * end // draw.size - draw.wanted * start // draw.size
    return np.random.default_rng(draw.seed + (block << 32)).permutation(end - start) < wanted


def holdout_draw(size: int, share: float) -> Draw:
    return Draw(size, min(math.ceil(share * size), size - 1), seed=0)


def negatives_draw(negatives: int, share: float) -> Draw:
    return Draw(negatives, math.ceil(share * negatives), seed=1)


def hold_out(weights: Floats, share: float, times: pl.Series | None) -> Holdout:
    """The latest rows, cut between two times; without two times, rows drawn with a fixed seed.

    Only rows with a weight count, since the latest of all may still be waiting for their labels.
    """
    counted = weights > 0
    if share and times is not None:
        stamps = times.to_physical().to_numpy()
        distinct, counts = np.unique(stamps[counted], return_counts=True)
        if len(distinct) > 1:
            since = nearest_cut(holdout_draw(int(counts.sum()), share), distinct, counts)
            return Holdout(counted & (stamps >= since), spell_time(since, times.dtype.is_integer()))
    return Holdout(counted & holdout_draw(len(weights), share).among(0, len(weights)), None)


def nearest_cut(draw: Draw, times: Integers, counts: Integers, earlier: int = 0) -> int:
    """The one of these rising times that best starts the wanted rows. `earlier` rows precede."""
    starts = earlier + np.cumsum(counts) - counts
    misses = np.abs(starts - (draw.size - draw.wanted))
    return int(times[starts > 0][misses[starts > 0].argmin()])


def spell_time(time: int, is_plain_order: bool) -> str:
    if is_plain_order:
        return spell_order(time)
    return str(pl.Series([time]).cast(UTC_TIME)[0].isoformat().removesuffix("T00:00:00+00:00"))


def negative_rows(labels: Bytes) -> Integers:
    return np.flatnonzero(~(labels == 1).any(axis=1))


def sampled_weights(labels: Bytes, weights: Floats, share: float) -> Floats:
    """Zero for the negative rows that are dropped. Each kept one weighs as much as it stands for.

    So the expected loss is that of all the rows, and the fit needs no correction afterwards.
    """
    if share == 1:
        return weights
    return thinned(labels, weights, negatives_draw(len(negative_rows(labels)), share), 0)


def thinned(labels: Bytes, weights: Floats, draw: Draw, before: int) -> Floats:
    """The same for a stretch of rows that has this many negative ones before it."""
    negatives, sampled = negative_rows(labels), weights.copy()
    sampled[negatives] *= draw.among(before, len(negatives)) * draw.size / max(draw.wanted, 1)
    return sampled
