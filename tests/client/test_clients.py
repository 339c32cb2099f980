"""Both clients against the real service. Faults are made in between, at httpx's transport."""

import asyncio
import inspect
import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import httpx
import numpy as np
import pytest
import uvloop

from penchant import AsyncClient, Client
from penchant.client import Undelivered, exchange, feedback
from penchant.errors import (
    BreaksCallers,
    Invalid,
    NotFound,
    Outdated,
    TooLarge,
    Unauthenticated,
    Unavailable,
)
from tests.known_models import PARISIAN, PARISIAN_LOGITS, SHOP, release, sigmoid
from tests.servers import Service, adopting, wait_for

pytest_plugins = ["tests.known_service"]

FOOD = {"food": 1}


class Network:
    """Passes requests on, but first plays out `faults`, one for each."""

    def __init__(self, known):
        self.known, self.faults, self.bodies = known, [], []

    def __call__(self, request):
        fault = self.faults.pop(0) if self.faults else None
        if fault == "refused":
            raise httpx.ConnectError("refused")
        if isinstance(fault, httpx.Response):
            return fault
        self.bodies.append(json.loads(request.content or "null"))
        reply = self.known.http.send(request)
        if fault == "reply lost":
            raise httpx.ReadTimeout("lost")
        return httpx.Response(reply.status_code, content=reply.content)


class Driven:
    """An `AsyncClient`, called as a `Client` is."""

    def __init__(self, client, runner):
        self._client, self._runner = client, runner

    def __getattr__(self, name):
        async def call(*given, **named):
            result = getattr(self._client, name)(*given, **named)
            return await result if inspect.isawaitable(result) else result

        return lambda *given, **named: self._runner.run(call(*given, **named))


@pytest.fixture
def network(known):
    return Network(known)


@pytest.fixture(params=[Client, AsyncClient])
def connect(request, known, network, monkeypatch):
    monkeypatch.setattr(exchange, "_LONGEST_PAUSE", 0.001)
    opened = []

    def open_client(model="labels", url=None, **options):
        options = {"flush_seconds": 3600, "transport": httpx.MockTransport(network)} | options
        if options["transport"] is None:
            del options["transport"]
        client = request.param(url or known.url, model, **{"trust_env": False} | options)
        opened.append(client if request.param is Client else Driven(client, runner))
        return opened[-1]

    with asyncio.Runner() as runner:
        yield open_client
        for client in opened:
            client.close()


@pytest.fixture
def learned(known):
    """How many examples were learned during the test, once all that was stored is."""

    def settled():
        mark = f"mark {time.monotonic_ns()}"
        known.call("labels", "feedback", {"features": {"mark": mark}, "labels": FOOD})
        body = {"features": {"mark": mark}}
        wait_for(lambda: known.call("labels", "explain", body)["contributions"]["food"].get("mark"))
        return known.status("labels")["learning"]["examples"]

    before = settled()
    return lambda: settled() - before - 1


@pytest.fixture(scope="module")
def locked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("locked") / "registry"
    release(folder, "labels", SHOP)
    keys = {"PENCHANT_API_KEYS": "shop-key", "PENCHANT_ADMIN_KEYS": "admin-key"}
    with adopting() as adopt:
        yield adopt(Service(folder, "serve", "--no-learner", env=keys)).wait_until()


def test_each_call_gives_a_typed_reply(connect):
    shop = connect("shop", transport=None)
    features = PARISIAN | {"age": np.int64(30), "seen": np.array(["food", "film"])}
    expected = {category: sigmoid(logit) for category, logit in PARISIAN_LOGITS.items()}
    assert shop.predict(features).probabilities == pytest.approx(expected)
    assert shop.decide(features, id="a", top_k=1).selected == ["film"]
    assert shop.explain(features).logits == pytest.approx(PARISIAN_LOGITS)
    items = [{"id": category, "category": category} for category in expected]
    assert [item.id for item in shop.rank(features, items).items] == ["film", "food"]
    many = [{"features": features, "id": 1}, {"features": {}, "id": 2}]
    assert [reply.id for reply in shop.predict_many(iter(many))] == [1, 2]
    assert [reply.selected for reply in shop.decide_many(many)] == [["film"], []]
    assert shop.status()["categories"] == ["food", "film"]


def test_a_key_opens_scoring_and_feedback(connect, locked):
    place = {"url": locked.url, "transport": None}
    for key in ("shop-key", "admin-key\n"):
        client = connect(api_key=key, **place)
        assert client.predict(PARISIAN).probabilities["food"] == pytest.approx(
            sigmoid(PARISIAN_LOGITS["food"])
        )
        client.label({}, FOOD)
        client.flush()
    for key in (None, "stale-key"):
        client = connect(api_key=key, **place)
        with pytest.raises(Unauthenticated):
            client.predict({})
        with pytest.raises(Unauthenticated):
            client.predict_many([{"features": {"city": "x" * 700}}] * 10_000)
        client.label({}, FOOD, id="kept")
        with pytest.raises(Unauthenticated):
            client.flush()
        with pytest.raises(Undelivered) as failure:
            client.close()
        assert [event["id"] for event in failure.value.events] == ["kept"]


