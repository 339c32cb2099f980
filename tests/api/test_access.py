"""Keys and roles, on two workers, so that their metrics are added up too."""

import json
import re

import httpx
import pytest

from penchant.model.model import Model
from penchant.model.spec import Spec
from penchant.registry.registry import Registry
from penchant.registry.releasing import publish
from tests.servers import Service, wait_for

CALLER, ADMIN = "caller-secret", "admin-secret"
OPEN = {"/healthz", "/readyz", "/metrics", "/v2/health/live", "/v2/health/ready"}
PREDICT = "/v1/models/shop/predict"


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    folder = tmp_path_factory.mktemp("access") / "registry"
    for name in ("shop", "feed"):
        publish(Registry(folder), name, Model(Spec(("food",))), "test")
    env = {"PENCHANT_API_KEYS": f"other, {CALLER}", "PENCHANT_ADMIN_KEYS": ADMIN}
    running = Service(
        folder, "serve", "--no-learner", "--workers", 2, "--log-format", "json", env=env
    )
    try:
        wait_for(lambda: running.said().count("serving version") == 4, 180)
        yield running.wait_until()
    finally:
        running.kill()


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


def operations(service):
    paths = service.http.get("/openapi.json", headers=bearer(CALLER)).json()["paths"]
    return [
        (method, path.format(name="shop", version=1)) for path in paths for method in paths[path]
    ]


def test_every_route_but_the_probes_needs_a_key(service):
    for method, path in [*operations(service), ("get", "/docs"), ("get", "/"), ("get", "/nothing")]:
        for headers in ({}, bearer("wrong"), bearer(CALLER[:-1]), {"Authorization": CALLER}):
            reply = service.http.request(method, path, headers=headers, json={"features": {}})
            assert reply.status_code == (200 if path in OPEN else 401), path


def test_only_an_admin_changes_anything(service):
    callers = ("predict", "decide", "feedback", "explain", "rank", "infer")
    for method, path in operations(service):
        if method != "get":
            statuses = [
                service.http.request(method, path, headers=bearer(key), json=[1]).status_code
                for key in (CALLER, ADMIN)
            ]
            assert (statuses[0] == 403) == (not path.endswith(callers)), path
            assert statuses[1] not in (401, 403), path
    assert service.http.get("/v1/models/shop/rejected", headers=bearer(CALLER)).status_code == 403


@pytest.mark.parametrize("model", ["/v2/models/feed", "/v2/models/feed/versions/1"])
def test_open_inference_answers_a_key_and_refuses_in_its_own_form(service, model):
    body = {"inputs": [{"name": "age", "shape": [1], "datatype": "INT64", "data": [30]}]}
    calls = [("GET", "/v2"), ("GET", model), ("GET", f"{model}/ready"), ("POST", f"{model}/infer")]
    for method, path in calls:
        refused = service.http.request(method, path, headers=bearer("wrong"), json=body)
        assert (refused.status_code, refused.json()) == (401, {"error": "this key is not known"})
        assert refused.headers["WWW-Authenticate"] == "Bearer"
        answered = service.http.request(method, path, headers=bearer(CALLER), json=body)
        assert answered.status_code == 200, path
    assert answered.json()["outputs"][0]["data"] == [0.5]


def test_a_browser_opens_the_docs_with_a_key_but_lends_it_to_no_other_page(service):
    assert service.http.get("/docs").headers["WWW-Authenticate"].startswith("Basic")
    assert service.http.get("/docs", auth=("", CALLER)).status_code == 200
    elsewhere = {"Origin": "https://elsewhere.example"}
    assert service.http.post(PREDICT, auth=("", ADMIN), headers=elsewhere).status_code == 403


def test_the_metrics_of_all_workers_add_up(service):
    def predictions():
        text = httpx.get(f"{service.url}/metrics", trust_env=False).text
        return float(re.search(r'penchant_predictions_total\{model="shop"\} (\S+)', text)[1])

    for _ in range(40):  # Each on a new connection, which either worker may take.
        reply = httpx.post(
            service.url + PREDICT, json={"features": {}}, headers=bearer(CALLER), trust_env=False
        )
        assert reply.status_code == 200
    wait_for(lambda: {predictions() for _ in range(10)} == {40})


def test_logs_are_json_and_hold_no_key(service):
    service.http.get("/v1/models", headers=bearer(f"{ADMIN}-mistyped"))
    assert all(json.loads(line)["message"] for line in service.said().splitlines())
    assert (
        "secret"
        not in service.said() + service.http.get("/v1/models/shop", headers=bearer(ADMIN)).text
    )


def test_without_keys_it_listens_only_on_loopback(penchant):
    outcome = penchant("serve", "--host", "0.0.0.0")
    assert outcome.code == 1
    assert "--no-auth" in outcome.err
