"""A process that learns every model of a registry."""

import gc
import os
import signal
import sys
import threading

from penchant.errors import Unavailable
from penchant.log import open_backend
from penchant.logs import configure_logs
from penchant.online.crew import Crew
from penchant.online.learner import Learner
from penchant.online.warmup import warm_learning
from penchant.registry.registry import Registry
from penchant.settings import Settings

_OBJECTS_IN_FLIGHT = 100_000  # The pages being read hold fewer, so they start no collection.


def learners(settings: Settings) -> Crew[Learner]:
    registry, backend = Registry(settings.registry), open_backend(settings)
    return Crew(registry, lambda name: Learner(name, registry, backend.log(name), settings))


def learn_until_signalled(crew: Crew[Learner]) -> None:
    """Then write a last checkpoint and give up the leases."""
    warm_learning()
    gc.freeze()
    gc.set_threshold(_OBJECTS_IN_FLIGHT)
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    crew.start()
    while not stop.wait(1) and crew.healthy():
        pass
    crew.stop()
    if not stop.is_set():  # Whoever supervises the process starts another.
        raise Unavailable("a background thread has died")


def _as_child() -> None:
    """The settings come on stdin, which closes when the parent ends, however it ends."""

    def follow_parent() -> None:
        os.read(sys.stdin.fileno(), 1)
        os.kill(os.getpid(), signal.SIGTERM)

    settings = Settings.from_json(sys.stdin.readline())
    configure_logs(settings)
    threading.Thread(target=follow_parent, daemon=True).start()
    learn_until_signalled(learners(settings))


if __name__ == "__main__":
    _as_child()
