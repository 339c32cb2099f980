"""The contract of the HTTP routes, on a real process."""

import json
import math
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families
from scipy.special import expit, logit

from penchant import limits
from penchant.model.model import Model
from penchant.model.spec import Spec
from penchant.registry.portable import read_portable
from penchant.registry.records import Wishes
from penchant.registry.registry import Registry
from penchant.registry.releasing import alter, publish, rollback
from tests.servers import Service, wait_for

WEIGHTS = Path(__file__).parents[2] / "models" / "example-weights.json"
PARIS = {"city": "Paris", "age": 30, "member": True, "seen": ["food", "film"]}
LONG = [{"features": PARIS, "labels": {"food": 1}}] * 200
EXPECTED = {"food": 1 / (1 + math.exp(-0.12)), "film": 1 / (1 + math.exp(1.3))}


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    registry = Registry(tmp_path_factory.mktemp("routes") / "registry")
    model, wishes = read_portable(WEIGHTS)
    publish(registry, "fitted", model, "test", wishes)
    running = Service(registry.store.folder, "serve")
    running.registry = registry
    try:
        yield running.wait_until()
    finally:
        running.kill()


@pytest.fixture
def fresh(service, request):
    """A new model, which the running service takes up."""
    name = request.node.originalname[-60:].strip("_")
    publish(service.registry, name, Model(Spec(("food", "film"))), "test", Wishes(window=2.0))
    wait_for(lambda: service.status(name).get("learning", {}).get("state") == "learning")
    return name


def series(service):
    families = text_string_to_metric_families(service.http.get("/metrics").text)
    samples = [sample for family in families for sample in family.samples]
    return {(one.name, *sorted(one.labels.values())): one.value for one in samples}


def test_predict_gives_the_logistic_of_the_weights(service):
    reply = service.call(
        "fitted", "predict", {"id": "r", "features": PARIS | {"new": 1, "x": None}}
    )
    assert reply == {
        "id": "r",
        "version": 1,
        "revision": 0,
        "probabilities": pytest.approx(EXPECTED),
    }
    assert service.status("fitted")["unknown_features"] == ["new"]
    only = service.call("fitted", "predict", [{"features": PARIS, "categories": ["film"]}])
    assert only[0]["probabilities"] == {"film": reply["probabilities"]["film"]}
    assert service.call("fitted", "predict", []) == []


def test_each_item_of_an_array_gets_its_own_thresholds(service):
    extras = [{}, {"thresholds": {"food": 0.9}}, {"thresholds": {"film": 0.9}}, {"top_k": 1}]
    replies = service.call("fitted", "decide", [{"features": PARIS} | extra for extra in extras])
    assert [reply["selected"] for reply in replies] == [
        ["food", "film"],
        ["film"],
        ["food"],
        ["food"],
    ]
    assert replies[1]["decisions"] == {"food": False, "film": True}


def test_a_category_may_hold_what_json_escapes(service):
    categories = ('12" records', "back\\slash", "电影")
    publish(service.registry, "odd", Model(Spec(categories)), "test", Wishes())
    wait_for(lambda: service.status("odd").get("version"))
    reply = service.call("odd", "predict", {"features": {}})
    assert reply["probabilities"] == dict.fromkeys(categories, 0.5)


@pytest.mark.parametrize("number", ["1e38", "-1e38", "1e-38", "1e308", "1" + "0" * 29])
def test_extreme_numbers_get_a_finite_answer(service, number):
    reply = service.http.post(
        "/v1/models/fitted/predict", content=f'{{"features":{{"age":{number}}}}}'
    )
    assert all(0 <= chance <= 1 for chance in reply.json()["probabilities"].values())


