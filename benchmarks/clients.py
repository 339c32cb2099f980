"""The Python clients against Penchant, beside plain httpx against careful FastAPI.

The caller makes one call after another. Its CPU is that of its whole process, threads included.
"""

import asyncio
import contextlib
import inspect
import time

import httpx
import numpy as np

from benchmarks.load import arrays_of_100, penchant_scorer
from benchmarks.peer_servers import careful_fastapi
from benchmarks.processes import LOAD_CORE, on_core
from benchmarks.standard import NAME, WIDTHS
from benchmarks.tables import Table, ratio, run_tables, sized
from penchant.client import AsyncClient, Client

_KINDS = {"`Client`": (Client, httpx.Client), "`AsyncClient`": (AsyncClient, httpx.AsyncClient)}


def calling(folder, title, shape):
    requests = [{"id": f"r{at}", "features": one} for at, one in enumerate(shape.features(400))]
    with penchant_scorer(folder, shape) as (scorer, _):
        peer = careful_fastapi(folder, shape, scorer.env["PENCHANT_REDIS_URL"])
        with peer as peer_url, on_core(LOAD_CORE):
            for kind, (ours, theirs) in _KINDS.items():
                client = ours(scorer.url, NAME, trust_env=False)
                http = theirs(base_url=peer_url, trust_env=False)
                for call, mine, other in asyncio.run(_compare(client, http, requests)):
                    clock, cpu = (ratio(*pair) for pair in zip(other, mine, strict=True))
                    yield f"{title}, {kind}", call, mine[1], other[1], cpu, mine[0], other[0], clock


async def _compare(client, http, requests):
    async def posting(path, bodies):
        for body in bodies:
            (await _done(http.post(path, json=body))).raise_for_status().json()

    async def predicting():
        for request in requests:
            await _done(client.predict(**request))

    async def predicting_many():
        for array in arrays:
            await _done(client.predict_many(array))

    async def labelling():
        for event in events:
            client.label(**event)
        await _done(client.flush())

    arrays, events = arrays_of_100(requests), [one | {"labels": {"c0": 1}} for one in requests]
    jobs = {
        "`predict`": (predicting, lambda: posting("/predict", requests)),
        "`predict_many` of 100": (predicting_many, lambda: posting("/predict-many", arrays)),
        "`label`, then `flush`": (labelling, lambda: posting("/feedback-many", [events])),
    }
    found = []
    async with contextlib.AsyncExitStack() as stack:
        stack.push_async_callback(lambda: _done(client.close()))
        stack.push_async_callback(lambda: _done((getattr(http, "aclose", None) or http.close)()))
        for call, sides in jobs.items():
            rounds = [
                [await _microseconds(side, len(requests)) for side in sides]
                for _ in range(1 + sized(3))
            ]
            found.append((call, *np.median(rounds[1:], axis=0).tolist()))  # The first warms up.
    return found


async def _done(result):
    return await result if inspect.isawaitable(result) else result


async def _microseconds(job, rows):
    """For a row: by the clock, and of CPU."""
    clock, cpu = time.perf_counter(), time.process_time()
    await job()
    return 1e6 * (time.perf_counter() - clock) / rows, 1e6 * (time.process_time() - cpu) / rows


TABLES = [
    Table(
        "calls",
        "shape | call | CPU for a row, µs | httpx's | ratio | by the clock, µs | httpx's | ratio",
        calling,
        WIDTHS,
    )
]

if __name__ == "__main__":
    run_tables(TABLES)
