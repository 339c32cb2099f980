"""A machine's clock that jumps, and entries that are stamped in the future."""

import json
import time

import pytest

from penchant.log import sqlite
from penchant.log.clock import Clock
from penchant.registry import releasing
from tests.faults.shop import Shop, step_until
from tests.servers import wait_for

DAY = 86_400_000
FEEDBACK = "penchant:{shop}:feedback"


@pytest.fixture
def set_clock(monkeypatch):
    """Of the machine that holds a SQLite log, in milliseconds from the true time."""
    true = sqlite._now
    return lambda error: monkeypatch.setattr(sqlite, "_now", lambda: true() + error)


def learn_a_click(shop, learner, id_):
    learned = shop.counts().get("click.learned", 0)
    shop.show(id_)
    shop.send({"id": id_, "clicked": ["food"]})
    step_until(lambda: shop.counts().get("click.learned") == learned + 1, learner)


@pytest.mark.parametrize("errors", [(DAY, 0), (-DAY, 0)])
def test_learning_on_sqlite_goes_on_whatever_the_clock_does(
    tmp_path, learner_of, set_clock, errors
):
    shop = Shop(tmp_path / "registry", retain_seconds=DAY).create(window=0.5)
    learner = learner_of(shop)
    for turn, error in enumerate([0, *errors]):
        set_clock(error)
        learn_a_click(shop, learner, f"i{turn}")
    assert shop.assert_undisturbed().progress.resets == 0


def test_a_lease_is_not_prolonged_by_a_clock_that_is_set_back(tmp_path, set_clock):
    log = Shop(tmp_path).log
    set_clock(DAY)
    assert log.lease("gone", 0.5)
    set_clock(0)
    wait_for(lambda: log.lease("standby", 60), timeout=30)
    set_clock(-DAY)
    assert not log.lease("rival", 60)


def test_a_lease_on_redis_is_not_prolonged_either(shop, redis_server):
    assert shop.log.lease("gone", 0.5)
    redis_server.client.pexpire("penchant:{shop}:lease", DAY)  # As a clock that is set back does.
    wait_for(lambda: shop.log.lease("standby", 60), timeout=30)


def test_learning_on_redis_goes_on_after_a_stamp_from_the_future(shop, redis_server, learner_of):
    releasing.alter(shop.registry, "shop", [], window=1)
    learner, tomorrow = learner_of(shop), time.time_ns() // 10**6 + DAY
    redis_server.client.xadd(FEEDBACK, {"data": "[]"}, id=f"{tomorrow}-0")
    assert shop.log.survey().ahead == pytest.approx(DAY, abs=60_000)
    learn_a_click(shop, learner, "through a scorer")

    # Redis stamps a producer's entry like the one before it, however long ago that was.
    quiet = shop.log.survey().now + 1200
    step_until(lambda: shop.head().progress.feedback[0] > quiet, learner)
    shop.show("direct")
    redis_server.client.xadd(FEEDBACK, {"data": json.dumps({"id": "direct", "clicked": ["food"]})})
    step_until(lambda: shop.counts()["click.learned"] == 2, learner)


def test_an_append_that_meets_a_future_stamp_puts_every_stream_forward(shop, redis_server):
    tomorrow = time.time_ns() // 10**6 + DAY
    redis_server.client.xadd("penchant:{shop}:impressions", {"data": ""}, id=f"{tomorrow}-7")
    shop.show("late")
    shop.send([])
    [((stamp, _), _)] = shop.entries("feedback")
    assert (tomorrow, 8) == shop.entries("impressions")[-1][0] <= (stamp, 8)


def test_a_lead_is_made_up_without_time_standing_still():
    clock = Clock(latest=5000).reaching(0, machine=3000)
    assert [clock.time(machine) for machine in (3000, 4000, 203_000, 300_000)] == [
        5000,
        5990,
        203_000,
        300_000,
    ]


def test_redis_keeps_time_by_the_same_rule(shop, redis_server):
    since = time.time_ns() // 10**6 - 100_000
    clock = Clock(latest=since + 5000, lead=5000, since=since)
    redis_server.client.hset("penchant:{shop}:state", mapping=clock._asdict())
    survey = shop.log.survey()
    assert 3000 < survey.ahead <= 4000
    assert survey.now == clock.time(survey.now - survey.ahead)
