"""Judging impressions while no click rate is known, by the rate that follows them.

The first clicks may be a developer's, or strays among wrong ids. So they are counted in a sample
that starts again until it is believable, and the impressions before it are judged by its rate.
"""

from msgspec import Struct

from penchant.online.examples import SettledBlock
from penchant.online.guard.cusum import LOST_SCORE, SUSPECT_SCORE

_CLICKS_FOR_A_RATE = 10
# Impressions for each click: so few are learned at once, and so many once their hold runs out.
_HARMLESS, _TOLERABLE = 25, 300
# A rate below this is believed only after so many clicks, and if one click in twenty matches.
_LOW_RATE, _CLICKS_FOR_A_LOW_RATE, _SENT_PER_MATCH = 1 / 1000, 100, 20


class Beginning(Struct):
    earlier_impressions: int = 0  # This and the next are from before the sample.
    earlier_clicks: int = 0
    impressions: int = 0  # The sample starts with a block that has a matched click.
    clicks: int = 0
    sent: int = 0  # Clicks that arrived meanwhile, matched or not.
    gap: int = 0  # Impressions since its last click.
    first_arrival: float = 0.0
    skipping: bool = False
    over: bool = False

    def add(self, settled: SettledBlock) -> None:
        count = len(settled.labels)
        if settled.delays and 2 * self.gap > self._all_impressions + 2 * _HARMLESS:
            self._start_sample_again()
        if settled.delays:
            arrival = settled.stamp + min(settled.delays)
            self.first_arrival = min(self.first_arrival or arrival, arrival)
            self.clicks += len(settled.delays)
        if not self.clicks:
            self.earlier_impressions, self.sent = self.earlier_impressions + count, 0
            return
        self.impressions += count
        self.gap = 0 if settled.delays else self.gap + count
        if self.clicks >= _CLICKS_FOR_A_RATE:
            self.over = self._rate >= _LOW_RATE or (
                self.all_clicks >= _CLICKS_FOR_A_LOW_RATE
                and self.sent <= _SENT_PER_MATCH * self.clicks
            )
            if not self.over:
                self._start_sample_again()

    @property
    def all_clicks(self) -> int:
        return self.earlier_clicks + self.clicks

    @property
    def is_harmless(self) -> bool:
        often = self._all_impressions <= _HARMLESS * (self.all_clicks + 1)
        return bool(self.all_clicks) and often and not self._gap_lacks(SUSPECT_SCORE)

    @property
    def is_tolerable(self) -> bool:
        often = self._all_impressions <= _TOLERABLE * self.all_clicks
        return often and not self._gap_lacks(LOST_SCORE)

    @property
    def missing_until(self) -> float:
        """When clicks began to come, if the impressions before should have had many more; or 0."""
        expected = self.earlier_impressions * self._rate
        is_short = expected >= LOST_SCORE + 4 * self.earlier_clicks
        return self.first_arrival if is_short and self.earlier_impressions > 2 * _HARMLESS else 0.0

    @property
    def _all_impressions(self) -> int:
        return self.earlier_impressions + self.impressions

    @property
    def _rate(self) -> float:
        """Without the click that started the sample."""
        return (self.clicks - 1) / self.impressions if self.clicks else 0.0

    def _gap_lacks(self, clicks: float) -> bool:
        """Whether the gap should have had so many clicks, at the rate before it."""
        before = self._all_impressions - self.gap
        return self.gap > _HARMLESS and self.gap * self.all_clicks >= clicks * before

    def _start_sample_again(self) -> None:
        self.earlier_impressions, self.earlier_clicks = self._all_impressions, self.all_clicks
        self.impressions = self.clicks = self.sent = self.gap = 0
        self.first_arrival = 0.0
