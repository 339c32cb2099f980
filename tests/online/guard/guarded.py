"""A real fold behind simulated traffic. Times are in windows from the start."""

import math
from collections import deque
from datetime import UTC, datetime

import msgspec
import numpy as np

from penchant.model.model import Model
from penchant.model.spec import Spec
from penchant.online.commits import LineState, Progress
from penchant.online.fold import Fold
from penchant.online.guard import outages
from penchant.online.join import Memory
from penchant.online.replica import Replica
from penchant.online.status import feed_state
from penchant.online.wire import seal, unseal
from penchant.registry.records import Arm, Release
from tests.simulation.traffic import CATEGORIES, Fault, Traffic, probabilities

WINDOW, START = 600_000, 1_800_000_000_000


class GuardedShop:
    def __init__(self, seed, rate, clicks, delay="at once", categories=CATEGORIES, blocks=40):
        """It gets about `clicks` in a window, and as many `blocks` of impressions."""
        self.traffic = Traffic(seed, rate, delay, categories)
        self.model, arm = Model(Spec(categories)), Arm("line", 1)
        release = Release(arms=(arm,), window=WINDOW / 1000)
        self.fold = Fold(release, [Replica(arm, self.model, LineState("line"))], Progress())
        self.now, self._step = START, WINDOW // blocks
        self._per_block = clicks / rate / len(categories) / blocks
        self._waiting, self._seen, self._journal = deque(), [], []
        self._served = []
        self.states, self.raised, self.held = set(), set(), []

    def fault(self, start, length, *how, **more):
        start = START + start * WINDOW
        self.traffic.faults.append(Fault(start, start + length * WINDOW, *how, **more))

    def deliver_in_batches(self, period):
        self.traffic.batch_period = int(period * WINDOW)

    def change_leader(self):
        """The new one has only the weights, and what a commit stores."""
        old, line = self.fold, self.fold.lines[0]
        self._journal.append(seal(old.join.take_memory()))
        line.state = LineState("line", counts=dict(self.counts))
        self.fold = Fold(old.release, [line], unseal(seal(old.progress), Progress))
        for entry in self._journal:
            self.fold.join.restore(unseal(entry, Memory))

    def show(self, count, appetite):
        block = self.traffic.serve(self.now, count, self.model, "line", WINDOW, appetite)
        self._waiting.append((self.now + block.window, ((self.now, 0), seal(block))))
        served = probabilities(self.model, self.traffic.categories).mean()
        true = appetite * self.traffic.rates.mean()
        self._served.append(((self.now - START) / WINDOW, count * served, count * true))

    def run(self, windows, appetite=lambda time: 1.0, crowd=lambda time: 1.0):
        for _ in range(math.ceil(windows * WINDOW / self._step)):
            time = (self.now - START) / WINDOW
            if count := self.traffic.random.poisson(self._per_block * crowd(time)):
                self.show(count, appetite(time))
            self.now += self._step
            self._advance()
        return self

    def _advance(self):
        arrivals = [*self.traffic.arrivals(self.now - 1), (self.now - 1, [])]
        settling = []
        while self._waiting and self._waiting[0][0] < self.now:
            settling.append(self._waiting.popleft()[1])
        feedback = [((stamp, 0), msgspec.json.encode(clicks)) for stamp, clicks in arrivals]
        self.fold.advance(feedback, settling, self._waiting[0][1][0][0] if self._waiting else None)
        self._seen.append(probabilities(self.model, self.traffic.categories))
        self.states.add(self.state)
        self.raised |= {sign.subject for sign in self.signs}
        self.held.append(self.fold.join.holding.impressions)

    def seen(self, since=0):
        """The probabilities after each block: by time, visitor and category."""
        return np.array(self._seen[int(since * WINDOW / self._step) :])

    def calibration(self, since):
        """The served probabilities over the true ones."""
        _, served, true = np.array([one for one in self._served if one[0] >= since]).sum(axis=0)
        return served / true

    def date(self, windows):
        return datetime.fromtimestamp((START + windows * WINDOW) / 1000, UTC)

    @property
    def state(self):
        return feed_state(self.fold.release, self.fold.progress.guard)

    @property
    def signs(self):
        return outages.signs(self.fold.progress.guard, self.now)

    @property
    def counts(self):
        return self.fold.counts["line"]
