"""Runs of skipped impressions: the signs that they raise, and when a lower rate is the truth."""

from collections.abc import Set

from penchant.online.examples import SettledBlock
from penchant.online.guard.detector import Detector, Evidence
from penchant.online.guard.expectation import LABELS, TOTAL
from penchant.online.guard.state import ALL, Guard, Outage
from penchant.online.signs.sign import HOUR, Sign, moment

_ACCEPTED_AFTER = 10  # Windows.
# A window still brings clicks if it has this share of them. If not, it lasts until it has so many,
# so that a few strays never pass for the truth.
_TRICKLE_SHARE, _TRICKLE_CLICKS = 1 / 50, 30


def follow(
    guard: Guard, detector: Detector, settled: SettledBlock, evidence: Evidence, lost: Set[str]
) -> None:
    """Take a block as it is released, with the subjects that are skipped in it."""
    stamp, expected, clicks = settled.stamp, detector.expected(evidence), evidence.clicks
    for subject in [ALL] if ALL in lost else sorted({*lost, *guard.outages}):
        if subject not in detector.subjects:
            continue
        at, outage = detector.subjects.index(subject), guard.outages.get(subject)
        labels = int(evidence.tally[at, TOTAL, LABELS])
        if outage and not outage.goes_on and stamp - outage.last > HOUR:
            del guard.outages[subject]
            outage = None
        if subject in lost and labels:
            outage = guard.outages[subject] = outage or Outage(stamp, stamp, goes_on=False)
            if not outage.goes_on:
                outage.goes_on, outage.windows, outage.window_end = True, 0, stamp + settled.window
                outage.window_expected = outage.window_clicks = 0.0
            outage.last = stamp
            outage.impressions += len(settled.labels) if subject == ALL else labels
            outage.missed += float(expected[at] - clicks[at])
            outage.window_expected += float(expected[at])
            outage.window_clicks += float(clicks[at])
            if _has_lasted(outage, subject, settled):
                detector.forget(subject)
                outage.goes_on = False
        elif outage and labels:
            outage.goes_on = False


def _has_lasted(outage: Outage, subject: str, settled: SettledBlock) -> bool:
    """One category may truly fall silent. All of them can only fall to a lower rate."""
    enough = min(_TRICKLE_SHARE * outage.window_expected, _TRICKLE_CLICKS)
    if settled.stamp >= outage.window_end and (subject != ALL or outage.window_clicks > enough):
        outage.windows += 1
        outage.window_end = settled.stamp + settled.window
        outage.window_expected = outage.window_clicks = 0.0
    return outage.windows >= _ACCEPTED_AFTER


def signs(guard: Guard, now: int) -> list[Sign]:
    """One for each outage that goes on, or whose last impression settled within the hour."""
    return [
        Sign(
            "clicks_missing",
            subject or "all categories",
            moment(outage.since),
            f"About {max(outage.missed, 0):,.0f} clicks never came, or matched no impression. "
            f"{outage.impressions:,} impressions were skipped rather than learned as misses"
            + (", and more are until clicks resume." if outage.goes_on else "."),
        )
        for subject, outage in guard.outages.items()
        if outage.goes_on or now - guard.window - outage.last < HOUR
    ]
