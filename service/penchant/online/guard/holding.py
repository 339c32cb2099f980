"""Settled blocks wait here while their clicks may be missing, until learned or skipped."""

from collections import deque
from collections.abc import Callable, Set
from itertools import islice
from typing import NamedTuple

from penchant.online.examples import SettledBlock
from penchant.online.guard import outages
from penchant.online.guard.beginning import Beginning
from penchant.online.guard.detector import Detector, Evidence
from penchant.online.guard.state import ALL, Guard, Stretch

# In windows after it settled. One rare category must not hold all the others back for long.
_LONGEST_HOLD, _LONGEST_HOLD_FOR_A_CATEGORY, _LONGEST_HOLD_AT_THE_BEGINNING = 10, 1, 2
_MOST_HELD_BYTES = 32 * 2**20
_CLICKS_TO_CONVICT = 30

Release = Callable[[SettledBlock, Set[str]], None]
"""Takes a block, and the subjects whose labels in it are no evidence."""


class _Held(NamedTuple):
    settled: SettledBlock
    evidence: Evidence
    size: int


class Holding:
    def __init__(self, guard: Guard) -> None:
        self._guard = guard
        self._held: deque[_Held] = deque()
        self._journalled = guard.settled  # The journal has those numbered below.
        self._bytes = self.impressions = 0
        self._detector: Detector | None = None
        self._categories = guard.categories

    def obey(self, categories: tuple[str, ...]) -> None:
        if categories != self._categories:
            self._categories, self._detector = categories, None
            held, self._held = self._held, deque()
            self._bytes = self.impressions = 0
            for one in held:
                self._hold(one.settled)

    @property
    def oldest(self) -> int | None:
        """When the first held block was served."""
        return self._held[0].settled.stamp if self._held else None

    @property
    def deadline(self) -> int | None:
        """When all is released if no more impressions settle, as no more evidence will come."""
        return self._guard.clock + self._guard.window if self._held else None

    def add(self, settled: SettledBlock, release: Release) -> None:
        guard, detector = self._guard, self._detect()
        settled.number, guard.settled = guard.settled, guard.settled + 1
        evidence = self._hold(settled)
        lost, suspect = detector.test(settled, evidence)
        guard.lost = [*self._still_lost(lost), *lost]
        if not guard.beginning.over:
            guard.beginning.add(settled)
            guard.skip_until = guard.beginning.missing_until
            detector.restart()
            suspect = []
        elif any(stretch.subject == ALL for stretch in lost):
            detector.restart_categories()
            if detector.clicks_remembered < _CLICKS_TO_CONVICT:  # They may be a developer's.
                guard.beginning = Beginning(earlier_impressions=self.impressions)
                detector.forget(ALL)
        while self._held and not self._must_wait(self._held[0], suspect):
            self._release_oldest(release)

    def expire(self, now: int, release: Release) -> None:
        while (deadline := self.deadline) and deadline <= now:
            self._release_oldest(release)

    def take_news(self) -> list[SettledBlock]:
        """Those held that the journal lacks."""
        count, self._journalled = self._guard.settled - self._journalled, self._guard.settled
        return [one.settled for one in islice(reversed(self._held), count)][::-1]

    def mark_all_new(self) -> None:
        self._journalled = 0

    def restore(self, news: list[SettledBlock]) -> None:
        for settled in news:
            after = self._held[-1].settled.number + 1 if self._held else self._guard.released
            if after <= settled.number < self._guard.settled:
                self._hold(settled)

    def _detect(self) -> Detector:
        """A model that never has impressions keeps no arrays in its commits."""
        self._detector = self._detector or Detector(self._guard, self._categories)
        return self._detector

    def _hold(self, settled: SettledBlock) -> Evidence:
        settled = settled.with_categories(self._categories)
        held = _Held(settled, self._detect().evidence(settled), settled.size)
        self._held.append(held)
        self._bytes += held.size
        self.impressions += len(settled.labels)
        return held.evidence

    def _still_lost(self, found: list[Stretch]) -> list[Stretch]:
        """Earlier findings that held blocks need. What lies ahead is judged afresh each time."""
        guard, oldest = self._guard, self._held[0].settled.stamp
        going_on = {(one.subject, one.by_arrival, one.start) for one in found}
        return [
            Stretch(one.subject, one.by_arrival, one.start, min(one.end, guard.newest - 1))
            for one in guard.lost
            if max(one.start, oldest) <= min(one.end, guard.newest - 1)
            if (one.subject, one.by_arrival, one.start) not in going_on
        ]

    def _lost_in(self, held: _Held) -> set[str]:
        guard, stamp = self._guard, held.settled.stamp
        if stamp < guard.skip_until or not (guard.beginning.over or guard.beginning.is_tolerable):
            return {ALL}
        return {
            one.subject for one in guard.lost if self._detect().affects(one, stamp, held.evidence)
        }

    def _must_wait(self, held: _Held, suspect: list[Stretch]) -> bool:
        guard, settled = self._guard, held.settled
        if self._bytes > _MOST_HELD_BYTES or not guard.last_click:
            return False
        waited = (guard.newest - settled.stamp) / settled.window
        if not guard.beginning.over:
            return waited < _LONGEST_HOLD_AT_THE_BEGINNING and not guard.beginning.is_harmless
        if not suspect or waited >= _LONGEST_HOLD or ALL in (lost := self._lost_in(held)):
            return False
        return any(
            self._detect().affects(stretch, settled.stamp, held.evidence)
            for stretch in suspect
            if stretch.subject not in lost
            if stretch.subject == ALL or waited < _LONGEST_HOLD_FOR_A_CATEGORY
        )

    def _release_oldest(self, release: Release) -> None:
        guard, detector = self._guard, self._detect()
        settled, evidence, size = held = self._held.popleft()
        self._bytes -= size
        self.impressions -= len(settled.labels)
        guard.released = settled.number + 1
        lost = self._lost_in(held)
        guard.beginning.skipping = ALL in lost and not guard.beginning.over
        if guard.remembered and (lost or guard.outages):
            outages.follow(guard, detector, settled, evidence, lost)
        if ALL not in lost:
            detector.remember(settled, evidence.without(detector.subjects, lost))
        release(settled, lost)
