"""A real fold behind simulated traffic. Times are in windows from the start."""

import math

import numpy as np

from penchant.model.model import Model
from penchant.model.spec import Spec
from penchant.online.commits import LineState, Progress
from penchant.online.feedback import TICK
from penchant.online.fold import Fold
from penchant.online.guard import outages
from penchant.online.replica import Replica
from penchant.online.status import feed_state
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
        self._waiting, self._seen = [], []
        self.states, self.raised, self.held = set(), set(), []

    def fault(self, start, length, *how, **more):
        start = START + start * WINDOW
        self.traffic.faults.append(Fault(start, start + length * WINDOW, *how, **more))

    def run(self, windows, appetite=lambda time: 1.0, crowd=lambda time: 1.0):
        for _ in range(math.ceil(windows * WINDOW / self._step)):
            time = (self.now - START) / WINDOW
            if count := self.traffic.random.poisson(self._per_block * crowd(time)):
                block = self.traffic.serve(
                    self.now, count, self.model, "line", WINDOW, appetite(time)
                )
                self._waiting.append(((self.now, 0), block))
            self.now += self._step
            self._advance()
        return self

    def _advance(self):
        arrivals = [*self.traffic.arrivals(self.now - 1), (self.now - 1, TICK)]
        due = sum(stamp + WINDOW < self.now for (stamp, _), _ in self._waiting)
        settling, self._waiting = self._waiting[:due], self._waiting[due:]
        self.fold.advance([((stamp, 0), data) for stamp, data in arrivals], settling)
        self._seen.append(probabilities(self.model, self.traffic.categories))
        guard = self.fold.progress.guard
        self.states.add(feed_state(self.fold.release, guard))
        self.raised |= {sign.subject for sign in outages.signs(guard, self.now)}
        self.held.append(self.fold.join.holding.impressions)

    def seen(self, since=0):
        """The probabilities after each block: by time, visitor and category."""
        return np.array(self._seen[int(since * WINDOW / self._step) :])

    @property
    def counts(self):
        return self.fold.counts["line"]
