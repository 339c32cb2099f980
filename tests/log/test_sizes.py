"""A stream's size is that of its entries, whoever appended or trimmed them."""

import random
import time

import pytest

from penchant.log.redis import RedisBackend
from tests.servers import RedisServer, wait_for

FEEDBACK = "penchant:{shop}:feedback"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """As a managed one may, it lacks some commands."""
    disabled = [word for name in ("MEMORY", "DEBUG") for word in ("--rename-command", name, "")]
    server = RedisServer(tmp_path_factory.mktemp("redis"), *disabled)
    yield server
    server.kill()


@pytest.fixture
def log(server):
    server.client.flushall()
    return RedisBackend(server.url).log("shop")


@pytest.fixture(autouse=True)
def whole_surveys(monkeypatch):
    """On a busy machine, a survey would leave some of a producer's entries to the next."""
    monkeypatch.setattr("penchant.log.redis._MEASURING_SECONDS", 60)


def size(log):
    return log.survey().extents["feedback"].size


def produce(server, entries):
    pipeline = server.client.pipeline(transaction=False)
    for data in entries:
        pipeline.xadd(FEEDBACK, {"data": data})
    pipeline.execute()


@pytest.mark.parametrize("writer", ["scorer", "producer"])
@pytest.mark.parametrize("order", [1, -1])
def test_small_entries_beside_large_ones(server, log, writer, order):
    for entries in [[b"x" * 30] * 12_000, [b"x" * 100_000] * 150][::order]:
        log.append("feedback", entries) if writer == "scorer" else produce(server, entries)
    assert size(log) == 30 * 12_000 + 100_000 * 150


def test_any_mixture_of_writers_trims_and_deletions(server, log):
    chance, client = random.Random(0), server.client
    for step in range(1, 400):
        entries = [b"x" * chance.choice([0, 20, 3000])] * chance.choice([1, 3, 200])
        action = chance.choices(["append", "produce", "trim", "delete"], [4, 4, 4, 1])[0]
        if action == "append":
            log.append("feedback", entries)
        elif action == "produce":
            produce(server, entries)
        elif action == "trim":
            client.xtrim(FEEDBACK, chance.randrange(client.xlen(FEEDBACK) + 1), approximate=False)
        else:
            client.delete(FEEDBACK)
            deleted = time.time() * 1000
            wait_for(lambda then=deleted: time.time() * 1000 > then + 1)  # So no id is used again.
            client.xadd(FEEDBACK, {"data": "begun again", "source": "web"}, id=f"{step}-0")
        if chance.random() < 0.5:
            held = [value for _, fields in client.xrange(FEEDBACK) for value in fields.values()]
            assert size(log) == sum(map(len, held))


def test_a_survey_reads_nothing_twice_and_its_index_is_trimmed_too(server, log):
    produce(server, [b"x" * 100] * 20_000)
    assert size(log) == 2_000_000
    server.client.config_resetstat()
    assert size(log) == 2_000_000
    assert server.client.info("commandstats")["cmdstat_xrange"]["calls"] < 10
    assert server.client.xlen(f"{FEEDBACK}:sizes") < 200
    server.client.xtrim(FEEDBACK, 1, approximate=False)
    assert (size(log), server.client.xlen(f"{FEEDBACK}:sizes")) == (100, 1)
