"""The scorer's application: FastAPI behind the gate."""

import asyncio
import contextlib
import gc
from collections.abc import AsyncIterator
from functools import partial
from importlib.metadata import version

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.exception_handlers import http_exception_handler
from fastapi_standalone_docs import StandaloneDocs
from starlette.exceptions import HTTPException

from penchant.api import charts, dashboard, models, releases
from penchant.api.explaining import ExplainRequest
from penchant.api.gate import Gate, refusal_for
from penchant.api.inference import routes as inference
from penchant.api.metrics import scorer_samples
from penchant.api.openapi import answered_by_the_gate, documented, openapi_document
from penchant.api.probes import probes
from penchant.api.ranking import RankRequest
from penchant.api.scoring import DecideRequest, PredictRequest
from penchant.api.service import Service
from penchant.errors import PenchantError
from penchant.online.feedback import Feedback
from penchant.replies import Accepted, Decision, Explanation, Prediction, Ranking

_FIRST_LOAD_SECONDS = 10


def create_app(service: Service) -> Gate:
    @contextlib.asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        service.start()
        gc.freeze()  # Or every full collection would walk all that the imports made.
        await _first_load(service)
        yield
        await asyncio.to_thread(service.crew.stop)

    app = FastAPI(
        title="Penchant",
        summary="Per-category probabilities and decisions that learn from clicks.",
        version=version("penchant"),
        lifespan=lifespan,
        redoc_url=None,
        swagger_ui_oauth2_redirect_url=None,
        redirect_slashes=False,
    )
    StandaloneDocs(app, swagger_favicon_url="/static/icon.svg")  # FastAPI's own /docs needs a CDN.
    app.state.service = service
    app.add_exception_handler(PenchantError, _refuse)
    app.exception_handler(HTTPException)(_refuse_route)
    app.include_router(_hot_routes())
    for routes in (models, releases, charts, dashboard, inference):
        app.include_router(routes.router)
    app.include_router(
        probes(service.crew.healthy, service.unreadiness, partial(scorer_samples, service))
    )
    app.openapi = partial(openapi_document, app, service)  # type: ignore[method-assign]
    return Gate(service, app)


async def _refuse(request: Request, error: Exception) -> Response:
    return refusal_for(error, request.scope)


async def _refuse_route(request: Request, error: HTTPException) -> Response:
    if inference.owns(request.scope["path"]):
        return inference.refusal(error)
    return await http_exception_handler(request, error)


async def _first_load(service: Service) -> None:
    """Workers share a port, so one that listened too soon would refuse what the others answer."""
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(_FIRST_LOAD_SECONDS):
            while service.loading():
                await asyncio.sleep(0.01)


def _hot_routes() -> APIRouter:
    """The gate answers these. Here they get their place in /docs, and 405 for other methods."""
    router = APIRouter(prefix="/v1/models/{name}", tags=["scoring"])

    for route, description, body, reply, status in (
        ("predict", "Each category's probability.", PredictRequest, Prediction, 200),
        ("decide", "Probabilities, and which categories to show.", DecideRequest, Decision, 200),
        ("rank", "Items for one user, likeliest first.", RankRequest, Ranking, 200),
        ("explain", "Each feature's share of each logit.", ExplainRequest, Explanation, 200),
        (
            "feedback",
            "Clicks or labelled events; 202 once they are stored.",
            Feedback,
            Accepted,
            202,
        ),
    ):
        replies = reply if reply is Accepted else reply | list[reply]  # type: ignore[valid-type]
        described = documented(replies, body | list[body], status)  # type: ignore[valid-type]
        router.post(f"/{route}", name=route, description=description, **described)(
            answered_by_the_gate
        )
    return router
