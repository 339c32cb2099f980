"""The probes and metrics of a learner that runs alone."""

import contextlib
import socket
import threading
from collections.abc import Iterator

import uvicorn
from fastapi import FastAPI

from penchant.api.metrics import Samples
from penchant.api.probes import probes
from penchant.api.protocol import HttpProtocol
from penchant.online.crew import Crew
from penchant.online.learner import Learner


@contextlib.contextmanager
def serving_probes(crew: Crew[Learner], listener: socket.socket) -> Iterator[None]:
    """A standby is ready too."""

    def unreadiness() -> str | None:
        return None if crew.scanned else crew.trouble.reason or "it is starting"

    def samples() -> Samples:
        found = Samples()
        for name, learner in crew.workers.items():
            leadership = learner.leadership
            found.add("learner_leader", leadership is not None, model=name)
            found.add("problems", len(learner.problems()), model=name)
        return found

    app = FastAPI(openapi_url=None)
    app.include_router(probes(crew.healthy, unreadiness, samples))
    config = uvicorn.Config(
        app,
        http=HttpProtocol,
        log_config=None,
        access_log=False,
        ws="none",
        timeout_graceful_shutdown=2,
    )
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([listener],), name="probes")
    thread.start()
    try:
        yield
    finally:  # An event loop that outlives the interpreter can crash the process.
        server.should_exit = True
        thread.join()
