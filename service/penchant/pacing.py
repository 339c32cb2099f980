"""Long work in short slices, so that the requests on a scorer's core never wait long for it.

Releasing the interpreter's lock is not enough: the system lets a busy thread keep the core for
milliseconds. A thread that sleeps gives it up at once.
"""

import time
from collections.abc import Iterator

SLICE_BYTES = 2**19
_PAUSE_SECONDS = 1e-5


def slices(items: int, item_bytes: float) -> Iterator[slice]:
    """Slices that cover `items`, with a pause between each two."""
    size = max(int(SLICE_BYTES / item_bytes), 1)
    for start in range(0, items, size):
        if start:
            pause()
        yield slice(start, min(start + size, items))


def pause() -> None:
    time.sleep(_PAUSE_SECONDS)
