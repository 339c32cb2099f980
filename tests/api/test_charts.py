import numpy as np
import pytest

from penchant.api.charts import quality_series
from penchant.online.report import Report
from tests.known_models import release
from tests.servers import wait_for

pytest_plugins = ["tests.known_service"]


def test_the_example_features_are_those_that_the_model_uses(known):
    dropped = {f"dropped{at}": {"kind": "ignored"} for at in range(10)}
    weights = {"categories": {"food": {"weights": {"age": 1}}}, "encoder": {"features": dropped}}
    release(known.env["PENCHANT_REGISTRY"], "narrow", weights)
    features = wait_for(lambda: known.http.get("/v1/models/narrow/welcome").json().get("features"))
    assert features == {"age": 0}


@pytest.mark.parametrize(
    ("now", "times", "losses"),
    [
        (1105, [1000, 1010, 1099, 1100], [1, 2, np.nan, 3]),
        (1305, [1010, 1099, 1100, 1304], [2, np.nan, 3, np.nan]),
        (1500, [], []),
    ],
)
def test_quality_is_charted_up_to_now_with_its_pauses(now, times, losses):
    report = Report(charted=("food",))
    for time, figure in ((1000, 1), (1010, 2), (1100, 3)):
        report.history.add(time, np.full(4, float(figure)))
    series = quality_series(report, "5m", None, now)
    np.testing.assert_equal((series["times"], series["log_loss"]), (times, losses))
