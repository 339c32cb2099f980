"""What became of the entries that the join read: counts, and the latest that it rejected."""

from collections import Counter, deque

from msgspec import Struct

REJECTIONS_KEPT = 200
_KEPT_OF_REJECTED = 4096


class Rejection(Struct):
    stamp: int
    reason: str
    data: str


class Outcomes:
    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()  # By "kind.outcome"; the fold takes these.
        self.rejections: deque[Rejection] = deque(maxlen=REJECTIONS_KEPT)

    def reject(self, kind: str, stamp: int, reason: Exception, data: bytes) -> None:
        self.counts[f"{kind}.rejected"] += 1
        self.keep_rejected(stamp, reason, data)

    def keep_rejected(self, stamp: int, reason: Exception, data: bytes) -> None:
        said = str(reason).encode(errors="replace").decode()
        text = data[:_KEPT_OF_REJECTED].decode(errors="replace")
        self.rejections.append(Rejection(stamp, said, text))
