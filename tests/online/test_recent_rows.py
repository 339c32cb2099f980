import numpy as np
import pytest

from penchant.model.model import Model
from penchant.model.rows import Rows, pack
from penchant.model.spec import Feature, Spec
from penchant.online.examples import Batch, Example
from penchant.online.preview import threshold_curve
from penchant.online.recent_rows import RecentRows
from tests.watched_shop import Shoppers, WatchedShop


def counted(features, spec):
    recent = RecentRows(np.zeros((1, 512)))
    for row in features:
        recent.observe(Batch.of([Example(0, pack(row), b"\0")], spec.categories))
    return recent.histogram(Model(spec)).sum()


def test_soon_after_a_start_the_preview_is_of_the_model_as_it_is_now():
    shop, shoppers = WatchedShop(), Shoppers(rate=0.05)
    for _ in range(8):  # The first of these is served by a model that gives everything 0.5.
        shop.serve(*shoppers.visit(1000))
    shop.change_leader()
    report = shop.gauges.report(shop.fold, None)
    curve = threshold_curve(report.lines["released"], "food")
    served = shop.fold.lines[0].model.predict(Rows.of(shoppers.visit(20_000)[0]))[:, 0]
    for wanted, within in ((0.05, 0.04), (0.45, 0.005)):
        at = np.searchsorted(curve.thresholds, wanted)
        truth = (served > curve.thresholds[at]).mean()
        assert curve.selected[at] == pytest.approx(truth, abs=within)


def test_a_row_that_the_model_refuses_is_left_out():
    spec = Spec(("food",), features={"age": Feature("number")})
    assert counted([{"age": 30}, {"age": "old"}, {"age": 40}], spec) == 2


def test_fewer_rows_are_kept_when_they_are_large():
    row = {f"text{at}": "x" * 200 for at in range(50)}
    assert 50 < counted([row] * 300, Spec(("food",))) < 110
