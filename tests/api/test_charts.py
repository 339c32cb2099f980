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


def test_an_example_has_no_token_that_the_model_lacks(known):
    weights = {"device=phone": 2, "city=Lyon": 1, "paid=true": 1}
    release(
        known.env["PENCHANT_REGISTRY"], "a-shop", {"categories": {"food": {"weights": weights}}}
    )
    url = "/v1/models/a-shop/welcome"
    features = wait_for(lambda: known.http.get(url).json().get("features"))
    assert features == {"device": "phone", "city": None, "paid": True}
    infer = known.http.get("/openapi.json").json()["paths"]["/v2/models/{name}/infer"]["post"]
    body = infer["requestBody"]["content"]["application/json"]["examples"]["one row"]["value"]
    [output] = known.http.post("/v2/models/a-shop/infer", json=body).json()["outputs"]
    assert output["data"] == pytest.approx([1 / (1 + np.exp(-3))])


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
