"""One run of `compare`."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from penchant.errors import Invalid
from penchant.model.compiled import Flags, Floats
from penchant.model.spec import Spec
from penchant.training.comparing.advice import Advice, advise
from penchant.training.comparing.decomposition import Diversity, Errors, Judge
from penchant.training.comparing.variants import VARIANTS, Contest
from penchant.training.dataset import Dataset
from penchant.training.evaluation.measures import Predictions, means
from penchant.training.fitting.recipe import Recipe
from penchant.training.streaming.pieces import OnePiece
from penchant.training.streaming.survey import Survey

_FEWEST_ROWS = 50
_USUAL_ROWS = (10_000, 100_000)
_USUAL_EFFORT = 20_000_000  # Rows × features × categories.


class Result(Struct, frozen=True, omit_defaults=True):
    normalised_entropy: float | None
    log_loss: float | None
    auc: float | None
    bytes: int
    microseconds_per_row: float
    errors: Errors | None = None
    diversity: Diversity | None = None


class Comparison(Struct, frozen=True):
    rows: int
    fitted_rows: int
    held_out_rows: int
    held_out_since: str | None
    refits: int
    variants: dict[str, Result]
    recommendation: Advice


class Sides(NamedTuple):
    """The rows to fit on, and those that no variant sees before it is measured."""

    known: Dataset
    test: Dataset
    since: str | None

    def contest(self, spec: Spec) -> Contest:
        judges, _ = _hold_out(spec, self.known, Recipe().holdout)
        return Contest(spec, self.known, judges, self.test.table)

    def measured(self, spec: Spec, probabilities: Floats) -> Predictions:
        return Predictions(
            spec.categories, probabilities, self.test.table.labels, self.test.weights
        )


def split(spec: Spec, data: Dataset, holdout: float, most_rows: int) -> Sides:
    used = np.random.default_rng(5).permutation(data.table.size).argsort() < most_rows
    if used.sum() < _FEWEST_ROWS:
        raise Invalid(f"a comparison needs {_FEWEST_ROWS} labelled rows or more, not {used.sum()}")
    data = data.only(used)
    later, since = _hold_out(spec, data, holdout)
    return Sides(data.only(~later), data.only(later), since)


def compare(
    spec: Spec,
    data: Dataset,
    holdout: float,
    refits: int,
    most_rows: int | None,
    show: Callable[[float], None],
) -> Comparison:
    affordable = _USUAL_EFFORT // max(data.table.features.width * len(spec.categories), 1)
    known, test, since = parts = split(
        spec, data, holdout, most_rows or int(np.clip(affordable, *_USUAL_ROWS))
    )
    labels = test.table.labels
    if not ((labels == 0).any(axis=0) & (labels == 1).any(axis=0)).any():
        raise Invalid("no category has both positives and negatives among the held-out rows")
    contest, judge = parts.contest(spec), Judge(labels, test.weights)
    # As weights, so that the copies of a row stay on one side of every inner split.
    draws = np.random.default_rng(6).standard_exponential((refits, known.table.size))
    results, tested = {}, {}
    for done, variant in enumerate(VARIANTS):
        outcomes = []
        for seed, weights in enumerate([known.weights, *(known.weights * draws)]):
            show((done + seed / (refits + 1)) / len(VARIANTS))
            outcomes.append(contest.run(variant, weights, seed))
        outcome, *others = outcomes
        tested[variant] = parts.measured(spec, outcome.probabilities)
        quality, bags = means(tested[variant].figures({})), [o.members for o in others if o.members]
        results[variant] = Result(
            quality["normalised_entropy"],
            quality["log_loss"],
            quality["auc"],
            outcome.size,
            1e6 * min(one.seconds for one in outcomes) / test.table.size,
            judge.errors([one.probabilities for one in others]) if others else None,
            judge.diversity(outcome.members, bags) if outcome.members and bags else None,
        )
    sizes = data.table.size + data.skipped, known.table.size, test.table.size
    return Comparison(*sizes, since, refits, results, advise(tested))


def _hold_out(spec: Spec, data: Dataset, share: float) -> tuple[Flags, str | None]:
    """The rows that `train` would hold out, and their first time."""
    survey = Survey(data.table.places.file, OnePiece(data), spec.categories)
    _, chosen = survey.settle(spec, Recipe(holdout=share))
    return chosen.held_out(data), survey.since(chosen)
