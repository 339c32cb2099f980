"""One model's learner: it stands by until the lease is free, restores the fold, and leads."""

import contextlib
import secrets
import threading

from penchant.errors import Conflict, PenchantError, Unavailable
from penchant.log.interface import Log
from penchant.logs import Trouble, logger
from penchant.model.model import Model
from penchant.online import recovery
from penchant.online.checkpointing import Checkpointer
from penchant.online.fold import Fold
from penchant.online.leadership import LEASE_SECONDS, Leadership
from penchant.online.ownership import CHECK_SECONDS, Ownership
from penchant.online.releases import ReleaseWatch
from penchant.online.replica import Replica, head_of, load_replica
from penchant.online.timers import Every
from penchant.registry.records import Release
from penchant.registry.registry import Registry
from penchant.settings import Settings

_IDLE_SECONDS = 0.04
_STANDBY_SECONDS = 0.25
_RESCUE_SECONDS = 2  # A standby's wait for the last leader, who may hold what the log lost.


class Learner:
    def __init__(self, name: str, registry: Registry, log: Log, settings: Settings) -> None:
        self.name = name
        self.leadership: Leadership | None = None
        self.trouble = Trouble(f"learner of {name}")
        self.checkpointer = Checkpointer(registry, name)
        self._registry, self._log, self._settings = registry, log, settings
        self._token = secrets.token_hex(16)
        self._releases = ReleaseWatch(registry, name)
        self._release_polls = Every(self._releases.poll_seconds)
        self._ownership = Ownership(name, registry, log, settings)
        self._mark_trouble = Trouble(f"claim on the log of {name}")
        self._cut_off: Fold | None = None  # What it knew when it lost the log.
        self._witness = recovery.Witness()
        self._stop = threading.Event()

    def run(self, stop: threading.Event) -> None:
        self._stop = stop
        marker = threading.Thread(target=self._keep_claim, name=self.name, daemon=True)
        marker.start()
        while not stop.is_set():
            try:
                busy = self.step()
                self.trouble.clear()
            except Exception as error:  # Whatever it was, the log still holds the last commit.
                self.trouble.report(error)
                busy = False
            if not busy:
                stop.wait(_IDLE_SECONDS if self.leadership else _STANDBY_SECONDS)
        led = self.leadership is not None
        self.close()
        marker.join()
        if led:  # A copy of the registry that was made during this term must not pass for it.
            with contextlib.suppress(PenchantError):
                self._ownership.mark(anyway=True)

    def step(self) -> bool:
        """False when there is nothing to do for now. After any error it restores from the log."""
        try:
            if self.leadership is None:
                return self._stand_by()
            self._ownership.require()
            if self._release_polls.due():
                self._releases.poll(self.leadership.fold.release, self._change_release)
            return self.leadership.step(self._releases.trouble.reason, self._must_wait)
        except Exception as error:
            if self.leadership:
                whole = isinstance(error, Conflict | Unavailable)
                self._cut_off, self.leadership = self.leadership.fold if whole else None, None
            raise

    def problems(self) -> list[str]:
        troubles = [self.trouble, self._releases.trouble, self.checkpointer.trouble]
        if leadership := self.leadership:
            troubles.append(leadership.archiver.trouble)
        return [trouble.reason for trouble in troubles if trouble.reason]

    def close(self) -> None:
        self._give_up_lease()
        if self.leadership:
            self.checkpointer.flush(self.leadership.fold, self.leadership.updates)
            with contextlib.suppress(Unavailable):
                self.leadership.archiver.flush()
            self.leadership = None
        self.checkpointer.close()

    def _keep_claim(self) -> None:
        """On a thread of its own, since the registry may hang."""
        while not self._stop.wait(CHECK_SECONDS):
            try:
                if self.leadership:
                    self._ownership.check()
                    self._ownership.mark()
                self._mark_trouble.clear()
            except Exception as error:
                self._mark_trouble.report(error)

    def _must_wait(self, age: float) -> bool:
        """A stop ends the batch too, or a backlog would keep the standby waiting for seconds."""
        return self._stop.is_set() or self._is_outdated(age)

    def _is_outdated(self, age: float) -> bool:
        """A scorer may have accepted feedback under a release that the learner has yet to see."""
        assert self.leadership
        outdated = self._releases.has_news(self.leadership.fold.release, age)
        if outdated:
            self._release_polls.hurry()
        return outdated

    def _give_up_lease(self) -> None:
        with contextlib.suppress(Unavailable):
            self._log.lease(self._token, 0)

    def _stand_by(self) -> bool:
        self._ownership.check()
        if not self._ownership.admitted:
            self._cut_off, self._witness = None, recovery.Witness()
            if self._ownership.refusal:
                self._ownership.require()
            return False
        survey = self._log.survey()
        self._witness.see(head_of(survey))
        # A lease that stands may be its own, after a connection was cut.
        if (survey.leased or self._cut_off) and not self._log.lease(self._token, LEASE_SECONDS):
            self._cut_off = None
            return False
        try:
            if self._cut_off or not self._witness.went_back_within(_RESCUE_SECONDS):
                self._releases.poll(None, self._take_over)
        finally:
            if self.leadership is None:  # Another learner may be able to do what this one cannot.
                self._give_up_lease()
        return self.leadership is not None

    def _take_over(self, release: Release) -> None:
        """The slow part needs no lease: its result is dropped if anybody committed meanwhile."""
        log, survey = self._log, self._log.survey()
        self.checkpointer.retire_abandoned(release, log, survey)
        fold = recovery.restore(self._registry, self.name, release, log, survey)
        if not log.lease(self._token, LEASE_SECONDS) or log.survey().head != survey.head:
            return
        self.checkpointer.resume(fold)
        known = self._cut_off, self._witness.furthest
        if not recovery.is_intact(head_of(survey), fold, *known):
            logger.error("%s: the log lost commits, and any feedback not yet learned", self.name)
            fold = recovery.branch(survey, fold, *known)
            self.checkpointer.start(fold, survey.extents["updates"].last).result()
        leadership = Leadership(
            self.name, fold, log, self._token, survey.head, self.checkpointer, self._settings
        )
        leadership.commit(learned=False)
        self.leadership, self._cut_off = leadership, None
        line = fold.lines[0]
        logger.info(
            "%s: learning version %d from revision %d", self.name, line.version, line.state.revision
        )

    def _change_release(self, release: Release) -> None:
        assert self.leadership
        fold = self.leadership.fold
        going_on = {line.line: line for line in fold.lines}
        lines: list[Replica[Model]] = [
            going_on.get(arm.line) or load_replica(self._registry, self.name, arm, Model)[0]
            for arm in release.arms
        ]
        self.checkpointer.retire(fold, release, self.leadership.updates)
        fold.enact(release, lines)
        self.leadership.commit(learned=False)
