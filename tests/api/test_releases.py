from datetime import UTC, datetime

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families
from sklearn.metrics import log_loss

from penchant.model.model import Model
from penchant.model.rows import Rows
from penchant.model.spec import Spec
from penchant.registry.releasing import publish
from tests.servers import Service, wait_for
from tests.watched_shop import CATEGORIES, Shoppers, as_events

pytest_plugins = ["tests.watched_service"]


def metric(service, name, **labels):
    families = text_string_to_metric_families(service.http.get("/metrics").text)
    return [
        sample.value
        for family in families
        for sample in family.samples
        if sample.name == f"penchant_{name}" and labels.items() <= sample.labels.items()
    ]


def set_share(service, name, share):
    reply = service.http.put(f"/v1/models/{name}/canary", json={"version": 2, "share": share})
    assert reply.is_success, reply.text


def loss_of(service, name, features, clicks):
    replies = service.call(name, "predict", [{"features": row} for row in features])
    served = [[reply["probabilities"][category] for category in CATEGORIES] for reply in replies]
    return log_loss(clicks.ravel(), np.ravel(served))


def test_a_key_keeps_its_arm_and_stays_with_a_growing_canary(watched):
    watched.create("split")
    watched.add_version("split")

    def on_trial(field, **others):
        requests = [{"features": {}, field: user, **others} for user in range(3000)]
        replies = watched.call("split", "predict", requests)
        return {user for user, reply in enumerate(replies) if reply["version"] == 2}

    set_share(watched, "split", 0)
    assert not on_trial("key")
    set_share(watched, "split", 0.1)
    few = on_trial("key")
    assert len(few) == pytest.approx(300, abs=80)
    assert on_trial("key", id="any") == on_trial("id") == few
    set_share(watched, "split", 0.5)
    many = on_trial("key")
    assert few < many
    assert len(many) == pytest.approx(1500, abs=140)
    assert watched.http.delete("/v1/models/split/canary").is_success
    assert not on_trial("key")
    assert watched.status("split")["trial"] is None


