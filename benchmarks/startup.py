"""How long the commands that keep running take to be ready."""

import statistics
import time

import psutil

from benchmarks.processes import KEEPING_BYTECODE
from benchmarks.standard import SIZES, Shape
from benchmarks.tables import Table, run_tables, sized
from tests.servers import Service, adopting, wait_for

_LEADS = 'penchant_learner_leader{model="bench"} 1.0'
READY = {
    "serve": lambda process: process.http.get("/readyz").is_success,
    "learn": lambda process: _LEADS in process.http.get("/metrics").text,
    "demo": lambda process: "Be a shopper too" in process.said(),
}


def starting(folder, command, shapes):
    for title, shape in shapes.items():
        registry = folder / title / "registry"
        shape.publish(registry)
        _start(registry, command)  # Compiles whatever is not compiled yet.
        starts = [_start(registry, command) for _ in range(sized(3))]
        yield f"`{command}`", title, *map(statistics.median, zip(*starts, strict=True))


def compiling(folder, command, shape):
    shape.publish(folder / "registry")
    yield f"`{command}`", *_start(folder / "registry", command, NUMBA_CACHE_DIR=folder / "kernels")


def _start(registry, command, **env):
    """Seconds until it is ready, and its megabytes then."""
    with adopting() as adopt:
        began = time.perf_counter()
        process = adopt(Service(registry, command, env=KEEPING_BYTECODE | env))
        wait_for(lambda: process.child.poll() is not None or READY[command](process), 180)
        seconds = time.perf_counter() - began
        assert process.child.poll() is None, process.said()
        megabytes = psutil.Process(process.child.pid).memory_info().rss / 1e6
        process.stop()  # A killed learner would leave its lease to run out.
    return seconds, megabytes


_MODELS = {"serve": SIZES, "learn": SIZES, "demo": {"its own": Shape(rows=555)}}
TABLES = [
    Table("start", "command | model | seconds | memory, MB", starting, _MODELS),
    Table("first start", "command | seconds | memory, MB", compiling, {"serve": Shape()}),
]

if __name__ == "__main__":
    run_tables(TABLES)
