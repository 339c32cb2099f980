"""The guard's arrays: blocks go in as they settle, and the stretches that lack clicks come out."""

import math
from collections.abc import Set
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from penchant.model.compiled import Floats, Integers
from penchant.online.examples import SettledBlock
from penchant.online.guard import expectation, silences
from penchant.online.guard.batches import BATCH_COLUMNS
from penchant.online.guard.cusum import FINDING_COLUMNS, LOST, RUN_COLUMNS, SUMS
from penchant.online.guard.expectation import CLICKS, CLUMPED, OCTAVES, TOTAL
from penchant.online.guard.silences import CELLS, SCALES
from penchant.online.guard.state import ALL, Guard, Stretch

# An impression that would have had less of its clicks in a silence is learned as it is.
_REAL_SHARE = 0.05
_FINDINGS_PER_RUN = 4


class Evidence(NamedTuple):
    """One block's labels and clicks, as the kernels take them."""

    tally: Floats
    categories: Integers  # This and the next are of each click.
    delays: Floats  # As shares of the window.

    @property
    def clicks(self) -> Floats:
        return self.tally[:, TOTAL, CLICKS].copy()

    def without(self, subjects: tuple[str, ...], categories: Set[str]) -> Evidence:
        """The total keeps their labels, so that it expects only the clicks that still come."""
        if not categories:
            return self
        tally = self.tally.copy()
        tally[[subject in categories for subject in subjects]] = 0
        return self._replace(tally=tally)


