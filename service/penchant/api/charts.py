"""The routes that feed the dashboard: figures over time, and what thresholds would select."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator
from typing import Annotated, Any

import numpy as np
from fastapi import APIRouter, FastAPI, Query, Request, Response
from msgspec import Meta, Struct

from penchant.api.access import Role
from penchant.api.dependencies import TheService, json_reply
from penchant.api.examples import example_features
from penchant.api.openapi import documented
from penchant.api.traffic_history import TrafficHistory
from penchant.model.spec import check_categories
from penchant.online.history import SPAN_SECONDS, Span
from penchant.online.preview import ThresholdCurve, threshold_curve
from penchant.online.report import CHARTED, Report

_PAUSE = 0.15  # Of a span. Steady feedback can leave two slots of history between its points.

Series = Annotated[
    dict[str, list[float | None]],
    Meta(description="`times`, in seconds since 1970, and figures with a value for each."),
]


class Charts(Struct):
    traffic: Series
    quality: Series
    idle_seconds: Annotated[float | None, Meta(description="Since quality was last measured.")]


class Welcome(Struct):
    admin: Annotated[bool, Meta(description="Whether the caller may change releases and policy.")]
    features: Annotated[dict[str, Any], Meta(description="Some that the model would take.")]


@contextlib.asynccontextmanager
async def _recording_traffic(app: FastAPI) -> AsyncIterator[None]:
    app.state.traffic_history = history = TrafficHistory()
    recording = asyncio.create_task(history.follow(app.state.service))
    yield
    recording.cancel()


router = APIRouter(prefix="/v1/models/{name}", tags=["dashboard"], lifespan=_recording_traffic)


@router.get("/history", **documented(Charts))
async def history(
    name: str,
    request: Request,
    service: TheService,
    span: Span = "5m",
    category: Annotated[str | None, Query(description="Left out, the mean over all.")] = None,
) -> Response:
    """This replica's traffic, and the quality of the released arm's predictions, over time."""
    follower, serving = service.served(name)
    if category is not None:
        check_categories([category], serving.mirrors[0].front.model.categories, "category")
    traffic = request.app.state.traffic_history.read(name, span)
    report, now = follower.view.report, time.time()
    idle = max(now - points[-1].time, 0) if (points := report.history.spans.get(span)) else None
    return json_reply(Charts(traffic, quality_series(report, span, category, now), idle))


@router.get("/thresholds", **documented(ThresholdCurve))
async def thresholds(name: str, category: str, service: TheService) -> Response:
    """The precision, recall and share selected that each threshold would give a category."""
    follower, serving = service.served(name)
    replica = serving.mirrors[0].front
    check_categories([category], replica.model.categories, "category")
    return json_reply(threshold_curve(follower.view.report.lines.get(replica.line), category))


@router.get("/welcome", include_in_schema=False)
def welcome(name: str, request: Request, service: TheService) -> Response:
    admin = request.scope["role"] >= Role.ADMIN
    return json_reply(Welcome(admin, example_features(service.served(name)[1])))


def quality_series(report: Report, span: Span, category: str | None, now: float) -> Series:
    """The span up to `now`. A point without figures ends each pause in feedback."""
    categories = report.charted
    times, rows = report.history.read(span, len(CHARTED) * len(categories))
    chosen = [at for at, name in enumerate(categories) if category in (None, name)]
    figures = rows.reshape(len(times), len(CHARTED), len(categories))[:, :, chosen]
    with np.errstate(invalid="ignore"):
        means = np.nansum(figures, axis=2) / np.isfinite(figures).sum(axis=2)
    points = np.column_stack([times, means])
    points = points[points[:, 0] > now - SPAN_SECONDS[span]]
    following = np.append(points[:, 0], now)[1:]
    pauses = np.flatnonzero(following - points[:, 0] > _PAUSE * SPAN_SECONDS[span])
    blanks = np.full((len(pauses), points.shape[1]), np.nan)
    blanks[:, 0] = following[pauses] - 1
    points = np.insert(points, pauses + 1, blanks, axis=0)
    return dict(zip(("times", *CHARTED), points.T.tolist(), strict=True))
