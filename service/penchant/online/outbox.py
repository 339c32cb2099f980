"""A scorer's writes to the log, batched on a thread so that no request waits on the network."""

import threading
import time
from bisect import bisect_right
from collections import Counter, deque
from collections.abc import Callable, Iterator
from itertools import accumulate
from typing import NamedTuple

from msgspec.structs import replace

from penchant import limits
from penchant.errors import Unavailable
from penchant.log.interface import ENTRY_BYTES, Log, LogFull, Stream
from penchant.logs import Trouble
from penchant.online.impressions import Block, Impression
from penchant.online.timers import Every
from penchant.online.wire import seal

_FLUSH_SECONDS = 0.02
_ROOM_FOR_CLICKS_SECONDS = 3
_BUFFER_BYTES = 64 * 2**20  # Of each stream, while the log does not answer.


class _Sealed(NamedTuple):
    deadline: float
    impressions: int
    entry: bytes


class _Delivery(NamedTuple):
    events: list[bytes]
    done: Callable[[Unavailable | None], object]


class Outbox:
    def __init__(self, name: str, log: Log) -> None:
        self.refusals: dict[Stream, str] = {}  # Why a stream takes nothing for now.
        self.window = 0.0  # Of the release being served, in seconds.
        self.impressions: Counter[str] = Counter(stored=0, dropped=0)
        self._log = log
        self._trouble = Trouble(f"writing to the log of {name}")
        self._lock = threading.Lock()
        self._wake = threading.Event()
        self._blocks: list[Block] = []
        self._deliveries: list[_Delivery] = []
        self._impression_bytes = self._feedback_bytes = 0
        self._unsent: deque[_Sealed] = deque()
        self._full = "", 0.0

    @property
    def full(self) -> str | None:
        """Why the log had no room a moment ago. What comes free is then left to feedback."""
        reason, until = self._full
        return reason if time.monotonic() < until else None

    def record(
        self, line: str, categories: tuple[str, ...], impressions: list[Impression], size: int
    ) -> None:
        """Best effort: what cannot be stored in time is dropped and counted."""
        with self._lock:
            if self._impression_bytes > _BUFFER_BYTES:
                self.impressions["dropped"] += len(impressions)
                return
            self._impression_bytes += size
            window = round(self.window * 1000)
            for block in self._blocks:
                if block.line == line and block.categories is categories and block.window == window:
                    block.impressions += impressions
                    return
            self._blocks.append(Block(line, categories, impressions, window))

    def submit(self, events: list[bytes], done: Callable[[Unavailable | None], object]) -> None:
        """Store JSON events, all or none. `done` is called on the outbox's thread."""
        if refusal := self.refusals.get("feedback"):
            raise Unavailable(refusal)
        with self._lock:
            if self._feedback_bytes > _BUFFER_BYTES:
                raise Unavailable("the log is not taking feedback as fast as it comes")
            self._feedback_bytes += sum(map(len, events))
            self._deliveries.append(_Delivery(events, done))
        self._wake.set()

    def run(self, stop: threading.Event) -> None:
        # glibc keeps freed memory up to twice the largest block that it has freed. Otherwise each
        # flush would give its pages back to the system, and the next would wait for new ones.
        bytes(4 * ENTRY_BYTES)
        flushes = Every(_FLUSH_SECONDS)
        while not stop.is_set():
            self._wake.wait(_FLUSH_SECONDS)
            self._wake.clear()
            self._send_feedback()
            if flushes.due():
                try:
                    self.send_impressions()
                except Exception as error:  # Feedback waits on this thread, so it must live.
                    self._trouble.report(error)
        self._send_feedback()
        self.send_impressions()

    def send_impressions(self) -> None:
        with self._lock:
            blocks, self._blocks, self._impression_bytes = self._blocks, [], 0
        # An impression that is stamped much later than it was served could miss its clicks.
        deadline = time.monotonic() + max(self.window / 2, 1)
        for block in blocks:
            for some in _in_entries(block.impressions, _impression_size):
                entry = seal(replace(block, impressions=some))
                self._unsent.append(_Sealed(deadline, len(some), entry))
        waiting = sum(len(sealed.entry) for sealed in self._unsent)
        while self._unsent:
            deadline, count, entry = self._unsent[0]
            # While clicks are refused, an impression that was clicked would pass for a miss.
            refused = self.full or self.refusals.keys() & {"feedback", "impressions"}
            if refused or waiting > _BUFFER_BYTES or time.monotonic() > deadline:
                outcome = "dropped"
            elif self._append("impressions", [entry]) is None:
                outcome = "stored"
            else:
                return  # If it was stored after all, the learner drops the second copy.
            with self._lock:
                self.impressions[outcome] += count
            waiting -= len(self._unsent.popleft().entry)

    def _send_feedback(self) -> None:
        with self._lock:
            deliveries, self._deliveries, self._feedback_bytes = self._deliveries, [], 0
        if deliveries:
            events = [event for delivery in deliveries for event in delivery.events]
            entries = [b"[%b]" % b",".join(some) for some in _in_entries(events, len)]
            failure = self._append("feedback", entries)
            for delivery in deliveries:
                delivery.done(failure)

    def _append(self, stream: Stream, entries: list[bytes]) -> Unavailable | None:
        try:
            self._log.append(stream, entries)
        except Exception as error:
            if isinstance(error, LogFull):
                self._full = str(error), time.monotonic() + _ROOM_FOR_CLICKS_SECONDS
            self._trouble.report(error)
            return Unavailable(self._trouble.reason)
        self._trouble.clear()
        return None


def _impression_size(impression: Impression) -> int:
    return len(impression.features) + len(impression.probabilities) + 64


def _in_entries[ItemT](items: list[ItemT], size: Callable[[ItemT], int]) -> Iterator[list[ItemT]]:
    """Runs of items that each fill about one entry."""
    ends = list(accumulate(map(size, items), initial=0))
    start = 0
    while start < len(items):
        end = max(bisect_right(ends, ends[start] + ENTRY_BYTES) - 1, start + 1)
        yield items[start : min(end, start + limits.ARRAY_ITEMS)]
        start = min(end, start + limits.ARRAY_ITEMS)
