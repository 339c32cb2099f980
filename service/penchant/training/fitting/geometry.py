"""The shape of the data, measured once: what makes a few passes over it enough.

The Hessian of a category's loss is XᵀHX, with H = p(1 − p) on its diagonal. Taking H as a
constant h leaves h·XᵀX, which all categories share. It is kept whole for the leading columns,
which are the numbers and the commonest tokens, and as a diagonal for the rest.
"""

from functools import cached_property, partial

import numpy as np

from penchant.model.compiled import Floats, Integers
from penchant.training.fitting.shards import Shard, Shards, Sums
from penchant.training.fitting.tokens import Singles

_MOST_LEADING = 1536
_SAMPLED_ROWS_PER_COLUMN = 40
_FLATTEST = 1e-5  # Relative to a column's own curvature. It keeps duplicate columns solvable.


def unit_of(weight: float, rows: float) -> float:
    """The weight that counts as one row: 1, so that a weight of 2 is the row twice.

    Weights that average less, as shares of a total do, are counted by their mean.
    """
    return min(weight / rows, 1.0)


def _measures(shard: Shard) -> Sums:
    design = shard.design
    extent = np.array([design.size, design.numbers.size, len(design.tokens)])
    return *shard.label_totals(), *shard.moments(), extent


class Geometry:
    def __init__(self, shards: Shards) -> None:
        self._shards = shards
        self.labelled, self.positives, (sums,), (squares,), extent = shards.sum(_measures)
        self.rows, self._numbers, self._tokens = extent
        self.weight = float(sums[0])
        self.unit = unit_of(self.weight, self.rows)
        self._mean_weight = self.weight / self.rows
        self.means = sums / self.weight
        self.spreads = np.maximum(squares - sums * self.means, 0)  # Σ(x − mean)²
        self.spreads += _FLATTEST * np.maximum(squares, self._mean_weight)

    def __getstate__(self) -> dict[str, object]:
        """It travels to other processes with all that was measured, and without the rows."""
        return {**vars(self), "_shards": None}

    @property
    def terms_per_row(self) -> float:
        dense = round(self._numbers / self.rows)
        return float(dense - 1 + self.means[dense:].sum())

    @property
    def base_rates(self) -> Floats:
        """Each category's share of positives, kept off 0 and 1 by half a row of each."""
        half = 0.5 * self.unit
        rates: Floats = (self.positives + half) / (self.labelled + 2 * half)
        return rates

    @property
    def curvatures(self) -> Floats:
        """Each category's h, allowing for the rows that it has no label in."""
        return self.base_rates * (1 - self.base_rates) * self.labelled / self.weight

    def solve(self, gradient: Floats, h: Floats, l2: float, whole: bool) -> Floats:
        """(h·XᵀX + l2)⁻¹·gradient, with X centred and no l2 on the intercept.

        `gradient` has a row for each `h`. Unless `whole`, only the diagonal of XᵀX counts.
        """
        out: Floats = gradient / (h[:, None] * self.spreads + l2)
        out[:, 0] = gradient[:, 0] / (h * self.weight)
        if whole:
            values, vectors = self._spectrum
            leading = slice(1, 1 + len(values))
            rotated = gradient[:, leading].astype(np.float32) @ vectors
            rotated /= h[:, None] * values + l2
            out[:, leading] = rotated @ vectors.T
        return out

    def times(self, step: Floats, h: Floats, l2: float, whole: bool) -> Floats:
        """The inverse of `solve`."""
        out: Floats = step * (h[:, None] * self.spreads + l2)
        out[:, 0] = step[:, 0] * h * self.weight
        if whole:
            values, vectors = self._spectrum
            leading = slice(1, 1 + len(values))
            rotated = step[:, leading].astype(np.float32) @ vectors
            rotated *= h[:, None] * values + l2
            out[:, leading] = rotated @ vectors.T
        return out

    def covariance(self, columns: Integers) -> Floats:
        """Centred XᵀX for these columns, as far as it is kept."""
        values, vectors = self._spectrum
        kept = np.flatnonzero(columns <= len(values))
        rows, out = vectors[columns[kept] - 1], np.diag(self.spreads[columns])
        out[np.ix_(kept, kept)] = (rows * values) @ rows.T
        return out

    @cached_property
    def _spectrum(self) -> tuple[Floats, Singles]:
        """The eigenvalues and vectors of the leading block, which serve every h and l2."""
        # As many columns as can be decomposed in the time of a few passes.
        effort = len(self.labelled) * (self._numbers / 4 + self._tokens + 8 * self.rows)
        affordable = max(int(2 * effort ** (1 / 3)), int(self._numbers / self.rows), 128)
        width = min(len(self.means), affordable, _MOST_LEADING)
        share = min(max(_SAMPLED_ROWS_PER_COLUMN * width, 20_000) / self.rows, 1.0)
        (gram,) = self._shards.sum(partial(Shard.gram, width=width, share=share))
        sampled = max(gram[0, 0], 1e-300)
        centred = (gram[1:, 1:] - np.outer(gram[0, 1:], gram[0, 1:] / sampled)) / share
        # Where the sample missed a column's rare or large values, its diagonal still has them.
        spreads = self.spreads[1:width]
        missed = np.maximum(spreads / 2 - centred.diagonal(), 0)
        unseen = (1 / share - 1) * self._mean_weight
        centred[np.diag_indices(width - 1)] += missed + unseen + _FLATTEST * spreads
        values, vectors = np.linalg.eigh(centred)
        return np.maximum(values, _FLATTEST * self._mean_weight), vectors.astype(np.float32)
