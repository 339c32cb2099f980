"""A thread for each core. Kernels, BLAS, numpy and polars all let go of the GIL."""

import functools
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import polars as pl

THREADS = pl.thread_pool_size()  # It heeds a container's CPU quota, and POLARS_MAX_THREADS.

_NAME = "penchant-training"
_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


def in_parallel(work: Callable[[_Item], _Result], items: Sequence[_Item]) -> Iterator[_Result]:
    """The results, in the order of the items."""
    # A worker that waited for other workers could wait for ever.
    if len(items) < 2 or threading.current_thread().name.startswith(_NAME):
        return map(work, items)
    return _pool(os.getpid()).map(work, items)


def a_few_at_a_time(jobs: Iterable[Callable[[], _Result]]) -> Iterator[_Result]:
    """The results in order, of jobs that are taken only as fast as their results are."""
    running: deque[Future[_Result]] = deque()
    with ThreadPoolExecutor(THREADS, _NAME) as pool:
        for job in jobs:
            running.append(pool.submit(job))
            if len(running) > THREADS + 1:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()


@functools.cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One for each process, since a fork inherits no threads."""
    return ThreadPoolExecutor(THREADS, _NAME)
