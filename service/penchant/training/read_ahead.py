"""Overlaps reading with the work on what was read."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor


def read_ahead[ItemT](items: Iterator[ItemT]) -> Iterator[ItemT]:
    """The same items, each made in another thread while the one before is in use."""
    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = thread.submit(next, items, None)
            yield item
