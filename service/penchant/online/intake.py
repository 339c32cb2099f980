"""The learner's reading of the log: matching pages of feedback and impressions, ticks, and loss."""

import time
from collections.abc import Callable
from itertools import takewhile
from typing import NamedTuple

from penchant.errors import Unreadable
from penchant.log.interface import END, Entry, Extent, Log, Position, Stream, Survey
from penchant.log.pages import ReadAhead
from penchant.logs import logger
from penchant.online.commits import Progress
from penchant.online.fold import Fold
from penchant.online.impressions import BlockWindow
from penchant.online.rules import Rules
from penchant.online.wire import unseal


class Page(NamedTuple):
    feedback: list[Entry]
    impressions: list[Entry]
    waiting_since: int | None  # No impression that is left to settle was stamped before this.


class _Audit:
    """Compares the entries read of one stream with the number that the log says it was given."""

    def __init__(self, name: str, stream: Stream) -> None:
        self._name = name
        self._stream: Stream = stream
        self._mark: Extent | None = None  # The next comparison is made on passing its last entry.
        self._added = 0

    def surveyed(self, survey: Survey, progress: Progress) -> bool:
        """False if the stream has been deleted, or came back older."""
        extent = survey.extents[self._stream]
        whole = extent.added >= max(self._added, progress.counted.get(self._stream, 0))
        self._added = extent.added
        self._mark = self._mark if whole and self._mark else extent
        return whole

    def note(self, entries: list[Entry], reached: Position, progress: Progress) -> None:
        """`entries` are all that lay between the cursor and `reached`."""
        mark, counted = self._mark, progress.counted.get(self._stream)
        if mark and reached >= mark.last:
            before_these = mark.added - sum(position <= mark.last for position, _ in entries)
            if counted is not None and (lost := before_these - counted) > 0:
                progress.lost_entries += lost
                logger.error(
                    "%s: %d entries of %s were deleted unread", self._name, lost, self._stream
                )
            self._mark, counted = None, before_these
        if counted is not None:
            progress.counted[self._stream] = counted + len(entries)


class Intake:
    def __init__(self, log: Log, name: str) -> None:
        self._log, self._name = log, name
        self._feedback, self._impressions = (
            ReadAhead(log, "feedback"),
            ReadAhead(log, "impressions"),
        )
        self._feedback_audit = _Audit(name, "feedback")
        self._impressions_audit = _Audit(name, "impressions")
        self._clock_offset = 0.0
        self.caught_up = False

    def surveyed(self, survey: Survey, progress: Progress) -> bool:
        """False if a stream went back, which `progress` then records."""
        self._clock_offset = survey.now - time.monotonic() * 1000
        audits = (self._feedback_audit, self._impressions_audit)
        wholes = [audit.surveyed(survey, progress) for audit in audits]
        if not all(wholes):
            logger.error("%s: a stream was deleted or came back older", self._name)
            progress.resets += 1
            progress.start_afresh(survey)
            self._feedback = ReadAhead(self._log, "feedback")
            self._impressions = ReadAhead(self._log, "impressions")
        return all(wholes)

    def read(self, fold: Fold, must_wait: Callable[[float], bool]) -> Page | None:
        """What `Fold.advance` must take next, or None where feedback of that age `must_wait`."""
        progress = fold.progress
        feedback, self.caught_up = self._feedback.read(progress.feedback)
        if feedback and must_wait(self.age(feedback[-1][0])):
            self.caught_up = False
            return None
        page = self._with_impressions(fold, feedback) if feedback else Page([], [], None)
        if page.feedback or self.caught_up:
            reached = END if self.caught_up else page.feedback[-1][0]
            self._feedback_audit.note(page.feedback, reached, progress)
        return page

    def _with_impressions(self, fold: Fold, feedback: list[Entry]) -> Page:
        """Feedback is read first, so every impression that is due by its end is already there."""
        progress, rules, now = fold.progress, fold.join.rules, feedback[-1][0][0]
        waiting, complete = self._impressions.read(progress.impressions)
        dues = list(takewhile(lambda due: due <= now, (_due(entry, rules) for entry in waiting)))
        impressions, later = waiting[: len(dues)], waiting[len(dues) :]
        if later:
            reached = (later[0][0][0], later[0][0][1] - 1)
            self._impressions_audit.note(impressions, reached, progress)
            return Page(feedback, impressions, later[0][0][0])
        if complete:
            self._impressions_audit.note(impressions, END, progress)
            return Page(feedback, impressions, None)
        self.caught_up, (last, _) = False, impressions[-1]
        self._impressions_audit.note(impressions, last, progress)
        settled = max(dues)
        return Page([entry for entry in feedback if entry[0][0] < settled], impressions, last[0])

    def age(self, position: Position) -> float:
        """In seconds, by the log's clock."""
        return time.monotonic() + (self._clock_offset - position[0]) / 1000

    def needs_tick(self, fold: Fold) -> bool:
        """Whether only the lack of a later entry keeps an impression, a click or an id waiting."""
        progress, join = fold.progress, fold.join
        deadlines, waiting_since = [], None
        if waiting := self._impressions.read(progress.impressions)[0]:
            deadlines.append(_due(waiting[0], join.rules))
            waiting_since = waiting[0][0][0]
        else:
            self._impressions_audit.note([], END, progress)
        oldest_click = join.clicks.oldest()
        if oldest_click is not None and oldest_click <= join.unmatchable(END[0], waiting_since):
            deadlines.append(oldest_click + 2 * join.rules.window)
        if held_until := join.holding.deadline:
            deadlines.append(held_until)
        if len(join.seen):  # Or a Redis that the journal has filled would stay full.
            deadlines.append(progress.feedback[0] + join.rules.horizon // 4)
        return any(self.age((deadline, 0)) > 0 for deadline in deadlines)


def _due(entry: Entry, rules: Rules) -> int:
    """When its window closes. What to do with an entry that cannot be read is the join's matter."""
    (stamp, _), data = entry
    try:
        return stamp + rules.window_of(unseal(data, BlockWindow).window)
    except Unreadable:
        return stamp + rules.window
