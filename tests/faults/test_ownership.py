"""Several registries on one Redis, and a registry that is put back or made again."""

import contextlib
import shutil
import threading

import pytest

from penchant.errors import Invalid, LogUnavailable
from penchant.model.model import Scorer
from penchant.online import ownership
from penchant.online.learner import Learner
from penchant.online.status import problems
from penchant.online.wire import unseal
from tests.faults.shop import Shop, probe, step_until
from tests.faults.test_damaged_log import record, submit
from tests.servers import wait_for

CLAIM = "penchant:{shop}:claim"


@contextlib.contextmanager
def learning(shop):
    """A learner that runs as in a process of its own."""
    stop, learner = threading.Event(), Learner(shop.name, shop.registry, shop.log, shop.settings)
    thread = threading.Thread(target=learner.run, args=(stop,))
    thread.start()
    try:
        yield learner
    finally:
        stop.set()
        thread.join()


def learn(shop, events):
    shop.send_events(events)
    wait_for(shop.is_drained)


def has_marks(shop):
    return (claim := shop.log.claim()) and unseal(claim, ownership.Claim).marks


def copy_of(shop, folder, **settings):
    return Shop(shutil.copytree(shop.folder, folder), shop.settings.redis_url, **settings)


def assert_refused(shop, follower_of, learner_of):
    follower, learner = follower_of(shop), learner_of(shop)
    assert "PENCHANT_REDIS_PREFIX" in (refusal := str(submit(follower)))
    assert "reset-log" not in refusal
    wait_for(lambda: "PENCHANT_REDIS_PREFIX" in str(problems(follower)))
    with pytest.raises(LogUnavailable, match="PENCHANT_REDIS_PREFIX"):
        wait_for(learner.step)
    return follower


@pytest.mark.parametrize("log", ["claimed", "of a release that knew no claims"])
def test_another_registry_is_refused(
    shop, tmp_path, redis_server, learner_of, follower_of, penchant, log
):
    shop.learn(production := learner_of(shop), 20)
    production.close()
    if log != "claimed":
        redis_server.client.delete(CLAIM)
    before = shop.log.survey()
    staging = Shop(tmp_path / "staging", redis_server.url).create()
    follower = assert_refused(staging, follower_of, learner_of)
    record(follower, "unwanted")
    wait_for(lambda: follower.outbox.impressions["dropped"])
    reset = ["reset-log", "shop", "--registry", staging.folder, "--redis-url", redis_server.url]
    for flags in ([], ["--yes"], ["--take-over"]):
        said = penchant(*reset, *flags).err
        for fact in ("an unrelated registry", "503", "PENCHANT_REDIS_PREFIX", "--yes --take-over"):
            assert fact in said
    assert (shop.log.survey().head, shop.log.survey().extents) == (before.head, before.extents)

    assert submit(follower_of(shop)) is None
    step_until(shop.is_drained, learner_of(shop))
    assert shop.counts() == {"event.learned": 21}


def test_a_copy_is_refused_unless_it_has_a_prefix(shop, tmp_path, learner_of, follower_of):
    with learning(shop):
        wait_for(lambda: has_marks(shop))
        staging = copy_of(shop, tmp_path / "staging")
        follower = assert_refused(staging, follower_of, learner_of)
        served = probe(follower.serving.mirrors[0].front.model)

        apart = Shop(staging.folder, shop.settings.redis_url, redis_prefix="staging")
        with learning(apart):
            learn(apart, 7)
        learn(shop, 20)
        assert (shop.counts(), apart.counts()) == ({"event.learned": 20}, {"event.learned": 7})
        assert probe(follower.serving.mirrors[0].front.model) == served
        late = copy_of(shop, tmp_path / "late")
    assert_refused(late, follower_of, learner_of)  # Though nobody leads now.


def test_one_registry_may_be_reached_by_any_path_and_only_read(
    shop, tmp_path, follower_of, monkeypatch
):
    (tmp_path / "mount").symlink_to(shop.folder)
    mounted = Shop(tmp_path / "mount", shop.settings.redis_url)
    monkeypatch.setattr(mounted.registry.store, "_put", None)
    assert submit(follower_of(mounted)) is None  # Before any learner.
    with learning(shop):
        wait_for(lambda: has_marks(shop))
        assert submit(follower_of(mounted)) is None
    moved = copy_of(shop, tmp_path / "moved")
    with learning(moved):
        learn(moved, 1)
    assert moved.counts() == {"event.learned": 3}


