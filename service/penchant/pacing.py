"""Long work in short slices, so that the requests on a scorer's core never wait long for it.

Releasing the interpreter's lock is not enough: the system would give the work half of the core,
milliseconds at a time. In a process that answers no requests, nothing here waits.
"""

import contextlib
import math
import mmap
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

SLICE_BYTES = 2**18
_REST = 2  # For each second of work.
_LONGEST_REST, _QUIET_AFTER = 0.005, 0.005  # Seconds.
_HUGE_PAGE = 2**21

_last_request = -math.inf


def note_request() -> None:
    global _last_request
    _last_request = time.monotonic()


def slices(items: int, item_bytes: float) -> Iterator[slice]:
    """Slices that cover `items`, with a rest between each two while requests are coming."""
    size = max(int(SLICE_BYTES / item_bytes), 1)
    for start in range(0, items, size):
        began = time.thread_time()
        yield slice(start, min(start + size, items))
        if start + size < items:
            _rest(began)


def paced[ItemT](items: Iterable[ItemT]) -> Iterator[ItemT]:
    """The same items, with such a rest after the work of making each."""
    began = time.thread_time()
    for item in items:
        _rest(began)
        yield item
        began = time.thread_time()


def zeros(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """As numpy's, which asks for huge pages. A virtual machine can take 5 ms to supply one.

    So while requests are coming it takes small pages, in slices, for the system to merge later.
    """
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size < _HUGE_PAGE or sys.platform != "linux" or not _is_in_the_way():
        return np.zeros(shape, dtype)
    memory = mmap.mmap(-1, size, mmap.MAP_PRIVATE)
    pages = np.frombuffer(memory, np.uint8)[:: mmap.PAGESIZE]
    for some in slices(len(pages), 2 * mmap.PAGESIZE):
        pages[some] = 0
    with contextlib.suppress(OSError):  # Some kernels have no huge pages.
        memory.madvise(mmap.MADV_HUGEPAGE)
    return np.frombuffer(memory, dtype).reshape(shape)


def _rest(began: float) -> None:
    if _is_in_the_way():
        time.sleep(min(_REST * (time.thread_time() - began), _LONGEST_REST))


def _is_in_the_way() -> bool:
    """The main thread is the one that answers."""
    is_busy = time.monotonic() - _last_request < _QUIET_AFTER
    return is_busy and threading.current_thread() is not threading.main_thread()
