"""The other routes that take traffic: `feedback`, `explain`, `rank` and Open Inference."""

import time

import numpy as np

from benchmarks.load import alternately, arrays_of_100, check_nothing_dropped, penchant_scorer, post
from benchmarks.peer_servers import careful_fastapi, mlserver
from benchmarks.standard import FRESH, NAME, WIDTHS, Shape
from benchmarks.tables import Table, ratio, run_tables
from penchant.client import Client


def feedback(folder, title, case):
    """Every side answers only once the events are stored. The peer has the same Redis."""
    shape, bodies = case[0], case[1](case[0])
    with (
        penchant_scorer(folder, shape) as (scorer, on_redis),
        penchant_scorer(folder / "sqlite", shape, "SQLite") as (_, on_sqlite),
        careful_fastapi(folder, shape, scorer.env["PENCHANT_REDIS_URL"]) as peer,
    ):
        urls = f"{on_redis}/feedback", f"{on_sqlite}/feedback"
        for size, sent, path, connections in (
            (1, bodies, "feedback", 32),
            (100, arrays_of_100(bodies), "feedback-many", 8),
        ):
            targets = [(url, sent) for url in (*urls, f"{peer}/{path}")]
            assert all(post(url, sent[0]) == {"accepted": size} for url, _ in targets)
            *ours, theirs = alternately(*targets, connections=connections)
            cells = [
                cell
                for own in ours
                for cell in (size * own.rate, own.p99, ratio(own.rate, theirs.rate))
            ]
            yield title, size, size * theirs.rate, theirs.p99, *cells


def _clicks(shape):
    return [{"id": FRESH, "clicked": [name]} for name in (shape.category_names * 1000)[:1000]]


def _labelled_events(shape):
    labels = dict.fromkeys(shape.category_names, 0) | {"c0": 1}
    return [request | {"labels": labels} for request in shape.requests(1000)]


def explaining(folder, title, shape):
    requests = shape.requests(200)
    with penchant_scorer(folder, shape) as (_, url), careful_fastapi(folder, shape) as peer:
        urls = f"{url}/explain", f"{peer}/explain"
        expected, found = (post(one, requests[0])["contributions"]["c0"] for one in urls)
        assert np.allclose([found[name] for name in expected], [*expected.values()], atol=1e-4)
        ours, theirs = alternately(*((one, requests) for one in urls), connections=8)
    yield title, *ours, *theirs, ratio(ours.rate, theirs.rate)


def ranking(folder, title, case):
    """The same users and items, as one ranking each and as a prediction for each item."""
    (items, own), shape = case, Shape()
    requests = rankings(shape, items, own)
    singles = [one for request in requests for one in _as_predictions(request)][:1000]
    with penchant_scorer(folder, shape) as (scorer, url):
        best = post(f"{url}/rank", requests[0])["items"][0]
        alone = post(f"{url}/predict", singles[best["id"]])["probabilities"]
        assert np.isclose(best["probability"], alone[best["category"]], rtol=1e-12)
        targets = (f"{url}/rank", requests), (f"{url}/predict", singles)
        one, full = (
            [load.rate for load in alternately(*targets, connections=count)] for count in (1, 32)
        )
        with Client(scorer.url, NAME, trust_env=False) as client:
            python = _rate(client.rank, requests * 3), _rate(client.predict, singles)
        check_nothing_dropped(scorer)
    ratios = [ratio(items * ranked, predicted) for ranked, predicted in (one, python, full)]
    yield title, *ratios, items * full[0]


def _rate(call, requests):
    started = time.perf_counter()
    for at, request in enumerate(requests):
        call(**request | {"id": at})
    return len(requests) / (time.perf_counter() - started)


def rankings(shape, items, own):
    """Each item has `own` of the features, both tokens and numbers. Every item is recorded."""
    requests = []
    for seed, user in enumerate(shape.features(max(2000 // items, 10))):
        names = [f"s{at}" for at in range(own * 2 // 3)]
        names += [f"n{at}" for at in range(own - len(names))]
        listed = [
            {
                "id": at,
                "category": shape.category_names[at % shape.categories],
                "features": {name: row[name] for name in names},
            }
            for at, row in enumerate(shape.features(items, seed + 1))
        ]
        shared = {name: value for name, value in user.items() if name not in names}
        requests.append({"id": FRESH, "features": shared, "items": listed})
    return requests


def _as_predictions(request):
    return [
        {
            "id": FRESH,
            "features": request["features"] | item["features"],
            "categories": [item["category"]],
        }
        for item in request["items"]
    ]


def inference(folder, title, shape):
    rows = shape.features(1000)
    with penchant_scorer(folder, shape) as (scorer, _), mlserver(folder, shape) as peer:
        urls = [f"{url}/v2/models/{NAME}/infer" for url in (scorer.url, peer)]
        replies = [post(url, tensors(rows[:100]))["outputs"] for url in urls]
        assert np.allclose(*([one["data"] for one in outputs] for outputs in replies), atol=1e-4)
        for size in (1, 100, 1000):
            bodies = [tensors(rows[start : start + size]) for start in range(0, 1000, size)]
            ours, theirs = alternately(*((url, bodies) for url in urls), connections=8)
            yield title, size, ours.rate, theirs.rate, ratio(ours.rate, theirs.rate)


def tensors(rows):
    inputs = [
        {
            "name": name,
            "shape": [len(rows)],
            "datatype": "BYTES" if isinstance(value, str) else "FP64",
            "data": [row[name] for row in rows],
        }
        for name, value in rows[0].items()
    ]
    return {"inputs": inputs}


TABLES = [
    Table(
        "feedback",
        "events | in a body | FastAPI, events/s | p99, ms | on Redis, events/s | p99, ms | ratio"
        " | on SQLite, events/s | p99, ms | ratio",
        feedback,
        {
            "clicks": (Shape(), _clicks),
            "standard": (Shape(), _labelled_events),
            "500 features": (WIDTHS["500 features"], _labelled_events),
        },
    ),
    Table(
        "explain", "shape | requests/s | p99, ms | FastAPI's | p99, ms | ratio", explaining, WIDTHS
    ),
    Table(
        "rank",
        "against a `predict` for each item | one caller | the Python client | at full load"
        " | items/s",
        ranking,
        {
            f"{items:,} items, each with {own} of the 40 features": (items, own)
            for items, own in ((100, 8), (100, 30), (1000, 8))
        },
    ),
    Table(
        "infer", "shape | rows | requests/s | MLServer's | ratio", inference, {"standard": Shape()}
    ),
]

if __name__ == "__main__":
    run_tables(TABLES)
