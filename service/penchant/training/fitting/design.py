"""A design matrix: a dense block for BLAS, then sparse tokens."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from penchant.model.compiled import Floats, Indices, Integers
from penchant.training.fitting import tokens
from penchant.training.fitting.tokens import Singles

_BLOCK_ROWS = 2048  # A block stays in the cache between its two products.


class Design(NamedTuple):
    """Column 0 is the intercept's ones. The other numbers follow, and then the tokens."""

    numbers: Singles
    starts: Integers
    tokens: Indices
    token_columns: int

    @property
    def size(self) -> int:
        return len(self.numbers)

    @property
    def width(self) -> int:
        return int(self.numbers.shape[1]) + self.token_columns

    def blocks(self) -> Iterator[tuple[slice, Design]]:
        for start in range(0, self.size, _BLOCK_ROWS):
            rows = slice(start, start + _BLOCK_ROWS)
            starts = self.starts[start : rows.stop + 1]
            yield rows, Design(self.numbers[rows], starts, self.tokens, self.token_columns)

    def times(self, weights: Singles) -> Singles:
        """X·weights"""
        dense = self.numbers.shape[1]
        logits: Singles = np.dot(self.numbers, weights[:dense])
        if self.token_columns:
            tokens.gather(self.starts, self.tokens, weights[dense:], logits)
        return logits

    def add_transposed(self, errors: Singles, sums: Singles) -> None:
        """sums += Xᵀ·errors"""
        dense = self.numbers.shape[1]
        sums[:dense] += np.dot(self.numbers.T, errors)
        if self.token_columns:
            tokens.scatter(self.starts, self.tokens, errors, sums[dense:])

    def squared(self) -> Design:
        """Each entry squared. A token that a row repeats counts as two terms."""
        return self._replace(numbers=np.square(self.numbers))

    def leading(self, rows: Integers, width: int) -> Singles:
        """The first `width` columns of these rows, dense."""
        dense = min(self.numbers.shape[1], width)
        out = np.zeros((len(rows), width), np.float32)
        out[:, :dense] = self.numbers[rows, :dense]
        if width > dense:
            tokens.spread(self.starts, self.tokens, rows, dense, out)
        return out

    def take(self, rows: Integers, renamed: Indices | None = None) -> Design:
        """These rows. `renamed` gives each token a new column, or a negative one to drop it."""
        if renamed is None:
            renamed = np.arange(self.token_columns, dtype=np.int32)
        starts = np.zeros(len(rows) + 1, np.int64)
        kept = np.empty(int(np.sum(self.starts[rows + 1] - self.starts[rows])), np.int32)
        tokens.select(self.starts, self.tokens, rows, renamed, starts, kept)
        kept.resize(starts[-1], refcheck=False)
        return Design(self.numbers.take(rows, axis=0), starts, kept, self.token_columns)


def stacked(parts: Sequence[Design]) -> Design:
    """The rows of designs that have the same columns."""
    lengths = np.concatenate([[0], *(np.diff(part.starts) for part in parts)])
    return Design(
        np.concatenate([part.numbers for part in parts]),
        np.cumsum(lengths),
        np.concatenate([part.tokens[part.starts[0] : part.starts[-1]] for part in parts]),
        parts[0].token_columns,
    )


def transposed(by_category: Floats | Singles, width: int) -> Singles:
    """A column for each category, then zeros up to `width`: the layout that the products take."""
    out = np.zeros((by_category.shape[1], width), np.float32)
    for start in range(0, len(out), _BLOCK_ROWS):  # In blocks, to stay in the cache.
        rows = slice(start, start + _BLOCK_ROWS)
        out[rows, : len(by_category)] = by_category[:, rows].T
    return out


def untransposed(padded: Singles, categories: int) -> Singles:
    """Back to a row for each category."""
    out = np.empty((categories, len(padded)), np.float32)
    for start in range(0, len(padded), _BLOCK_ROWS):
        rows = slice(start, start + _BLOCK_ROWS)
        out[:, rows] = padded[rows, :categories].T
    return out
