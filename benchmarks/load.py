"""wrk against one server on loopback. The server has one core; wrk and Redis share another."""

import contextlib
import json
import os
import statistics
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

import httpx

from benchmarks.processes import LOAD_CORE, SERVER_CORE, on_core
from benchmarks.standard import NAME
from benchmarks.tables import sized
from tests.servers import RedisServer, Service, adopting, program

_HTTP = httpx.Client(trust_env=False, timeout=60)
_SCRIPT = """
local bodies, sent, ids = {}, 0, 0
for line in io.lines(BODIES) do
  local parts = {}
  for part in (line .. "<fresh>"):gmatch("(.-)<fresh>") do parts[#parts + 1] = part end
  bodies[#bodies + 1] = parts
end
request = function()
  sent = sent + 1
  local parts, body = bodies[sent % #bodies + 1], {}
  for at = 1, #parts do
    ids = ids + 1
    body[at] = at < #parts and parts[at] .. RUN .. ids or parts[at]
  end
  return wrk.format("POST", nil, {["Content-Type"] = "application/json"}, table.concat(body))
end
done = function(summary, latency)
  local e = summary.errors
  io.write(string.format("[%f, %f, %d]\\n", summary.requests / summary.duration * 1e6,
    latency:percentile(99) / 1000, e.connect + e.read + e.write + e.status + e.timeout))
end
"""


class Load(NamedTuple):
    rate: float  # Requests a second.
    p99: float  # Milliseconds.


def load(url, bodies, seconds=1, connections=32):
    """One run. A failed request fails the benchmark."""
    with tempfile.TemporaryDirectory() as folder, on_core(LOAD_CORE):
        lines, script = Path(folder, "bodies"), Path(folder, "load.lua")
        lines.write_text("\n".join(json.dumps(body) for body in bodies))
        script.write_text(f'BODIES, RUN = "{lines}", "{os.urandom(4).hex()}-"\n{_SCRIPT}')
        options = f"-t1 -c{connections} -d{seconds}s --timeout 20s".split()
        said = subprocess.check_output([program("wrk"), *options, "-s", script, url], text=True)
    rate, p99, failures = json.loads(said.splitlines()[-1])
    assert rate, f"{url} gave no answer"
    assert not failures, f"{failures} requests to {url} failed"
    return Load(rate, p99)


def alternately(*targets, connections=32):
    """For each URL and its bodies, the medians of three one-second runs, which take turns.

    So neither one stall nor a slow first run sets a figure.
    """
    runs = [[] for _ in targets]
    for _ in range(sized(3)):
        for own, (url, bodies) in zip(runs, targets, strict=True):
            own.append(load(url, bodies, connections=connections))
            post(url, bodies[0])  # It returns once the requests that wrk left behind are done.
    return [Load(*map(statistics.median, zip(*own, strict=True))) for own in runs]


def post(url, body):
    return _HTTP.post(url, json=body).raise_for_status().json()


def arrays_of_100(bodies):
    return [bodies[start : start + 100] for start in range(0, len(bodies), 100)]


def check_nothing_dropped(scorer):
    assert 'outcome="dropped"} 0.0' in scorer.http.get("/metrics").text


@contextlib.contextmanager
def penchant_scorer(folder: Path, shape, log="Redis"):
    """A scorer that records impressions. Yields the process and the model's URL."""
    shape.publish(folder / "registry")
    with adopting() as adopt:
        with on_core(LOAD_CORE):
            url = adopt(RedisServer(folder / "redis")).url if log == "Redis" else ""
        with on_core(SERVER_CORE):
            env = {"PENCHANT_REDIS_URL": url, "PENCHANT_MAX_BACKLOG_MB": 6000}  # Nobody trims.
            scorer = adopt(Service(folder / "registry", "serve", "--no-learner", env=env))
        yield scorer.wait_until(), f"{scorer.url}/v1/models/{NAME}"
