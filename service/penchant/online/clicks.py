"""Clicks that wait for their impression to settle.

The impressions themselves wait in the log, so a long window costs the learner little memory.
"""

from itertools import takewhile

from msgspec import Struct


class Click(Struct, array_like=True, gc=False):
    stamp: int
    clicked: list[str]
    shown: list[str]


class WaitingClicks:
    def __init__(self) -> None:
        self.by_id: dict[str, list[Click]] = {}  # In the order of each id's latest click.
        self._changed: dict[str, list[Click]] = {}

    def add(self, id_: str, click: Click, window: int) -> bool:
        """False for a repeat, which is dropped."""
        clicks = self.by_id.get(id_)
        if clicks is None:
            self._set(id_, [click])
            return True
        if recent := [one for one in clicks if click.stamp - one.stamp < 2 * window]:
            clicked = {category for other in recent for category in other.clicked}
            shown = {category for other in recent for category in other.shown}
            if clicked.issuperset(click.clicked) and shown.issuperset(click.shown):
                return False
        self._set(id_, [*clicks, click])
        return True

    def claim(self, id_: str) -> list[Click]:
        self._changed[id_] = []
        return self.by_id.pop(id_)

    def expire(self, until: int) -> int:
        """Drop and count the clicks of each id that has had none after `until`."""
        old = list(takewhile(lambda id_: self.by_id[id_][-1].stamp <= until, self.by_id))
        return sum(len(self.claim(id_)) for id_ in old)

    def oldest(self) -> int | None:
        return next((clicks[-1].stamp for clicks in self.by_id.values()), None)

    def take_changes(self) -> dict[str, list[Click]]:
        """The present clicks of each id that changed since the last call."""
        changed, self._changed = self._changed, {}
        return changed

    def mark_all_changed(self) -> None:
        self._changed |= self.by_id

    def restore(self, changes: dict[str, list[Click]]) -> None:
        for id_, clicks in changes.items():
            self._set(id_, clicks)
        self._changed = {}

    def _set(self, id_: str, clicks: list[Click]) -> None:
        self.by_id.pop(id_, None)
        self._changed.pop(id_, None)
        self._changed[id_] = clicks
        if clicks:
            self.by_id[id_] = clicks
