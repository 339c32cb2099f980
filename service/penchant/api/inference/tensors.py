"""The protocol's messages, and the way from input tensors, JSON or binary, to rows of features."""

import math
import struct
from typing import Annotated, Any, Literal, get_args

import numpy as np
from msgspec import Meta, Struct

from penchant import limits
from penchant.errors import Invalid
from penchant.online.bodies import Id

Datatype = Literal[
    "BOOL", "BYTES", "FP16", "FP32", "FP64",
    "INT8", "INT16", "INT32", "INT64", "UINT8", "UINT16", "UINT32", "UINT64",
]  # fmt: skip
Length = Annotated[int, Meta(ge=0)]

_DTYPES: dict[str, np.dtype[Any]] = {
    name: np.dtype(name.lower().replace("fp", "float")).newbyteorder("<")
    for name in get_args(Datatype)
    if name != "BYTES"
}
_TEXT_LENGTH = struct.Struct("<I")


class TensorParameters(Struct, omit_defaults=True, gc=False):
    binary_data_size: Length | None = None


class Tensor(Struct, omit_defaults=True, gc=False):
    """Shape [rows] holds a value for each row, and [rows, n] a list of up to n tokens."""

    name: str
    shape: Annotated[list[Length], Meta(min_length=1, max_length=2)]
    datatype: Datatype
    data: list[Any] | None = None
    parameters: TensorParameters | None = None


class OutputParameters(Struct, gc=False):
    binary_data: bool | None = None
    classification: int = 0


class WantedOutput(Struct, gc=False):
    name: str
    parameters: OutputParameters | None = None


class RequestParameters(Struct, gc=False):
    binary_data_output: bool = False
    key: Annotated[Id | None, Meta(description="Chooses a canary's arm; `id` by default.")] = None


class InferRequest(Struct, gc=False):
    """An input for each feature. Without `outputs`, every category is answered."""

    inputs: Annotated[list[Tensor], Meta(min_length=1, max_length=limits.TERMS_PER_ROW)]
    id: str | None = None
    outputs: list[WantedOutput] | None = None
    parameters: RequestParameters | None = None


class Revision(Struct, gc=False):
    revision: int


class InferReply(Struct, omit_defaults=True, gc=False):
    model_name: str
    model_version: str
    parameters: Revision
    outputs: list[Tensor]
    id: str | None = None


def rows_of(inputs: list[Tensor], binary: bytes) -> list[dict[str, Any]]:
    """`binary` is what follows the JSON: the binary tensors' data, in their order."""
    rows, at = inputs[0].shape[0], 0
    if rows > limits.ARRAY_ITEMS:
        raise Invalid(f"a request holds at most {limits.ARRAY_ITEMS:,} rows")
    columns: dict[str, list[Any]] = {}
    for tensor in inputs:
        values = tensor.data
        size = tensor.parameters.binary_data_size if tensor.parameters else None
        try:
            if size is not None:
                values, at = _unpacked(tensor.datatype, binary[at : at + size], size), at + size
            if values is None:
                raise Invalid("has neither `data` nor a `binary_data_size`")
            if tensor.shape[0] != rows:
                raise Invalid(f"has {tensor.shape[0]} rows, but the first input has {rows}")
            if tensor.name in columns:
                raise Invalid("is given twice")
            if len(tensor.shape) > 1 or len(values) != rows:
                values = _by_row(values, tensor.shape)
        except Invalid as error:
            raise Invalid(f"input {tensor.name[:60]!r} {error}") from None
        if values:
            columns[tensor.name] = values
    if at < len(binary):
        raise Invalid(f"{len(binary) - at} bytes after the JSON belong to no input")
    if not columns:
        return [{} for _ in range(rows)]
    return [dict(zip(columns, row)) for row in zip(*columns.values())]  # noqa: B905 - It is slow.


def _by_row(values: list[Any], shape: list[int]) -> list[Any]:
    """A matrix may come flat or nested. An empty string pads its shorter rows."""
    width = math.prod(shape[1:])
    if len(shape) > 1 and all(isinstance(row, list) and len(row) == width for row in values):
        values = [value for row in values for value in row]
    if len(values) != shape[0] * width:
        raise Invalid(f"has {len(values)} elements, which does not fit its shape {shape}")
    values = [None if value == "" else value for value in values]
    if width <= 1:
        return values
    return [values[start : start + width] for start in range(0, len(values), width)]


def _unpacked(datatype: Datatype, data: bytes, size: int) -> list[Any]:
    if len(data) < size:
        raise Invalid(f"has a `binary_data_size` of {size}, but only {len(data)} bytes are left")
    try:
        if datatype == "BYTES":
            return _texts(data)
        values: list[Any] = np.frombuffer(data, _DTYPES[datatype]).tolist()
    except UnicodeDecodeError:
        raise Invalid("holds text that is not UTF-8") from None
    except ValueError, struct.error:
        raise Invalid(f"has binary data that is not a whole number of {datatype}") from None
    if datatype.startswith("FP"):  # A binary tensor has no null, so NaN stands for it.
        return [None if value != value else value for value in values]
    return values


def _texts(data: bytes) -> list[str]:
    """Each is its length in four bytes, and then that many."""
    texts, end, length_at = [], 0, _TEXT_LENGTH.unpack_from
    while end < len(data):
        start = end + 4
        end = start + length_at(data, end)[0]
        texts.append(data[start:end].decode())
    if end > len(data):
        raise ValueError
    return texts
