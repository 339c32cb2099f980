"""Counts of requests and answers, cheap enough for the hot path, and summed over workers."""

import os
import secrets
import threading
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path

import msgspec

from penchant.pacing import note_request

LATENCY_BOUNDS = (5e-5, 1e-4, 2.5e-4, 5e-4, 1e-3, 2.5e-3, 5e-3, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)
SECONDS = "seconds"
_SAMPLE_UNKNOWN_EVERY, _SAMPLED_NAMES = 1024, 20

Tally = dict[tuple[str, ...], float]
"""Keyed by what is counted, then by its labels."""


class Answers:
    """One model's."""

    def __init__(self) -> None:
        self.rows = 0
        self.decisions = 0
        self.selected: defaultdict[str, int] = defaultdict(int)
        self.unknown_names = 0
        self.unknown_sample: list[str] = []

    def note_decision(self, selected: Iterable[str]) -> None:
        self.decisions += 1
        for category in selected:
            self.selected[category] += 1

    def note_unknown(self, count: int, names: Callable[[], list[str]]) -> None:
        """Finding the names is slow, so it is done only now and then."""
        if -self.unknown_names % _SAMPLE_UNKNOWN_EVERY < count:
            self.unknown_sample = names()[:_SAMPLED_NAMES]
        self.unknown_names += count


class Traffic:
    def __init__(self) -> None:
        self.answers: defaultdict[str, Answers] = defaultdict(Answers)
        # A count for each latency bucket and for the rest, then the sum of the latencies.
        self._requests: defaultdict[tuple[str, str, int], list[float]] = defaultdict(
            lambda: [0.0] * (len(LATENCY_BOUNDS) + 2)
        )

    def observe(self, model: str, route: str, status: int, seconds: float) -> None:
        """Callers pass only names that exist, so that a stranger cannot add a series."""
        counts = self._requests[model, route, status]
        counts[bisect_left(LATENCY_BOUNDS, seconds)] += 1
        counts[-1] += seconds
        note_request()

    def tally(self) -> Tally:
        tally: Tally = {}
        for (model, route, status), counts in list(self._requests.items()):
            for bucket, count in zip([*range(len(counts) - 1), SECONDS], counts, strict=True):
                tally["requests", model, route, str(status), str(bucket)] = count
        for model, answers in list(self.answers.items()):
            tally["rows", model] = answers.rows
            tally["decisions", model] = answers.decisions
            tally["unknown_names", model] = answers.unknown_names
            for category, count in list(answers.selected.items()):
                tally["selected", model, category] = count
        return tally


class SharedTally:
    """Each worker keeps its tally in a file, and any of them adds the files up.

    A dead worker's file stays, so the sums never fall.
    """

    def __init__(self, folder: Path, own: Callable[[], Tally]) -> None:
        self._file = folder / f"{os.getpid()}-{secrets.token_hex(4)}.tally"
        self._own = own
        self._writing = threading.Lock()

    def run(self, stop: threading.Event) -> None:
        while not stop.wait(0.2):
            self._write()

    def total(self) -> Tally:
        self._write()
        total: defaultdict[tuple[str, ...], float] = defaultdict(float)
        for file in self._file.parent.glob("*.tally"):
            for key, count in msgspec.msgpack.decode(file.read_bytes(), type=Tally).items():
                total[key] += count
        return total

    def _write(self) -> None:
        with self._writing:
            draft = self._file.with_suffix(".draft")
            draft.write_bytes(msgspec.msgpack.encode(self._own()))
            draft.replace(self._file)
