"""`predict` and `decide` beside MLServer and careful FastAPI."""

import contextlib

import numpy as np
import psutil

from benchmarks.load import alternately, arrays_of_100, check_nothing_dropped, penchant_scorer, post
from benchmarks.peer_servers import careful_fastapi, mlserver
from benchmarks.standard import SHAPES, Shape
from benchmarks.tables import Table, ratio, run_tables


def scoring(folder, title, shape):
    requests = shape.requests(1000)
    with contextlib.ExitStack() as stack:
        scorer, url = stack.enter_context(penchant_scorer(folder, shape))
        peers = [stack.enter_context(start(folder, shape)) for start in (careful_fastapi, mlserver)]
        for peer in peers:
            assert np.allclose(_answer(peer, requests[0]), _answer(url, requests[0]), atol=1e-4)
        ways = {title: (f"{url}/predict", requests)}
        if shape == Shape():
            _, on_sqlite = stack.enter_context(penchant_scorer(folder / "sqlite", shape, "SQLite"))
            ways[f"{title}, `decide`"] = f"{url}/decide", [one | {"top_k": 3} for one in requests]
            ways[f"{title}, on SQLite"] = f"{on_sqlite}/predict", requests
        loads = alternately(*ways.values(), *((f"{peer}/predict", requests) for peer in peers))
        if shape == Shape():
            targets = [(f"{server}/predict", requests) for server in (url, *peers)]
            alone = alternately(*targets, connections=1)
        arrays = arrays_of_100(requests)
        ours, theirs = alternately(
            (f"{url}/predict", arrays), (f"{peers[0]}/predict-many", arrays), connections=8
        )
        memory = psutil.Process(scorer.child.pid).memory_info().rss // 10**6
        check_nothing_dropped(scorer)
    for way, load in zip(ways, loads, strict=False):
        more = (ratio(ours.rate, theirs.rate), memory) if way == title else (None, None)
        yield way, *_against(load, *loads[len(ways) :]), *more
    if shape == Shape():
        yield f"{title}, one connection", *_against(*alone), None, None


def _against(ours, *peers):
    rates, p99s = zip(*peers, strict=True)
    return *ours, max(rates), min(p99s), ratio(ours.rate, max(rates))


def _answer(url, request):
    return list(post(f"{url}/predict", request)["probabilities"].values())


TABLES = [
    Table(
        "predict",
        "shape | requests/s | p99, ms | the faster peer's | the lower peer p99 | ratio"
        " | arrays of 100, ÷ FastAPI | memory, MB",
        scoring,
        SHAPES,
    )
]

if __name__ == "__main__":
    run_tables(TABLES)
