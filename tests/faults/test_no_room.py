"""A disk or a Redis that is full."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
import redis

from penchant.log.interface import LogFull
from penchant.online.status import problems
from tests.faults.shop import step_until
from tests.faults.test_damaged_log import record, submit
from tests.servers import Service, program, wait_for


def test_sqlite_recovers_from_a_full_disk_and_shrinks(tmp_path):
    """The disks are mounted in a namespace that ends with the process."""
    disks = [tmp_path / "new", tmp_path / "old"]
    script = 'for disk; do mkdir "$disk"; mount -t tmpfs -o size=100m tmpfs "$disk"; done; '
    script += 'exec "$0" -m tests.faults.full_disk "$@"'
    command = [program("unshare"), "--map-root-user", "--mount", "sh", "-ec", script]
    subprocess.run([*command, sys.executable, *disks], cwd=Path(__file__).parents[2], check=True)


def test_a_full_redis_refuses_every_append_alike_and_the_status_says_so(
    shop, redis_server, follower_of
):
    follower = follower_of(shop)
    redis_server.client.config_set("maxmemory", 1)
    wait_for(lambda: "maxmemory" in str(problems(follower)))  # Before anything is sent.
    for stream in ("feedback", "impressions"):
        for entries in ([b"[]"], [b"[]", b"[]"]):
            with pytest.raises(LogFull, match="maxmemory"):
                shop.log.append(stream, entries)
    record(follower, "unwanted")
    wait_for(lambda: follower.outbox.impressions["dropped"])
    redis_server.client.config_set("maxmemory", 0)
    wait_for(lambda: submit(follower) is None)
    assert shop.entries("impressions") == []


class Visitors:
    """They come a hundred at a time, and one in five clicks."""

    def __init__(self, service):
        self.service, self.served, self.count = service, [], 0

    def see(self):
        """Returns their clicks, which are not sent yet."""
        ids = [str(n) for n in range(self.count, self.count + 100)]
        self.count += len(ids)
        replies = self.service.call("shop", "predict", [{"id": id_, "features": {}} for id_ in ids])
        self.served.append(replies[0]["probabilities"]["food"])
        return [{"id": id_, "clicked": ["food"]} for id_ in ids[::5]]

    def send(self, clicks):
        return self.service.http.post("/v1/models/shop/feedback", json=clicks)

    def click_until_learned(self, more):
        def learned():
            return self.service.status("shop")["learning"]["outcomes"]["impression.learned"]

        goal = learned() + more
        wait_for(lambda: self.send(self.see()).is_success and learned() >= goal)

    def impressions(self, outcome="stored|dropped"):
        text = self.service.http.get("/metrics").text
        return sum(map(float, re.findall(rf'_impressions_total{{.*"(?:{outcome})"}} (.+)', text)))


def test_p_holds_while_a_full_redis_takes_impressions_and_refuses_clicks(
    penchant, redis_server, running
):
    penchant("create", "shop", "--categories", "food", "--window", "2s")
    env = {"PENCHANT_REDIS_URL": redis_server.url}
    service = running(Service(penchant.folder, "serve", env=env)).wait_until()
    visitors, refused = Visitors(service), []
    visitors.click_until_learned(3000)
    visitors.served.clear()

    # Redis has room whenever impressions come, and none whenever clicks do.
    for _ in range(60):
        redis_server.client.config_set("maxmemory", 0)
        refused += (clicks := visitors.see())
        wait_for(lambda: visitors.impressions() == visitors.count)
        redis_server.client.config_set("maxmemory", 1)
        assert visitors.send(clicks).status_code == 503
        assert "maxmemory" in str(service.status("shop")["problems"])

    def has_settled_all():
        outcomes = service.status("shop")["learning"]["outcomes"]
        settled = outcomes["impression.learned"] + outcomes["impression.skipped"]
        return settled == visitors.impressions("stored")

    wait_for(has_settled_all)
    redis_server.client.config_set("maxmemory", 0)
    wait_for(lambda: visitors.send(refused).is_success)
    visitors.click_until_learned(3000)
    assert visitors.served == pytest.approx([0.2] * len(visitors.served), abs=0.03)
    assert service.status("shop")["problems"] == []


@pytest.mark.parametrize("policy", ["volatile-lru", "volatile-ttl"])
def test_a_redis_that_evicts_the_lease_keeps_its_leader_and_all_feedback(
    shop, redis_server, learner_of, policy
):
    client, leader = redis_server.client, learner_of(shop)
    client.config_set("maxmemory-policy", policy)
    shop.backend.check()
    shop.learn(leader, 1)
    shop.send_events(100)
    client.config_set("maxmemory", 1)  # Each command now evicts every key that has a TTL.
    with pytest.raises(redis.OutOfMemoryError):
        client.set("cached", "value", ex=60)
    step_until(shop.is_drained, leader)
    assert shop.log.lease(leader._token, 60)
    assert not client.exists("penchant:{shop}:lease")
    assert shop.log.survey().leased
    assert not shop.log.lease("rival", 60)
    assert shop.counts() == {"event.learned": 101}