@pytest.mark.parametrize(
    ("route", "body", "place"),
    [
        ("predict", "", []),
        ("predict", "[" * 100_000, []),
        ("predict", "{}", ["features"]),
        ("predict", '{"features": {}, "feature": 1}', ["feature"]),
        ("predict", '{"features": {"age": NaN}}', ["features", "age"]),
        ("predict", '{"features": {"other": [1e999]}}', ["features", "other", 0]),
        ("predict", '{"features": {"city": "\\ud800"}}', []),
        ("predict", '{"features": [1]}', ["features"]),
        ("predict", b'{"features": {"city": "\xff"}}', ["features"]),
        ("explain", '[{"features": {}}, {"features": null}]', [1, "features"]),
        ("predict", '{"features": {"city": {"a": 1}}}', ["features", "city"]),
        ("predict", '[{"features": {}}, {"features": {"age": "old"}}]', [1, "features", "age"]),
        ("predict", '{"features": {}, "categories": ["fod"]}', ["categories"]),
        ("predict", '{"features": {}, "id": ""}', ["id"]),
        ("predict", json.dumps([{"features": {}}] * (limits.ARRAY_ITEMS + 1)), []),
        ("decide", '{"features": {}, "thresholds": {"food": 2}}', ["thresholds", "food"]),
        ("decide", '[{"features": {}, "thresholds": {"fod": 0}}]', [0, "thresholds"]),
        ("decide", '{"features": {}, "top_k": 0}', ["top_k"]),
        ("feedback", '{"id": "a", "clicked": ["food"]}', ["clicked"]),
        ("feedback", '{"features": {}, "labels": {"food": 2}}', ["labels", "food"]),
        ("feedback", '{"features": {}, "labels": {}}', ["labels"]),
        ("feedback", json.dumps([*LONG, LONG[0] | {"labels": {"fod": 1}}]), [200, "labels"]),
        (
            "feedback",
            json.dumps([*LONG, LONG[0] | {"features": {"age": "old"}}]),
            [200, "features", "age"],
        ),
        ("feedback", json.dumps(LONG[0] | {"features": {"age": [1] * 3000}}), ["features", "age"]),
        (
            "feedback",
            '[{"features": {}, "labels": {"food": 1}}, {"labels": {"food": 1}}]',
            [1, "features"],
        ),
        ("feedback", '{"features": {"age": []}, "labels": {"food": 1}}', ["features", "age"]),
    ],
    ids=lambda value: str(value)[:50],
)
def test_bad_input_names_its_field_and_stores_nothing(service, route, body, place):
    reply = service.http.post(f"/v1/models/fitted/{route}", content=body)
    assert reply.status_code == 422
    assert reply.json()["detail"][0]["loc"] == ["body", *place]
    assert series(service).get(("penchant_log_bytes", "feedback", "fitted"), 0) == 0


def test_an_unknown_category_or_a_missing_window_is_put_in_words(service):
    def complaint(body):
        return service.http.post("/v1/models/fitted/feedback", json=body).json()["detail"][0]["msg"]

    assert "'fod'; did you mean 'food'" in complaint({"features": {}, "labels": {"fod": 1}})
    assert "no window" in complaint({"id": "a", "clicked": ["food"]})


def test_a_click_teaches_only_what_decide_selected(service, fresh):
    request = {"features": PARIS, "thresholds": {"food": 0, "film": 1}}
    assert service.call(fresh, "decide", request | {"id": "r"})["selected"] == ["food"]
    assert service.call(fresh, "feedback", {"id": "r", "clicked": ["food"]}) == {"accepted": 1}
    wait_for(lambda: service.status(fresh)["learning"]["examples"] == 1)
    after = service.call(fresh, "predict", {"features": PARIS})
    assert after["probabilities"]["food"] > after["probabilities"]["film"] == 0.5
    wait_for(lambda: series(service).get(("penchant_observed_rate", "food", fresh)) == 1)
    assert series(service)["penchant_decisions_total", "food", fresh] == 1


