"""uvicorn's HTTP protocol, with a shortcut for scoring requests that are plain and succeed.

ASGI's task, scope and messages cost more than a prediction. Here the handler is called as the
body ends, and its reply is one write. Anything else, errors too, goes the usual way to `Gate`.
"""

import asyncio
import functools
import time
from typing import Any, cast

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from penchant.api.gate import ANSWERED_AT_ONCE, HOT_PATH, Gate, Handler

_LARGEST_BODY = 2**20
_REPLY = b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n%b"


@functools.lru_cache(1024)
def _route(url: bytes) -> tuple[str, str, Handler] | None:
    hot = HOT_PATH.fullmatch(url.decode("latin-1"))
    if hot and hot[2] in ANSWERED_AT_ONCE:
        return hot[1], hot[2], ANSWERED_AT_ONCE[hot[2]]
    return None


class ShortcutProtocol(HttpToolsProtocol):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._service = cast(Gate, self.app).service
        self._route: tuple[str, str, Handler] | None = None
        self._chunks: list[bytes] = []
        self._used = True

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._close_if_idle()

    def connection_lost(self, exc: Exception | None) -> None:
        self._idle_check.cancel()
        super().connection_lost(exc)

    def on_message_begin(self) -> None:
        self._used = True
        self.url, self.headers, self.expect_100_continue = b"", [], False

    def on_headers_complete(self) -> None:
        parser = self.parser
        self._route, self._chunks = _route(self.url), []
        self._headers = dict(self.headers)
        if not (
            self._route
            and int(self._headers.get(b"content-length", _LARGEST_BODY)) < _LARGEST_BODY
            and parser.get_method() == b"POST"
            and parser.get_http_version() == "1.1"
            and parser.should_keep_alive()
            and not (self.expect_100_continue or parser.should_upgrade() or self.flow.write_paused)
            and (self.cycle is None or self.cycle.response_complete)
            and time.monotonic() < self.deadline
        ):
            self._go_the_usual_way()

    def on_body(self, body: bytes) -> None:
        if self._route:
            self._chunks.append(body)
        else:
            super().on_body(body)

    def on_message_complete(self) -> None:
        if self._route:
            started, service = time.perf_counter(), self._service
            name, route, handler = self._route
            try:
                service.access.role(self._headers)
                reply = handler(service, name, b"".join(self._chunks))
            except Exception:  # A handler that fails has changed nothing, so it can run again.
                self._go_the_usual_way()
            else:
                self._route = None
                self.transport.write(_REPLY % (len(reply), reply))
                service.traffic.observe(name, route, 200, time.perf_counter() - started)
                return
        super().on_message_complete()

    def shutdown(self) -> None:
        if self._route:  # uvicorn would take a half-read request for an idle connection.
            self._go_the_usual_way()
        super().shutdown()

    def _close_if_idle(self) -> None:
        """One slow timer for the connection, in place of uvicorn's for each request."""
        if self._used or (self.cycle and not self.cycle.response_complete):
            self._used = False
            self._idle_check = self.loop.call_later(self.timeout_keep_alive, self._close_if_idle)
        else:
            self.transport.close()

    def _go_the_usual_way(self) -> None:
        url, headers, expects_continue = self.url, self.headers, self.expect_100_continue
        self._route = None
        super().on_message_begin()
        self.url, self.expect_100_continue = url, expects_continue
        self.headers += headers
        super().on_headers_complete()
        for chunk in self._chunks:
            super().on_body(chunk)
