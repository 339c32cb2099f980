"""Starting the serving peers on the server's core, with the same weights as Penchant."""

import contextlib
import json
import sys
from pathlib import Path

import httpx

from benchmarks.processes import SERVER_CORE, on_core
from benchmarks.standard import NAME
from tests.peer_environment import PeerEnvironment
from tests.servers import Process, free_port, wait_for

_PEERS = Path(__file__).parent / "peers"
# It pins an old FastAPI, and needs a `get_event_loop` that makes a loop where there is none.
_MLSERVER = PeerEnvironment(">=3.11,<3.13", "mlserver==1.7.1", "httptools", "uvloop<0.22")


def careful_fastapi(folder: Path, shape, redis_url=""):
    """Yields its URL. Only feedback needs the Redis."""
    port = free_port()
    options = ["--port", port, "--no-access-log", "--no-proxy-headers", "--no-server-header"]
    command = [sys.executable, "-m", "uvicorn", "careful_fastapi:app", *options]
    url = f"http://127.0.0.1:{port}"
    return _running(command, folder, shape, url, "/openapi.json", PEER_REDIS_URL=redis_url)


def mlserver(folder: Path, shape):
    """Yields its URL. A worker pool would only slow it on one core."""
    port, home = free_port(), folder / "mlserver"
    home.mkdir(exist_ok=True)
    settings = {"host": "127.0.0.1", "http_port": port, "parallel_workers": 0, "debug": False}
    settings |= {"grpc_port": free_port(), "metrics_port": free_port(), "metrics_dir": str(home)}
    settings |= {"environments_dir": str(home), "gzip_enabled": False}
    (home / "settings.json").write_text(json.dumps(settings))
    model = {"name": NAME, "implementation": "mlserver_runtime.Runtime"}
    (home / "model-settings.json").write_text(json.dumps(model))
    _MLSERVER.make()
    command = [_MLSERVER.bin / "mlserver", "start", home]
    return _running(command, folder, shape, f"http://127.0.0.1:{port}", f"/v2/models/{NAME}/ready")


@contextlib.contextmanager
def _running(command, folder, shape, url, probe, **env):
    shape.save_for_peers(folder)
    env |= {"PYTHONPATH": _PEERS, "PEER_WEIGHTS": folder}
    with on_core(SERVER_CORE):
        peer = Process(command, folder / f"peer-{httpx.URL(url).port}.log", env)
    try:
        wait_for(lambda: peer.child.poll() or httpx.get(url + probe, trust_env=False).is_success)
        assert peer.child.poll() is None, peer.said()
        yield url
    finally:
        peer.kill()