def test_a_canary_is_compared_on_real_clicks_and_promoted_with_what_it_learned(watched):
    watched.create("tried", window=4.0, thresholds=dict.fromkeys(CATEGORIES, 1.0))
    watched.add_version("tried", (*CATEGORIES, "books"), thresholds={"food": 0.0})
    set_share(watched, "tried", 0.5)
    features, clicks = Shoppers().visit(3000)

    def both_arms_learn():
        watched.call("tried", "feedback", as_events(features[:1], clicks[:1]))
        return watched.status("tried")["trial"]["labels"]

    wait_for(both_arms_learn)
    requests = [{"id": at, "key": at // 3, "features": row} for at, row in enumerate(features)]
    replies = watched.call("tried", "decide", requests)
    clicked = [one["id"] for one in replies if one["selected"] and clicks[one["id"], 0]]
    watched.call("tried", "feedback", [{"id": id_, "clicked": ["food"]} for id_ in clicked])
    wait_for(lambda: sum(watched.status("tried")["trial"]["impressions"]) == 3000)

    trial, served = watched.status("tried")["trial"], [one["version"] for one in replies]
    assert trial["impressions"] == [served.count(1), served.count(2)]
    assert trial["click_rate"]["released"] == 0
    assert trial["click_rate"]["trial"] == pytest.approx(len(clicked) / served.count(2))
    assert metric(watched, "trial_verdict", model="tried", measure="click_rate") == [1]

    probe = {"features": features[0], "key": served.index(2) // 3}
    learned = watched.call("tried", "predict", probe)["probabilities"]
    assert learned["food"] < 0.45
    watched.call("tried", "promote", {"version": 2})
    assert watched.call("tried", "predict", {"features": features[0]})["probabilities"] == learned
    assert not metric(watched, "trial_share", model="tried")


def test_flipped_labels_raise_the_alert_and_rolling_back_restores_the_quality(watched):
    shoppers, checkpoints = Shoppers(), watched.registry.checkpoints("flipped")
    held_out = shoppers.visit(2000)
    watched.create("flipped")
    for _ in range(2):
        watched.teach("flipped", *shoppers.visit(3000))
    revision, good = watched.status("flipped")["revision"], loss_of(watched, "flipped", *held_out)
    wait_for(lambda: any(one.revision >= revision for one in checkpoints.all()))
    saved = datetime.now(UTC)
    assert metric(watched, "feed_signs", model="flipped") == [0] * 6  # One for each kind.

    features, clicks = shoppers.visit(4000)
    watched.teach("flipped", features, ~clicks)
    assert loss_of(watched, "flipped", *held_out) > 3 * good
    assert metric(watched, "feed_signs", model="flipped", sign="clicks_off") == [3]

    watched.call("flipped", "rollback", {"to": saved.isoformat()})
    assert loss_of(watched, "flipped", *held_out) == good
    wait_for(lambda: not watched.status("flipped")["signs"])


def test_odd_names_stay_text_in_a_bounded_number_of_labels(watched):
    names = ("<script>", '=1+1"\n\\', *(f"c{at}" for at in range(12)))
    watched.create("odd", names)
    random = np.random.default_rng(0)
    for chance in (0.1, 0.1, 0.9):
        watched.teach("odd", [{}] * 2500, random.random((2500, len(names))) < chance)
    assert metric(watched, "feed_signs", model="odd", sign="clicks_off") == [14]
    assert len(metric(watched, "feed_sign_subject", model="odd")) == 10
    for name in names[:2]:
        assert metric(watched, "feed_sign_subject", model="odd", subject=name) == [1]


@pytest.mark.parametrize(
    ("method", "route", "body", "status", "reason"),
    [
        ("PUT", "first/canary", {"version": 1, "share": 1}, 422, "share"),
        ("PUT", "first/canary", {"version": 9, "share": 0.1}, 404, "no version 9"),
        ("DELETE", "first/canary", None, 404, "no canary"),
        ("POST", "first/promote", {"version": "1"}, 422, "version"),
        ("POST", "frist/promote", {"version": 1}, 404, "did you mean 'first'"),
        ("POST", "first/rollback", None, 404, "no earlier release"),
        ("POST", "first/rollback", {"to": "2020-01-01T00:00:00"}, 422, "timezone"),
        ("POST", "first/rollback", {"to": "2020-01-01T00:00:00Z"}, 404, "no release yet"),
        ("GET", "first/history?span=2y", None, 422, "span"),
        ("GET", "first/thresholds?category=fod", None, 422, "did you mean 'food'"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(watched, method, route, body, status, reason):
    reply = watched.http.request(method, f"/v1/models/{route}", json=body)
    assert (reply.status_code, reason in reply.text) == (status, True), reply.text
    assert len(watched.http.get("/v1/models/first/versions").json()["releases"]) == 1


@pytest.mark.parametrize(
    "call", ["GET versions", "POST promote", "POST rollback", "PUT canary", "DELETE canary"]
)
def test_releases_need_an_admin_key(watched, call):
    method, route = call.split()
    headers = {"Authorization": f"Bearer {watched.api_key}"}
    reply = watched.http.request(method, f"/v1/models/first/{route}", headers=headers)
    assert reply.status_code == 403


def test_both_arms_and_their_comparison_outlast_a_killed_service(penchant, running, redis_server):
    for _ in range(2):
        publish(penchant.registry, "shop", Model(Spec(CATEGORIES)), "test")
    assert penchant("canary", "shop", 2, "--share", "0.5").code == 0
    service = running(
        Service(penchant.folder, "serve", env={"PENCHANT_REDIS_URL": redis_server.url})
    )
    features, clicks = Shoppers().visit(2000)
    events = as_events(features, clicks)
    for taught in (1000, 2000):
        service.wait_until().call("shop", "feedback", events[taught - 1000 : taught])
        wait_for(lambda n=taught: service.status("shop")["trial"]["labels"] == 3 * n)
        if taught == 1000:
            service.kill()
            service.start()

    alone = Model(Spec(CATEGORIES))
    alone.learn(Rows.of(features), clicks.astype(np.uint8))
    expected = dict(zip(CATEGORIES, alone.predict(Rows.of(features[:1]))[0], strict=True))
    replies = service.call(
        "shop", "predict", [{"features": features[0], "key": n} for n in range(40)]
    )
    assert {reply["version"] for reply in replies} == {1, 2}
    assert all(reply["probabilities"] == expected for reply in replies)
