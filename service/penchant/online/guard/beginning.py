"""Judging impressions that came before any click rate was known, by the rate that follows them."""

from msgspec import Struct

from penchant.online.examples import SettledBlock
from penchant.online.guard.cusum import LOST_SCORE

_FEW_IMPRESSIONS = 50  # So few cannot have lost many clicks.
_CLICKS_FOR_A_RATE = 10


class Beginning(Struct):
    unclicked: int = 0  # Impressions before the first matched click.
    impressions: int = 0  # This and the next count from that click.
    clicks: int = 0
    first_arrival: float = 0.0
    over: bool = False

    def add(self, settled: SettledBlock) -> None:
        if settled.delays:
            arrival = settled.stamp + min(settled.delays)
            self.first_arrival = min(self.first_arrival or arrival, arrival)
            self.clicks += len(settled.delays)
        if self.clicks:
            self.impressions += len(settled.labels)
        else:
            self.unclicked += len(settled.labels)

    @property
    def can_be_judged(self) -> bool:
        return self.clicks >= (1 if self.unclicked < _FEW_IMPRESSIONS else _CLICKS_FOR_A_RATE)

    @property
    def lacked_clicks(self) -> bool:
        """Whether the impressions before the first click should have had many."""
        rate = (self.clicks - 1) / self.impressions
        return self.unclicked >= _FEW_IMPRESSIONS and self.unclicked * rate >= LOST_SCORE
