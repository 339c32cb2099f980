"""HTTP on bare sockets: requests that are split, pipelined, oversized or all at once."""

import contextlib
import http.client
import json
import re
import signal
import socket

import httpx
import pytest

from penchant import limits
from penchant.registry.registry import Registry
from penchant.registry.trials import start_trial
from tests.known_models import SHOP, release
from tests.servers import wait_for

pytest_plugins = ["tests.known_service"]

BAD = [
    ("predict", '{"features": {"age": "x"}, "key": 1}'),
    ("predict", '{"features": {"age": "x"}, "key": 2}'),
    ("predict", '{"features": {}}, {"features": {}}'),
    ("decide", '{"features": {}, "thresholds": {"fod": 0.5}}'),
    ("decide", "{"),
    ("explain", "{}"),
]


def exchange(known, *pieces):
    with socket.create_connection(("127.0.0.1", known.port), timeout=30) as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for piece in pieces:
            connection.sendall(piece)
        return connection.makefile("rb").read()


def raw(route, body, *headers, model="shop"):
    lines = [f"POST /v1/models/{model}/{route} HTTP/1.1", "Host: localhost", *headers]
    return "\r\n".join([*lines, f"Content-Length: {len(body)}", "", body]).encode()


def test_pipelined_and_split_requests_are_answered_in_order(known):
    bodies = [
        f'{{"id": "r{at}", "features": {{"age": {age}}}}}'
        for at, age in enumerate([1, 2, '"x"', 4, 5])
    ]
    sent = b"".join(raw("predict", body) for body in bodies[:-1])
    sent += raw("decide", bodies[-1], "Connection: close")
    for size in (len(sent), 7):
        answer = exchange(known, *(sent[at : at + size] for at in range(0, len(sent), size)))
        assert re.findall(rb'"id":"(\w+)"|HTTP/1.1 (422)', answer) == [
            (b"r0", b""), (b"r1", b""), (b"", b"422"), (b"r3", b""), (b"r4", b""),
        ]  # fmt: skip


def test_a_large_body_is_refused_on_its_length_alone_or_as_it_comes(known):
    announced = raw("predict", "").replace(b"Length: 0", b"Length: %d" % (limits.BODY_BYTES + 1))
    assert exchange(known, announced).startswith(b"HTTP/1.1 413")
    chunked = known.http.post("/v1/models/shop/predict", content=iter([b'{"features"', b":{}}"]))
    assert chunked.status_code == 200
    endless = iter([b" " * limits.BODY_BYTES, b" "])
    assert (
        httpx.post(
            f"{known.url}/v1/models/shop/predict", content=endless, trust_env=False
        ).status_code
        == 413
    )


def test_a_bad_request_keeps_its_method_when_another_follows(known):
    sent = (
        raw("predict", "{}")
        + b"GET /healthz HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n"
    )
    assert re.findall(rb"HTTP/1.1 (\d+)", exchange(known, sent)) == [b"422", b"200"]


def reply_on(connection):
    reply = http.client.HTTPResponse(connection)
    reply.begin()
    return reply.status, reply.read()


