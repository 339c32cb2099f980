"""Requests that arrive in one turn of the event loop are answered together, at its end.

Most of a prediction's cost is in setting it up, which they then share. None waits for a later one.
"""

import asyncio
import contextlib
from collections import defaultdict
from collections.abc import Callable
from time import perf_counter
from typing import NamedTuple

from msgspec import Struct

from penchant.api import scoring
from penchant.api.gate import ANSWERED_AT_ONCE
from penchant.api.service import Service

_MOST_TOGETHER, _LARGEST_BODY = 64, 2**15
_ANSWERED_TOGETHER = {"predict": scoring.predict_each, "decide": scoring.decide_each}


class Route(NamedTuple):
    model: str
    name: str


Deliver = Callable[[bytes | None], None]
"""Takes the reply, or None where the handler failed. It has then changed nothing."""


class _Waiting(Struct, gc=False):
    body: bytes
    deliver: Deliver
    arrival: float


class Turn:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._waiting: defaultdict[Route, list[_Waiting]] = defaultdict(list)

    def add(self, route: Route, body: bytes, deliver: Deliver) -> None:
        request = _Waiting(body, deliver, perf_counter())
        if len(body) > _LARGEST_BODY or not body.startswith(b"{"):  # It would share little.
            self._answer(route, [request])
            return
        if not self._waiting:
            asyncio.get_running_loop().call_soon(self.end)
        self._waiting[route].append(request)
        if len(self._waiting[route]) == _MOST_TOGETHER:
            self.end()

    def end(self) -> None:
        waiting, self._waiting = self._waiting, defaultdict(list)
        for route, requests in waiting.items():
            self._answer(route, requests)

    def _answer(self, route: Route, requests: list[_Waiting]) -> None:
        (model, name), service = route, self._service
        replies: dict[int, bytes] = {}
        if len(requests) > 1 and (together := _ANSWERED_TOGETHER.get(name)):
            with contextlib.suppress(Exception):  # Each of the rest is then tried on its own.
                replies.update(together(service, model, [request.body for request in requests]))
        for place, request in enumerate(requests):
            try:
                reply = replies.get(place) or ANSWERED_AT_ONCE[name](service, model, request.body)
            except Exception:
                request.deliver(None)
            else:
                request.deliver(reply)
                service.traffic.observe(model, name, 200, perf_counter() - request.arrival)
