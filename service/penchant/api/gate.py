"""The ASGI layer before FastAPI: access, the body limit, errors, metrics and the hot routes.

An empty FastAPI route costs several times a prediction, so the hot routes never reach it.
"""

import re
from collections.abc import Callable
from time import perf_counter
from typing import NamedTuple

from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from penchant import limits
from penchant.api import dashboard, scoring
from penchant.api.errors import error_response
from penchant.api.explaining import explain
from penchant.api.feedback import feedback
from penchant.api.inference import routes as inference
from penchant.api.inference.infer import INFER_PATH, infer
from penchant.api.ranking import rank
from penchant.api.service import Service
from penchant.errors import TooLarge, Unauthenticated

Handler = Callable[[Service, str, bytes], bytes]
ANSWERED_AT_ONCE: dict[str, Handler] = {
    "predict": scoring.predict,
    "decide": scoring.decide,
    "explain": explain,
    "rank": rank,
}
HOT_PATH = re.compile(rf"/v1/models/([^/]+)/({'|'.join(ANSWERED_AT_ONCE)}|feedback)")

_OPEN_PATHS = ("/healthz", "/readyz", "/metrics", *inference.PROBE_PATHS)
_STATIC_FILES = ("/static/", "/docs/")  # The same for everybody, with no data in them.
_PAGES = ("/docs", "/openapi.json")
_TOO_LARGE = f"a body holds at most {limits.BODY_BYTES:,} bytes"


class _Hot(NamedTuple):
    model: str
    route: str
    version: str | None = None


def _hot_route(path: str) -> _Hot | None:
    if own := HOT_PATH.fullmatch(path):
        return _Hot(own[1], own[2])
    standard = INFER_PATH.fullmatch(path)
    return _Hot(standard[1], "infer", standard[2]) if standard else None


class Gate:
    def __init__(self, service: Service, app: ASGIApp) -> None:
        self.service = service
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        started, status = perf_counter(), 0
        hot = _hot_route(scope["path"]) if scope["method"] == "POST" else None

        async def send_noting_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            body = await self._admit(scope, receive)
            if body is None:
                return
            if hot:
                response: ASGIApp = await self._answer(hot, scope, body)
            else:
                response = self._app
            await response(scope, _replaying(body, receive), send_noting_status)
        except Exception as error:
            refusal = refusal_for(error, scope)
            if not status:
                await refusal(scope, receive, send_noting_status)
        model = hot.model if hot else scope.get("path_params", {}).get("name", "")
        route = hot.route if hot else getattr(scope.get("route"), "name", None) or "other"
        known = model if model in self.service.crew.workers else ""
        self.service.traffic.observe(known, route, status, perf_counter() - started)

    async def _admit(self, scope: Scope, receive: Receive) -> bytes | None:
        """The whole body, or None where the caller has left."""
        headers = dict(scope["headers"])
        if not (scope["path"] in _OPEN_PATHS or scope["path"].startswith(_STATIC_FILES)):
            scope["role"] = self.service.access.role(headers)
        if int(headers.get(b"content-length", 0)) > limits.BODY_BYTES:
            raise TooLarge(_TOO_LARGE)
        chunks, size = [], 0
        while (message := await receive())["type"] == "http.request":
            chunks.append(message.get("body", b""))
            if (size := size + len(chunks[-1])) > limits.BODY_BYTES:
                raise TooLarge(_TOO_LARGE)
            if not message.get("more_body"):
                return b"".join(chunks)
        return None

    async def _answer(self, hot: _Hot, scope: Scope, body: bytes) -> Response:
        name, route, version = hot
        if route == "infer":
            return infer(self.service, name, version, Headers(scope=scope), body)
        if route == "feedback":
            return Response(await feedback(self.service, name, body), 202, None, "application/json")
        reply = ANSWERED_AT_ONCE[route](self.service, name, body)
        return Response(reply, 200, None, "application/json")


def refusal_for(error: Exception, scope: Scope) -> Response:
    if inference.owns(scope["path"]):
        return inference.refusal(error)
    refusal = error_response(error)
    if isinstance(error, Unauthenticated):
        if (scope["method"], scope["path"]) == ("GET", "/"):
            return dashboard.page(401)  # It asks for a key.
        if scope["path"] in _PAGES:
            refusal.headers["WWW-Authenticate"] = 'Basic realm="Penchant: a key is the password"'
    return refusal


def _replaying(body: bytes, receive: Receive) -> Receive:
    unread: list[Message] = [{"type": "http.request", "body": body}]

    async def replay() -> Message:
        return unread.pop() if unread else await receive()

    return replay
