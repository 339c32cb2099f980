"""uvicorn's HTTP protocol, with a limit on headers, and with offers to upgrade ignored.

uvicorn keeps headers of any size, and drops the body of a request that offers another protocol.
"""

from typing import Any

import httptools
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from penchant import limits
from penchant.api.gate import refusal_for
from penchant.errors import TooLarge

_LINGER_SECONDS = 10
_REFUSAL = b"%bcontent-type: application/json\r\ncontent-length: %d\r\nconnection: close\r\n\r\n%b"


class HttpProtocol(HttpToolsProtocol):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.url = b""
        # The parser holds an unfinished header where no callback sees it, so bytes are counted as
        # they go in. The count starts again when a head, a piece of a body or a request ends.
        self.header_room = limits.HEADER_BYTES

    def data_received(self, data: bytes | memoryview) -> None:
        self._unset_keepalive_if_required()
        while data and (room := self.header_room):
            piece, data = data[:room], data[room:]
            self.header_room -= len(piece)
            try:
                self.parser.feed_data(piece)
            except httptools.HttpParserUpgrade as offer:
                if self.parser.get_method() == b"CONNECT":
                    self.send_400_response("This is not a proxy.")
                    return
                data = self._start_again_without_offer() + piece[offer.args[0] :] + data
            except httptools.HttpParserError:
                self.logger.warning("Invalid HTTP request received.")
                self.send_400_response("Invalid HTTP request received.")
                return
            if not self.header_room:
                self.refuse_headers()

    def on_headers_complete(self) -> None:
        self.header_room = limits.HEADER_BYTES
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self.header_room = limits.HEADER_BYTES
        super().on_body(body)

    def on_message_complete(self) -> None:
        self.header_room = limits.HEADER_BYTES
        super().on_message_complete()
        if self.cycle:  # uvicorn leaves this set where the reply came before the body's end.
            self.cycle.more_body = False

    def on_response_complete(self) -> None:
        super().on_response_complete()
        if not (self.header_room or self.transport.is_closing()):
            self.refuse_headers()

    def refuse_headers(self) -> None:
        """Answer 431, once every earlier request on the connection has had its reply."""
        cycle = self.cycle
        in_trailers = cycle is not None and cycle.more_body
        if self.pipeline or (cycle and not (in_trailers or cycle.response_complete)):
            return
        if not (in_trailers and cycle.response_started):
            error = TooLarge(f"a URL and its headers hold at most {limits.HEADER_BYTES:,} bytes")
            body = refusal_for(error, {"path": self.url.decode("latin-1")}).body
            self.transport.write(_REFUSAL % (STATUS_LINE[431], len(body), body))
        if in_trailers:
            cycle.disconnected = True
            cycle.message_event.set()
        # Closing on unread bytes resets the connection, and the caller would never see the reply.
        self.transport.write_eof()
        self.flow.resume_reading()
        self.loop.call_later(_LINGER_SECONDS, self.transport.close)

    def _should_upgrade(self) -> bool:
        """True makes uvicorn start no request for a head that offers an upgrade."""
        return True

    def _start_again_without_offer(self) -> bytes:
        """The head for a new parser to read. The old one has taken the request to end with it."""
        method, version = self.parser.get_method(), self.parser.get_http_version().encode()
        headers = [b"%b:%b\r\n" % header for header in self.headers if header[0] != b"upgrade"]
        self.parser = httptools.HttpRequestParser(self)
        self.parser.set_dangerous_leniencies(lenient_data_after_close=True)  # As uvicorn's has.
        self.header_room = limits.HEADER_BYTES
        return b"%b %b HTTP/%b\r\n%b\r\n" % (method, self.url, version, b"".join(headers))
