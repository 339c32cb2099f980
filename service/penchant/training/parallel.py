"""A thread for each core. Kernels, BLAS, numpy and polars all let go of the GIL."""

import functools
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import polars as pl

THREADS = pl.thread_pool_size()  # It heeds a container's CPU quota, and POLARS_MAX_THREADS.

_NAME = "penchant-training"


def in_parallel[ItemT, ResultT](
    work: Callable[[ItemT], ResultT], items: Sequence[ItemT]
) -> Iterator[ResultT]:
    """The results, in the order of the items."""
    # A worker that waited for other workers could wait for ever.
    if len(items) < 2 or threading.current_thread().name.startswith(_NAME):
        return map(work, items)
    return _pool(os.getpid()).map(work, items)


def a_few_at_a_time[ResultT](jobs: Iterable[Callable[[], ResultT]]) -> Iterator[ResultT]:
    """The results in order, of jobs that are taken only as fast as their results are."""
    running: deque[Future[ResultT]] = deque()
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
