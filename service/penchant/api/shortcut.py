"""uvicorn's HTTP protocol, with a shortcut for scoring requests that are plain and succeed.

ASGI's task, scope and messages cost more than a prediction. Here a whole body goes straight to
`Turn`, and its reply is one write. Anything else, errors too, goes the usual way to `Gate`.
"""

import asyncio
import functools
import re
import time
from typing import Any, cast

from penchant.api.gate import ANSWERED_AT_ONCE, HOT_PATH, Gate
from penchant.api.protocol import HttpProtocol
from penchant.api.turn import Route, Turn
from penchant.limits import HEADER_BYTES

_LARGEST_BODY = 2**20
_REPLY = b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n%b"


@functools.lru_cache(1024)
def _route(url: bytes) -> Route | None:
    """Only for a URL that uvicorn is sure to take too, if the request turns out to be bad."""
    hot = HOT_PATH.fullmatch(url.decode()) if re.fullmatch(rb"[\w./-]{1,256}", url) else None
    return Route(hot[1], hot[2]) if hot and hot[2] in ANSWERED_AT_ONCE else None


_turn_of = functools.cache(Turn)


class ShortcutProtocol(HttpProtocol):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        service = cast(Gate, self.app).service
        self._access, self._turn = service.access, _turn_of(service)
        self._route: Route | None = None  # Set from a request's head until its reply.
        self._chunks: list[bytes] = []
        self._used = True

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._close_if_idle()

    def connection_lost(self, exc: Exception | None) -> None:
        self._idle_check.cancel()
        super().connection_lost(exc)

    def eof_received(self) -> bool:  # type: ignore[override]
        """Whether to stay open. A caller that has closed only its own side still reads replies."""
        self._turn.end()
        if self.cycle is None or self.cycle.response_complete or self.cycle.more_body:
            return False
        self.cycle.keep_alive = False
        return True

    def on_message_begin(self) -> None:
        if self._route:  # The caller did not wait for its last reply.
            self._turn.end()
        self._used = True
        self.url, self.headers, self.expect_100_continue = b"", [], False

    def on_headers_complete(self) -> None:
        parser, self.header_room = self.parser, HEADER_BYTES
        self._route, self._chunks = _route(self.url), []
        headers = dict(self.headers)
        if not (
            self._route
            and int(headers.get(b"content-length", _LARGEST_BODY)) < _LARGEST_BODY
            and parser.get_method() == b"POST"
            and parser.get_http_version() == "1.1"
            and [name for name, _ in self.headers].count(b"host") == 1  # uvicorn refuses others.
            and parser.should_keep_alive()
            and not (self.expect_100_continue or parser.should_upgrade() or self.flow.write_paused)
            and (self.cycle is None or self.cycle.response_complete)
            and time.monotonic() < self.deadline
            and self._is_admitted(headers)
        ):
            self._go_the_usual_way()

    def on_body(self, body: bytes) -> None:
        if self._route:
            self.header_room = HEADER_BYTES
            self._chunks.append(body)
        else:
            super().on_body(body)

    def on_message_complete(self) -> None:
        if self._route:
            self._turn.add(self._route, b"".join(self._chunks), self._deliver)
        else:
            super().on_message_complete()

    def refuse_headers(self) -> None:
        self._turn.end()
        super().refuse_headers()

    def shutdown(self) -> None:
        self._turn.end()
        if self._route:  # uvicorn would take a half-read request for an idle connection.
            self._go_the_usual_way()
        super().shutdown()

    def _is_admitted(self, headers: dict[bytes, bytes]) -> bool:
        try:
            return bool(self._access.role(headers))
        except Exception:  # `Gate` says why not.
            return False

    def _deliver(self, reply: bytes | None) -> None:
        self._route = None
        if self.transport.is_closing():
            return
        if reply:
            self.transport.write(_REPLY % (len(reply), reply))
        else:
            self._go_the_usual_way()
            super().on_message_complete()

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
