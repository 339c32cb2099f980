"""The protocol's health and metadata routes, and its form of an error."""

from collections.abc import Callable
from importlib import metadata
from typing import Annotated, Any

import msgspec
from fastapi import APIRouter, Depends, Request, Response
from msgspec import Struct
from starlette.exceptions import HTTPException

from penchant.api.dependencies import TheService, json_reply
from penchant.api.errors import error_response
from penchant.api.inference.infer import arm, versions
from penchant.api.inference.tensors import Datatype, InferReply, InferRequest
from penchant.api.openapi import answered_by_the_gate, documented
from penchant.errors import Invalid, PenchantError, Unavailable

PROBE_PATHS = ("/v2/health/live", "/v2/health/ready")

_DATATYPES: dict[str, Datatype] = {"number": "FP64", "token": "BYTES"}

_VERSION = {"name": "version", "in": "path", "required": True, "schema": {"type": "string"}}

router = APIRouter(prefix="/v2", tags=["Open Inference Protocol"])


class InferenceError(Struct):
    error: str


class Live(Struct):
    live: bool


class Ready(Struct):
    ready: bool


class ModelReady(Ready):
    name: str


class ServerMetadata(Struct):
    name: str
    version: str
    extensions: list[str]


class TensorMetadata(Struct):
    name: str
    datatype: Datatype
    shape: tuple[int, ...] = (-1,)


class ModelMetadata(Struct):
    name: str
    versions: list[str]
    platform: str
    inputs: list[TensorMetadata]
    outputs: list[TensorMetadata]


def owns(path: str) -> bool:
    return path.split("/")[:2] == ["", "v2"]


def refusal(error: Exception) -> Response:
    """As on the other routes, but with the protocol's body, and 400 for 422."""
    if isinstance(error, HTTPException):  # The router's own: no such path, or no such method.
        usual, reason = Response(None, error.status_code, error.headers), error.detail
    else:
        usual = error_response(error)
        reason = str(error) if isinstance(error, PenchantError) else "internal error"
    headers = {name: value for name, value in usual.headers.items() if name != "content-length"}
    body = msgspec.json.encode(InferenceError(reason.encode(errors="replace").decode()))
    status = 400 if isinstance(error, Invalid) else usual.status_code
    return Response(body, status, headers, "application/json")


def _documented(reply: Any, body: Any = None) -> dict[str, Any]:
    return documented(reply, body, refusal=InferenceError, invalid=400)


def _with_and_without_version(
    method: str, ending: str, reply: Any, body: Any = None
) -> Callable[[Callable[..., Any]], None]:
    def add(endpoint: Callable[..., Any]) -> None:
        plain, versioned = _documented(reply, body), _documented(reply, body)
        versioned["openapi_extra"]["parameters"] = [_VERSION]
        for middle, described in (("", plain), ("/versions/{version}", versioned)):
            path = f"/models/{{name}}{middle}{ending}"
            router.add_api_route(path, endpoint, methods=[method], **described)

    return add


async def _version(request: Request) -> str | None:
    return request.path_params.get("version")


Version = Annotated[str | None, Depends(_version)]
_OPEN: dict[str, Any] = {"openapi_extra": {"security": []}}


@router.get("/health/live", **_documented(Live) | _OPEN)
async def server_live(service: TheService) -> Response:
    """As /healthz."""
    if not service.crew.healthy():
        raise Unavailable("a background thread has died")
    return json_reply(Live(True))


@router.get("/health/ready", **_documented(Ready) | _OPEN)
async def server_ready(service: TheService) -> Response:
    """As /readyz."""
    if reason := service.unreadiness():
        raise Unavailable(reason)
    return json_reply(Ready(True))


@router.get("/", include_in_schema=False)  # The protocol's OpenAPI document has the slash.
@router.get("", **_documented(ServerMetadata))
async def server_metadata() -> Response:
    return json_reply(
        ServerMetadata("penchant", metadata.version("penchant"), ["binary_tensor_data"])
    )


@_with_and_without_version("GET", "/ready", ModelReady)
async def model_ready(name: str, service: TheService, version: Version) -> Response:
    arm(service.served(name)[1], version)
    return json_reply(ModelReady(True, name))


@_with_and_without_version("GET", "", ModelMetadata)
async def model_metadata(name: str, service: TheService, version: Version) -> Response:
    """The features that the model knows so far, of which a request may send any."""
    _, serving = service.served(name)
    replica = arm(serving, version).front
    with replica.lock:
        features, categories = replica.model.encoder.features(), replica.model.categories
    inputs = [
        TensorMetadata(feature, _DATATYPES[known.kind])
        for feature, known in features.items()
        if known.kind in _DATATYPES
    ]
    outputs = [TensorMetadata(category, "FP64") for category in categories]
    return json_reply(ModelMetadata(name, versions(serving), "penchant", inputs, outputs))


@_with_and_without_version("POST", "/infer", InferReply, InferRequest)
def infer(name: str) -> None:
    """Each category's probability for each row. Binary tensors are taken too."""
    answered_by_the_gate(name)
