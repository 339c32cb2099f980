"""Shoppers with known click rates, and a click feed that can break, as entries for the log."""

import heapq
import itertools
import math
from dataclasses import dataclass

import numpy as np

from penchant.model.rows import Rows, pack
from penchant.online.impressions import Block, Impression

CATEGORIES = ("food", "film", "toys")
VISITORS = [{"city": "Paris", "age": 30}, {"city": "Lyon", "age": 40}, {"city": "Nice", "age": 50}]
_PACKED = [pack(features) for features in VISITORS]
_ROWS = Rows.join(_PACKED)
# How long after its impression a click comes, as a share of the window, given a uniform draw.
DELAYS = {
    "at once": lambda draw: 0.002 * draw,
    "spread": lambda draw: 0.99 * draw,
    "mostly soon": lambda draw: 0.99 * draw**6,
    "within a fifth": lambda draw: 0.2 * draw,
}


@dataclass
class Fault:
    """What becomes of the clicks that would arrive from `start` until `end`."""

    start: float
    end: float
    kind: str = "lost"  # Or "wrong ids", or "late": they all come at its end.
    category: str | None = None
    share: float = 1.0


class Traffic:
    def __init__(self, seed, rate, delay="at once", categories=CATEGORIES):
        self.random, self._delay = np.random.default_rng(seed), DELAYS[delay]
        self.categories = categories
        tastes = self.random.uniform(0.6, 1.4, (len(VISITORS), len(categories)))
        self.rates = rate * tastes / tastes.mean()  # By visitor and category.
        self.faults = []
        self.batch_period = 0  # Milliseconds between deliveries, if clicks come in batches.
        self.window = None  # What blocks record, if not the window within which clicks come.
        self.together = False  # Whether all clicks on a block arrive at one instant.
        self.impressions = self.clicks = self.disturbed = 0
        self._ids, self._on_their_way = itertools.count(), []

    def serve(self, now, count, model, line, window, appetite=1.0, odd=None):
        """A block of impressions. The first has the `odd` features on top of its own."""
        visitors = self.random.integers(len(VISITORS), size=count)
        clicked = (
            self.random.random((count, len(self.categories))) < appetite * self.rates[visitors]
        )
        ids = [str(id_) for id_ in itertools.islice(self._ids, count)]
        served = [row.tobytes() for row in model.predict(_ROWS)]
        impressions = [
            Impression(id_, _PACKED[visitor], served[visitor], None)
            for id_, visitor in zip(ids, visitors.tolist(), strict=True)
        ]
        if odd:
            impressions[0].features = pack(VISITORS[visitors[0]] | odd)
        rows, columns = (axis.tolist() for axis in clicked.nonzero())
        draws = self.random.random((len(rows), 2))
        if self.together:
            draws[:, 0] = self.random.random()
        for row, column, (draw, luck) in zip(rows, columns, draws.tolist(), strict=True):
            self._send(now + window * self._delay(draw), ids[row], self.categories[column], luck)
        self.impressions += count
        return Block(line, model.categories, impressions, self.window or window)

    def arrivals(self, until):
        """The clicks that have come by then, in groups by their stamp."""
        due = []
        while self._on_their_way and self._on_their_way[0][0] <= until:
            due.append(heapq.heappop(self._on_their_way))
        self.clicks += len(due)
        return [
            (stamp, [{"id": id_, "clicked": [category]} for _, id_, category in same])
            for stamp, same in itertools.groupby(due, lambda click: click[0])
        ]

    def _send(self, arrival, id_, category, luck):
        if self.batch_period:
            arrival = math.ceil(arrival / self.batch_period) * self.batch_period
        for fault in self.faults:
            hit = fault.category in (None, category) and luck < fault.share
            if hit and fault.start <= arrival < fault.end:
                self.disturbed += 1
                if fault.kind == "lost":
                    return
                if fault.kind == "late":
                    arrival = fault.end
                else:
                    id_ = f"wrong-{id_}"
        heapq.heappush(self._on_their_way, (int(arrival), id_, category))


def probabilities(model, categories=CATEGORIES):
    """By visitor and category, as `Traffic.rates`."""
    return model.predict(_ROWS)[:, [model.categories.index(one) for one in categories]]
