"""A real registry, log, learner and scorer, without their threads and on a simulated clock."""

import contextlib
import time
from collections import Counter
from concurrent.futures import wait
from datetime import UTC, datetime
from unittest import mock

import msgspec

from penchant.errors import Unavailable
from penchant.log import open_backend, sqlite
from penchant.log.interface import LogFull
from penchant.online import status
from penchant.online.follower import Follower
from penchant.online.learner import Learner
from penchant.online.replica import head_of
from penchant.registry import records
from penchant.registry.registry import Registry
from penchant.settings import Settings
from tests.simulation.traffic import probabilities

NAME = "shop"


class Clock:
    def __init__(self):
        self.now = 1_800_000_000_000  # Milliseconds.

    def milliseconds(self):
        return self.now

    def seconds(self):
        return self.now / 1000

    def date(self):
        return datetime.fromtimestamp(self.now / 1000, UTC)

    @contextlib.contextmanager
    def installed(self):
        with (
            mock.patch.object(time, "monotonic", self.seconds),
            mock.patch.object(sqlite, "_now", self.milliseconds),
            mock.patch.object(records, "now", self.date),
        ):
            yield self


class World:
    def __init__(self, folder, clock):
        self.clock, self.registry = clock, Registry(folder)
        self.settings = Settings(registry=str(folder))
        self.backend = open_backend(self.settings)
        self.log, self.learner = self.backend.log(NAME), None
        self.scorer = Follower(NAME, self.registry, self.backend, self.settings)
        self.refuses_clicks = False
        self.acknowledged = 0  # Clicks.
        self.committed = {}  # By line, the time and the probabilities of each commit.
        self.outcomes = Counter()  # Those of whichever line was released at the time.
        self._counted = {}
        append = self.scorer.log.append

        def append_unless_full(stream, entries):
            if stream == "feedback" and self.refuses_clicks:
                raise LogFull("the log is full")
            append(stream, entries)

        self.scorer.log.append = append_unless_full

    def start_learner(self):
        self.learner = Learner(NAME, self.registry, self.log, self.settings)

    def stop_learner(self, gracefully):
        self.learner.close() if gracefully else self.learner.checkpointer.close()
        self.learner = None

    def learn(self):
        """Until the learner has nothing left to do, and has reported that."""
        for _ in range(2 if self.learner else 0):
            self.clock.now += 1
            while self._step():
                self.clock.now += 1
        if self.learner and self.learner.leadership:
            self.learner.leadership._keep_house(None)

    def follow(self):
        """Bring the scorer up to date."""
        self.scorer.poll_release()
        self.scorer._survey()

    def record(self, block):
        self.scorer.outbox.record(block.line, block.categories, block.impressions, 0)
        self.scorer.outbox.send_impressions()

    def send(self, clicks):
        """False if they were refused."""
        failures = []
        with contextlib.suppress(Unavailable):
            self.scorer.outbox.submit(list(map(msgspec.json.encode, clicks)), failures.append)
            self.scorer.outbox._send_feedback()
        self.acknowledged += len(clicks) * (failures == [None])
        return failures == [None]

    def served(self, arm=0):
        return self.scorer.serving.mirrors[arm].front

    def status(self):
        counts = self.served().state.counts
        return status.learning_status(self.scorer, self.scorer.serving, counts)

    def _step(self):
        busy = self.learner.step()
        if writing := self.learner.checkpointer._writing:
            wait([writing])
        if leadership := self.learner.leadership:
            head, lines = head_of(self.log.survey()), leadership.fold.lines
            for line in lines:
                state = self.clock.now, probabilities(line.model)
                self.committed.setdefault(line.line, []).append(state)
                counts = Counter(head.lines[line.line].counts)
                if line is lines[0]:
                    self.outcomes += counts - self._counted.get(line.line, Counter())
                self._counted[line.line] = counts
        return busy
