"""What both logs offer. Every call may raise `LogUnavailable`, having happened or not."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple, Protocol

from penchant.errors import LogUnavailable

Stream = Literal["feedback", "impressions", "updates", "journal", "rejected", "examples"]
SURVEYED: tuple[Stream, ...] = ("feedback", "impressions", "updates", "examples")
# All but `examples`, which the archive has yet to get.
CLEARED: tuple[Stream, ...] = ("feedback", "impressions", "updates", "journal", "rejected")

Position = tuple[int, int]
"""An entry's stamp, in milliseconds of the log's clock, and its place among those of that stamp."""
Entry = tuple[Position, bytes]

LAST_PLACE = 2**63 - 1
START: Position = (0, 0)
END: Position = (LAST_PLACE, LAST_PLACE)
ENTRY_BYTES = 2**20  # Writers aim below this: Redis serves nobody else while it copies a value.


class LogFull(LogUnavailable):
    """Redis or the disk has no room, and nothing was stored."""


class Extent(NamedTuple):
    last: Position = START
    added: int = 0  # Entries ever appended, trimmed or not.
    size: int = 0  # The bytes of the entries that it holds.


class Survey(NamedTuple):
    """One moment of a model's log."""

    now: int  # By the log's clock, which clock.py describes.
    head: bytes | None
    leased: bool
    extents: Mapping[Stream, Extent]
    ahead: int = 0  # Milliseconds by which the log's clock leads the machine's.
    full: str | None = None  # Why no stream can be appended to, for lack of room.


class Log(Protocol):
    def append(self, stream: Stream, entries: Sequence[bytes]) -> None:
        """Store all of them or none."""

    def read(self, stream: Stream, after: Position, until: Position, count: int) -> list[Entry]:
        """The first `count` entries past `after`, up to and including `until`."""

    def trim(self, stream: Stream, before: Position) -> None: ...

    def survey(self) -> Survey: ...

    def lease(self, token: str, seconds: float) -> bool:
        """Take the lease if it is free, or renew it. Zero seconds give it up."""

    def commit(
        self, token: str, parent: bytes | None, head: bytes, entries: Sequence[tuple[Stream, bytes]]
    ) -> Position:
        """Append and set the head as one step, and return the last entry's position.

        Raises `Conflict`, with nothing written, unless `token` holds the lease and the head is
        still `parent`. It works on a full log too, which only the learner can drain.
        """

    def post_report(self, report: bytes) -> None:
        """Leave the learner's latest report for whoever asks."""

    def report(self) -> bytes | None: ...

    def clear(self) -> None:
        """Delete the `CLEARED` streams and all that is noted. Raises `Conflict` if it is leased."""


class ClaimedLog(Log, Protocol):
    """A log that processes with different registries can reach."""

    def claim(self) -> bytes | None:
        """The record of which registry it belongs to."""

    def swap_claim(self, old: bytes | None, new: bytes) -> bool:
        """False, with nothing written, unless the claim is still `old`."""


class Backend(Protocol):
    def log(self, name: str) -> Log: ...

    def check(self) -> list[str]:
        """Ways in which it could lose data in a crash. Raises `Invalid` where it is unfit."""