def test_the_options_of_httpx_reach_every_request(connect):
    seen = []

    def balancer(request):
        seen.append(request)
        return httpx.Response(200, json={}, headers={"set-cookie": f"pod={len(seen)}; Path=/"})

    client = connect(
        url="http://shop.test/behind",
        transport=httpx.MockTransport(balancer),
        params={"team": "feed"},
        headers={"Accept": "application/json"},
        cookies={"zone": "a"},
        auth=("me", "secret"),
        timeout=1.5,
    )
    for _ in range(3):
        client.status()
    last = seen[-1]
    assert last.url == "http://shop.test/behind/v1/models/labels?team=feed"
    assert last.headers["accept"] == "application/json"
    assert set(last.headers["cookie"].split("; ")) == {"zone=a", "pod=2"}
    assert last.headers["authorization"] == "Basic bWU6c2VjcmV0"
    assert last.extensions["timeout"]["read"] == 1.5


def test_what_json_would_change_is_refused(connect):
    client = connect(transport=None)
    for value in (float("nan"), datetime(2026, 1, 31), b"Paris"):
        with pytest.raises(Invalid):
            client.predict({"age": 1, "city": value})
    with pytest.raises(TooLarge):
        client.predict({"city": "x" * 20_000_000})
    assert len(client.predict_many([{"features": {"city": None}}] * 5000)) == 5000


def test_a_refusal_keeps_its_kind_and_field_and_is_not_retried(connect, network):
    with pytest.raises(NotFound, match="did you mean 'shop'"):
        connect("shpo").predict({})
    with pytest.raises(Invalid, match="finite") as refusal:
        connect().predict({"age": float("inf")})
    assert refusal.value.field == ("features", "age")
    assert len(network.bodies) == 2


def test_passing_trouble_is_retried_so_often_and_no_more(connect, network):
    client = connect(retries=2)
    network.faults = ["refused", httpx.Response(503, text="<html>")]
    assert client.predict({}).version == 1
    network.faults = ["refused"] * 4
    with pytest.raises(Unavailable, match="refused"):
        client.predict({})
    assert network.faults == ["refused"]


def test_clicks_and_reports_are_sent_in_batches_on_close(connect, network):
    client = connect(batch_size=3)
    client.click("a", "food", "film")
    client.click("b", item=0)
    client.shown("c", "food")
    client.shown("d", item="x")
    client.close()
    assert network.bodies == [
        [
            {"id": "a", "clicked": ["food", "film"]},
            {"id": "b", "item": 0, "clicked": True},
            {"id": "c", "shown": ["food"]},
        ],
        [{"id": "d", "item": "x", "shown": True}],
    ]
    with pytest.raises(Invalid, match="closed"):
        client.click("e", "food")


def test_a_batch_whose_reply_was_lost_is_learned_once(connect, network, learned):
    client = connect(retries=1)
    for _ in range(3):
        client.label({"city": "Paris"}, FOOD)
    network.faults = ["reply lost"] * 3
    with pytest.raises(Unavailable):
        client.flush()
    client.flush()
    assert len(network.bodies) == 4
    assert learned() == 3


@pytest.mark.parametrize(("fault", "handed_back"), [("reply lost", True), ("refused", False)])
def test_nothing_is_repeated_once_the_service_may_have_forgotten_it(
    connect, network, learned, monkeypatch, fault, handed_back
):
    client = connect(retries=0)
    client.label({}, FOOD)
    network.faults = [fault]
    with pytest.raises(Unavailable):
        client.flush()
    monkeypatch.setattr(feedback, "_SAFE_TO_REPEAT_SECONDS", 0)
    if handed_back:
        with pytest.raises(Undelivered, match="may have been stored"):
            client.flush()
    client.flush()
    assert len(network.bodies) == learned() == 1


def test_a_bad_event_is_handed_back_and_costs_no_other(connect, network, learned, caplog):
    client = connect()
    for at, age in enumerate([1, "old", 2, float("nan"), 3]):
        client.label({"age": age}, FOOD, id=None if at % 2 == 0 else f"bad {at}")
    network.faults = [httpx.Response(413)]
    with pytest.raises(Undelivered) as failure:
        client.flush()
    assert [event["id"] for event in failure.value.events] == ["bad 1", "bad 3"]
    assert "is a number" in failure.value.reasons[0]
    assert "is a number" in caplog.text
    assert learned() == 3


def test_what_close_cannot_send_is_handed_back(connect, network):
    client = connect(retries=0)
    client.click("a", "food")
    network.faults = ["refused"]
    with pytest.raises(Undelivered, match="refused") as failure:
        client.close()
    assert failure.value.events == [{"id": "a", "clicked": ["food"]}]


