"""A shop with known click rates, through a random sequence of feed faults and commands.

python -m tests.simulation.simulation --seeds 1000
"""

import argparse
import logging
import math
import tempfile
import traceback
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from penchant.model.rows import Rows
from penchant.online.status import problems
from tests.simulation.commands import Operator
from tests.simulation.traffic import CATEGORIES, Fault, Traffic, probabilities
from tests.simulation.world import Clock, World

WINDOW = 10_000
_TICKS = 16  # In a window.
_CLICKS = 300  # In a window.
_COUNTED = 200  # The status counts so many waiting impressions exactly, and more within a factor.
_QUIET_WINDOWS, _EVENTFUL_WINDOWS = 3, 14
_ODD_VALUES = [{"size": 42}, {"size": "XL"}, {"age": 9999}, {"age": -1e30}, {"age": "unknown"}]
# Factors of the truth. Sampling alone moves a category's probability by about a tenth.
_FURTHEST_OVERALL, _FURTHEST_CATEGORY = 1.5, 2.0


class Simulation:
    def __init__(self, seed, folder, clock):
        self.random, self.clock = np.random.default_rng([seed, 1]), clock
        self.rate = float(self.random.choice([0.2, 0.05, 0.005], p=[0.6, 0.37, 0.03]))
        self.traffic = Traffic(
            seed, self.rate, self.random.choice(["at once", "spread", "mostly soon"])
        )
        self.traffic.batch_period = WINDOW // 200  # Scorers append what they get in small arrays.
        self.world = World(folder, clock)
        self.operator = Operator(self.world, self.random, self.traffic.rates, WINDOW)
        self.story, self.raised, self.furthest = [], set(), 1.0
        self._refusing, self._refused = (0, 0), []

    def run(self):
        self.world.start_learner()
        self.world.learn()
        self.world.follow()
        for window in range(_QUIET_WINDOWS + _EVENTFUL_WINDOWS):
            self._live_a_window(eventful=window >= _QUIET_WINDOWS)
        while self.clock.now < self._troubled_until():
            self._live_a_window(eventful=False)
        self._close_the_shop(4 * WINDOW)
        self._check_the_books()

    def _live_a_window(self, eventful):
        random, world = self.random, self.world
        if eventful and random.random() < 0.3 and self.clock.now > self._troubled_until():
            self._break_the_feed()
        if eventful and random.random() < 0.03 and self.clock.now > self._troubled_until():
            self._close_the_shop(int(random.choice([600_000, 86_400_000, 30 * 86_400_000])))
        learning_at, command_at = random.integers(_TICKS), random.integers(2 * _TICKS)
        for tick in range(_TICKS):
            self._serve(odd=eventful and random.random() < 0.02)
            self._deliver(self.clock.now + WINDOW // _TICKS)
            if tick == learning_at:
                if not world.learner and random.random() < 0.7:
                    world.start_learner()
                world.learn()
                world.follow()
                self._check()
            if eventful and tick == command_at:
                command = random.choice(self.operator.commands())
                self._tell(command.__name__)
                command()

    def _break_the_feed(self):
        start = self.clock.now + self.random.uniform(1, 2) * WINDOW
        end = start + WINDOW * math.exp(self.random.uniform(math.log(0.05), math.log(9)))
        kind = self.random.choice(["lost", "wrong ids", "late", "refused", "one category"])
        self._tell(f"{kind} for {(end - start) / WINDOW:.2f} windows")
        if kind == "refused":
            self._refusing = start, end
        category = str(self.random.choice(CATEGORIES)) if kind == "one category" else None
        how = "lost" if category else kind
        self.traffic.faults.append(Fault(start, end, how, category, share=kind != "refused"))

    def _troubled_until(self):
        """By then the last fault is over, and enough has been learned to stand a new one."""
        return self.traffic.faults[-1].end + 2 * WINDOW if self.traffic.faults else 0

    def _serve(self, odd):
        release = self.world.scorer.serving.release
        count = self.random.poisson(_CLICKS / self.rate / len(CATEGORIES) / _TICKS)
        tried = self.random.binomial(count, release.trial.share) if release.trial else 0
        features = self.random.choice(_ODD_VALUES) if odd else None
        for arm, visitors in enumerate([count - tried, tried]):
            if visitors:
                line = self.world.served(arm)
                block = self.traffic.serve(
                    self.clock.now, visitors, line.model, line.line, WINDOW, odd=features
                )
                self.world.record(block)

    def _deliver(self, until):
        """A caller whose clicks are refused sends them again with its next ones."""
        for stamp, clicks in [*self.traffic.arrivals(until), (until, [])]:
            self.clock.now = max(self.clock.now, stamp)
            self.world.refuses_clicks = self._refusing[0] <= stamp < self._refusing[1]
            self._refused += clicks
            if self._refused and self.world.send(self._refused):
                self._refused = []

    def _close_the_shop(self, milliseconds):
        self._tell(f"closed for {milliseconds / 1000:,.0f} s")
        self._deliver(self.clock.now + WINDOW)
        if not self.world.learner:
            self.world.start_learner()
        for _ in range(2):
            self.clock.now += milliseconds // 2
            self.world.learn()
        self.world.follow()
        self._check()

    def _check(self):
        world, faults = self.world, self.traffic.faults
        learning, signs = world.status(), world.scorer.view.report.signs
        if world.outcomes["click.learned"] > 2 * _CLICKS:
            for arm in range(len(world.scorer.serving.mirrors)):
                self._check_probabilities(world.served(arm).model)
        self.raised |= {sign.subject for sign in signs if sign.kind == "clicks_missing"}
        assert world.outcomes["impression.rejected"] == 0
        if not (faults and faults[0].start < self.clock.now):
            assert (self.raised, world.outcomes["impression.skipped"]) == (set(), 0)
        if learning.state == "clicks_stopped":
            assert any(fault.start < self.clock.now < fault.end + 6 * WINDOW for fault in faults)
        if world.refuses_clicks and self._refused:
            assert problems(world.scorer) == ["the log is full"]
        elif self.clock.now > self._refusing[1] + WINDOW:
            assert problems(world.scorer) == []
        if world.learner and world.learner.leadership:
            settled = world.outcomes["impression.learned"] + world.outcomes["impression.skipped"]
            stored = world.scorer.outbox.impressions["stored"]
            waiting = stored - settled
            assert learning.waiting_impressions == pytest.approx(waiting, rel=waiting > _COUNTED)

    def _check_probabilities(self, model):
        served, truth = probabilities(model), self.traffic.rates
        overall = served.mean() / truth.mean()
        by_category = served.mean(axis=0) / truth.mean(axis=0)
        self.furthest = max(self.furthest, overall, 1 / overall)
        assert 1 / _FURTHEST_OVERALL < overall < _FURTHEST_OVERALL, "too far from the truth"
        assert 1 / _FURTHEST_CATEGORY < by_category.min() <= by_category.max() < _FURTHEST_CATEGORY
        assert np.isfinite(model.predict(Rows.of(_ODD_VALUES))).all()

    def _check_the_books(self):
        world = self.world

        def counted(kind):
            return sum(count for name, count in world.outcomes.items() if name.startswith(kind))

        assert counted("click.") == world.acknowledged == self.traffic.clicks
        assert counted("impression.") == world.scorer.outbox.impressions["stored"]
        for fault in self.traffic.faults:
            if fault.kind in ("lost", "wrong ids") and fault.end - fault.start > 1.5 * WINDOW:
                assert (fault.category or "all categories") in self.raised

    def _tell(self, event):
        self.story.append(f"{(self.clock.now - Clock().now) / WINDOW:.2f}: {event}")


def simulate(seed, folder):
    """The furthest that the mean probability was from the truth, as a factor."""
    with Clock().installed() as clock:
        simulation = Simulation(seed, folder, clock)
        try:
            simulation.run()
        except Exception as failure:
            simulation._tell("failed")
            failure.add_note("\n".join([f"seed {seed}, by window:", *simulation.story]))
            raise
        finally:
            if simulation.world.learner:
                simulation.world.stop_learner(gracefully=False)
    return simulation.furthest


def _attempt(seed):
    logging.disable()
    with tempfile.TemporaryDirectory() as folder:
        try:
            return simulate(seed, Path(folder))
        except Exception:
            traceback.print_exc()
            return math.nan


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=1000)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--processes", type=int)
    given = parser.parse_args()
    with ProcessPoolExecutor(given.processes) as pool:
        factors = np.array([*pool.map(_attempt, range(given.first, given.first + given.seeds))])
    failed = int(np.isnan(factors).sum())
    print(f"{given.seeds - failed} of {given.seeds} seeds passed.")
    print(
        "Furthest from the truth, in the median and at worst:",
        *np.nanpercentile(factors, [50, 100]).round(2),
    )
    raise SystemExit(bool(failed))
