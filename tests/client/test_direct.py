"""The clients' own sockets, against a server that answers as proxies and failing services do."""

import asyncio
import contextlib
import queue
import socket
import threading

import httpx
import pytest

from penchant.client.direct import Direct, can_go_direct
from penchant.client.exchange import Call, Reply
from tests.servers import free_port

CALL = Call("POST", "/predict", b"{}")
OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"


class Scripted:
    """Answers each request with the next of `replies`. A None after one closes its connection."""

    def __init__(self, listener):
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}/under/"
        self.replies, self.requests, self.closed = [], [], queue.Queue()
        threading.Thread(target=self._serve, args=(listener,), daemon=True).start()

    def _serve(self, listener):
        with contextlib.suppress(OSError):
            while True:
                with listener.accept()[0] as line:
                    while request := line.recv(2**16):
                        self.requests.append((line.getpeername(), request))
                        line.sendall(self.replies.pop(0))
                        if self.replies[:1] == [None]:
                            del self.replies[0]
                            break
                self.closed.put(True)

    def connections(self):
        return len({peer for peer, _ in self.requests})


@pytest.fixture
def server():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield Scripted(listener)
        listener.shutdown(socket.SHUT_RDWR)


@pytest.fixture(params=["blocking", "async"])
def sender(request):
    with asyncio.Runner() as runner, contextlib.ExitStack() as stack:

        def to(url, timeout=30):
            direct = Direct(httpx.Client(base_url=url, timeout=timeout, trust_env=False))
            stack.callback(direct.close)
            if request.param == "blocking":
                return lambda: direct.send(CALL)
            return lambda: runner.run(direct.send_async(CALL))

        yield to


def test_a_connection_is_kept_until_the_server_closes_it(server, sender):
    server.replies, send = [OK, OK, None, OK], sender(server.url)
    assert send() == send() == Reply(200, b"ok", "")
    assert server.connections() == 1
    server.closed.get()
    assert send().body == b"ok"
    assert server.requests[0][1].startswith(b"POST /under/predict HTTP/1.1\r\n")


def test_replies_are_read_however_they_end(server, sender):
    chunked = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\no\r\n1\r\nk\r\n0\r\n\r\n"
    unsized = b"HTTP/1.0 503 Busy\r\nRetry-After: 3\r\n\r\nlater"
    server.replies = [chunked, b"HTTP/1.1 100 Continue\r\n\r\n" + OK, unsized, None]
    send = sender(server.url)
    assert send() == send() == Reply(200, b"ok", "")
    assert send() == Reply(503, b"later", "3")


@pytest.mark.parametrize("broken", [b"", OK[:-1], b"-ERR unknown command\r\n"])
def test_a_broken_reply_is_an_error_that_may_have_reached_the_service(server, sender, broken):
    server.replies = [broken, None]
    with pytest.raises(httpx.ReadError):
        sender(server.url)()


def test_a_late_reply_is_never_given_to_the_next_call(server, sender):
    server.replies, send = [b"", OK], sender(server.url, timeout=0.5)
    with pytest.raises(httpx.ReadError, match="Timeout"):
        send()
    assert send().body == b"ok"
    assert server.connections() == 2


def test_a_refused_connection_has_sent_nothing(sender):
    with pytest.raises(httpx.ConnectError):
        sender(f"http://127.0.0.1:{free_port()}")()


def test_tls_logins_odd_headers_and_proxies_are_left_to_httpx(monkeypatch):
    def goes_direct(url="http://shop", trust_env=False, **options):
        return can_go_direct(httpx.Client(base_url=url, trust_env=trust_env, **options))

    monkeypatch.setenv("http_proxy", "http://127.0.0.1:1")
    assert goes_direct()
    assert not goes_direct(trust_env=True)
    assert not goes_direct("https://shop")
    assert not goes_direct("http://me:secret@shop")
    assert not goes_direct(headers={"authorization": "two\nlines"})
