"""One model in a scorer: its release, its weights as the learner moves them, and its outbox."""

import contextlib
import threading
import time
from collections.abc import Sequence
from typing import NamedTuple, cast

from penchant.errors import Invalid, LogUnavailable, Unavailable
from penchant.log.interface import END, Backend, Log, Position, Stream, Survey
from penchant.logs import Trouble, logger
from penchant.model.hashing import key_of
from penchant.online.commits import Head, Progress
from penchant.online.mirror import Mirror
from penchant.online.outbox import Outbox
from penchant.online.ownership import CHECK_SECONDS, Ownership
from penchant.online.posted import posted_report
from penchant.online.releases import ReleaseWatch
from penchant.online.replica import head_of
from penchant.online.report import Report
from penchant.online.timers import Every
from penchant.registry.records import Arm, Release
from penchant.registry.registry import Registry
from penchant.settings import Settings

_FOLLOW_SECONDS = 0.04
_RELOAD_SECONDS = 1
_RELOAD_SHARE = 0.2  # The most of its time that a replica spends on reloads that do not help.


class Serving(NamedTuple):
    release: Release
    mirrors: tuple[Mirror, ...]  # One for each arm.

    def arm_for(self, key: str | int | None) -> Mirror:
        """One key always meets the same arm, and stays with a trial whose share grows."""
        if len(self.mirrors) == 1 or key is None:
            return self.mirrors[0]
        trial = self.release.arms[1]
        return self.mirrors[key_of(f"{trial.line}/{key}") / 2**64 < trial.share]


class LogView(NamedTuple):
    """What was last seen of the log and its learner."""

    survey: Survey | None = None
    head: Head = Head(Progress(), {})
    lag: float = 0.0  # The age of the oldest feedback that is not learned, in seconds.
    report: Report = Report()


class _Entrance(NamedTuple):
    """The outbox's way into the log. It is shut unless the log is this registry's."""

    log: Log
    ownership: Ownership

    def append(self, stream: Stream, entries: Sequence[bytes]) -> None:
        self.ownership.require()
        self.log.append(stream, entries)


