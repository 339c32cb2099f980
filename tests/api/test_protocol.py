"""Offers to upgrade, headers without end, and the age of connections."""

import http.client
import json
import re
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests.api.test_shortcut import exchange, raw
from tests.servers import Process, Service, free_port, program, wait_for

pytest_plugins = ["tests.known_service"]

BODY = '{"features": {"age": 30}}'
PREDICT = "/v1/models/shop/predict"
LIMIT = 65_536
CHUNKED = f"POST {PREDICT} HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n".encode()
CHUNKS = b"\r\n%x\r\n%b\r\n0\r\n" % (len(BODY), BODY.encode())
ENDLESS = {
    "one header": (b"GET /healthz HTTP/1.1\r\nCookie: ", b"a"),
    "a header's name": (b"GET /healthz HTTP/1.1\r\n", b"a"),
    "many headers": (f"POST {PREDICT} HTTP/1.1\r\n".encode(), b"A: b\r\n"),
    "the URL": (b"GET /", b"a"),
    "blank lines": (b"", b"\r\n"),
    "one trailer": (CHUNKED + CHUNKS + b"A: ", b"a"),
    "many trailers": (CHUNKED + CHUNKS, b"A: b\r\n"),
    "a chunk's extension": (CHUNKED + b"\r\n1;", b"a"),
}


def statuses(answer):
    return list(map(int, re.findall(rb"HTTP/1.1 (\d+)", answer)))


def printed(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()


def test_javas_default_client_is_answered(known):
    source, expected = (
        Path(__file__).with_name("Caller.java"),
        known.http.post(PREDICT, content=BODY),
    )
    replies = printed(program("java"), source, known.url + PREDICT, BODY)
    assert replies == [f"200 {expected.text}"] * 3


@pytest.mark.parametrize("header", ["A: b", "Transfer-Encoding: chunked", "Expect: 100-continue"])
def test_curl_offers_http2_and_keeps_its_connection(known, header):
    paths = [PREDICT, "/v1/models/shop/decide", "/v1/models/shop/explain"]
    options = ["-s", "--http2", "--noproxy", "*", "-w", " %{http_code} %{num_connects}\n"]
    urls = [known.url + path for path in paths]
    assert printed(program("curl"), *options, "-H", header, "-d", BODY, *urls) == [
        f"{known.http.post(path, content=BODY).text} 200 {int(path == PREDICT)}" for path in paths
    ]


@pytest.mark.parametrize("protocol", ["h2c", "websocket", "TLS/1.2, other"])
@pytest.mark.parametrize("size", [5, 2**20])
def test_an_offer_to_upgrade_changes_no_reply(known, protocol, size):
    def replies(*offer):
        lines = "".join(f"{line}\r\n" for line in offer).encode()
        sent = b"".join(
            [
                raw("predict", BODY, *offer),
                raw("predict", '{"features": {"age": 50}}'),
                raw("feedback", '{"id": "offer", "clicked": ["food"]}', *offer, model="labels"),
                b"GET /v2 HTTP/1.1\r\nHost: localhost\r\n" + lines + b"\r\n",
                CHUNKED + lines + CHUNKS + b"\r\n",
                raw("predict", "{}", *offer),
                raw("predict", BODY, *offer, "Connection: close"),
            ]
        )
        answer = exchange(known, *(sent[at : at + size] for at in range(0, len(sent), size)))
        return statuses(answer), re.findall(rb"\r\n\r\n(\{.*?\})(?=HTTP|$)", answer)

    offered = replies("Connection: Upgrade", f"Upgrade: {protocol}")
    assert offered == replies()
    assert offered[0] == [200, 200, 202, 200, 200, 422, 200]


def test_a_request_for_a_tunnel_is_refused(known):
    assert statuses(exchange(known, b"CONNECT / HTTP/1.1\r\nHost: localhost\r\n\r\n")) == [400]


def check_refused_in_flat_memory(service, start, filler):
    process, megabyte = psutil.Process(service.child.pid), filler * (2**20 // len(filler))
    with socket.create_connection(("127.0.0.1", service.port), timeout=30) as connection:
        before = process.memory_info().rss
        for piece in [start, *[megabyte] * 64]:
            connection.sendall(piece)
        head, _, body = connection.makefile("rb").read().partition(b"\r\n\r\n")
        assert process.memory_info().rss - before < 16 * 2**20
    assert statuses(head) == [431]
    assert "65,536 bytes" in json.loads(body)["detail"]


@pytest.mark.parametrize("what", ENDLESS)
def test_what_never_ends_gets_431_and_is_not_kept(known, what):
    check_refused_in_flat_memory(known, *ENDLESS[what])


def test_a_learners_port_has_the_same_limit(tmp_path, running):
    learner = running(Service(tmp_path / "registry", "learn")).wait_until()
    check_refused_in_flat_memory(learner, *ENDLESS["one header"])


@pytest.mark.parametrize(("excess", "status"), [(0, 200), (1, 431)])
@pytest.mark.parametrize("size", [1000, 2**20])
def test_the_limit_is_exact_and_a_body_does_not_count(known, excess, status, size):
    body, close = BODY + " " * 3 * LIMIT, "Connection: close"
    padding = "a" * (LIMIT + excess + len(body) - len(raw("predict", body, close, "A: ")))
    sent = raw("predict", body, close, f"A: {padding}")
    answer = exchange(known, *(sent[at : at + size] for at in range(0, len(sent), size)))
    assert statuses(answer) == [status]


def test_each_request_on_a_connection_has_the_whole_limit(known):
    large = "A: " + "a" * (LIMIT - 200)
    sent = raw("predict", BODY, large) * 3 + raw("predict", "", large) * 2
    sent += raw("predict", BODY + " " * 3 * LIMIT) + raw("predict", BODY, "Connection: close")
    assert statuses(exchange(known, sent)) == [200, 200, 200, 422, 422, 200, 200]


@pytest.mark.parametrize("what", ["one header", "blank lines", "one trailer"])
def test_earlier_requests_are_answered_before_the_431(known, what):
    start, filler = ENDLESS[what]
    click = raw("feedback", '{"id": "early", "clicked": ["food"]}', model="labels")
    for earlier, status in ((click, 202), (raw("predict", BODY), 200)):
        assert statuses(exchange(known, earlier + start + filler * 3 * LIMIT)) == [status, 431]


def test_open_inference_gets_431_in_its_own_form(known):
    reply = known.http.get("/v2", headers={"A": "a" * LIMIT})
    assert (reply.status_code, list(reply.json())) == (431, ["error"])


def test_a_pooled_client_is_moved_to_new_connections_and_loses_no_request(known, tmp_path, running):
    sooner = "from penchant import cli, limits; limits.CONNECTION_SECONDS /= 300; cli.main()"
    command = [sys.executable, "-c", sooner, "serve", "--no-learner", "--port", port := free_port()]
    running(Process(command, tmp_path / "log", known.env))

    def is_listening():
        with socket.socket() as probe:
            return not probe.connect_ex(("127.0.0.1", port))

    wait_for(is_listening, 180)
    for body, status in ((BODY, 200), ("{}", 422)):  # By the shortcut, and the usual way.
        client, sockets = http.client.HTTPConnection("127.0.0.1", port, timeout=30), set()

        def has_moved_twice(client=client, sockets=sockets, body=body, status=status):
            client.request("POST", PREDICT, body)  # This client never sends a request again.
            sockets.add(client.sock)
            with client.getresponse() as reply:
                assert (reply.status, bool(reply.read())) == (status, True)
            return len(sockets) == 3

        wait_for(has_moved_twice)
        client.close()
