"""What each threshold would select, judged on recent traffic."""

import math
from typing import Annotated

import numpy as np
from msgspec import Meta, Struct

from penchant.model.compiled import Floats
from penchant.model.quality import LOGIT_LIMIT
from penchant.online.report import LineReport

_FEWEST_LABELS = 20  # For a figure. With so many, its interval is up to 40 points wide.
_Z = 1.96

Shares = list[float | None]
_Estimates = Annotated[Shares, Meta(description="Null where too few labels support a figure.")]
_Bounds = Annotated[Shares, Meta(description="Of the 95% interval.")]


class ThresholdCurve(Struct):
    """Each list has a value for each threshold. They are empty until labels have come."""

    thresholds: list[float] = []
    selected: Annotated[list[float], Meta(description="The share of requests above it.")] = []
    precision: _Estimates = []
    precision_low: _Bounds = []
    precision_high: _Bounds = []
    recall: _Estimates = []
    recall_low: _Bounds = []
    recall_high: _Bounds = []
    unlabelled: Annotated[
        Shares,
        Meta(description="The share of the selected that rests on predictions, not on labels."),
    ] = []


def threshold_curve(report: LineReport | None, category: str) -> ThresholdCurve:
    """Only what was shown has labels, and the threshold in force decided what was.

    So the sample of all requests gives each bin's size, and the labels give only its click rate.
    Where there are none, the bin's own probability stands in.
    """
    if report is None or category not in report.categories:
        return ThresholdCurve()
    at = report.categories.index(category)
    (misses, clicks), sizes = report.quality().histogram[at], report.scored_counts()[at]
    labels = misses + clicks
    if not (labels.any() and sizes.any()):
        return ThresholdCurve()
    logits = np.linspace(-LOGIT_LIMIT, LOGIT_LIMIT, 2 * len(sizes) + 1)
    edges, centres = (1 / (1 + np.exp(-logits[first:-1:2])) for first in (0, 1))
    rates = np.divide(clicks, labels, out=centres, where=labels > 0)
    selected, caught = _from_each_bin_up(sizes), _from_each_bin_up(sizes * rates)
    with np.errstate(divide="ignore", invalid="ignore"):
        unlabelled = _from_each_bin_up(sizes * (labels == 0)) / selected
        evidence = _effective_labels(sizes, labels) * (1 - unlabelled)
        precision = caught / selected
        return ThresholdCurve(
            edges.tolist(),
            (selected / selected[0]).tolist(),
            *_with_interval(precision, evidence),
            *_with_interval(caught / caught[0], evidence[0] * precision[0]),
            _shares(unlabelled),
        )


def _from_each_bin_up(counts: Floats) -> Floats:
    return np.cumsum(counts[::-1])[::-1]


def _effective_labels(sizes: Floats, labels: Floats) -> Floats:
    """Kish's effective sample size, (Σw)² / Σw², where a label weighs its bin's size / labels."""
    sums = _from_each_bin_up(np.where(labels > 0, sizes, 0))
    return sums**2 / _from_each_bin_up(np.where(labels > 0, sizes**2 / labels, 0))


def _with_interval(share: Floats, count: Floats | float) -> tuple[Shares, Shares, Shares]:
    """A share of `count` trials, and the ends of Wilson's score interval for it."""
    share = np.where(count >= _FEWEST_LABELS, share.clip(0, 1), np.nan)
    pull = _Z**2 / count
    centre = (share + pull / 2) / (1 + pull)
    reach = np.sqrt(pull * share * (1 - share) + pull**2 / 4) / (1 + pull)
    return _shares(share), _shares(centre - reach), _shares(centre + reach)


def _shares(values: Floats) -> Shares:
    return [None if math.isnan(value) else value for value in values.clip(0, 1).tolist()]
