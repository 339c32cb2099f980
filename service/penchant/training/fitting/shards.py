"""Shards of labelled rows. All that a solver knows of its data is sums over them.

Weights and gradients have a row for each category and a column for each term. Products are in
float32, which doubles their speed; sums over shards, and the solvers, are in float64.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from penchant.model.compiled import Bytes, Floats, Indices, Integers
from penchant.model.learning import UNLABELLED
from penchant.training.fitting.design import Design, stacked, transposed, untransposed
from penchant.training.fitting.tokens import Singles, padded_width
from penchant.training.parallel import in_parallel

Sums = tuple[NDArray[Any], ...]

_SUREST_LOGIT = 60.0  # Beyond it, e^-z would be a denormal, which is slow.


class Shard:
    """Rows with a label for each category (0, 1 or UNLABELLED), a weight and a place in a table."""

    def __init__(
        self, design: Design, labels: Bytes, weights: Singles, softmax: bool, places: Integers
    ) -> None:
        self.design, self.labels, self.weights, self.softmax = design, labels, weights, softmax
        self.places = places

    def take(self, rows: Integers, renamed: Indices | None = None, width: int = 0) -> Shard:
        """`renamed` gives each token a new column of `width`, or a negative one to drop it."""
        design = self.design.take(rows, renamed)
        design = design if renamed is None else design._replace(token_columns=width)
        return Shard(design, self.labels[rows], self.weights[rows], self.softmax, self.places[rows])

    def weighted(self, weights: Singles) -> Shard:
        return Shard(self.design, self.labels, weights, self.softmax, self.places)

    def loss_and_gradient(self, weights: Floats | Singles, categories: Integers) -> Sums:
        """Σ loss for each of these categories, and its gradient Xᵀ(p − y)."""
        singles = self._singles(weights)
        loss, gradient = np.zeros(len(categories)), np.zeros_like(singles)
        for rows, block in self.design.blocks():
            labels, importance = self._targets(rows, categories)
            losses, errors = self._link(_logits(block, singles, len(categories)), labels)
            errors -= labels == 1
            if importance is not None:
                losses *= importance
                errors *= importance
            loss += losses.sum(axis=1)
            block.add_transposed(transposed(errors, singles.shape[1]), gradient)
        return loss, untransposed(gradient, len(categories))

    def curvature(self, weights: Floats) -> Sums:
        """The diagonal of the Hessian, Σ p(1 − p)·x²."""
        singles, categories = self._singles(weights), np.arange(len(weights))
        sums = np.zeros_like(singles)
        for rows, block in self.design.blocks():
            labels, importance = self._targets(rows, categories)
            p = self._link(_logits(block, singles, len(categories)), labels)[1]
            bends = p * (1 - p) if importance is None else p * (1 - p) * importance
            block.squared().add_transposed(transposed(bends, singles.shape[1]), sums)
        return (untransposed(sums, len(categories)),)

    def logits(self, weights: Floats) -> Singles:
        """A row for each row, and a column for each category."""
        return self.design.times(self._singles(weights))[:, : len(weights)]

    def label_totals(self) -> Sums:
        """Each category's weight of labelled rows, and of positive ones."""
        weights = self.weights.astype(np.float64)
        return tuple(
            np.array([weights @ flags for flags in chosen])
            for chosen in (self._by_category != UNLABELLED, self._by_category == 1)
        )

    def moments(self, label: int | None = None) -> Sums:
        """Σx and Σx², over all rows, or for each category over its rows with this label."""
        groups = 1 if label is None else len(self._by_category)
        sums, squares = np.zeros((2, self.design.width, groups), np.float32)
        for rows, block in self.design.blocks():
            importance = self.weights[rows, None]
            if label is not None:
                importance = importance * (self.labels[rows] == label)
            importance = np.ascontiguousarray(importance)
            block.add_transposed(importance, sums)
            block.squared().add_transposed(importance, squares)
        return sums.T, squares.T

    def gram(self, width: int, share: float) -> Sums:
        """XᵀX over the first `width` columns, from a seeded share of the rows."""
        chosen = np.flatnonzero(np.random.default_rng(0).random(self.design.size) < share)
        gram = np.zeros((width, width))
        for rows in np.array_split(chosen, len(chosen) // 4096 + 1):
            block = self.design.leading(rows, width)
            block *= np.sqrt(self.weights[rows, None])
            gram += block.T @ block
        return (gram,)

    @cached_property
    def _by_category(self) -> Bytes:
        return np.ascontiguousarray(self.labels.T)

    @cached_property
    def _is_plain(self) -> bool:
        return bool((self.weights == 1).all() and (self.labels != UNLABELLED).all())

    def _singles(self, weights: Floats | Singles) -> Singles:
        wide = padded_width(len(weights)) if self.design.token_columns else len(weights)
        return transposed(weights, wide)

    def _targets(self, rows: slice, categories: Integers) -> tuple[Bytes, Singles | None]:
        labels = self._by_category[categories, rows]
        return labels, None if self._is_plain else self.weights[rows] * (labels != UNLABELLED)

    def _link(self, logits: Singles, labels: Bytes) -> tuple[Singles, Singles]:
        return (_softmax if self.softmax else _sigmoid)(logits, labels)


class Shards(Protocol):
    """Wherever the rows are kept."""

    def sum(self, work: Callable[[Shard], Sums]) -> tuple[Floats, ...]:
        """`work` done on every shard, added up array by array."""

    def __iter__(self) -> Iterator[Shard]:
        """One shard after another, for the solver that steps between them."""

    def by_part[ResultT](self, work: Callable[[int, Shards], ResultT]) -> list[ResultT]:
        """`work` done on each numbered part that one core can pass over again and again."""

    def map(self, change: Callable[[Shard], Shard]) -> Shards:
        """The shards that `change` makes of these, which must be the same each time."""


class InMemory:
    """Shards that this process holds, worked on by a thread for each core."""

    def __init__(self, shards: Sequence[Shard]) -> None:
        self._shards = shards

    def sum(self, work: Callable[[Shard], Sums]) -> tuple[Floats, ...]:
        return added(in_parallel(work, self._shards))

    def __iter__(self) -> Iterator[Shard]:
        return iter(self._shards)

    def by_part[ResultT](self, work: Callable[[int, Shards], ResultT]) -> list[ResultT]:
        numbers = range(len(self._shards))
        return list(in_parallel(lambda at: work(at, InMemory([self._shards[at]])), numbers))

    def map(self, change: Callable[[Shard], Shard]) -> Shards:
        return InMemory(list(map(change, self._shards)))


def stacked_shards(shards: Sequence[Shard]) -> Shard:
    return Shard(
        stacked([one.design for one in shards]),
        np.concatenate([one.labels for one in shards]),
        np.concatenate([one.weights for one in shards]),
        shards[0].softmax,
        np.concatenate([one.places for one in shards]),
    )


def added(parts: Iterable[Sums]) -> tuple[Floats, ...]:
    """Array by array, in float64. Where there were no rows, there are no arrays."""
    totals: tuple[Floats, ...] = ()
    for part in filter(None, parts):
        if not totals:
            totals = tuple(array.astype(np.float64, order="C") for array in part)
            continue
        for total, array in zip(totals, part, strict=True):
            total += array
    return totals


def _logits(block: Design, weights: Singles, categories: int) -> Singles:
    return untransposed(block.times(weights), categories)


def _sigmoid(logits: Singles, labels: Bytes) -> tuple[Singles, Singles]:
    """The loss ln(1 + e^z) − y·z, and p = 1 / (1 + e^-z), both by way of e^-|z|."""
    shrunk = np.exp(-np.minimum(np.abs(logits), _SUREST_LOGIT))
    losses = np.maximum(logits, 0)
    losses -= logits * (labels == 1)
    losses += np.log1p(shrunk)
    return losses, np.maximum(shrunk, logits >= 0) / (1 + shrunk)


def _softmax(logits: Singles, labels: Bytes) -> tuple[Singles, Singles]:
    """The loss −ln p, put down to the row's own class, and p, among the labelled categories."""
    logits[labels == UNLABELLED] = -1e30
    logits -= logits.max(axis=0)
    shrunk = np.exp(np.maximum(logits, -_SUREST_LOGIT))
    total = shrunk.sum(axis=0)
    return (np.log(total) - logits) * (labels == 1), shrunk / total
