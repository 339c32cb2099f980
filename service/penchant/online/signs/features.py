"""A feature that has gone missing or changed scale, judged on a small sample of rows."""

import math
import random
from collections import defaultdict
from statistics import fmean
from typing import Any

import msgspec
from msgspec import Struct, field

from penchant import limits
from penchant.model.encoder import Encoder
from penchant.online.examples import Batch
from penchant.online.signs.sign import HOUR, Sign, SignKind, moment

_ROWS_PER_REVIEW = 100
_BYTES_PER_REVIEW = 32_000  # Wide rows are sampled more slowly, so that the cost stays the same.
_ROWS_PER_SAMPLE = 200
_SAMPLES_TO_KNOW, _SAMPLES_TO_RAISE, _SAMPLES_REMEMBERED = 5, 3, 1000
_MOST_FEATURES = 1000
_COMMON = 0.25  # A rarer feature may well be absent from a sample.
_VARIED = 10  # Distinct values. With fewer it is a flag or a clock, which may jump.
_RESCALED = 5
_ACCEPTED_AFTER = 24 * HOUR

_decode = msgspec.msgpack.Decoder(dict[str, Any]).decode


class Reading(Struct):
    """One feature in one sample."""

    share: float
    size: float | None  # The geometric mean of its numbers, zeros aside; None if it has no numbers.
    varied: bool


class Habit(Struct, array_like=True):
    """What a feature usually looks like. Samples that look odd do not change it."""

    samples: int = 0
    share: float = 0.0
    varied: float = 0.0  # The share of samples in which it was.
    smallest: float = math.inf
    largest: float = 0.0
    odd_samples: int = 0
    last_usual: int = 0  # The stamp at which the last usual sample began.
    sign: Sign | None = None

    def absorb(self, reading: Reading, began: int) -> None:
        self.samples = min(self.samples + 1, _SAMPLES_REMEMBERED)
        self.share += (reading.share - self.share) / self.samples
        self.varied += (reading.varied - self.varied) / self.samples
        if reading.size:
            self.smallest = min(self.smallest, reading.size)
            self.largest = max(self.largest, reading.size)
        self.odd_samples, self.last_usual, self.sign = 0, began, None

    def oddity(self, reading: Reading) -> tuple[SignKind, str] | None:
        if self.samples < _SAMPLES_TO_KNOW or self.share < _COMMON:
            return None
        if reading.share < (0.6 if self.share > 0.99 else self.share / 5):
            return (
                "feature_missing",
                f"It is in {reading.share:.0%} of rows, from {self.share:.0%}.",
            )
        if reading.size is None or self.varied < 0.9:
            return None
        if self.smallest / _RESCALED <= reading.size <= self.largest * _RESCALED:
            return None
        usual = math.sqrt(self.smallest * self.largest)
        return (
            "feature_rescaled",
            f"Its usual size is {_short(reading.size)}, from {_short(usual)}.",
        )


class FeatureMemory(Struct):
    habits: dict[str, Habit] = field(default_factory=dict)


class FeatureWatch:
    def __init__(self, memory: FeatureMemory) -> None:
        self.memory = memory
        self._random = random.Random(0)
        self._offered: list[tuple[int, bytes]] = []  # An example would keep its block alive.
        self._values: defaultdict[str, list[Any]] = defaultdict(list)
        self._rows = self._began = 0

    def observe(self, batch: Batch) -> None:
        stride = max(batch.size // _ROWS_PER_REVIEW, 1)
        chosen = batch.examples[self._random.randrange(stride) :: stride]
        self._offered += [(example.stamp, example.features) for example in chosen]

    def review(self, encoder: Encoder, now: int) -> list[Sign]:
        offered, self._offered, room = self._offered, [], _BYTES_PER_REVIEW
        for stamp, features in self._random.sample(offered, min(len(offered), _ROWS_PER_REVIEW)):
            self._began = min(self._began, stamp) if self._rows else stamp
            self._rows += 1
            for name, value in _decode(features).items():
                if (value or value == 0) and len(name) <= limits.NAME_BYTES:
                    self._values[name].append(value)
            if (room := room - len(features)) < 0:
                break
        if self._rows >= _ROWS_PER_SAMPLE:
            self._judge(encoder, now)
            self._values.clear()
            self._rows = 0
        return [habit.sign for habit in self.memory.habits.values() if habit.sign]

    def _judge(self, encoder: Encoder, now: int) -> None:
        habits, suspects = self.memory.habits, {}
        for name, values in self._values.items():
            if len(values) >= _COMMON * self._rows and len(habits) < _MOST_FEATURES:
                habits.setdefault(name, Habit())
        for name, habit in list(habits.items()):
            reading = _read(self._values.get(name, []), self._rows)
            if not (oddity := habit.oddity(reading)):
                habit.absorb(reading, self._began)
            elif (odd_samples := habit.odd_samples + 1) < _SAMPLES_TO_RAISE:
                habit.odd_samples = odd_samples
            elif not (habit.sign and habit.sign.kind == oddity[0]):
                suspects[name] = Sign(oddity[0], name, moment(habit.last_usual), oddity[1])
            accepted = habit.sign and now - habit.last_usual > _ACCEPTED_AFTER
            passing = habit.samples <= _SAMPLES_TO_KNOW and not (oddity or reading.share)
            if accepted or passing or habit.share < _COMMON / 2:
                del habits[name]
                suspects.pop(name, None)
        known = encoder.features() if suspects else {}
        for name, sign in suspects.items():
            kind = known[name].kind if name in known else "ignored"
            if kind == "number" or (kind == "token" and sign.kind == "feature_missing"):
                habits[name].sign = sign
            else:  # The model does not use it, or its digits are an id with no size.
                del habits[name]


def _read(values: list[Any], rows: int) -> Reading:
    numbers = [value for value in values if type(value) in (int, float)]
    logs = [math.log(min(abs(number), limits.LARGEST_NUMBER)) for number in numbers if number]
    size = math.exp(fmean(logs)) if logs else 0.0 if numbers else None
    return Reading(len(values) / rows, size, len(set(numbers)) >= _VARIED)


def _short(number: float) -> str:
    return f"{float(f'{number:.2g}'):,g}"
