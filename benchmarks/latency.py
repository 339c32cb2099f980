"""Every route, for one caller of an otherwise idle service with its learner."""

import contextlib
import http.client
import json
import statistics
import time

from benchmarks.routes import rankings, tensors
from benchmarks.standard import NAME, SIZES, Shape
from benchmarks.tables import Table, run_tables, sized
from penchant.registry.registry import Registry
from tests.servers import RedisServer, Service, adopting, wait_for

_FEATURES = SIZES["10 thousand weights"].features(1)[0]
_MODEL, _V2 = "/v1/models/{name}", "/v2/models/{name}"
_FILLED = {"name": NAME, "version": 1, "file": "main.js"}

READING = {
    **{f"POST {_MODEL}/{one}": {"features": _FEATURES} for one in ("predict", "decide", "explain")},
    f"POST {_MODEL}/rank": rankings(Shape(rows=555), items=100, own=8)[0],
    f"POST {_MODEL}/feedback": {"features": _FEATURES, "labels": {"c0": 1}},
    **{f"POST {_V2}{one}/infer": tensors([_FEATURES]) for one in ("", "/versions/{version}")},
    **dict.fromkeys(
        f"GET {path}"
        for path in (
            *("/healthz", "/readyz", "/metrics", "/", "/static/{file}", "/docs", "/openapi.json"),
            *("/v1/models", _MODEL, f"{_MODEL}/thresholds?category=c0"),
            *(
                f"{_MODEL}/{one}"
                for one in ("policy", "rejected", "versions", "history", "welcome")
            ),
            *("/v2", "/v2/health/live", "/v2/health/ready", _V2, f"{_V2}/ready"),
            *(f"{_V2}/versions/{{version}}{one}" for one in ("", "/ready")),
        )
    ),
}
RELEASING = {  # In this order they leave version 1 released, so they can go round again.
    f"PATCH {_MODEL}/policy": {"top_k": 3},
    f"PUT {_MODEL}/canary": {"version": 2, "share": 0.1},
    f"DELETE {_MODEL}/canary": None,
    f"POST {_MODEL}/promote": {"version": 2},
    f"GET {_MODEL}/release": None,
    f"GET {_MODEL}/rollback": None,
    f"POST {_MODEL}/rollback": {},
}


def every_route(folder, _, shapes):
    found = [milliseconds(folder / title, shape) for title, shape in shapes.items()]
    for route in READING | RELEASING:
        yield f"`{route}`", *(own[route] for own in found)


def milliseconds(folder, shape):
    """Each route's median."""
    for _ in range(2):
        shape.publish(folder / "registry", release=False)
    times = {route: [] for route in READING | RELEASING}
    with adopting() as adopt:
        env = {"PENCHANT_REDIS_URL": adopt(RedisServer(folder / "redis")).url}
        service = adopt(Service(folder / "registry", "serve", env=env)).wait_until()
        service.call(NAME, "feedback", READING[f"POST {_MODEL}/feedback"])
        wait_for(lambda: service.status(NAME)["learning"]["examples"], 180)
        for route, body in READING.items():
            times[route] = _seconds(service, route, body, sized(100))
        for _ in range(sized(3)):
            for route, body in RELEASING.items():
                times[route] += _seconds(service, route, body)
                _let_it_load(service)
    return {route: 1000 * statistics.median(own) for route, own in times.items()}


def _seconds(service, route, body, count=1):
    """Through http.client, since httpx itself would take longer than most routes."""
    method, path = route.format(**_FILLED).split()
    content, found = None if body is None else json.dumps(body).encode(), []
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", service.port, 120)) as line:
        for _ in range(count):
            began = time.perf_counter()
            line.request(method, path, content)
            said = (reply := line.getresponse()).read()
            found.append(time.perf_counter() - began)
            assert reply.status < 300, (route, said)
    return found


def _let_it_load(service):
    number = Registry(service.env["PENCHANT_REGISTRY"]).release(NAME).number
    wait_for(lambda: service.status(NAME)["release"] == number)


TABLES = [
    Table(
        "milliseconds",
        " | ".join(["route", *(f"ms, {title}" for title in SIZES)]),
        every_route,
        {"every route": SIZES},
    )
]

if __name__ == "__main__":
    run_tables(TABLES)