@pytest.mark.parametrize("fault", ["emptied", "older"])
def test_a_log_that_lost_its_claim_stays_with_its_owner(
    shop, tmp_path, redis_server, learner_of, follower_of, fault
):
    client = redis_server.client
    with learning(shop):
        wait_for(lambda: has_marks(shop))
        staging, older = copy_of(shop, tmp_path / "staging"), client.get(CLAIM)
        owner = follower_of(shop)
        other = Shop(tmp_path / "other", redis_server.url).create()
        refused = [follower_of(other)]
        if fault == "emptied":  # An older claim fits the copy too, until the leader's next mark.
            refused.append(follower_of(staging))
        client.flushall() if fault == "emptied" else client.set(CLAIM, older)
        learn(shop, 5)
        assert submit(owner) is None
        assert submit(follower_of(shop)) is None
        assert all("another registry" in str(submit(follower)) for follower in refused)


def test_a_registry_that_is_made_again_gets_the_log_by_a_reset(
    shop, penchant, learner_of, follower_of
):
    with learning(shop):
        learn(shop, 5)
        reset = ["reset-log", "shop", "--redis-url", shop.settings.redis_url]
        assert "stop it first" in penchant(*reset, "--yes").err
    shutil.rmtree(shop.folder)
    follower = assert_refused(shop.create(), follower_of, learner_of)
    assert "Add --yes" in penchant(*reset).err
    assert shop.counts() == {"event.learned": 5}
    assert penchant(*reset, "--yes", "--take-over", "--json").json["feedback_bytes"] > 0
    wait_for(lambda: submit(follower) is None)
    step_until(shop.is_drained, learner_of(shop))
    assert shop.counts() == {"event.learned": 1}


def test_a_copy_that_is_put_back_serves_its_own_weights(
    any_shop, tmp_path, penchant, learner_of, follower_of
):
    shop, url = any_shop, any_shop.settings.redis_url
    bad = {"features": {"city": "Paris"}, "labels": {"toys": 1}}
    with learning(shop):
        learn(shop, 50)
    backup = shutil.copytree(shop.folder / "shop", tmp_path / "backup")
    good = probe(shop.registry.load("shop", Scorer).model)
    with learning(shop):
        shop.send([bad] * 200)
        wait_for(shop.is_drained)
    assert probe(shop.registry.load("shop", Scorer).model)["toys"] > 0.9 > good["toys"]
    shop.send(bad)
    shutil.rmtree(shop.folder / "shop")
    shutil.copytree(backup, shop.folder / "shop")
    if url:
        assert_refused(shop, follower_of, learner_of)

    reset = ["reset-log", "shop", *["--redis-url", url] * bool(url)]
    described, done = penchant(*reset), penchant(*reset, "--yes")
    assert (described.code, done.code) == (1, 0)
    for said in (described.err, done.out):
        assert ("a later state of this registry" in said) == bool(url)
    follower = follower_of(shop)
    shop.agree(learner := learner_of(shop), follower)
    assert probe(follower.serving.mirrors[0].front.model) == good
    shop.learn(learner, 1)
    assert shop.counts() == {"event.learned": 51}


def test_a_refused_registry_may_take_a_log_that_stays_empty(
    shop, tmp_path, redis_server, learner_of, follower_of, monkeypatch
):
    monkeypatch.setattr(ownership, "_HEAD_START_SECONDS", 0.5)
    shop.learn(learner_of(shop), 1)
    follower = follower_of(Shop(tmp_path / "other", redis_server.url).create())
    assert submit(follower)
    redis_server.client.flushall()
    wait_for(lambda: submit(follower) is None)


def test_a_prefix_starts_every_key_and_cannot_change_the_hash_tag(
    tmp_path, redis_server, learner_of
):
    shop = Shop(tmp_path, redis_server.url, redis_prefix="eu:staging").create()
    shop.learn(learner_of(shop), 1)
    assert {key.partition(b"}:")[0] for key in redis_server.client.scan_iter()} == {
        b"eu:staging:{shop"
    }
    for prefix in ("{staging}", "a{}", "", "a b"):
        with pytest.raises(Invalid, match="PENCHANT_REDIS_PREFIX"):
            Shop(tmp_path, redis_server.url, redis_prefix=prefix)
