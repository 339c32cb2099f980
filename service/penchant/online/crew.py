"""A thread for each model in the registry, started as the model appears."""

import threading
from collections.abc import Callable
from typing import Protocol

from penchant.logs import Trouble
from penchant.registry.registry import Registry
from penchant.registry.store import stopping

_SCAN_SECONDS = {"folder": 0.5, "bucket": 5}  # A bucket bills most for a listing.


class Worker(Protocol):
    def run(self, stop: threading.Event) -> None: ...


class Crew[WorkerT: Worker]:
    def __init__(self, registry: Registry, hire: Callable[[str], WorkerT]) -> None:
        self.workers: dict[str, WorkerT] = {}  # Replaced, never changed, so any thread may read it.
        self.scanned = False
        self.trouble = Trouble("registry")
        self._registry, self._hire = registry, hire
        self._stop = threading.Event()
        self._threads: list[threading.Thread] = []

    def start(self) -> None:
        self.spawn("registry", self._watch)

    def stop(self) -> None:
        self._stop.set()
        with stopping():
            for thread in self._threads:
                thread.join()

    def healthy(self) -> bool:
        return all(thread.is_alive() for thread in self._threads)

    def _watch(self, stop: threading.Event) -> None:
        while not stop.is_set():
            try:
                for name in self._registry.names(known=self.workers):
                    if name not in self.workers:
                        self.workers = {**self.workers, name: self._hire(name)}
                        self.spawn(name, self.workers[name].run)
                self.scanned = True
                self.trouble.clear()
            except Exception as error:
                self.trouble.report(error)
            stop.wait(_SCAN_SECONDS["folder" if self._registry.store.folder else "bucket"])

    def spawn(self, name: str, work: Callable[[threading.Event], None]) -> None:
        thread = threading.Thread(target=work, args=(self._stop,), name=name, daemon=True)
        thread.start()
        self._threads.append(thread)