class Follower:
    def __init__(self, name: str, registry: Registry, backend: Backend, settings: Settings) -> None:
        self.name = name
        self.serving: Serving | None = None
        self.view = LogView()
        self.warnings: list[str] = []
        self.log = backend.log(name)
        self._ownership = Ownership(name, registry, self.log, settings)
        self.outbox = Outbox(name, cast("Log", _Entrance(self.log, self._ownership)))
        self.releases = ReleaseWatch(registry, name)
        self.log_trouble = Trouble(f"log of {name}")
        self.reload_trouble = Trouble(f"replica of {name}")
        self.settings = settings
        self._registry, self._backend = registry, backend
        self._polling = threading.Lock()
        self._claim_tried = threading.Event()
        self._surveys, self._checks, self._reloads = Every(0.4), Every(10), Every(_RELOAD_SECONDS)

    def run(self, stop: threading.Event) -> None:
        """Each job gets a thread, so that an outage of the log or the registry stalls no other."""
        threads = [
            threading.Thread(target=work, args=(stop,), name=self.name, daemon=True)
            for work in (self.outbox.run, self._follow_log, self._watch_claim)
        ]
        for thread in threads:
            thread.start()
        while all(thread.is_alive() for thread in threads) and not stop.is_set():
            if self._claim_tried.wait(0.1):  # Or it would start with weights that are behind.
                self.poll_release()
                stop.wait(self.releases.poll_seconds)
        for thread in threads if stop.is_set() else ():
            thread.join()

    def poll_release(self) -> None:
        with self._polling:
            try:
                self.releases.poll(self.serving.release if self.serving else None, self._enact)
            except Exception as error:
                self.releases.trouble.report(error)

    def _enact(self, release: Release) -> None:
        """Load fully, then swap."""
        kept = self.serving.mirrors if self.serving else ()
        going_on = {mirror.front.line: mirror for mirror in kept}
        mirrors = tuple(going_on.get(arm.line) or self._load(arm) for arm in release.arms)
        self._swap(release, mirrors)
        logger.info(
            "%s: serving version %d (release %d)", self.name, release.version, release.number
        )

    def _swap(self, release: Release, mirrors: tuple[Mirror, ...]) -> None:
        for mirror in mirrors:
            mirror.add_categories(release.added_categories)
        self.outbox.window = release.window
        self.serving = Serving(release, mirrors)

    def _load(self, arm: Arm) -> Mirror:
        if self._ownership.admitted and not self.log_trouble.reason:
            with contextlib.suppress(LogUnavailable):
                return Mirror(self._registry, self.name, arm, self.log, self.log.survey())
        return Mirror(self._registry, self.name, arm, self.log, None)

    def _watch_claim(self, stop: threading.Event) -> None:
        ownership = self._ownership
        while not stop.is_set():
            try:
                ownership.check()
            except Exception as error:
                if not (ownership.admitted or ownership.refusal):
                    self.log_trouble.report(error)
            if ownership.admitted or ownership.refusal or self.log_trouble.reason:
                self._claim_tried.set()
            stop.wait(CHECK_SECONDS)

    def _follow_log(self, stop: threading.Event) -> None:
        while not stop.wait(_FOLLOW_SECONDS * (10 if self.log_trouble.reason else 1)):
            try:
                if self.log_trouble.reason or self._checks.due():
                    self._check_backend()
                if not (self._ownership.admitted or self._ownership.refusal):
                    continue
                self._ownership.require()
                if self._surveys.due():
                    self._survey()
                self._follow(END)
                self.log_trouble.clear()
            except Exception as error:
                self.log_trouble.report(error)

    def _follow(self, until: Position) -> None:
        serving = self.serving
        for mirror in serving.mirrors if serving else ():
            mirror.follow(until, lambda: self.serving is serving)

    def _check_backend(self) -> None:
        try:
            self.warnings = self._backend.check()
        except Invalid as unfit:
            self.outbox.refusals = {"feedback": str(unfit), "impressions": str(unfit)}
            raise

    def _survey(self) -> None:
        serving, survey = self.serving, self.log.survey()
        head = head_of(survey)
        self.outbox.refusals = self._refusals(survey)
        self._follow(survey.extents["updates"].last)
        unread = self.log.read("feedback", head.progress.feedback, END, 1)
        lag = max(survey.now - unread[0][0][0], 0) / 1000 if unread else 0.0
        self.view = LogView(survey, head, lag, posted_report(self.log))
        # Every update up to the head was read, so another id means a gap or another history.
        if not serving or all(mirror.front.agrees_with(head) for mirror in serving.mirrors):
            self.reload_trouble.clear()
        elif not self.releases.is_stalled and self._reloads.due():
            started = time.monotonic()
            try:
                self._reload(serving)
            except Exception as error:
                self.reload_trouble.report(error)
            spent = time.monotonic() - started
            self._reloads.seconds = max(spent / _RELOAD_SHARE, _RELOAD_SECONDS)

    def _refusals(self, survey: Survey) -> dict[Stream, str]:
        refusals = {
            stream: f"the backlog of {stream} is over {self.settings.max_backlog_mb:g} MB"
            for stream, extent in survey.extents.items()
            if extent.size > self.settings.max_backlog_bytes
        }
        if survey.full:  # Impressions would take all the room that comes free.
            refusals["impressions"] = survey.full
        return refusals

    def _reload(self, serving: Serving) -> None:
        """Weights that reach neither the head nor past the present ones are not worth a swap."""
        with self._polling:
            if self.serving is not serving:
                return
            survey, mirrors = self.log.survey(), []
            for arm, old in zip(serving.release.arms, serving.mirrors, strict=True):
                new = Mirror(self._registry, self.name, arm, self.log, survey)
                newer = new.front.state.revision > old.front.state.revision
                mirrors.append(new if new.loaded_whole or newer else old)
            self._swap(serving.release, tuple(mirrors))
        if not all(mirror.front.agrees_with(head_of(survey)) for mirror in mirrors):
            raise Unavailable("the log has lost updates, so this replica waits for a checkpoint")
