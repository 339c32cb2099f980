"""Following a model's releases, for scorers and learners alike."""

import contextlib
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from functools import partial

from penchant.background import in_background
from penchant.errors import NotFound, RegistryUnavailable, Unreadable
from penchant.logs import Trouble
from penchant.online.timers import Every
from penchant.registry.records import Release
from penchant.registry.registry import Registry

_RETRY_SECONDS = 5
_FALLBACKS = 20
_CLOCK_SLACK = 1
_PATIENCE_SECONDS = 1.5  # A leader that waits this long for the registry still keeps its lease.


class ReleaseWatch:
    def __init__(self, registry: Registry, name: str) -> None:
        self._registry, self._name = registry, name
        self._newest: Release | None = None
        self._retry = Every(_RETRY_SECONDS)
        self._failed: Release | None = None
        self._confirmed = -float("inf")  # When the current one was last known to be the newest.
        self._lookup: Future[tuple[Release | None, float]] | None = None
        self.is_stalled = False  # Whether the last lookup outlasted its caller's patience.
        self.poll_seconds = 0.25 if registry.store.folder else 0.5  # A bucket bills by the request.
        self.trouble = Trouble(f"release of {name}")

    def has_news(self, current: Release, age: float) -> bool:
        """Whether a scorer may have had a later release `age` seconds ago; if so, poll."""
        now = time.monotonic()
        if self.trouble.reason or now - age < self._confirmed - _CLOCK_SLACK:
            return False
        with contextlib.suppress(Unreadable, RegistryUnavailable):  # The poll will report it.
            if self._look_up(current) == current:
                self._confirmed = now
                return False
        return True

    def poll(self, current: Release | None, enact: Callable[[Release], None]) -> None:
        """Enact the newest release if it is not `current`, which stays in force on failure.

        With no current one, the newest release that can be read is enacted.
        """
        try:
            if current:
                self._newest = self._look_up(self._newest)
            else:  # Nothing else can be done meanwhile.
                self._newest = self._registry.newest_release(self._name, self._newest)
                self._lookup, self.is_stalled = None, False
            if self._newest is None:
                raise NotFound(f"model {self._name!r} is no longer in the registry")
            if self._newest != current:
                if self._newest == self._failed and current and not self._retry.due():
                    return
                self._failed = self._newest
                enact(self._newest)
                self._failed = None
            if not self.is_stalled:
                self.trouble.clear()
        except Unreadable as error:
            self.trouble.report(error)
            if current is None:
                self._fall_back(enact)
        except (NotFound, RegistryUnavailable) as error:
            self.trouble.report(error)

    def _look_up(self, known: Release | None) -> Release | None:
        """The newest release. A registry that hangs is waited for once, and then only watched."""
        if self._lookup is None:
            self._lookup = in_background(partial(self._timed_lookup, known))
            wait([self._lookup], 0 if self.is_stalled else _PATIENCE_SECONDS)
        if not self._lookup.done():
            self.is_stalled = True
            location = self._registry.store.location
            raise RegistryUnavailable(f"cannot use the registry at {location}: it does not answer")
        lookup, self._lookup = self._lookup, None
        newest, seconds = lookup.result()
        self.is_stalled = seconds > _PATIENCE_SECONDS
        return newest

    def _timed_lookup(self, known: Release | None) -> tuple[Release | None, float]:
        started = time.monotonic()
        return self._registry.newest_release(self._name, known), time.monotonic() - started

    def _fall_back(self, enact: Callable[[Release], None]) -> None:
        for number in self._registry.release_numbers(self._name)[-2:-_FALLBACKS:-1]:
            with contextlib.suppress(Unreadable):
                return enact(self._registry.release(self._name, number))
        return None
