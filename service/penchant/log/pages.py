"""Reading a stream in pages of about the same number of bytes, whatever the size of its entries."""

from bisect import bisect_right
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from operator import itemgetter

from penchant.log.interface import END, Entry, Log, Position, Stream

_PAGE_BYTES = 4 * 2**20
_MOST_ENTRIES = 8192
_POSITION, _DATA = itemgetter(0), itemgetter(1)
_READERS = ThreadPoolExecutor(4, "read-ahead")


class Pages:
    def __init__(
        self, log: Log, stream: Stream, most: int = _MOST_ENTRIES, size: int = _PAGE_BYTES
    ) -> None:
        self._log, self._stream, self._most, self._size = log, stream, most, size
        self._count = 4

    def read(self, after: Position, until: Position = END) -> tuple[list[Entry], bool]:
        """The next page, and whether it reaches `until`."""
        entries = self._log.read(self._stream, after, until, self._count)
        complete = len(entries) < self._count
        if entries:
            size = sum(map(len, map(_DATA, entries))) + 1
            fitting = self._size * len(entries) // size
            # It grows only while pages are full, so a sudden run of large entries comes in few.
            self._count = max(min(fitting, 4 * len(entries), self._most), 2)
        return entries, complete

    def scan(self, after: Position, until: Position = END) -> Iterator[Entry]:
        complete = False
        while not complete:
            entries, complete = self.read(after, until)
            yield from entries
            after = entries[-1][0] if entries else after


class ReadAhead:
    """Pages for a cursor that only moves on. After a full one, the next is fetched on a thread."""

    def __init__(self, log: Log, stream: Stream) -> None:
        self._pages = Pages(log, stream)
        self._held: list[Entry] = []
        self._coming: Future[tuple[list[Entry], bool]] | None = None

    def read(self, after: Position, until: Position = END) -> tuple[list[Entry], bool]:
        """As `Pages.read`. An earlier fetch never vouches for the end of a stream that grows."""
        del self._held[: bisect_right(self._held, after, key=_POSITION)]
        complete = False
        if not self._held and self._coming:
            self._hold(*self._coming.result())
        if not self._held:
            entries, complete = self._pages.read(after)
            self._hold(entries, complete)
        within = bisect_right(self._held, until, key=_POSITION)
        return self._held[:within], complete or within < len(self._held)

    def _hold(self, entries: list[Entry], last: bool) -> None:
        self._held = entries
        self._coming = None if last else _READERS.submit(self._pages.read, entries[-1][0])