class Detector:
    def __init__(self, guard: Guard, categories: tuple[str, ...]) -> None:
        self._guard, self.subjects = guard, (ALL, *categories)
        self._columns: dict[tuple[str, ...], Integers] = {}
        if guard.categories != categories:
            self._lay_out(categories)
        subjects = len(self.subjects)
        self._history = np.frombuffer(guard.history).reshape(subjects, OCTAVES + 1, 2)
        self._arrived = np.frombuffer(guard.arrived)
        self._cells = np.frombuffer(guard.cells, np.float32).reshape(-1, CELLS, len(SUMS))
        self._runs = np.frombuffer(guard.runs).reshape(-1, RUN_COLUMNS)
        self._batches = np.frombuffer(guard.batches).reshape(SCALES, -1)
        self._work = np.zeros((2, CELLS))
        self._found = np.zeros((_FINDINGS_PER_RUN * len(self._runs), FINDING_COLUMNS))

    @property
    def clicks_remembered(self) -> float:
        return float(self._history[0, TOTAL, CLICKS])

    def evidence(self, settled: SettledBlock) -> Evidence:
        served, categories = settled.block.categories, self.subjects[1:]
        if served not in self._columns:
            places = {category: at for at, category in enumerate(served)}
            self._columns[served] = np.array([places.get(one, -1) for one in categories], np.int64)
        impressions = settled.block.impressions
        bits = _matrix([one.probabilities for one in impressions], len(served), np.int64)
        labels = _matrix(settled.labels, len(categories), np.uint8)
        tally = np.zeros(self._history.shape)
        expectation.count_labels(bits, self._columns[served], labels, tally)
        delays = np.array(settled.delays, np.float64) / settled.window
        return Evidence(tally, np.array(settled.clicked, np.int64), delays)

    def expected(self, evidence: Evidence) -> Floats:
        expected = np.empty(len(self.subjects))
        expectation.expect(self._history, evidence.tally, expected)
        return expected

    def test(
        self, settled: SettledBlock, evidence: Evidence
    ) -> tuple[list[Stretch], list[Stretch]]:
        """The stretches that are lost, and those that are suspect, once this block is added."""
        guard = self._guard
        self._follow(settled)
        before, guard.newest = guard.newest, max(guard.newest, settled.stamp)
        rings = self._cells, self._runs, self._batches, self._arrived, float(settled.window)
        block = float(guard.newest), self.expected(evidence), evidence.clicks
        each_click = evidence.categories, evidence.delays
        silences.turn_rings(*rings, float(before), *block, *each_click, self._work)
        count = silences.find(*rings, *block, self._work, self._found)
        lost: list[Stretch] = []
        suspect: list[Stretch] = []
        for subject, by_arrival, verdict, start, end in self._found[:count].tolist():
            stretch = Stretch(self.subjects[int(subject)], bool(by_arrival), start, end)
            (lost if verdict == LOST else suspect).append(stretch)
        return lost, suspect

    def affects(self, stretch: Stretch, stamp: int, evidence: Evidence) -> bool:
        """Whether the block served at `stamp` would have had a real share of its clicks in it.

        Clicks that clearly came at some other time prove that it had not.
        """
        share = float(stretch.start <= stamp <= stretch.end)
        if stretch.by_arrival:
            start, end = (
                expectation.share_within(self._arrived, (edge - stamp) / self._guard.window)
                for edge in (stretch.start, stretch.end)
            )
            share = end - start
        if share <= _REAL_SHARE or stretch.subject not in self.subjects:
            return False
        at = self.subjects.index(stretch.subject)
        expected = self.expected(evidence)[at]
        unexplained = evidence.tally[at, TOTAL, CLICKS] - (1 - share) * expected
        return bool(unexplained <= max(share * expected / 2, 4 * math.sqrt(expected + 1)))

    def remember(self, settled: SettledBlock, evidence: Evidence) -> None:
        """Only what is learned says what is usual, or an outage would come to look normal."""
        guard = self._guard
        passed = max(settled.stamp - guard.remembered, 0) / settled.window
        guard.remembered = settled.stamp
        delays = np.sort(evidence.delays)
        expectation.remember(self._history, self._arrived, evidence.tally, delays, passed)

    def restart_categories(self) -> None:
        """While all clicks are missing, their absence says nothing about any one category."""
        self._cells[SCALES:] = 0
        self._runs[SCALES : len(self._cells)] = self._runs[len(self._cells) + 1 :] = 0

    def restart(self) -> None:
        """Drop the findings, which rest on a rate that is not known yet."""
        self._cells[:] = self._runs[:] = 0
        self._guard.lost = []

    def forget(self, subject: str) -> None:
        """Expect nothing of it until it has shown its new rate."""
        if subject == ALL:
            self._history[:] = self._arrived[:] = 0
            self.restart()
        else:
            at = self.subjects.index(subject)
            self._history[at] = self._cells[SCALES + at - 1] = 0
            self._runs[[SCALES + at - 1, len(self._cells) + at]] = 0
            self._guard.lost = [one for one in self._guard.lost if one.subject != subject]

    def _follow(self, settled: SettledBlock) -> None:
        guard, line = self._guard, settled.block.line
        if line not in guard.lines:  # Another model means other things by its probabilities.
            self._history[:, :OCTAVES] = 0
            guard.lines = [*guard.lines[-2:], line]
        if settled.window != guard.window:
            if guard.window:
                expectation.rescale_delays(self._arrived, settled.window / guard.window)
            guard.window = settled.window
            self._cells[:] = self._runs[: len(self._cells)] = 0

    def _lay_out(self, categories: tuple[str, ...]) -> None:
        """Each subject that stays keeps its history. The tests start again."""
        guard, rings = self._guard, SCALES + len(categories)
        old = np.frombuffer(guard.history).reshape(-1, OCTAVES + 1, 2)
        kept = dict(zip((ALL, *guard.categories), old, strict=False))  # A new guard has none.
        history = [kept.get(subject, np.zeros(old.shape[1:])) for subject in self.subjects]
        guard.history = bytearray(np.array(history).data)
        guard.arrived = guard.arrived or _zeros(CLUMPED + 1)
        guard.batches = guard.batches or _zeros(SCALES, len(BATCH_COLUMNS))
        guard.cells = _zeros(rings, CELLS, len(SUMS), item_bytes=4)
        guard.runs = _zeros(rings + len(self.subjects), RUN_COLUMNS)
        guard.categories = categories
        guard.outages = {one: own for one, own in guard.outages.items() if one in self.subjects}


def _zeros(*shape: int, item_bytes: int = 8) -> bytearray:
    return bytearray(item_bytes * math.prod(shape))


def _matrix(rows: list[bytes], width: int, dtype: type[np.generic]) -> NDArray[Any]:
    return np.frombuffer(bytearray().join(rows), dtype).reshape(len(rows), width)
