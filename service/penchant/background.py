"""Calls that may hang, made so that their caller can stop waiting."""

import threading
from collections.abc import Callable
from concurrent.futures import Future


def in_background[ResultT](call: Callable[[], ResultT]) -> Future[ResultT]:
    """Unlike an executor's threads, this one does not keep the process from ending."""
    future: Future[ResultT] = Future()

    def run() -> None:
        try:
            future.set_result(call())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future
