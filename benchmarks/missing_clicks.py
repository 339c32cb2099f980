"""The guard on simulated shops: what outages cost, and what it skips when nothing is wrong."""

import itertools
import math

import numpy as np

from benchmarks.tables import Table, run_tables, sized
from tests.online.guard.guarded import WINDOW, GuardedShop
from tests.simulation.traffic import DELAYS

_LENGTHS = (0.1, 0.3, 1, 3, 10)  # In windows.
_CLICKS_BEFORE = {"young": 150, "settled": 1000}
_DAY = 24  # Windows.
_ONE = ("food",)


class _Told(GuardedShop):
    """A perfect guard: it is told of the outage, and skips what lost over 5% of its clicks."""

    def _advance(self):
        served, fault = self.now - self._step, self.traffic.faults[0]
        arrivals = served + WINDOW * self.delay(np.linspace(0, 1, 200))
        lost = ((fault.start <= arrivals) & (arrivals < fault.end)).mean()
        if lost > 0.05 and self._waiting and self._waiting[-1][0] == served + WINDOW:
            self._waiting.pop()
        super()._advance()


def outages(_, title, case):
    rate, delay, age = case
    lows = []
    for length, lost, seed in itertools.product(_LENGTHS, (40, 200), range(sized(4))):
        clicks = lost / length
        if rate < 0.01 and (clicks > 700 or seed > 1):  # Millions of impressions.
            continue
        start = max(_CLICKS_BEFORE[age] / clicks, 1) + 1.01
        shop = seed, rate, clicks, delay, _ONE, 40 if clicks > 20 else 8
        guarded, told = GuardedShop(*shop), _Told(*shop)
        runs = GuardedShop(*shop), guarded, told
        told.delay = DELAYS[delay]
        for one in (guarded, told):
            one.fault(start, length)
        seen = [one.run(start + length + 3).seen(start).mean(axis=(1, 2)) for one in runs]
        if guarded.traffic.disturbed >= 30:
            lows.append(
                [seen[1].min() / seen[0].min(), *((one / seen[0]).min() for one in seen[1:])]
            )
    summary = [
        f"{np.median(one):.2f}, {one.min():.2f}, {(one < 0.75).sum()}" for one in np.array(lows).T
    ]
    yield title, len(lows), *summary


def healthy(_, title, periods):
    skipped = shown = 0
    calibration = []
    for period, delay, clicks in itertools.product(periods, DELAYS, (20, 200, 1000)):
        if period and delay in ("spread", "mostly soon"):  # Some would come after the window.
            continue
        shop = GuardedShop(clicks, 0.2, clicks, delay, blocks=8 if clicks < 50 else 30)
        shop.deliver_in_batches(period)
        windows = _DAY * (1 + math.ceil(sized(20_000) / clicks / _DAY))
        shop.run(windows, *(() if period else (_daily(0.3), _daily(0.8))))
        skipped += shop.counts["impression.skipped"]
        shown += shop.traffic.impressions
        calibration.append(shop.calibration(since=_DAY))
    yield title, shown, skipped, f"{min(calibration):.3f} to {max(calibration):.3f}"


def _daily(depth):
    return lambda windows: 1 + depth * math.sin(2 * math.pi * windows / _DAY)


_SHOPS = itertools.product((0.2, 0.005), ("at once", "spread"), _CLICKS_BEFORE)
TABLES = [
    Table(
        "outages",
        "clicks | runs | lowest ÷ the other's lowest | at one moment | the same, if told",
        outages,
        {f"{rate:.1%}, {delay}, {age}": (rate, delay, age) for rate, delay, age in _SHOPS},
    ),
    Table(
        "healthy feeds",
        "feed | impressions | skipped | served ÷ true probability",
        healthy,
        {"a daily cycle": [0], "batches": [0.02, 0.1, 0.33, 0.75]},
    ),
]

if __name__ == "__main__":
    run_tables(TABLES)
