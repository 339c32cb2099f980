"""Changes of release against two scorers and a learner, on Redis and S3."""

from datetime import timedelta

import pytest

from penchant.model.model import Model
from penchant.model.spec import Feature, Spec
from penchant.registry import records
from penchant.registry.registry import Registry
from penchant.registry.releasing import publish
from tests.buckets import Minio
from tests.registry.test_s3 import race
from tests.servers import RedisServer, Service, wait_for

CATEGORIES = ("food", "film")
REQUEST = {"features": {"size": "XL"}}
CHANGES = {
    "promote": ("POST", "promote", {"version": 3}),
    "rollback": ("POST", "rollback", {}),
    "canary": ("PUT", "canary", {"version": 3, "share": 0.1}),
    "stop": ("DELETE", "canary", None),
    "policy": ("PATCH", "policy", {"top_k": 1}),
}


class Site:
    def __init__(self, folder, adopt, monkeypatch):
        adopt(Minio(folder)).use(monkeypatch)
        self.registry = Registry("s3://models/site")
        publish(self.registry, "first", Model(Spec(CATEGORIES)), "test")
        redis = adopt(RedisServer(folder / "redis"))
        env = {"PENCHANT_REGISTRY": "s3://models/site", "PENCHANT_REDIS_URL": redis.url}
        commands = (["serve"], ["serve", "--no-learner"])
        self.replicas = [adopt(Service(folder / "unused", *one, env=env)) for one in commands]
        for replica in self.replicas:
            replica.wait_until()

    def create(self, name, versions):
        for _ in range(versions):
            publish(self.registry, name, Model(Spec(CATEGORIES)), "test")
        wait_for(lambda: all(one.status(name).get("release") for one in self.replicas))

    def send(self, replica, name, method, route, body, release=None):
        headers = {} if release is None else {"If-Match": f'"{release}"'}
        path = f"/v1/models/{name}/{route}"
        return self.replicas[replica].http.request(method, path, json=body, headers=headers)

    def answers(self, name):
        return [one.call(name, "predict", REQUEST)["probabilities"] for one in self.replicas]

    def teach(self, name, label):
        def examples():
            return {one.status(name)["learning"]["examples"] for one in self.replicas}

        wait_for(lambda: len(examples()) == 1)
        (before,) = examples()
        self.replicas[1].call(name, "feedback", [REQUEST | {"labels": {"food": label}}] * 20)
        wait_for(lambda: examples() == {before + 20})
        return self.answers(name)

    def follow(self, name):
        number = self.registry.release(name).number
        wait_for(lambda: all(one.status(name)["release"] == number for one in self.replicas))


@pytest.fixture(scope="module")
def site(tmp_path_factory, running_for_module):
    with pytest.MonkeyPatch.context() as monkeypatch:
        yield Site(tmp_path_factory.mktemp("site"), running_for_module, monkeypatch)


@pytest.mark.parametrize(("days", "to_a_time"), [(0.002, True), (1, True), (30, False)])
def test_both_replicas_serve_what_they_did_before_a_promotion(site, days, to_a_time):
    site.create(name := f"thinned-{days}-{to_a_time}", versions=2)
    site.teach(name, 1)
    before, moment = site.teach(name, 1), records.now()
    assert before[0]["food"] > 0.8
    site.replicas[0].call(name, "promote", {"version": 2})
    site.follow(name)
    assert site.teach(name, 0)[0]["food"] < 0.2
    lines = [site.registry.release(name).arms[0].line]
    site.registry.checkpoints(name).thin(lines, records.now() + timedelta(days=days))

    body = {"to": moment.isoformat()} if to_a_time else {}
    preview = site.replicas[1].http.get(f"/v1/models/{name}/rollback", params=body).json()
    assert (preview["version"], preview["ends"], preview["later"]) == (1, 2, False)
    assert preview["checkpoint"]["revision"] == 2
    assert site.send(1, name, "POST", "rollback", body, preview["release"]).is_success
    site.follow(name)
    assert site.answers(name) == before
    one, other = site.teach(name, 1)
    assert one == other
    assert one["food"] > before[0]["food"]
    assert [replica.status(name)["problems"] for replica in site.replicas] == [[], []]


def test_the_preview_of_a_rollback_says_that_feedback_waits(site):
    site.create("backlog", versions=1)
    replica, path = site.replicas[0], "/v1/models/backlog"
    assert replica.http.patch(f"{path}/policy", json={"learn": False}).is_success
    site.follow("backlog")
    query = {"to": records.now().isoformat()}
    assert replica.http.get(f"{path}/rollback", params=query).json()["unlearned_since"] is None
    event = {"features": {"city": "Paris"}, "labels": {"food": 1}}
    assert replica.http.post(f"{path}/feedback", json=event).is_success
    preview = replica.http.get(f"{path}/rollback", params=query).json()
    assert preview["paused"]
    assert preview["unlearned_since"]


def test_an_admin_who_has_not_seen_a_change_cannot_undo_it(site):
    site.create("admins", versions=3)
    site.replicas[0].call("admins", "promote", {"version": 2})
    site.follow("admins")
    status = site.replicas[1].http.get("/v1/models/admins")
    assert status.headers["ETag"] == '"2"'
    assert site.send(0, "admins", *CHANGES["canary"], release=2).headers["ETag"] == '"3"'
    for change in CHANGES.values():
        refused = site.send(1, "admins", *change, release=2)
        assert refused.status_code == 412
        assert "release 3 (canary version 3 at 10%" in refused.json()["detail"]
        assert site.replicas[1].status("admins")["release"] == 3
    assert site.registry.release("admins").number == 3


@pytest.mark.parametrize("rival", ["rollback", "promote"])
def test_of_two_admins_at_once_one_wins(site, rival):
    site.create(name := f"race-{rival}", versions=3)
    site.replicas[0].call(name, "promote", {"version": 2})
    changes = CHANGES["rollback"], CHANGES[rival]
    replies = race(2, lambda admin: site.send(admin, name, *changes[admin], release=2))
    assert sorted(reply.status_code for reply in replies) == [200, 412]
    assert site.registry.release(name).number == 3


@pytest.mark.parametrize(
    ("tag", "status"), [("*", 200), ("1", 200), ('W/"1"', 200), ('"0"', 412), ('"x"', 422)]
)
def test_the_forms_of_if_match(site, tag, status):
    path = "/v1/models/first/policy"
    reply = site.replicas[0].http.patch(path, json={}, headers={"If-Match": tag})
    assert reply.status_code == status


def test_a_version_that_takes_a_live_token_as_a_number(site):
    site.create("kinds", versions=1)
    site.teach("kinds", 1)
    wait_for(lambda: site.registry.checkpoints("kinds").all())
    publish(
        site.registry, "kinds", Model(Spec(CATEGORIES, features={"size": Feature("number")})), ""
    )
    for method, route, body in (("POST", "promote", {}), ("PUT", "canary", {"share": 0.1})):
        (fault,) = site.send(0, "kinds", method, route, body | {"version": 2}).json()["detail"]
        assert (fault["type"], "'size' as a number" in fault["msg"]) == ("breaks_callers", True)
    assert site.send(0, "kinds", "POST", "promote", {"version": 2, "force": True}).is_success
    assert site.send(0, "kinds", "POST", "predict", REQUEST).status_code == 422