def test_a_full_queue_refuses_more_and_keeps_what_it_has(connect, learned, monkeypatch):
    monkeypatch.setattr(feedback, "WAITING_BYTES", 100)
    client = connect()
    client.label({}, FOOD)
    with pytest.raises(Unavailable, match="not kept"):
        client.label({}, FOOD)
    client.flush()
    client.label({}, FOOD)
    client.flush()
    assert learned() == 2


def test_threads_share_a_client_that_sends_in_the_background(known, network, learned):
    network.faults = ["refused", "reply lost"]
    options = {"retries": 0, "batch_size": 50, "flush_seconds": 0.01}
    with Client(known.url, "labels", transport=httpx.MockTransport(network), **options) as client:
        with ThreadPoolExecutor(4) as threads:
            list(threads.map(lambda age: client.label({"age": age}, FOOD), range(400)))
        wait_for(lambda: len({one["id"] for body in network.bodies[:] for one in body}) == 400)
    assert learned() == 400


@pytest.mark.parametrize("run", [asyncio.run, uvloop.run], ids=["asyncio", "uvloop"])
def test_callers_that_share_a_client_each_get_their_own_reply(known, run):
    async def from_tasks():
        async with AsyncClient(known.url, "shop", trust_env=False, timeout=60) as client:
            for turns in range(20):  # Some are cancelled while their reply is on its way.
                call = asyncio.create_task(client.predict({}, id="cancelled"))
                for _ in range(turns):
                    await asyncio.sleep(0)
                call.cancel()
                assert (await client.predict({}, id=turns)).id == turns
            return await asyncio.gather(*(client.predict({}, id=at) for at in range(500)))

    assert [reply.id for reply in run(from_tasks())] == [*range(500)]
    with Client(known.url, "shop", trust_env=False) as client, ThreadPoolExecutor(8) as threads:
        assert [*threads.map(lambda at: client.predict({}, id=at).id, range(500))] == [*range(500)]


def test_a_task_sends_in_the_background_and_a_cancelled_flush_loses_nothing(
    known, network, learned
):
    async def main():
        stuck, sent = asyncio.Event(), asyncio.Event()

        async def hanging_at_first(request):
            reply = network(request)
            if not stuck.is_set():
                stuck.set()
                await asyncio.Future()
            sent.set()
            return reply

        transport = httpx.MockTransport(hanging_at_first)
        async with AsyncClient(known.url, "labels", transport=transport) as client:
            flush = asyncio.create_task(client.flush())
            client.label({}, FOOD)
            await stuck.wait()
            flush.cancel()
            await sent.wait()

    asyncio.run(main())
    assert (len(network.bodies), learned()) == (2, 1)


def test_a_program_that_forgets_to_close_loses_nothing_and_loads_no_server(known, learned):
    program = f"""if True:
        import asyncio, sys, penchant
        place = dict(url={known.url!r}, model="labels", flush_seconds=3600, trust_env=False)
        penchant.Client(**place).label({{}}, {FOOD})
        async def main():
            penchant.AsyncClient(**place).label({{}}, {FOOD})
        asyncio.run(main())
        print(sorted({{"numba", "numpy", "fastapi", "uvicorn", "penchant.api"}} & set(sys.modules)))
    """
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"
    assert learned() == 2


@pytest.fixture
def released(known):
    """The name of a model whose third version is released. A fourth lacks a category."""
    name, folder = f"released-{time.monotonic_ns()}", known.env["PENCHANT_REGISTRY"]
    for _ in range(3):
        release(folder, name, SHOP)
    lacking = SHOP | {"categories": {"food": SHOP["categories"]["food"]}}
    with pytest.raises(BreaksCallers):
        release(folder, name, lacking)
    wait_for(lambda: known.status(name).get("version") == 3)
    return name


def test_an_admin_changes_only_the_release_that_was_seen(connect, released):
    shop = connect(released, transport=None)
    seen = shop.release()["number"]
    assert shop.change_policy(top_k=1, if_release=seen)["top_k"] == 1
    with pytest.raises(Outdated, match="policy"):
        shop.promote(1, if_release=seen)
    with pytest.raises(BreaksCallers, match="film"):
        shop.start_canary(4, 0.1)
    assert shop.start_canary(4, 0.1, force=True)["arms"][1]["version"] == 4
    assert len(shop.stop_canary()["arms"]) == 1
    moment = datetime.now(UTC)
    assert shop.promote(1)["arms"][0]["version"] == 1
    assert shop.rollback(moment)["arms"][0]["version"] == 3


@pytest.mark.parametrize("retries", [0, 2])
def test_a_rollback_whose_reply_was_lost_is_made_once(connect, network, released, retries):
    shop = connect(released, retries=retries)
    network.faults = [None, "reply lost"]
    if not retries:
        with pytest.raises(Unavailable):
            shop.rollback()
    with pytest.raises(Outdated, match=r"release 4 \(rollback"):
        shop.rollback()
    assert shop.status()["version"] == 2
    assert shop.rollback()["arms"][0]["version"] == 1
