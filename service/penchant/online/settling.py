"""Labelling impressions, once their window has closed, with the clicks that waited for them."""

from collections.abc import Iterable, Set
from itertools import compress

from penchant.errors import Invalid
from penchant.model.learning import UNLABELLED
from penchant.online.clicks import Click, WaitingClicks
from penchant.online.examples import Example, SettledBlock
from penchant.online.feedback import ITS_CATEGORY, Feedback
from penchant.online.guard.state import ALL
from penchant.online.impressions import Block, Impression
from penchant.online.outcomes import Outcomes
from penchant.online.rules import Rules


class Settler:
    """It fills `examples`, and `skipped` with the impressions that teach nothing."""

    def __init__(self, rules: Rules, clicks: WaitingClicks, outcomes: Outcomes) -> None:
        self.examples: list[Example] = []
        self.skipped: list[Example] = []
        self._rules, self._clicks, self._outcomes = rules, clicks, outcomes
        self._column = {category: at for at, category in enumerate(rules.categories)}
        self._unshown = bytes([UNLABELLED]) * len(rules.categories)

    def label(self, stamp: int, block: Block) -> SettledBlock:
        """Join the block with its clicks. Impressions that showed nothing are skipped at once."""
        categories, _, _, reported = self._rules
        window, waiting = self._rules.window_of(block.window), self._clicks.by_id
        settled = SettledBlock(stamp, window, block, categories, [], [], [], [])
        served = b"" if reported else self._unclicked(block.categories)
        all_labels, all_joined = settled.labels, settled.joined
        for impression in block.impressions:
            labels, joined = served, 0
            if impression.shown is not None and not reported:
                labels = self._unclicked(impression.shown)
            if impression.id in waiting:
                labels, joined = self._with_clicks(settled, impression, labels)
            all_labels.append(labels)
            all_joined.append(joined)
        if not (window and all(all_labels)):
            usable = [bool(window and labels) for labels in all_labels]
            self._skip(compress(_examples(settled), [not one for one in usable]))
            block.impressions = list(compress(block.impressions, usable))
            settled.labels = list(compress(all_labels, usable))
            settled.joined = list(compress(all_joined, usable))
        return settled

    def release(self, settled: SettledBlock, lost: Set[str]) -> None:
        """Make its examples, without the labels of the subjects whose clicks were `lost`."""
        if ALL in lost:
            self._skip(_examples(settled))
        elif lost or self._rules.softmax or self._unshown in settled.labels:
            columns = [self._column[category] for category in lost if category in self._column]
            for example in _examples(settled):
                self._release_one(example, columns)
        else:
            self.examples += _examples(settled)
            self._outcomes.counts["click.learned"] += sum(settled.joined)

    def _release_one(self, example: Example, lost: list[int]) -> None:
        labels = bytearray(example.labels)
        for column in lost:
            labels[column] = UNLABELLED
        if labels == self._unshown or (self._rules.softmax and not _is_a_choice(labels)):
            self._skip([example])
            return
        if 1 in example.labels and 1 not in labels:
            self._outcomes.counts["click.skipped"] += example.clicks
            example.clicks = 0
        self._outcomes.counts["click.learned"] += example.clicks
        example.labels = bytes(labels)
        self.examples.append(example)

    def _skip(self, examples: Iterable[Example]) -> None:
        for example in examples:
            self.skipped.append(example)
            self._outcomes.counts["click.skipped"] += example.clicks

    def _unclicked(self, shown: Iterable[str]) -> bytes:
        """Labels of 0 for what was shown, or none at all where nothing was."""
        labels = bytearray(self._unshown)
        for category in shown:
            if category in self._column:
                labels[self._column[category]] = 0
        return bytes(labels) if 0 in labels else b""

    def _with_clicks(
        self, settled: SettledBlock, impression: Impression, unclicked: bytes
    ) -> tuple[bytes, int]:
        """The labels with its clicks, and how many of those named only what was shown."""
        clicks = self._claim(settled, impression)
        if self._rules.reported:
            unclicked = self._unclicked([name for click in clicks for name in click.shown])
        labels, joined = bytearray(unclicked), 0
        for click in clicks:
            unshown = None
            for category in click.clicked:
                column = self._column.get(category)
                if not labels or column is None or labels[column] == UNLABELLED:
                    unshown = Invalid(f"category {category!r} was clicked but not shown")
                elif not labels[column]:
                    labels[column] = 1
                    settled.clicked.append(column)
                    settled.delays.append(click.stamp - settled.stamp)
            if unshown:
                sent = Feedback(impression.id, click.clicked).as_json()
                self._outcomes.reject("click", click.stamp, unshown, sent)
            else:
                joined += 1
        return bytes(labels), joined

    def _claim(self, settled: SettledBlock, impression: Impression) -> list[Click]:
        timely, earliest = [], -min(settled.window, self._rules.window)
        for click in self._clicks.claim(impression.id):
            if not earliest <= click.stamp - settled.stamp <= settled.window:
                self._outcomes.counts["click.unmatched"] += 1
            elif ITS_CATEGORY in click.clicked or ITS_CATEGORY in click.shown:
                timely.append(_with_item_category(click, impression))
            else:
                timely.append(click)
        return timely


def _examples(settled: SettledBlock) -> list[Example]:
    stamp, block = settled.stamp, settled.block
    return [
        Example(stamp, one.features, labels, one.id, block, one, joined)
        for one, labels, joined in zip(
            block.impressions, settled.labels, settled.joined, strict=True
        )
    ]


def _with_item_category(click: Click, impression: Impression) -> Click:
    """A click on a ranked item need not name the category, since the impression has it."""
    own = list(impression.shown or ())
    clicked, shown = (own if ITS_CATEGORY in one else one for one in (click.clicked, click.shown))
    return Click(click.stamp, clicked, shown)


def _is_a_choice(labels: bytearray) -> bool:
    """Softmax learns only from one click among several shown."""
    return labels.count(1) == 1 and 0 in labels
