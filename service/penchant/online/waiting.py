"""How many impressions wait in the log. Entries hold many each, so it takes reading to tell."""

from collections import deque

from msgspec import Struct

from penchant.errors import Unreadable
from penchant.log.interface import Extent, Log, Position
from penchant.log.pages import Pages
from penchant.online.fold import Fold
from penchant.online.impressions import Block
from penchant.online.wire import unseal

# Beyond these, the entries that were read stand for the rest.
_ENTRIES_PER_LOOK, _BYTES_PER_LOOK, _MOST_ENTRIES = 256, 2**18, 2000


class Waiting(Struct):
    impressions: int = 0  # With those that are held.
    held: int = 0
    clicks: int = 0
    due: int | None = None  # When the first of them is next looked at.


class WaitingCounter:
    def __init__(self, log: Log) -> None:
        self._pages = Pages(log, "impressions", _ENTRIES_PER_LOOK, _BYTES_PER_LOOK)
        self._read: deque[tuple[Position, int, int]] = deque()  # With its window and impressions.

    def look(self, fold: Fold, extent: Extent) -> Waiting:
        cursor, join, read = fold.progress.impressions, fold.join, self._read
        while read and read[0][0] <= cursor:
            read.popleft()
        last = read[-1][0] if read else cursor
        if last < extent.last and len(read) < _MOST_ENTRIES:
            read += [(at, *_summary(data)) for at, data in self._pages.read(last, extent.last)[0]]
        count, held = sum(impressions for _, _, impressions in read), join.holding.impressions
        if read and read[-1][0] < extent.last and "impressions" in fold.progress.counted:
            entries = extent.added - fold.progress.counted["impressions"]
            count = max(count, count * entries // len(read))
        due = read[0][0][0] + join.rules.window_of(read[0][1]) if read else join.holding.deadline
        return Waiting(count + held, held, len(join.clicks.by_id), due)


def _summary(entry: bytes) -> tuple[int, int]:
    try:
        block = unseal(entry, Block)
    except Unreadable:
        return 0, 0
    return block.window, sum(len(one.items.ids) if one.items else 1 for one in block.impressions)