@contextlib.contextmanager
def in_one_turn(service, count):
    """Connections whose requests the service finds all at once, as it is stopped meanwhile."""
    address = "127.0.0.1", service.port
    connections = [socket.create_connection(address, timeout=30) for _ in range(count)]
    for connection in connections:
        connection.sendall(b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n")
        reply_on(connection)
    service.child.send_signal(signal.SIGSTOP)
    try:
        yield connections
    finally:
        service.child.send_signal(signal.SIGCONT)


def counted(service, name, model):
    lines = service.http.get("/metrics").text.splitlines()
    return sum(float(line.split()[-1]) for line in lines if re.match(f"{name}{{.*{model}", line))


@pytest.mark.parametrize("bad", [[], BAD], ids=["all good", "some bad"])
def test_requests_that_come_together_are_answered_and_counted_as_if_alone(known, bad):
    folder, model = known.env["PENCHANT_REGISTRY"], f"crowded-{len(bad)}"
    release(folder, model, SHOP, window=600.0)
    release(folder, model, SHOP, window=600.0)
    start_trial(Registry(folder), model, 1, 0.5)
    wait_for(lambda: known.http.get(f"/v2/models/{model}").json().get("versions") == ["2", "1"])
    good = [
        (route, json.dumps({"id": f"{route}{at}", "features": {"age": at}} | extra))
        for at in range(35)
        for route, extra in [("predict", {}), ("predict", {"categories": ["film"]}),
                             ("decide", {"top_k": 1})]
    ]  # fmt: skip
    requests = good[:20] + bad + good[20:]
    with in_one_turn(known, len(requests)) as connections:
        for connection, (route, body) in zip(connections, requests, strict=True):
            connection.sendall(raw(route, body, model=model))
    together = []
    for connection in connections:
        with connection:
            together.append(reply_on(connection))

    assert counted(known, "penchant_predictions_total", model) == len(good)
    wait_for(lambda: counted(known, "penchant_impressions_total", model) >= len(good))
    assert counted(known, "penchant_impressions_total", model) == len(good)
    alone = [known.http.post(f"/v1/models/{model}/{to}", content=body) for to, body in requests]
    assert together == [(reply.status_code, reply.content) for reply in alone]
    assert [status for status, _ in together].count(422) == len(bad)


def test_callers_who_leave_or_send_nonsense_cost_the_others_nothing(known):
    request = raw("predict", '{"features": {}}')
    with in_one_turn(known, 4) as (gone, nonsense, half_closed, patient):
        gone.sendall(raw("predict", "{}"))
        gone.close()
        nonsense.sendall(raw("predict", "{}", model="sh\xf6p"))
        half_closed.sendall(request)
        half_closed.shutdown(socket.SHUT_WR)
        patient.sendall(request)
    with nonsense, half_closed, patient:
        assert [reply_on(one)[0] for one in (nonsense, half_closed, patient)] == [400, 200, 200]


@pytest.mark.parametrize("hosts", [b"", b"Host: a\r\nHost: b\r\n"], ids=["none", "two"])
def test_a_request_without_one_host_gets_400_and_costs_the_others_nothing(known, hosts):
    good, bad = raw("predict", '{"features": {}}'), raw("predict", "{}")
    faulty = [sent.replace(b"Host: localhost\r\n", hosts) for sent in (good, bad)]
    with in_one_turn(known, 4) as connections:
        for connection, sent in zip(connections, [good, *faulty, good], strict=True):
            connection.sendall(sent)
    for connection, status in zip(connections, [200, 400, 400, 200], strict=True):
        with connection:
            assert reply_on(connection)[0] == status


@pytest.mark.parametrize(
    ("sent", "statuses"),
    [
        (raw("predict", "{}"), [422]),
        (raw("predict", "{}", model="nobody"), [404]),
        (raw("predict", "{}") + raw("predict", '{"features": {}}'), [422, 200]),
        (raw("feedback", '{"id": "half", "clicked": ["food"]}', model="labels"), [202]),
        (raw("predict", '{"features": {}}')[:-1], []),
        (raw("feedback", "{}")[:-1], []),
    ],
    ids=["bad", "unknown", "pipelined", "feedback", "cut short", "feedback cut short"],
)
def test_a_caller_that_has_closed_its_side_gets_a_reply_to_each_whole_request(
    known, sent, statuses
):
    with in_one_turn(known, 1) as (connection,):
        connection.sendall(sent)
        connection.shutdown(socket.SHUT_WR)
    with connection:
        answer = connection.makefile("rb").read()
    assert list(map(int, re.findall(rb"HTTP/1.1 (\d+)", answer))) == statuses


def test_an_unknown_feature_is_named_whichever_row_has_it(known):
    rows = [{"features": {"age": 1}}, {"features": {"aeg": 1}}] * 1100
    known.call("shop", "predict", rows)
    assert known.status("shop")["unknown_features"] == ["aeg"]
