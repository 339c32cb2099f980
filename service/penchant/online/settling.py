"""Labelling impressions, once their window has closed, with the clicks that waited for them."""

from collections.abc import Iterable

from penchant.errors import Invalid
from penchant.model.learning import UNLABELLED
from penchant.online.clicks import Click, WaitingClicks
from penchant.online.examples import Example
from penchant.online.feedback import ITS_CATEGORY, Feedback
from penchant.online.guard import Guard
from penchant.online.impressions import Block, Impression
from penchant.online.outcomes import Outcomes
from penchant.online.rules import Rules


class Settler:
    def __init__(
        self, rules: Rules, clicks: WaitingClicks, guard: Guard, outcomes: Outcomes
    ) -> None:
        self._rules, self._clicks, self._guard, self._outcomes = rules, clicks, guard, outcomes
        self._column = {category: at for at, category in enumerate(rules.categories)}
        self._unshown = bytes([UNLABELLED]) * len(rules.categories)

    def settle(
        self, stamp: int, block: Block, examples: list[Example], skipped: list[Example]
    ) -> None:
        """Add each impression to `examples`, or to `skipped` if it teaches nothing."""
        _, softmax, window, reported = self._rules
        waiting, admits = self._clicks.by_id, self._guard.admits
        served = b"" if reported else self._unclicked(block.categories)
        learned_clicks = skipped_clicks = 0
        for impression in block.impressions:
            labels, joined = served, 0
            if impression.shown is not None and not reported:
                labels = self._unclicked(impression.shown)
            if impression.id in waiting:
                labels, joined = self._with_clicks(stamp, impression, labels)
            example = Example(
                stamp, impression.features, labels, impression.id, block, impression, joined
            )
            usable = labels and window and admits(stamp, labels is not served and 1 in labels)
            if usable and (not softmax or _is_a_choice(labels)):
                examples.append(example)
                learned_clicks += joined
            else:
                skipped.append(example)
                skipped_clicks += joined
        self._outcomes.counts["click.learned"] += learned_clicks
        self._outcomes.counts["click.skipped"] += skipped_clicks

    def _unclicked(self, shown: Iterable[str]) -> bytes:
        """Labels of 0 for what was shown, or none at all where nothing was."""
        labels = bytearray(self._unshown)
        for category in shown:
            if category in self._column:
                labels[self._column[category]] = 0
        return bytes(labels) if 0 in labels else b""

    def _with_clicks(
        self, stamp: int, impression: Impression, unclicked: bytes
    ) -> tuple[bytes, int]:
        """The labels with its clicks, and how many of those named only what was shown."""
        clicks = self._claim(stamp, impression)
        if self._rules.reported:
            unclicked = self._unclicked([name for click in clicks for name in click.shown])
        labels, joined = bytearray(unclicked), 0
        for click in clicks:
            unshown = None
            for category in click.clicked:
                column = self._column.get(category)
                if not labels or column is None or labels[column] == UNLABELLED:
                    unshown = Invalid(f"category {category!r} was clicked but not shown")
                else:
                    labels[column] = 1
            if unshown:
                sent = Feedback(impression.id, click.clicked).as_json()
                self._outcomes.reject("click", click.stamp, unshown, sent)
            else:
                joined += 1
        return bytes(labels), joined

    def _claim(self, stamp: int, impression: Impression) -> list[Click]:
        timely = []
        for click in self._clicks.claim(impression.id):
            if abs(click.stamp - stamp) > self._rules.window:
                self._outcomes.counts["click.unmatched"] += 1
            elif ITS_CATEGORY in click.clicked or ITS_CATEGORY in click.shown:
                timely.append(_with_item_category(click, impression))
            else:
                timely.append(click)
        return timely


def _with_item_category(click: Click, impression: Impression) -> Click:
    """A click on a ranked item need not name the category, since the impression has it."""
    own = list(impression.shown or ())
    clicked, shown = (own if ITS_CATEGORY in one else one for one in (click.clicked, click.shown))
    return Click(click.stamp, clicked, shown)


def _is_a_choice(labels: bytes) -> bool:
    """Softmax learns only from one click among several shown."""
    return labels.count(1) == 1 and 0 in labels
