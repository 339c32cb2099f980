import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import log_loss, precision_score, recall_score, roc_auc_score

from penchant.model.policy import Policy
from penchant.model.rows import Rows
from penchant.online.history import SPAN_SECONDS, History
from penchant.online.preview import threshold_curve
from penchant.online.wire import seal
from tests.watched_shop import CATEGORIES, Shoppers, WatchedShop, line


def taught(policy=None):
    """A shop whose figures begin after its model has learned."""
    school = WatchedShop()
    school.teach(*Shoppers().visit(10_000))
    return WatchedShop(model=school.fold.lines[0].model, policy=policy)


def test_a_point_of_the_history_measures_what_was_served():
    shop, (features, clicks) = taught(), Shoppers(1).visit(2000)
    served = shop.fold.lines[0].model.predict(Rows.of(features))[:, 1]
    shop.serve(features, clicks)
    times, rows = shop.report.history.read("5m", 12)
    film = clicks[:, 1]
    expected = [log_loss(film, served), roc_auc_score(film, served), served.mean(), film.mean()]
    assert times == [pytest.approx(shop.now / 1000, abs=1)]
    assert rows[0].reshape(4, 3)[:, 1] == pytest.approx(expected, rel=0.005)


def test_history_outlasts_a_leader_and_follows_categories_through_a_release():
    shop, shoppers = taught(), Shoppers(1)
    shop.teach(*shoppers.visit(500))
    before = shop.report.history.read("5m", 12)[1][0].reshape(4, 3)
    shop.change_leader()
    shop.release([line("next", categories=("toys", "books"))])
    shop.now += 5000
    features, clicks = shoppers.visit(500)
    shop.teach(features, clicks[:, :2])
    first, second = shop.report.history.read("5m", 8)[1].reshape(2, 4, 2)
    assert first[:, 0].tolist() == before[:, 2].tolist()
    assert np.isnan(first[:, 1]).all()
    assert np.isfinite(second).all()


def test_an_idle_report_stays_the_same_so_it_is_not_posted_again():
    shop = taught()
    shop.teach(*Shoppers(1).visit(4000))
    first = seal(shop.gauges.report(shop.fold, None))
    assert seal(shop.gauges.report(shop.fold, None)) == first


@given(st.lists(st.floats(-100, 3000), min_size=1, max_size=60))
def test_history_stays_in_order_and_within_its_span_whatever_the_clock_does(steps):
    history = History()
    for time in (1e9 + np.cumsum(steps)).tolist():
        history.add(time, np.ones(1))
    for span, seconds in SPAN_SECONDS.items():
        times, rows = history.read(span, 1)
        assert times == sorted(set(times))
        assert time - seconds < times[0] <= times[-1] == time
        assert (rows == 1).all()


def test_readings_in_one_slot_are_averaged_by_weight_without_the_unknown():
    history = History()
    history.add(0.0, np.array([1, np.nan, 2, np.nan]), weight=3)
    history.add(1.0, np.array([5, 7, np.nan, np.nan]), weight=1)
    np.testing.assert_array_equal(history.read("5m", 4)[1], [[2, 7, 2, np.nan]])


@pytest.mark.parametrize("width", [4, 4000])
def test_history_is_bounded(width):
    history = History()
    for time in range(0, 200_000, 100):
        history.add(time, np.zeros(width))
    assert len(seal(history)) < 600_000
    assert 15 <= len(history.read("1d", width)[0]) <= 151


@pytest.mark.parametrize("explore", [0.0, 0.3])
def test_the_preview_is_right_on_both_sides_of_the_threshold_in_force(explore):
    shop = taught(Policy(dict.fromkeys(CATEGORIES, 0.15), explore=explore))
    shoppers = Shoppers(1)
    for _ in range(100):
        shop.serve(*shoppers.visit(200), decide=True)
    curve = threshold_curve(shop.report.lines["released"], "food")
    features, clicks = shoppers.visit(150_000)
    served = shop.fold.lines[0].model.predict(Rows.of(features))[:, 0]
    for wanted in (0.05, 0.1, 0.2):
        at = np.searchsorted(curve.thresholds, wanted)
        chosen = served > curve.thresholds[at]
        assert curve.selected[at] == pytest.approx(chosen.mean(), abs=0.03)
        precision = precision_score(clicks[:, 0], chosen)
        assert curve.precision[at] == pytest.approx(precision, abs=0.025)
        assert curve.recall[at] == pytest.approx(recall_score(clicks[:, 0], chosen), abs=0.05)
        assert (curve.unlabelled[at] > 0.1) == (wanted < 0.15 and not explore)
