"""The client for asyncio. Its feedback is sent by a task of its own."""

import asyncio
import atexit
import contextlib
import functools
from collections.abc import Callable, Coroutine
from typing import Any, Concatenate, Self

import httpx

from penchant.client.calls import Caller
from penchant.client.exchange import Call, Outcome, Pause, Steps, advance
from penchant.client.feedback import Undelivered

_Caller = Caller[httpx.AsyncClient]


def _awaited[**Arguments, Result](
    steps: Callable[Concatenate[_Caller, Arguments], Steps[Result]],
) -> Callable[Concatenate[AsyncClient, Arguments], Coroutine[Any, Any, Result]]:
    @functools.wraps(steps)
    async def method(
        self: AsyncClient, /, *given: Arguments.args, **named: Arguments.kwargs
    ) -> Result:
        return await self._take(steps(self, *given, **named))

    return method


class AsyncClient(_Caller):
    """`Client` for one event loop. `click`, `shown` and `label` only queue, so need no `await`."""

    predict = _awaited(_Caller._predict)
    predict_many = _awaited(_Caller._predict_many)
    decide = _awaited(_Caller._decide)
    decide_many = _awaited(_Caller._decide_many)
    rank = _awaited(_Caller._rank)
    explain = _awaited(_Caller._explain)
    status = _awaited(_Caller._status)
    release = _awaited(_Caller._release)
    promote = _awaited(_Caller._promote)
    rollback = _awaited(_Caller._rollback)
    start_canary = _awaited(_Caller._start_canary)
    stop_canary = _awaited(_Caller._stop_canary)
    change_policy = _awaited(_Caller._change_policy)

    async def flush(self) -> None:
        """As `Client.flush`."""
        async with self._sending:
            await self._take(self._queue.flush())

    async def close(self) -> None:
        """As `Client.close`."""
        self._queue.stop_taking()
        self._wake.set()
        async with self._sending:
            try:
                await self._take(self._queue.flush_for_the_last_time())
            finally:
                await self._http.aclose()
                self._queue.abandon()
                atexit.unregister(self._queue.abandon)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def _open(self, **options: Any) -> httpx.AsyncClient:
        self._sending, self._wake = asyncio.Lock(), asyncio.Event()
        self._sender: asyncio.Task[None] | None = None
        return httpx.AsyncClient(**options)

    def _enqueue(self, event: dict[str, Any]) -> None:
        loop = asyncio.get_running_loop()
        if self._queue.add(event):
            self._wake.set()
        if self._sender is None:
            atexit.register(self._queue.abandon)
            self._sender = loop.create_task(self._send_until_closed())

    async def _send_until_closed(self) -> None:
        try:
            while not self._queue.closed:
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._wake.wait(), self._flush_seconds)
                self._wake.clear()
                async with self._sending:
                    if not self._queue.closed:
                        await self._take(self._queue.flush_in_background())
        except asyncio.CancelledError:  # The loop is ending, and nobody has closed the client.
            with contextlib.suppress(Undelivered):  # It is in the log, and no caller is left.
                await self.close()
            raise

    async def _take[Result](self, steps: Steps[Result]) -> Result:
        outcome: Outcome = None
        while isinstance(step := advance(steps, outcome), Call | Pause):
            if isinstance(step, Pause):
                await asyncio.sleep(step.seconds)
                continue
            try:
                outcome = await self._http.send(self._request(step))
            except httpx.RequestError as error:
                outcome = error
        return step.result
