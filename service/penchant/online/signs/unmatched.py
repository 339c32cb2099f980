"""Clicks that label nothing. One platform's wrong ids lower the total too little to show there."""

from collections.abc import Mapping

from msgspec import Struct

from penchant.online.signs.sign import Sign, moment

_SAMPLE, _TELLING_SHARE = 200, 0.1
_OUTCOMES = ("click.unmatched", "click.rejected", "click.learned", "click.skipped")


class UnmatchedWatch(Struct):
    line: str = ""
    counted: tuple[int, ...] = ()  # Each of the outcomes, when the present sample began.
    began: int = 0
    sign: Sign | None = None

    def review(self, line: str, counts: Mapping[str, int], window: int, now: int) -> list[Sign]:
        counted = tuple(counts.get(outcome, 0) for outcome in _OUTCOMES)
        if line != self.line:
            self.line, self.counted, self.began = line, counted, now
        unmatched, rejected, *joined = map(int.__sub__, counted, self.counted, strict=True)
        # A click is counted up to two windows after it came, so a shorter sample would be skewed.
        if (clicks := unmatched + rejected + sum(joined)) >= _SAMPLE and now - self.began >= window:
            since = self.sign.since if self.sign else moment(max(self.began - 3 * window, 0))
            explanation = (
                f"Of the last {clicks:,} clicks, {unmatched:,} matched no impression in time, and "
                f"{rejected:,} were rejected. Their impressions may be learned as misses."
            )
            sign = Sign("clicks_unmatched", "all categories", since, explanation)
            self.sign = sign if unmatched + rejected > _TELLING_SHARE * clicks else None
            self.counted, self.began = counted, now
        return [self.sign] if self.sign and window else []
