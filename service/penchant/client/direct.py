"""Plain HTTP on kept sockets, parsed by httptools. httpx costs more for a call than scoring does.

It fails with httpx's errors, so that one rule decides what is retried.
"""

import asyncio
import contextlib
import os
import re
import socket
import time
from collections import deque
from urllib.request import getproxies

import httptools
import httpx

from penchant.client.exchange import Call, Reply

_IDLE_SECONDS = 4  # Less than servers and firewalls usually keep a quiet connection for.
_MOST_AT_ONCE = 100  # For tasks. Threads are few.
_CHUNK = 2**16
_BROKEN = (OSError, httptools.HttpParserError, httptools.HttpParserUpgrade)


def can_go_direct(http: httpx.Client | httpx.AsyncClient) -> bool:
    """TLS, proxies, logins in the URL and odd headers are left to httpx."""
    proxied = http.trust_env and {"http", "all"} & getproxies().keys()
    odd = any(re.search(rb"[^ -~]", name + value) for name, value in http.headers.raw)
    url = http.base_url
    return url.scheme == "http" and not (proxied or odd or url.userinfo or url.query)


class Direct:
    """Calls what `http` is set up to call. Threads or the tasks of one loop can share it."""

    def __init__(self, http: httpx.Client | httpx.AsyncClient) -> None:
        url, headers = http.base_url, httpx.Headers(http.headers)
        headers.setdefault("host", url.netloc.decode())
        headers["accept-encoding"] = "identity"
        self._headers = "".join(f"{name}: {value}\r\n" for name, value in headers.multi_items())
        self._address = url.raw_host.decode(), url.port or 80
        self._prefix, self._timeouts = url.raw_path.decode().rstrip("/"), http.timeout
        self._idle: deque[tuple[socket.socket, float, int]] = deque()
        self._places = asyncio.Semaphore(_MOST_AT_ONCE)

    def send(self, call: Call) -> Reply:
        try:
            line = self._kept() or _without_delay(
                socket.create_connection(self._address, self._timeouts.connect)
            )
        except OSError as error:
            raise httpx.ConnectError(repr(error)) from None
        reading = _Reading()
        try:
            line.settimeout(self._timeouts.read)
            with contextlib.suppress(ConnectionError):  # A refusal can come before it is all sent.
                line.sendall(self._request(call))
            while not (reply := reading.feed(line.recv(_CHUNK))):
                pass
            return reply
        except _BROKEN as error:
            raise httpx.ReadError(repr(error)) from None
        finally:
            self._put_back(line, reading)

    async def send_async(self, call: Call) -> Reply:
        loop, line, reading = asyncio.get_running_loop(), None, _Reading()
        try:
            async with asyncio.timeout(self._timeouts.read), self._places:
                line = self._kept() or await self._connect(loop)
                with contextlib.suppress(ConnectionError):
                    await loop.sock_sendall(line, self._request(call))
                while not (reply := reading.feed(await loop.sock_recv(line, _CHUNK))):
                    pass
                return reply
        except _BROKEN as error:
            raise (httpx.ReadError if line else httpx.ConnectError)(repr(error)) from None
        finally:
            if line:
                self._put_back(line, reading)

    def close(self) -> None:
        while line := self._kept():
            line.close()

    def _request(self, call: Call) -> bytes:
        body = call.body or b""
        start = f"{call.method} {self._prefix}{call.path} HTTP/1.1\r\n"
        return f"{start}{self._headers}content-length: {len(body)}\r\n\r\n".encode() + body

    def _kept(self) -> socket.socket | None:
        """A connection that is still good, and was not inherited through a fork."""
        while True:
            try:
                line, since, owner = self._idle.pop()
            except IndexError:
                return None
            if owner == os.getpid() and time.monotonic() - since < _IDLE_SECONDS and _quiet(line):
                return line
            line.close()

    def _put_back(self, line: socket.socket, reading: "_Reading") -> None:
        """Never one whose reply is still to come, which the next caller would take for its own."""
        if reading.reusable:
            self._idle.append((line, time.monotonic(), os.getpid()))
        else:
            line.close()

    async def _connect(self, loop: asyncio.AbstractEventLoop) -> socket.socket:
        failure = OSError(f"{self._address[0]} has no address")
        for family, *_, address in await loop.getaddrinfo(*self._address, type=socket.SOCK_STREAM):
            try:
                with contextlib.ExitStack() as unless_connected:
                    line = unless_connected.enter_context(socket.socket(family))
                    line.setblocking(False)
                    await loop.sock_connect(line, address)
                    unless_connected.pop_all()
                return _without_delay(line)
            except OSError as error:
                failure = error
        raise failure


def _without_delay(line: socket.socket) -> socket.socket:
    line.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return line


def _quiet(line: socket.socket) -> bool:
    """Whether the other side has neither closed it nor spoken out of turn."""
    line.setblocking(False)
    try:
        line.recv(1)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


class _Reading:
    """One reply as it arrives. httptools calls the `on_` methods."""

    def __init__(self) -> None:
        self._parser = httptools.HttpResponseParser(self)
        self._headers: dict[bytes, bytes] = {}
        self._body: list[bytes] = []
        self._status, self._complete, self.reusable = 0, False, False

    def feed(self, data: bytes) -> Reply | None:
        """The reply, once it is whole. No data means that the connection has closed."""
        if data:
            self._parser.feed_data(data)
            if not self._complete:
                return None
        elif self._status < 200 or {b"content-length", b"transfer-encoding"} & self._headers.keys():
            raise ConnectionError("the connection closed before the reply was whole")
        del self._parser  # It points back here, and the body need not wait for the collector.
        wait = self._headers.get(b"retry-after", b"").decode("latin-1")
        return Reply(self._status, b"".join(self._body), wait)

    def on_header(self, name: bytes, value: bytes) -> None:
        self._headers[name.lower()] = value

    def on_headers_complete(self) -> None:
        self._status = self._parser.get_status_code()

    def on_body(self, part: bytes) -> None:
        self._body.append(part)

    def on_message_complete(self) -> None:
        self._complete = self._status >= 200
        self.reusable = self._status // 100 == 2 and self._parser.should_keep_alive()
