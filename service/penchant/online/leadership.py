"""One term of a learner as the leader: learn, commit, checkpoint and trim, until it is refused."""

import sys
import time
from collections.abc import Callable, Iterator

import numpy as np
from msgspec.structs import replace

from penchant.errors import Conflict
from penchant.log.interface import ENTRY_BYTES, START, Log, Position, Stream, Survey
from penchant.log.pages import Pages
from penchant.online.archive.archiver import Archiver
from penchant.online.checkpointing import Checkpointer
from penchant.online.commits import Head, LineState, commit_id, encode_update
from penchant.online.feedback import TICK
from penchant.online.fold import Fold
from penchant.online.intake import Intake
from penchant.online.outcomes import REJECTIONS_KEPT
from penchant.online.posted import posted_report
from penchant.online.report import Gauges
from penchant.online.timers import Every
from penchant.online.waiting import WaitingCounter
from penchant.online.wire import seal
from penchant.settings import Settings

LEASE_SECONDS = 3
# Longer batches rewrite a busy weight less often, but reach replicas later. So commits are spaced
# only as far as it takes to hold `updates` to this rate.
_UPDATE_BYTES_PER_SECOND = 20 * 2**20
_WIDEST_SPACING = 0.5
_BATCH_SECONDS = 0.3
# Behind a backlog, a batch lasts so many times as long as a commit takes, within these seconds.
_BATCH_PER_COMMIT, _BACKLOG_BATCH_SECONDS = 12, (1.5, 5.0)
_BYTES_PER_CALL = 4 * ENTRY_BYTES


