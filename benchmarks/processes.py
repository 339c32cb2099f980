"""Which cores processes get, and what a whole command costs."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

SERVER_CORE, LOAD_CORE = min(os.sched_getaffinity(0)), max(os.sched_getaffinity(0))

# Every side keeps its bytecode, as installed packages do.
KEEPING_BYTECODE = {
    "PYTHONDONTWRITEBYTECODE": "",
    "PYTHONPYCACHEPREFIX": str(Path(tempfile.gettempdir(), "penchant-benchmark-bytecode")),
}

# A child's peak memory starts at its parent's, so a small process stands between.
_METER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run([sys.executable, *sys.argv[1:]], check=True)
seconds, usage = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
print(f"\\n{seconds} {usage.ru_maxrss * 1024e-6}", end="")
"""


class Cost(NamedTuple):
    seconds: float
    megabytes: float  # At the peak.
    printed: str

    @property
    def json(self):
        return json.loads(self.printed)


@contextlib.contextmanager
def on_core(core):
    """Processes that start meanwhile inherit the core."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {core})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def python(folder, *arguments, runs=1):
    """The best of some runs in `folder`, from start-up to exit. Its registry is `folder`/models."""
    command = [sys.executable, "-c", _METER, *map(str, arguments)]
    env = os.environ | KEEPING_BYTECODE | {"PENCHANT_REGISTRY": "models", "PENCHANT_REDIS_URL": ""}
    costs = []
    for _ in range(runs):
        said = subprocess.check_output(command, cwd=folder, env=env, text=True)
        printed, _, figures = said.rpartition("\n")
        costs.append(Cost(*map(float, figures.split()), printed))
    return min(costs)


def penchant(folder, *arguments, runs=1):
    return python(folder, "-m", "penchant", *arguments, runs=runs)
