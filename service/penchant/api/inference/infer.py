"""`infer`: a tensor for each feature in, a tensor of probabilities for each category out."""

import re

import msgspec
from starlette.datastructures import Headers
from starlette.responses import Response

from penchant.api.inference.tensors import (
    InferReply,
    InferRequest,
    OutputParameters,
    RequestParameters,
    Revision,
    Tensor,
    TensorParameters,
    rows_of,
)
from penchant.api.scoring import Scored, score
from penchant.api.service import Service
from penchant.errors import Invalid, NotFound
from penchant.model.rows import pack
from penchant.model.spec import check_categories
from penchant.online.bodies import BodyDecoder, Id
from penchant.online.follower import Serving
from penchant.online.mirror import Mirror

INFER_PATH = re.compile(r"/v2/models/([^/]+)(?:/versions/([^/]+))?/infer")

_JSON_LENGTH = "inference-header-content-length"
_decode = BodyDecoder(InferRequest)
_encode = msgspec.json.Encoder().encode


def arm(serving: Serving, version: str | None, key: Id | None = None) -> Mirror:
    """The arm that serves `version`, or without one, the arm that `key` falls to."""
    if version is None:
        return serving.arm_for(key)
    for mirror in serving.mirrors:
        if str(mirror.front.version) == version:
            return mirror
    served = " and ".join(versions(serving))
    raise NotFound(f"version {version[:20]!r} is not being served, only {served}")


def versions(serving: Serving) -> list[str]:
    return list(dict.fromkeys(str(mirror.front.version) for mirror in serving.mirrors))


def infer(
    service: Service, name: str, version: str | None, headers: Headers, body: bytes
) -> Response:
    _, serving = service.served(name)
    end = _end_of_json(headers, body)
    request = _decode.one(body[:end])
    parameters = request.parameters or RequestParameters()
    mirror = arm(serving, version, request.id if parameters.key is None else parameters.key)
    _refuse_unnamed_columns(request, mirror)
    rows = rows_of(request.inputs, body[end:])
    try:
        scored = score(mirror, list(map(pack, rows)), service.traffic.answers[name])
    except Invalid as error:
        raise Invalid(f"row {error.field[0]}: {error}") from None

    outputs, binary = _outputs(request, parameters.binary_data_output, scored)
    reply = InferReply(name, str(scored.version), Revision(scored.revision), outputs, request.id)
    text = _encode(reply)
    if not binary:
        return Response(text, media_type="application/json")
    length = {_JSON_LENGTH: str(len(text))}
    return Response(b"".join([text, *binary]), 200, length, "application/octet-stream")


def _end_of_json(headers: Headers, body: bytes) -> int:
    if headers.get("content-encoding", "identity") != "identity":
        raise Invalid("a compressed body is not read; send it as it is")
    stated = headers.get(_JSON_LENGTH)
    if stated is None:
        return len(body)
    if not re.fullmatch(r"[0-9]{1,12}", stated) or int(stated) > len(body):
        raise Invalid("Inference-Header-Content-Length must be the length of the body's JSON")
    return int(stated)


def _refuse_unnamed_columns(request: InferRequest, mirror: Mirror) -> None:
    """Other servers take all features as one matrix. Here it would be ignored as unknown."""
    first = request.inputs[0]
    if len(request.inputs) == 1 and len(first.shape) > 1 and first.shape[1] > 1:
        replica = mirror.front
        with replica.lock:
            unknown = replica.model.encoder.unknown_names({first.name: True})
        if unknown:
            raise Invalid(
                f"the model has no feature {first.name[:60]!r}; "
                "send an input for each feature, under that feature's name"
            )


def _outputs(
    request: InferRequest, all_binary: bool, scored: Scored
) -> tuple[list[Tensor], list[bytes]]:
    wanted = dict.fromkeys(() if request.outputs else scored.categories, all_binary)
    for output in request.outputs or ():
        own = output.parameters or OutputParameters()
        if own.classification:
            raise Invalid("`classification` is not offered; each output is one category")
        wanted[output.name] = all_binary if own.binary_data is None else own.binary_data
    column = {category: at for at, category in enumerate(scored.categories)}
    check_categories(wanted, column, "outputs")

    shape = [len(scored.probabilities)]
    size = TensorParameters(8 * shape[0])
    matrix = scored.probabilities.T.astype("<f8", order="C")
    outputs = [
        Tensor(category, shape, "FP64", None, size)
        if is_binary
        else Tensor(category, shape, "FP64", matrix[column[category]].tolist())
        for category, is_binary in wanted.items()
    ]
    return outputs, [matrix[column[one]].tobytes() for one, binary in wanted.items() if binary]