class Leadership:
    def __init__(
        self,
        name: str,
        fold: Fold,
        log: Log,
        token: str,
        head: bytes | None,
        checkpointer: Checkpointer,
        settings: Settings,
    ) -> None:
        self.fold = fold
        self.updates = START  # The position of the last commit.
        self.archiver = Archiver(name, log, settings.archive)
        self._log, self._token, self._head = log, token, head
        self._checkpointer, self._settings = checkpointer, settings
        self._intake, self._waiting = Intake(log, name), WaitingCounter(log)
        self._posted: bytes | None = None
        self._gauges = Gauges(posted_report(log))
        self._upkeep, self._renewals, self._ticks = Every(1), Every(1), Every(0.2)
        self._next_batch = self._commit_seconds = 0.0
        self._held_back = self._rejected_since_trim = False
        self._clock_lead = 0.0  # In seconds.

    def step(self, problem: str | None, must_wait: Callable[[float], bool]) -> bool:
        """Learn what has come, and commit it. False once there is nothing more to do.

        It stops short of feedback that, given its age, `must_wait`.
        """
        if self._upkeep.due():
            self._keep_house(problem)
        if self._checkpointer.due(self.fold):
            self._checkpointer.start(self.fold, self.updates)
        if not self.fold.release.policy.learn or self._held_back:
            return False
        if self._intake.caught_up and time.monotonic() < self._next_batch:
            return False

        fold, started, lost = self.fold, time.monotonic(), self.fold.progress.lost_entries
        learned = self._learn_batch(started, must_wait)
        idle = self._intake.caught_up and not learned
        ticking = (
            idle and self._ticks.due() and (self._intake.needs_tick(fold) or self._lags_clock())
        )
        if learned or fold.progress.lost_entries > lost:
            committing = time.monotonic()
            spacing = self.commit(learned) / _UPDATE_BYTES_PER_SECOND
            self._commit_seconds = time.monotonic() - committing
            self._next_batch = started + min(spacing, _WIDEST_SPACING)
        if ticking:
            self._write([("feedback", TICK)])
        return ticking or not self._intake.caught_up

    def _lags_clock(self) -> bool:
        """Whether a click that a producer appended now would be stamped too early.

        While the log's clock leads, Redis gives such an entry the stamp of the one before it.
        """
        error = min(self._clock_lead, self._intake.age(self.fold.progress.feedback))
        return 0 < self.fold.release.window / 10 < error

    def _learn_batch(self, started: float, must_wait: Callable[[float], bool]) -> bool:
        fold, intake, learned = self.fold, self._intake, False
        longest = np.clip(_BATCH_PER_COMMIT * self._commit_seconds, *_BACKLOG_BATCH_SECONDS)
        while page := intake.read(fold, must_wait):
            if any(page):
                batch, learned = fold.advance(*page), True
                self._gauges.observe(fold, batch)
                self.archiver.observe(fold, batch)
            # Feedback that is old anyway can wait a little longer for its commit.
            patience = min(intake.age(fold.progress.feedback) / 2, longest)
            overdue = time.monotonic() - started > max(patience, _BATCH_SECONDS)
            if intake.caught_up or overdue or self.archiver.is_full:
                break
            self._renew_lease()
        return learned

    def commit(self, learned: bool) -> int:
        """Store what changed together with the cursors, so that a crash repeats and drops nothing.

        Without `learned` it only announces the lines, and their revisions stay.
        Returns the size of the changes in bytes.
        """
        fold, states, closing, size = self.fold, {}, self._side_entries(), 0
        closing += self._write_all_but_last("examples", self.archiver.take_entries(fold))
        for line in fold.lines:
            counts = dict(+fold.counts[line.line])
            states[line.line] = state = LineState(
                commit_id(), line.state.revision + learned, counts
            )
            tensors = line.model.take_changes() if learned else {}
            parts, update = encode_update(
                line.line, line.state.id, state, line.model.categories, tensors
            )
            closing += self._write_all_but_last("updates", parts)
            closing.append(("updates", update))
            size += sum(array.nbytes for array in tensors.values())
        head = seal(Head(replace(fold.progress, commits=fold.progress.commits + 1), states))
        self._renew_lease()
        self.updates = self._log.commit(self._token, self._head, head, closing)
        self._head = head
        fold.progress.commits += 1
        for line in fold.lines:
            line.state = states[line.line]
        self._checkpointer.committed(size)
        return size

    def _side_entries(self) -> list[tuple[Stream, bytes]]:
        join, entries = self.fold.join, list[tuple[Stream, bytes]]()
        if memory := join.take_memory():
            entries.append(("journal", seal(memory)))
        entries += [("rejected", seal(one)) for one in join.outcomes.rejections]
        self._rejected_since_trim |= bool(join.outcomes.rejections)
        join.outcomes.rejections.clear()
        return entries

    def _write_all_but_last(
        self, stream: Stream, parts: Iterator[bytes]
    ) -> list[tuple[Stream, bytes]]:
        """Large changes go ahead in several calls, so that other clients are served between."""
        unwritten: list[tuple[Stream, bytes]] = []
        for part in parts:
            if sum(len(data) for _, data in unwritten) >= _BYTES_PER_CALL:
                self._write(unwritten)
                unwritten = []
            unwritten.append((stream, part))
        return unwritten

    def _write(self, entries: list[tuple[Stream, bytes]]) -> None:
        self._renew_lease()
        self._log.commit(self._token, self._head, self._head or b"", entries)

    def _renew_lease(self) -> None:
        """Work that outlasted the lease still counts if nobody else has committed."""
        if self._renewals.due() and not self._log.lease(self._token, LEASE_SECONDS):
            raise Conflict("another learner leads")

    def _keep_house(self, problem: str | None) -> None:
        survey = self._log.survey()
        if survey.head != self._head:
            raise Conflict("another learner has committed, or the log came back older")
        self._clock_lead = survey.ahead / 1000 if self._settings.redis_url else 0
        self._renewals.hurry()
        self._renew_lease()
        if not self._intake.surveyed(survey, self.fold.progress):
            self.commit(learned=False)
        self._trim(survey)
        extents, bound = survey.extents, self._settings.max_backlog_bytes
        waiting = extents["examples"].size
        self.archiver.tend(waiting if waiting <= bound else sys.maxsize)
        # What cannot be stored cannot be trimmed. Feedback then backs up, and is refused in turn.
        self._held_back = (self._checkpointer.is_behind() and extents["updates"].size > bound) or (
            bool(self._settings.archive) and waiting > bound
        )
        problem = problem or self._checkpointer.trouble.reason or self.archiver.trouble.reason
        unsettled = self._waiting.look(self.fold, extents["impressions"])
        report = seal(self._gauges.report(self.fold, problem, unsettled, survey.ahead))
        if report != self._posted:
            self._log.post_report(report)
            self._posted = report

    def _trim(self, survey: Survey) -> None:
        """Only ever behind what is committed."""
        progress = self.fold.progress
        cursors: dict[Stream, Position] = {
            "feedback": progress.feedback,
            "impressions": progress.impressions,
        }
        # By the clock, not the cursor: that stands still in a Redis too full to take more.
        retained = (max(survey.now - int(self._settings.retain_seconds * 1000), 0), 0)
        for stream, (stamp, place) in cursors.items():
            unread = (stamp, place + 1)
            crowded = survey.extents[stream].size > self._settings.max_backlog_bytes / 4
            self._log.trim(stream, unread if crowded or survey.full else min(unread, retained))
        self._log.trim("updates", self._checkpointer.needless)
        self._log.trim("journal", (self.fold.join.needed_since(progress.feedback[0]), 0))
        if self._rejected_since_trim:
            kept = [position for position, _ in Pages(self._log, "rejected").scan(START)]
            self._log.trim("rejected", kept[-REJECTIONS_KEPT:][0] if kept else START)
            self._rejected_since_trim = False
