import numpy as np
import pytest
from scipy.stats import binomtest

from penchant.model.quality import Quality
from penchant.online.preview import threshold_curve
from penchant.online.report import LineReport


def curve_of(probabilities, clicks, requests=None):
    """Of one category, with a label for each of `probabilities`."""
    requests = probabilities if requests is None else requests
    labelled, scored = Quality(1), Quality(1)
    labelled.add(np.c_[probabilities], np.c_[clicks])
    scored.add(np.c_[requests], np.zeros((len(requests), 1)))
    packed = [one.astype(np.float32).tobytes() for one in (labelled.histogram, scored.histogram)]
    report = LineReport(("food",), labelled.sums.tobytes(), packed[0], packed[1][: 4 * 512])
    return threshold_curve(report, "food")


def test_a_threshold_that_few_labels_reach_has_no_precision():
    curve = curve_of([0.1] * 1000 + [0.6] * 2, [1] * 100 + [0] * 900 + [1] * 2)
    at = np.searchsorted(curve.thresholds, 0.5)
    assert curve.selected[at] == pytest.approx(2 / 1002)
    assert curve.precision[at] is None
    assert curve.precision[0] == pytest.approx(102 / 1002)


def test_few_clicks_give_no_recall():
    curve = curve_of([0.01] * 300, [1] * 3 + [0] * 297)
    assert set(curve.recall) == {None}


def test_where_every_request_has_a_label_the_intervals_are_wilsons():
    curve = curve_of([0.1] * 400 + [0.3] * 50, [1] * 40 + [0] * 360 + [1] * 15 + [0] * 35)
    at = np.searchsorted(curve.thresholds, 0.2)
    precision, recall = (binomtest(15, of).proportion_ci(method="wilson") for of in (50, 55))
    assert (curve.precision_low[at], curve.precision_high[at]) == pytest.approx(precision, abs=1e-4)
    assert (curve.recall_low[at], curve.recall_high[at]) == pytest.approx(recall, abs=1e-4)


def test_the_interval_holds_the_truth_when_labels_are_scarcer_at_low_probabilities():
    random, held = np.random.default_rng(0), []
    for _ in range(200):
        requests = random.beta(2, 10, 2000)
        labelled = random.beta(2, 10, 3000)
        labelled = labelled[(labelled > 0.25) | (random.random(3000) < 0.2)]
        curve = curve_of(labelled, random.random(len(labelled)) < labelled, requests)
        at = np.searchsorted(curve.thresholds, 0.1)
        truth = requests[requests > curve.thresholds[at]].mean()
        held.append(curve.precision_low[at] <= truth <= curve.precision_high[at])
    assert 0.92 <= np.mean(held) < 1
