"""A scorer's copy of one line, kept up to date without making a request wait."""

import threading
from collections.abc import Callable, Sequence
from functools import partial

from penchant.log.interface import Log, Position, Survey
from penchant.model.model import Scorer
from penchant.online.commits import UpdateReader
from penchant.online.replica import Replica, catch_up, head_of, load_replica
from penchant.registry.records import Arm
from penchant.registry.registry import Registry


class Mirror:
    """Requests read `front` under its lock. A change goes to a second copy, and the two swap."""

    def __init__(
        self, registry: Registry, name: str, arm: Arm, log: Log, survey: Survey | None
    ) -> None:
        """Without a survey the log is down, and it starts from the registry alone."""
        self._arm, self._changing = arm, threading.Lock()
        self._back: Replica[Scorer] | None = None
        self.front, place = load_replica(registry, name, arm, Scorer)
        self._reader = UpdateReader(log, arm.line, place.updates)
        self.loaded_whole = False  # Whether loading reached the log's head.
        if survey:
            self._reader = catch_up(self.front, place, log, survey)
            self.loaded_whole = self.front.agrees_with(head_of(survey))

    def follow(self, until: Position, is_wanted: Callable[[], bool]) -> None:
        """Behind a busy learner, the updates may not end for long."""
        for update, tensors in self._reader.read(until):
            if update.parent == self.front.state.id:
                with self._changing:
                    self._change(partial(Replica.apply, update=update, tensors=tensors))
            if not is_wanted():
                return

    def add_categories(self, categories: Sequence[str]) -> None:
        if not set(categories) <= set(self.front.model.categories):
            with self._changing:
                self._change(lambda replica: replica.model.add_categories(categories))

    def _change(self, change: Callable[[Replica[Scorer]], None]) -> None:
        front = self.front
        back = self._back or Replica(self._arm, front.model.twin(), front.state)
        self._back = None  # If a change fails half-way, that copy is never used.
        with back.lock:
            change(back)
        self.front = back
        with front.lock:
            change(front)
        self._back = front
