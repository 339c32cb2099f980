"""uvicorn's HTTP protocol, with a shortcut for scoring requests that are plain and succeed.

ASGI's task, scope and messages cost more than a prediction. Here the handler is called as the
body ends, and its reply is one write. Anything else, errors too, goes the usual way to `Gate`.

A caller's heads mostly differ only in the length that they give. One that has been parsed,
admitted and answered is known by its bytes from then on, if its whole body comes with it.
"""

import asyncio
import functools
import time
from typing import Any, cast

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from penchant.api.gate import ANSWERED_AT_ONCE, HOT_PATH, Gate, Handler
from penchant.api.service import Service

_Route = tuple[str, str, Handler]

_LARGEST_BODY = 2**20
_MOST_HEADS, _LARGEST_HEAD = 4096, 2048
_REPLY = b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n%b"


@functools.lru_cache(1024)
def _route(url: bytes) -> _Route | None:
    hot = HOT_PATH.fullmatch(url.decode("latin-1"))
    if hot and hot[2] in ANSWERED_AT_ONCE:
        return hot[1], hot[2], ANSWERED_AT_ONCE[hot[2]]
    return None


@functools.lru_cache(1)
def _known_heads(service: Service) -> dict[bytes, tuple[_Route, int]]:
    """The route and the body's length of each, for all of a service's connections."""
    return {}


class ShortcutProtocol(HttpToolsProtocol):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._service = cast(Gate, self.app).service
        self._route: _Route | None = None
        self._chunks: list[bytes] = []
        self._used = self._is_between_requests = True
        self._known_heads = _known_heads(self._service)
        self._arrived: tuple[bytes, bytes] | None = None  # Perhaps one request's head and body.

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._close_if_idle()

    def connection_lost(self, exc: Exception | None) -> None:
        self._idle_check.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._unset_keepalive_if_required()
        if self._is_between_requests:
            head, _, body = data.partition(b"\r\n\r\n")
            known = self._known_heads.get(head)
            if known and known[1] == len(body) and self._is_free() and self._answer(known[0], body):
                self._used = True
                return
            self._arrived = head, body
        super().data_received(data)
        self._arrived = None

    def on_message_begin(self) -> None:
        self._used, self._is_between_requests = True, False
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
            and not (self.expect_100_continue or parser.should_upgrade())
            and self._is_free()
        ):
            self._go_the_usual_way()

    def on_body(self, body: bytes) -> None:
        if self._route:
            self._chunks.append(body)
        else:
            super().on_body(body)

    def on_message_complete(self) -> None:
        arrived, self._arrived, self._is_between_requests = self._arrived, None, True
        if route := self._route:
            body = b"".join(self._chunks)
            if self._is_admitted() and self._answer(route, body):
                self._route = None
                if arrived and arrived[1] == body and len(arrived[0]) < _LARGEST_HEAD:
                    if len(self._known_heads) == _MOST_HEADS:
                        self._known_heads.clear()
                    self._known_heads[arrived[0]] = route, len(body)
                return
            self._go_the_usual_way()
        super().on_message_complete()

    def shutdown(self) -> None:
        if self._route:  # uvicorn would take a half-read request for an idle connection.
            self._go_the_usual_way()
        super().shutdown()

    def _is_free(self) -> bool:
        """Whether a reply can go out now, and leave the connection open."""
        return (
            not self.flow.write_paused
            and (self.cycle is None or self.cycle.response_complete)
            and time.monotonic() < self.deadline
        )

    def _is_admitted(self) -> bool:
        try:
            self._service.access.role(self._headers)
        except Exception:  # `Gate` says why not.
            return False
        return True

    def _answer(self, route: _Route, body: bytes) -> bool:
        started, (name, verb, handler) = time.perf_counter(), route
        try:
            reply = handler(self._service, name, body)
        except Exception:  # A handler that fails has changed nothing, so it can run again.
            return False
        self.transport.write(_REPLY % (len(reply), reply))
        self._service.traffic.observe(name, verb, 200, time.perf_counter() - started)
        return True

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
