"""A whole fit in few passes: a sample finds the strengths and a start, and all the rows finish."""

from collections.abc import Callable
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from penchant.model.compiled import Bytes, Floats
from penchant.model.spec import Spec
from penchant.training.evaluation.measures import Predictions
from penchant.training.fitting.design import stacked
from penchant.training.fitting.fit import (
    Fit,
    Passes,
    as_fit,
    check_rows,
    plain_fit,
    probabilities_of,
    refit,
)
from penchant.training.fitting.objective import Objective, Problem
from penchant.training.fitting.recipe import Recipe
from penchant.training.fitting.shards import InMemory, Shard
from penchant.training.parallel import THREADS
from penchant.training.solvers import TOLERANCE
from penchant.training.streaming.encoded import Divided, Encoded, PieceShards, Stored

SAMPLED_TERMS = 50_000_000  # Of four bytes each.
MEASURED_CELLS = 18_000_000  # Held-out rows times categories; ranking takes 50 bytes for each.
_FOR_MEASURING = 30 * TOLERANCE  # As the fit that is measured in memory.
_USUAL_PASSES = 8


def measured_share(encoded: Encoded, categories: int) -> float:
    return MEASURED_CELLS / max(encoded.later_rows * categories, MEASURED_CELLS)


def fit_encoded(
    spec: Spec, encoded: Encoded, recipe: Recipe, show: Callable[[float], None]
) -> tuple[Fit, Predictions]:
    """The fit, whose `passes` are those over more than the sample, and its held-out rows."""
    check_rows(encoded.earlier_rows)
    passes, pieces = Passes(show, _USUAL_PASSES), encoded.pieces
    with threadpool_limits(1, "blas"):
        problems, weights = _rehearse(spec, encoded, recipe)
        k = len(spec.categories)
        found = [(np.empty((0, k)), np.empty((0, k), np.uint8), np.empty(0))]
        if encoded.later_rows:
            objective = Objective(PieceShards(pieces.map(Divided.first)), spec.softmax, passes.add)
            tolerance = _FOR_MEASURING if recipe.given_penalty is None else TOLERANCE
            _, problems, weights, _ = refit(objective, problems, weights, recipe, tolerance)
            found += pieces.map(partial(_predict, weights, measured_share(encoded, k)))
        objective = Objective(PieceShards(pieces.map(Divided.whole)), spec.softmax, passes.add)
        solved = refit(objective, problems, weights, recipe)
        probabilities, labels, importance = map(np.concatenate, zip(*found, strict=True))
        fit = as_fit(spec, encoded.vocabulary, solved, encoded.counted_rows, probabilities, passes)
    if len(labels) < encoded.later_rows:
        fit.notes.append(
            f"Of the {encoded.later_rows:,} held-out rows, an even sample of {len(labels):,} "
            "gave the figures and thresholds."
        )
    return fit, Predictions(spec.categories, probabilities, labels, importance)


def _rehearse(spec: Spec, encoded: Encoded, recipe: Recipe) -> tuple[list[Problem], Floats]:
    """The problems and their weights on a sample that fits in memory.

    A penalty is a prior on the weights, so what suits the sample suits all the rows.
    """
    rows = encoded.earlier_rows + encoded.later_rows
    row_size = encoded.terms / encoded.earlier_rows + len(spec.categories) / 4
    share = SAMPLED_TERMS / (rows * row_size)
    samples = encoded.pieces.map(lambda one: (one.earlier.sample(share), one.later.sample(share)))
    earlier, later = (_in_memory(list(side)) for side in zip(*samples, strict=True))
    if earlier is None:
        return [], np.empty(0)
    solved = plain_fit(spec, encoded.vocabulary, recipe)(Objective(earlier, spec.softmax), later)
    return solved.problems, solved.weights


def _in_memory(samples: list[Stored]) -> InMemory | None:
    """A shard for each core."""
    samples = [one for one in samples if len(one.labels)]
    groups = [samples[first::THREADS] for first in range(min(THREADS, len(samples)))]
    shards = [
        Shard(
            stacked([one.design.design() for one in group]),
            np.concatenate([one.labels for one in group]),
            np.concatenate([one.weights for one in group]),
            group[0].softmax,
        )
        for group in groups
    ]
    return InMemory(shards) if shards else None


def _predict(weights: Floats, share: float, piece: Divided) -> tuple[Floats, Bytes, Floats]:
    rows = piece.later.sample(share).shard()
    probabilities = probabilities_of(rows.logits(weights).astype(np.float64), rows.softmax)
    return probabilities, rows.labels, rows.weights.astype(np.float64)
