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
from penchant.training.dataset import Dataset, Key

_BLOCK = 2**20  # Rows are drawn within blocks of this many.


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


class Start(NamedTuple):
    """What comes before a piece."""

    rows: int
    negatives: int


class Split(NamedTuple):
    """All that a piece needs to know of the others, to say which of its rows count how."""

    starts: dict[Key, Start]
    rows: int
    holdout: Draw | None  # None holds out every row.
    since: int | None  # The first held-out time, where the split is by time.
    negatives: Draw

    def places(self, piece: Dataset) -> Integers:
        return self.starts[piece.key].rows + np.arange(piece.table.size)

    def held_out(self, piece: Dataset) -> Flags:
        if self.since is not None and piece.stamps is not None:
            return piece.stamps >= self.since
        if self.holdout is None:
            return np.ones(piece.table.size, np.bool_)
        return self.holdout.among(self.starts[piece.key].rows, piece.table.size)

    def sampled(self, piece: Dataset) -> Floats:
        """The weights, with 0 for a dropped negative. A kept one weighs what it stands for.

        So the expected loss is that of all the rows, and the fit needs no correction afterwards.
        """
        draw = self.negatives
        if draw.wanted == draw.size:
            return piece.weights
        negatives, weights = negative_rows(piece.table.labels), piece.weights.copy()
        kept = draw.among(self.starts[piece.key].negatives, len(negatives))
        weights[negatives] *= kept * draw.size / draw.wanted
        return weights


def held_out_count(size: float, share: float) -> int:
    return min(math.ceil(share * size), round(size) - 1)


def holdout_draw(size: int, share: float) -> Draw:
    return Draw(size, held_out_count(size, share), seed=0)


def negatives_draw(negatives: int, share: float) -> Draw:
    return Draw(negatives, math.ceil(share * negatives), seed=1)


def is_sampled(places: Integers, share: float) -> Flags:
    """An even share of any stretch of rows, which falls in step with no period in them."""
    return np.asarray(places * ((5**0.5 - 1) / 2) % 1 < share)


def nearest_cut(wanted: float, times: Integers, weights: Floats, earlier: float) -> int:
    """Of these rising times, the one with nearest the `wanted` weight before it, and some.

    `earlier` is the weight before the first of them.
    """
    starts = earlier + np.r_[0, np.cumsum(weights[:-1])]
    return int(times[starts > 0][np.abs(starts - wanted)[starts > 0].argmin()])


def spell_time(time: int, is_plain_order: bool) -> str:
    if is_plain_order:
        return spell_order(time)
    return str(pl.Series([time]).cast(UTC_TIME)[0].isoformat().removesuffix("T00:00:00+00:00"))


def negative_rows(labels: Bytes) -> Integers:
    return np.flatnonzero(~(labels == 1).any(axis=1))
