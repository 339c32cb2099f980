"""Running a scorer on uvicorn, as one process or several."""

import os
import signal
import socket
import tempfile
from pathlib import Path
from types import FrameType

import uvicorn
from uvicorn.supervisors import Multiprocess

from penchant import limits
from penchant.api.app import create_app
from penchant.api.gate import Gate
from penchant.api.service import Service
from penchant.api.shortcut import ShortcutProtocol
from penchant.logs import configure_logs
from penchant.settings import Settings

_WORKER_SETTINGS, _WORKER_TALLIES = "_PENCHANT_WORKER_SETTINGS", "_PENCHANT_WORKER_TALLIES"
_IDLE_CONNECTION_SECONDS = 620  # Longer than load balancers keep theirs, so they close first.


class _Server(uvicorn.Server):
    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        if sig == signal.SIGINT:  # Somebody at a terminal is not waiting for a load balancer.
            self.config.timeout_lame_duck = 0
        super().handle_exit(sig, frame)


def serve(settings: Settings, listener: socket.socket, workers: int, drain: int) -> None:
    """Until SIGTERM or Ctrl-C. After SIGTERM it goes on answering for `drain` seconds."""
    config = uvicorn.Config(
        create_app(Service(settings)) if workers == 1 else f"{__name__}:worker_app",
        factory=workers > 1,
        workers=workers,
        http=ShortcutProtocol,
        ws="none",
        lifespan="on",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=_IDLE_CONNECTION_SECONDS,
        # Balancers pick a scorer once for each connection, so a new scorer needs old ones to end.
        limit_connection_max_age=limits.CONNECTION_SECONDS,
        timeout_lame_duck=drain,
        timeout_graceful_shutdown=10,
        timeout_worker_healthcheck=120,  # A first start compiles the kernels.
    )
    if workers == 1:
        _Server(config).run([listener])
        return
    with tempfile.TemporaryDirectory(prefix="penchant-") as tallies:
        os.environ.update({_WORKER_SETTINGS: settings.to_json(), _WORKER_TALLIES: tallies})
        Multiprocess(config, sockets=[listener]).run()


def worker_app() -> Gate:
    settings = Settings.from_json(os.environ[_WORKER_SETTINGS])
    configure_logs(settings)
    return create_app(Service(settings, Path(os.environ[_WORKER_TALLIES])))
