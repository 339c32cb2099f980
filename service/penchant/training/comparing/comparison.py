"""One run of `compare`."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import polars as pl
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
from penchant.training.fitting.splitting import hold_out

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


class Split(NamedTuple):
    """The rows to fit on, and those that no variant sees before it is measured."""

    known: Dataset
    test: Dataset
    since: str | None

    def contest(self, spec: Spec) -> Contest:
        judges = hold_out(self.known.weights, Recipe().holdout, self.known.times).rows
        return Contest(spec, self.known.table, judges, self.test.table)

    def measured(self, spec: Spec, probabilities: Floats) -> Predictions:
        return Predictions(
            spec.categories, probabilities, self.test.table.labels, self.test.weights
        )


def split(data: Dataset, holdout: float, most_rows: int) -> Split:
    used = np.zeros(data.table.size, np.bool_)
    used[np.random.default_rng(5).permutation(np.flatnonzero(data.weights))[:most_rows]] = True
    if used.sum() < _FEWEST_ROWS:
        raise Invalid(f"a comparison needs {_FEWEST_ROWS} labelled rows or more, not {used.sum()}")
    data = _only(data, used)
    later, since = hold_out(data.weights, holdout, data.times)
    return Split(_only(data, ~later), _only(data, later), since)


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
        data, holdout, most_rows or int(np.clip(affordable, *_USUAL_ROWS))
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
    sizes = data.table.size, known.table.size, test.table.size
    return Comparison(*sizes, since, refits, results, advise(tested))


def _only(data: Dataset, rows: Flags) -> Dataset:
    times = None if data.times is None else data.times.filter(pl.Series(rows))
    return Dataset(data.table.only(rows), data.weights[rows], times)
