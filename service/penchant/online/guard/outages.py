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
_UNMATCHED_SHARE = 1 / 4  # Of the expected clicks.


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
                outage.goes_on, outage.accepted, outage.windows = True, False, 0
                _start_window(outage, settled)
            outage.last = stamp
            outage.impressions += len(settled.labels) if subject == ALL else labels
            outage.missed += float(expected[at] - clicks[at])
            outage.window_expected += float(expected[at])
            outage.window_clicks += float(clicks[at])
            if _has_lasted(outage, subject, settled):
                detector.forget(subject)
                outage.goes_on, outage.accepted = False, True
        elif outage and labels:
            outage.goes_on = False


def _has_lasted(outage: Outage, subject: str, settled: SettledBlock) -> bool:
    """One category may truly fall silent. All of them can only fall to a lower rate.

    Neither is so while many clicks match nothing, as people are then still clicking.
    """
    enough = min(_TRICKLE_SHARE * outage.window_expected, _TRICKLE_CLICKS)
    if settled.stamp >= outage.window_end and (subject != ALL or outage.window_clicks > enough):
        unmatched = outage.window_sent - outage.window_clicks
        outage.windows += unmatched <= _UNMATCHED_SHARE * outage.window_expected
        _start_window(outage, settled)
    return outage.windows >= _ACCEPTED_AFTER


def _start_window(outage: Outage, settled: SettledBlock) -> None:
    outage.window_end = settled.stamp + settled.window
    outage.window_expected = outage.window_clicks = outage.window_sent = 0


def signs(guard: Guard, now: int) -> list[Sign]:
    """One for each outage that goes on, or whose last impression settled within the hour."""
    return [
        Sign("clicks_missing", subject or "all categories", moment(one.since), _explanation(one))
        for subject, one in guard.outages.items()
        if one.goes_on or now - guard.window - one.last < HOUR
    ]


def _explanation(outage: Outage) -> str:
    clicks = f"About {outage.missed:,.0f} clicks" if outage.missed >= 1 else "Clicks"
    ending = ", and more are until clicks resume." if outage.goes_on else "."
    if outage.accepted:
        ending = ". After ten windows the lower rate was taken for the truth, and is being learned."
    return (
        f"{clicks} never came, or matched no impression. {outage.impressions:,} impressions were "
        f"skipped rather than learned as misses{ending}"
    )
