"""One category's trees, grown by LightGBM."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, logit

from penchant.model.compiled import Bytes, Flags, Floats
from penchant.model.forest import Input
from penchant.model.learning import UNLABELLED
from penchant.training.ensembles.ensemble import lightgbm

_COMMON = {
    "verbosity": -1,
    "seed": 0,
    "num_threads": 1,  # Categories and halves are grown side by side instead.
    "force_col_wise": True,
    "bin_construct_sample_cnt": 50_000,
    "feature_pre_filter": False,
    "lambda_l2": 5.0,
}
_LEAST = {"min_data_in_leaf": 20, "min_data_per_group": 100, "cat_smooth": 10, "min_data_in_bin": 3}
_BOOSTED = {"objective": "binary", "boost_from_average": False}
_RANDOM = {
    "objective": "regression",  # Of 0 and 1, so that each leaf holds a probability.
    "boosting": "rf",
    "bagging_fraction": 0.632,  # The share of distinct rows in a bootstrap sample.
    "bagging_freq": 1,
    "feature_fraction_bynode": 0.5,
    "num_leaves": 128,
}
_SHAPES: tuple[dict[str, float], ...] = (  # For noisy labels, and for sharp ones.
    {"num_leaves": 16, "feature_fraction_bynode": 0.4, "learning_rate": 0.1},
    {"num_leaves": 128, "feature_fraction_bynode": 0.7, "learning_rate": 0.25},
)
_USUAL_ROUNDS = 50  # What those rates suit.
_PATIENCE = 15
_SUREST = 1e-6


class Sample(NamedTuple):
    """Rows for one category. A weight of 2 counts as two rows."""

    inputs: Sequence[Input]
    matrix: Floats
    labels: Bytes
    weights: Floats

    def only(self, rows: Flags) -> Sample:
        rows = rows & (self.labels != UNLABELLED) & (self.weights > 0)
        return Sample(self.inputs, self.matrix[rows], self.labels[rows], self.weights[rows])

    @property
    def has_both_labels(self) -> bool:
        return bool(self.labels.any() and not self.labels.all())

    @property
    def base_logit(self) -> float:
        return float(_logit(np.average(self.labels, weights=self.weights)))

    @property
    def settings(self) -> dict[str, Any]:
        """LightGBM counts rows, whatever they weigh, so its least counts are scaled down."""
        least = {name: math.ceil(rows / self.weights.mean()) for name, rows in _LEAST.items()}
        return _COMMON | least

    def dataset(self, start: float | None = None, reference: Any = None) -> Any:
        return lightgbm().Dataset(
            self.matrix,
            self.labels,
            reference=reference,
            weight=self.weights,
            init_score=None if start is None else np.full(len(self.labels), start),
            categorical_feature=[at for at, one in enumerate(self.inputs) if one.tokens],
            params=self.settings if reference is None else reference.params,
            free_raw_data=False,
        )


class Grown(NamedTuple):
    booster: Any
    base_logit: float
    is_boosted: bool

    def trees(self) -> list[dict[str, Any]]:
        return [tree["tree_structure"] for tree in self.booster.dump_model()["tree_info"]]

    def predict(self, matrix: Floats, tree: int | None = None) -> Floats:
        """What the trees alone say, or one tree of a random forest."""
        first, count = (0, None) if tree is None else (tree % self.booster.num_trees(), 1)
        scores = self.booster.predict(matrix, first, count, self.is_boosted, num_threads=1)
        return np.asarray(expit(scores + self.base_logit) if self.is_boosted else scores.clip(0, 1))

    def shares_of_logit(self, leaf_values: Floats) -> Floats:
        """What each leaf would add to the base logit, if the trees alone were to speak."""
        if self.is_boosted:
            return leaf_values
        return np.asarray((_logit(leaf_values) - self.base_logit) / self.booster.num_trees())


def boost(sample: Sample, judges: Sample, most: int) -> Grown:
    """Up to `most` trees, of the shape and number that suit the judges. Fewer take longer steps."""
    library, start = lightgbm(), sample.base_logit
    rows, haste = sample.dataset(start), max(_USUAL_ROUNDS / most, 0.5)
    choices = [
        sample.settings
        | _BOOSTED
        | shape
        | {"learning_rate": min(haste * shape["learning_rate"], 0.5)}
        for shape in _SHAPES
    ]
    if not len(judges.labels):
        return Grown(library.train(choices[0], rows, most), start, True)
    boosters = [
        library.train(
            settings,
            rows,
            most,
            valid_sets=[judges.dataset(start, rows)],
            callbacks=[library.early_stopping(_PATIENCE, verbose=False)],
        )
        for settings in choices
    ]
    best = min(boosters, key=lambda booster: booster.best_score["valid_0"]["binary_logloss"])
    return Grown(best, start, True)


def boost_again(grown: Grown, sample: Sample) -> Grown:
    """As many trees of the same shape, on other rows."""
    settings = (
        sample.settings | _BOOSTED | {name: grown.booster.params[name] for name in _SHAPES[0]}
    )
    rows, count = sample.dataset(sample.base_logit), grown.booster.num_trees()
    return Grown(lightgbm().train(settings, rows, count), sample.base_logit, True)


def random_forest(sample: Sample, count: int, seed: int = 0) -> Grown:
    booster = lightgbm().train(sample.settings | _RANDOM | {"seed": seed}, sample.dataset(), count)
    return Grown(booster, sample.base_logit, False)


def _logit(probabilities: Any) -> Any:
    return logit(np.clip(probabilities, _SUREST, 1 - _SUREST))
