"""The client for threads. Its feedback is sent by a thread of its own."""

import atexit
import functools
import threading
import time
from collections.abc import Callable
from typing import Any, Concatenate, Self

import httpx

from penchant.client.calls import Caller
from penchant.client.exchange import Call, Outcome, Pause, Steps, advance

_Caller = Caller[httpx.Client]


def _blocking[**Arguments, Result](
    steps: Callable[Concatenate[_Caller, Arguments], Steps[Result]],
) -> Callable[Concatenate[Client, Arguments], Result]:
    @functools.wraps(steps)
    def method(self: Client, /, *given: Arguments.args, **named: Arguments.kwargs) -> Result:
        return self._take(steps(self, *given, **named))

    return method


class Client(_Caller):
    """Calls one model of a running service. Threads can share it."""

    predict = _blocking(_Caller._predict)
    predict_many = _blocking(_Caller._predict_many)
    decide = _blocking(_Caller._decide)
    decide_many = _blocking(_Caller._decide_many)
    rank = _blocking(_Caller._rank)
    explain = _blocking(_Caller._explain)
    status = _blocking(_Caller._status)
    release = _blocking(_Caller._release)
    promote = _blocking(_Caller._promote)
    rollback = _blocking(_Caller._rollback)
    start_canary = _blocking(_Caller._start_canary)
    stop_canary = _blocking(_Caller._stop_canary)
    change_policy = _blocking(_Caller._change_policy)

    def flush(self) -> None:
        """Return once the queued feedback is stored. `Undelivered` holds any that was refused."""
        with self._sending:
            self._take(self._queue.flush())

    def close(self) -> None:
        """Flush and disconnect. `Undelivered` holds the feedback that could not be stored."""
        self._queue.stop_taking()
        self._wake.set()
        with self._sending:
            try:
                self._take(self._queue.flush_for_the_last_time())
            finally:
                self._queue.abandon()
                atexit.unregister(self.close)
                self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _open(self, **options: Any) -> httpx.Client:
        self._sending, self._starting = threading.Lock(), threading.Lock()
        self._wake = threading.Event()
        self._sender: threading.Thread | None = None
        return httpx.Client(**options)

    def _enqueue(self, event: dict[str, Any]) -> None:
        if self._queue.add(event):
            self._wake.set()
        with self._starting:
            if not (self._sender and self._sender.is_alive()):  # A fork leaves threads behind.
                atexit.register(self.close)
                self._sender = threading.Thread(target=self._send_until_closed, daemon=True)
                self._sender.start()

    def _send_until_closed(self) -> None:
        while True:
            self._wake.wait(self._flush_seconds)
            self._wake.clear()
            with self._sending:
                if self._queue.closed:
                    return
                self._take(self._queue.flush_in_background())

    def _take[Result](self, steps: Steps[Result]) -> Result:
        outcome: Outcome = None
        while isinstance(step := advance(steps, outcome), Call | Pause):
            if isinstance(step, Pause):
                time.sleep(step.seconds)
                continue
            try:
                outcome = self._http.send(self._request(step))
            except httpx.RequestError as error:
                outcome = error
        return step.result