def test_the_policy_changes_at_run_time_and_can_pause_learning(service, fresh):
    def patch(**changes):
        return service.http.patch(f"/v1/models/{fresh}/policy", json=changes)

    patch(thresholds={"food": 0.1, "film": 0.2}, learn=False)
    policy = patch(thresholds={"film": None}).json()
    assert policy == {"thresholds": {"food": 0.1}, "top_k": None, "explore": 0, "learn": False}
    assert service.call(fresh, "decide", {"features": {}})["selected"] == ["food"]
    assert patch(thresholds={"toys": 0.1}).status_code == 422
    assert service.status(fresh)["learning"]["state"] == "paused"
    service.call(fresh, "feedback", {"features": PARIS, "labels": {"food": 1}})
    patch(learn=True)
    wait_for(lambda: service.status(fresh)["learning"]["examples"] == 1)


def test_what_was_learned_outlasts_an_added_category_and_a_promotion_that_is_undone(service, fresh):
    def answer():
        return service.call(fresh, "predict", {"features": PARIS})

    def teach(category, examples):
        service.call(fresh, "feedback", {"features": PARIS, "labels": {category: 1}})
        wait_for(lambda: service.status(fresh)["learning"]["examples"] == examples)

    teach("food", 1)
    learned = answer()["probabilities"]
    alter(service.registry, fresh, ["toys"], None)
    between = pytest.approx(expit(logit(list(learned.values())).mean()))
    wait_for(lambda: answer()["probabilities"] == learned | {"toys": between})
    teach("toys", 2)
    learned = answer()["probabilities"]
    assert learned["toys"] > 0.5

    publish(service.registry, fresh, read_portable(WEIGHTS)[0], "test", release=True)
    wait_for(lambda: answer()["version"] == 2)
    imported = answer()["probabilities"]
    assert imported == pytest.approx(EXPECTED | {"toys": imported["toys"]})
    rollback(service.registry, fresh)
    wait_for(lambda: answer()["version"] == 1)
    wait_for(lambda: answer()["probabilities"] == learned)


def test_strangers_add_no_series_and_errors_are_counted(service):
    def probe(name):
        assert service.http.get(f"/{name}").status_code == 404
        assert service.http.get(f"/v1/models/{name}").status_code == 404
        assert service.http.post(f"/v1/models/{name}/predict", json={}).status_code == 404

    def of_requests():
        return {
            key: value
            for key, value in series(service).items()
            if "request" in key[0] or "error" in key[0]
        }

    probe("first")
    of_requests()
    before = of_requests()
    for name in range(3334):
        probe(f"unknown{name}")
    after, errors = of_requests(), ("penchant_errors_total", "", "404", "predict")
    assert after.keys() == before.keys()
    assert after[errors] - before[errors] == 3334


def test_every_example_in_the_docs_works(tmp_path, running):
    registry = Registry(tmp_path / "registry")
    publish(registry, "shop", read_portable(WEIGHTS)[0], "test", Wishes(window=60.0))
    own = running(Service(registry.store.folder, "serve", "--no-learner")).wait_until()
    assert "swagger" in own.http.get("/docs").text
    tried = set()
    for path, operations in own.http.get("/openapi.json").json()["paths"].items():
        for method, operation in operations.items():
            content = (
                operation.get("requestBody", {}).get("content", {}).get("application/json", {})
            )
            for example in content.get("examples", {}).values():
                url = path.format(name=operation["parameters"][0]["example"], version=1)
                reply = own.http.request(method, url, json=example["value"])
                assert reply.is_success, (path, reply.text)
                tried.add(path.rpartition("/")[2])
    assert tried >= {"predict", "decide", "feedback", "policy"}


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Origin": "https://elsewhere.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Origin": "http://rebound.example", "Host": "rebound.example"}, 403),
        ({"Origin": "http://localhost:8000", "Host": "localhost:8000"}, 200),
    ],
)
def test_a_page_on_another_origin_is_refused(service, headers, status):
    reply = service.http.post(
        "/v1/models/fitted/predict", content='{"features":{}}', headers=headers
    )
    assert reply.status_code == status
