from tests.known_models import release
from tests.servers import wait_for

pytest_plugins = ["tests.known_service"]


def test_the_example_features_are_those_that_the_model_uses(known):
    dropped = {f"dropped{at}": {"kind": "ignored"} for at in range(10)}
    weights = {"categories": {"food": {"weights": {"age": 1}}}, "encoder": {"features": dropped}}
    release(known.env["PENCHANT_REGISTRY"], "narrow", weights)
    features = wait_for(lambda: known.http.get("/v1/models/narrow/welcome").json().get("features"))
    assert features == {"age": 0}
