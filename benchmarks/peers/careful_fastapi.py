"""FastAPI, pydantic, numpy and Prometheus, with async routes and no middleware.

It stores no impressions, which Penchant does in the same run.
"""

import os
import time

import numpy as np
from fastapi import FastAPI
from fastapi import Request as Raw
from numpy_model import NumpyModel
from prometheus_client import Counter, Histogram
from pydantic import BaseModel
from redis.asyncio import Redis

app, model = FastAPI(), NumpyModel()
redis = Redis.from_url(url) if (url := os.environ["PEER_REDIS_URL"]) else None
requests = Counter("requests", "Requests.", ["route"]).labels("predict")
latency = Histogram("latency", "Latency.", ["route"]).labels("predict")


class Request(BaseModel):
    id: str | None = None
    features: dict[str, str | float | list[str]]


class Reply(BaseModel):
    id: str | None
    probabilities: dict[str, float]


class Explanation(Reply):
    logits: dict[str, float]
    intercepts: dict[str, float]
    contributions: dict[str, dict[str, float]]


class Feedback(BaseModel):
    id: str | None = None
    clicked: list[str] | None = None
    features: dict[str, str | float | list[str]] | None = None
    labels: dict[str, float] | None = None


class Accepted(BaseModel):
    accepted: int


@app.post("/predict")
async def predict(request: Request) -> Reply:
    started = time.perf_counter()
    reply = Reply(id=request.id, probabilities=model.predict(request.features))
    requests.inc()
    latency.observe(time.perf_counter() - started)
    return reply


@app.post("/predict-many")
async def predict_many(batch: list[Request]) -> list[Reply]:
    started = time.perf_counter()
    rows = model.predict_many([request.features for request in batch]).tolist()
    replies = [
        Reply(id=request.id, probabilities=dict(zip(model.categories, row, strict=True)))
        for request, row in zip(batch, rows, strict=True)
    ]
    requests.inc()
    latency.observe(time.perf_counter() - started)
    return replies


@app.post("/explain")
async def explain(request: Request) -> Explanation:
    started = time.perf_counter()
    logits, contributions = model.explain(request.features)
    probabilities, logits, intercepts = (
        dict(zip(model.categories, one.tolist(), strict=True))
        for one in (1 / (1 + np.exp(-logits)), logits, model.intercepts)
    )
    reply = Explanation.model_construct(
        id=request.id,
        probabilities=probabilities,
        logits=logits,
        intercepts=intercepts,
        contributions=contributions,
    )
    requests.inc()
    latency.observe(time.perf_counter() - started)
    return reply


@app.post("/feedback", status_code=202)
async def feedback(event: Feedback, raw: Raw) -> Accepted:
    return await _stored(raw, 1)


@app.post("/feedback-many", status_code=202)
async def feedback_many(events: list[Feedback], raw: Raw) -> Accepted:
    return await _stored(raw, len(events))


async def _stored(raw, count):
    """The checked body as it came, in one entry, which is the least that Redis can be asked."""
    started = time.perf_counter()
    await redis.xadd("feedback", {"data": await raw.body()})
    requests.inc()
    latency.observe(time.perf_counter() - started)
    return Accepted(accepted=count)
