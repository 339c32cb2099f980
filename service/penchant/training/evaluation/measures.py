"""Exact figures for each category, from its probabilities and labels."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import msgspec
import numpy as np
import xxhash
from msgspec import Struct

from penchant.model.compiled import Bytes, Flags, Floats, Integers
from penchant.model.learning import UNLABELLED
from penchant.model.policy import DEFAULT_THRESHOLD
from penchant.training.evaluation.ranking import Ranking
from penchant.training.parallel import in_parallel

_SUREST = 1e-15
_AVERAGED = (
    "log_loss",
    "auc",
    "pr_auc",
    "normalised_entropy",
    "calibration",
    "precision",
    "recall",
)


class Figures(Struct, frozen=True):
    """None where the labels are too few to say."""

    rows: int
    positives: int
    log_loss: float | None
    auc: float | None
    pr_auc: float | None
    normalised_entropy: float | None  # The log loss over that of always giving the base rate.
    calibration: float | None  # Positives expected over positives seen.
    threshold: float
    precision: float | None
    recall: float | None
    f1: float | None


class Predictions:
    """A probability and a label for each row and category, and a weight above zero for each row."""

    def __init__(
        self, categories: Sequence[str], probabilities: Floats, labels: Bytes, weights: Floats
    ) -> None:
        self.categories, self.rows = categories, len(labels)
        self.probabilities, self.labels, self.weights = probabilities, labels, weights

    def only(self, rows: Flags | Integers) -> Predictions:
        kept = self.probabilities[rows], self.labels[rows], self.weights[rows]
        return Predictions(self.categories, *kept)

    def of(self, categories: Sequence[str]) -> Predictions:
        own = list(map(self.categories.index, categories))
        return Predictions(
            categories, self.probabilities[:, own], self.labels[:, own], self.weights
        )

    def checksum(self) -> str:
        """Of the labels and weights, which is enough to know the same held-out rows again."""
        labels = self.labels[:, np.argsort(self.categories)].tobytes()
        return xxhash.xxh3_64_hexdigest(labels + self.weights.astype(np.float32).tobytes())

    @cached_property
    def rankings(self) -> dict[str, Ranking]:
        found = in_parallel(lambda at: Ranking(*self._labelled(at)), range(len(self.categories)))
        return dict(zip(self.categories, found, strict=True))

    def log_losses(self) -> dict[str, float]:
        """Of each category that has labels."""
        found = in_parallel(self._log_loss, range(len(self.categories)))
        losses = zip(self.categories, found, strict=True)
        return {name: loss for name, loss in losses if loss is not None}

    def shares_of_entropy(self) -> Floats:
        """Each row's part of the mean normalised entropy."""
        positive, p = self.labels == 1, self.probabilities
        weights = self.weights[:, None] * (self.labels != UNLABELLED)
        losses = -np.log(np.maximum(np.where(positive, p, 1 - p), _SUREST)) * weights
        sides = zip(
            (weights * positive).sum(axis=0), (weights * ~positive).sum(axis=0), strict=True
        )
        totals = np.array([_entropy(*side) * sum(side) for side in sides])
        shares: Floats = (losses[:, totals > 0] / totals[totals > 0]).mean(axis=1)
        return shares

    def figures(self, thresholds: Mapping[str, float]) -> dict[str, Figures]:
        losses, figures = self.log_losses(), {}
        for (name, ranking), labels in zip(self.rankings.items(), self.labels.T, strict=True):
            threshold = thresholds.get(name, DEFAULT_THRESHOLD)
            hits, misses = ranking.above(threshold)
            positives, loss = ranking.positives, losses.get(name)
            entropy = _entropy(positives, ranking.negatives)
            figures[name] = Figures(
                rows=int(np.count_nonzero(labels != UNLABELLED)),
                positives=int(np.count_nonzero(labels == 1)),
                log_loss=loss,
                auc=ranking.auc(),
                pr_auc=ranking.average_precision(),
                normalised_entropy=loss / entropy if loss is not None and entropy else None,
                calibration=float(ranking.expected[-1]) / positives if positives else None,
                threshold=threshold,
                precision=hits / (hits + misses) if hits + misses else None,
                recall=hits / positives if positives else None,
                f1=2 * hits / (hits + misses + positives) if positives else None,
            )
        return figures

    def _log_loss(self, category: int) -> float | None:
        p, positive, weights = self._labelled(category)
        likelihoods = np.maximum(np.where(positive, p, 1 - p), _SUREST)
        return float(np.average(-np.log(likelihoods), weights=weights)) if len(p) else None

    def _labelled(self, category: int) -> tuple[Floats, Flags, Floats]:
        labels = self.labels[:, category]
        known = labels != UNLABELLED
        return self.probabilities[:, category][known], labels[known] == 1, self.weights[known]


def means(figures: Mapping[str, Figures]) -> dict[str, float | None]:
    """Each measure's mean over the categories that have it."""
    known = {
        measure: [value for one in figures.values() if (value := getattr(one, measure)) is not None]
        for measure in _AVERAGED
    }
    return {
        measure: float(np.mean(values)) if values else None for measure, values in known.items()
    }


def as_facts(figures: Mapping[str, Figures]) -> dict[str, Any]:
    return {**means(figures), "categories": msgspec.to_builtins(figures)}


def _entropy(positives: float, negatives: float) -> float:
    shares = [part / (positives + negatives) for part in (positives, negatives) if part]
    return -sum(share * math.log(share) for share in shares)
