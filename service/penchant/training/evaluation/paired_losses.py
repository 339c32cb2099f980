"""Two models' log losses on the same rows, and what their difference proves."""

from typing import NamedTuple

import numpy as np
import scipy  # It loads `special` only when that is used.

from penchant.model.compiled import Bytes, Floats, Integers
from penchant.model.learning import UNLABELLED

_CONFIDENCE = 0.95
_UNSHOWN_SHARE = 0.25  # What categories without a label count for, beside those with one.
_SUREST = 1e-15


class PairedLosses(NamedTuple):
    """For each row. A weighted mean of either model's is its loss for one label."""

    new: Floats
    live: Floats
    weights: Floats

    @classmethod
    def of(
        cls, new: Floats, live: Floats, labels: Bytes, weights: Floats, doubt: float
    ) -> PairedLosses:
        """From probabilities. Where a category has no label, the live model's stands for one.

        An archive labels only what was shown, so it cannot otherwise tell of harm done elsewhere.
        `doubt` is the share of such rows among those that the new model learned from.
        """
        known = labels != UNLABELLED
        labelled = np.average(known.sum(axis=1), weights=weights)
        unlabelled = np.average((~known).sum(axis=1), weights=weights)
        p, q = (one.clip(_SUREST, 1 - _SUREST) for one in (new, live))
        truth = np.where(known, labels, q)
        counts = np.where(known, 1, doubt * min(1, _UNSHOWN_SHARE * labelled / (unlabelled or 1)))
        rel_entr = scipy.special.rel_entr
        ours, theirs = (
            ((rel_entr(truth, one) + rel_entr(1 - truth, 1 - one)) * counts).sum(axis=1) / labelled
            for one in (p, q)
        )
        return cls(ours, theirs, weights)

    def take(self, rows: Integers) -> PairedLosses:
        return PairedLosses(self.new[rows], self.live[rows], self.weights[rows])

    def means(self) -> tuple[float, float]:
        shares = self.weights / self.weights.sum()
        return float(shares @ self.new), float(shares @ self.live)

    def excess(self) -> tuple[float, float]:
        """One-sided bounds, by Student's t, on the new model's extra loss over the live one's."""
        shares, gaps = self.weights / self.weights.sum(), self.new - self.live
        mean, freedom = shares @ gaps, 1 / (shares @ shares) - 1
        if freedom < 1:
            return -np.inf, np.inf
        variance = shares**2 @ (gaps - mean) ** 2 * (1 + 1 / freedom)
        margin, unit = (
            scipy.special.stdtrit(freedom, _CONFIDENCE) * np.sqrt(variance),
            shares @ self.live,
        )
        return float((mean - margin) / unit), float((mean + margin) / unit)
