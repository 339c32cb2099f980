"""Rows of raw features, each a MessagePack map: the one form that the encoder reads.

Requests, the log and files all end up here, so they cannot disagree about a feature.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np

from penchant.errors import Invalid
from penchant.model.compiled import Bytes, Flags, Integers, step
from penchant.model.words import copy_bytes, read_word, reversed_bytes, write_half, write_word

Features = Mapping[str, Any]

# What `read_item` can find.
ABSENT, BOOLEAN, INTEGER, FLOAT, TEXT, LIST, MAP, OTHER = range(8)
# What `write_item` takes. A length has four bytes and a number eight; 0 to 127 are their own tags.
NIL_TAG, FALSE_TAG, BYTES_TAG, FLOAT_TAG, INTEGER_TAG = 0xC0, 0xC2, 0xC6, 0xCB, 0xD3
TEXT_TAG, LIST_TAG, MAP_TAG = 0xDB, 0xDD, 0xDF
HEADER_BYTES, NUMBER_BYTES = 5, 9  # What it writes, at most.

_MAP_HEADERS = {0xDE: 3, MAP_TAG: HEADER_BYTES}  # In bytes. A small map has its length in its tag.
_encode = msgspec.msgpack.Encoder().encode
_ONE_ROW = np.array([0, 2**62])


class Rows(NamedTuple):
    """Row `i` is `data[offsets[i]:offsets[i + 1]]`. Kernels are compiled for read-only `data`."""

    data: Bytes
    offsets: Integers

    @classmethod
    def join(cls, packed: Sequence[bytes]) -> Rows:
        if len(packed) == 1:  # Most requests; numpy's set-up would cost more than scoring.
            return cls(np.frombuffer(packed[0], np.uint8), _ONE_ROW)
        offsets = np.zeros(len(packed) + 1, np.int64)
        np.cumsum(np.fromiter(map(len, packed), np.int64, len(packed)), out=offsets[1:])
        return cls(np.frombuffer(b"".join(packed), np.uint8), offsets)

    @classmethod
    def of(cls, rows: Sequence[Features]) -> Rows:
        return cls.join([pack(features) for features in rows])

    @property
    def size(self) -> int:
        return len(self.offsets) - 1

    def only(self, chosen: Flags) -> Rows:
        if chosen.all():
            return self
        lengths = np.diff(self.offsets.clip(max=len(self.data)))
        data = np.frombuffer(self.data[chosen.repeat(lengths)].tobytes(), np.uint8)
        return Rows(data, np.append(0, lengths[chosen].cumsum()))

    def features(self, row: int) -> dict[str, Any]:
        packed = self.data[self.offsets[row] : self.offsets[row + 1]]
        return msgspec.msgpack.decode(packed.data, type=dict[str, Any])


def pack(features: Features) -> bytes:
    try:
        return _encode(features)
    except OverflowError, TypeError, UnicodeEncodeError, RecursionError:
        return _encode({name: _packable(name, value) for name, value in features.items()})


def merge(*rows: bytes) -> bytes:
    """Packed rows that share no name, as one."""
    names, pairs = 0, []
    for row in rows:
        header = _MAP_HEADERS.get(row[0], 1)
        names += int.from_bytes(row[1:header]) if header > 1 else row[0] & 0x0F
        pairs.append(row[header:])
    return b"".join([MAP_TAG.to_bytes(), names.to_bytes(4), *pairs])


def _packable(name: str, value: Any, nested: bool = False) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, list | tuple) and not nested:
        return [_packable(name, item, nested=True) for item in value]
    if isinstance(value, dict | list | tuple):
        return {}  # The encoder refuses it, and can name its row.
    if isinstance(value, int) and not -(2**63) <= value < 2**63:
        return str(value)  # As text, a long id keeps every digit.
    try:
        _encode({name: value})
    except OverflowError, TypeError, UnicodeEncodeError, RecursionError:
        raise Invalid(
            f"feature {name!a} must be a number, text, a boolean or a list of tokens", ascii(name)
        ) from None
    return value


@step
def _big_endian(data: Bytes, at: int, width: int) -> int:
    value = 0
    for byte in range(width):
        value = (value << 8) | data[np.uint64(at) + np.uint64(byte)]
    return value


@step
def read_item(data: Bytes, at: int) -> tuple[int, int, int]:
    """The sort of item at `at`, its payload, and where its header ends.

    The payload is the value of an integer or boolean, the bits of a float, or a length.
    """
    tag = np.int64(data[np.uint64(at)]).item()
    at += 1
    if 0xA0 <= tag <= 0xBF:
        return TEXT, tag - 0xA0, at
    if tag in (FLOAT_TAG, INTEGER_TAG):
        return FLOAT if tag == FLOAT_TAG else INTEGER, reversed_bytes(read_word(data, at)), at + 8
    if tag <= 0x7F or tag >= 0xE0:
        return INTEGER, tag if tag <= 0x7F else tag - 256, at
    if tag <= 0x9F:
        return (MAP if tag <= 0x8F else LIST), tag & 0x0F, at
    if 0xCC <= tag <= 0xD2:
        width = 1 << (tag & 3)
        value = _big_endian(data, at, width)
        if tag >= 0xD0:
            return INTEGER, (value << (64 - 8 * width)) >> (64 - 8 * width), at + width
        return (INTEGER if value >= 0 else OTHER), value, at + width
    if 0xD9 <= tag <= 0xDB:
        width = 1 << (tag - 0xD9)
        return TEXT, _big_endian(data, at, width), at + width
    if 0xDC <= tag <= 0xDF:
        width = 2 << (tag & 1)
        return (LIST if tag <= 0xDD else MAP), _big_endian(data, at, width), at + width
    if tag in (0xC2, 0xC3):
        return BOOLEAN, tag - 0xC2, at
    return (ABSENT if tag == 0xC0 else OTHER), 0, at


@step
def as_float(sort: int, payload: int) -> float:
    return float(np.int64(payload).view(np.float64)) if sort == FLOAT else float(payload)


@step
def write_item(out: Bytes, at: int, tag: int, payload: int) -> int:
    """The opposite of `read_item`. A header can be written again once its length is known."""
    out[np.uint64(at)] = tag
    if tag in (FLOAT_TAG, INTEGER_TAG):
        write_word(out, at + 1, reversed_bytes(payload))
        return at + NUMBER_BYTES
    if tag >= BYTES_TAG:
        write_half(out, at + 1, reversed_bytes(payload << 32))
        return at + HEADER_BYTES
    return at + 1


@step
def write_text(out: Bytes, at: int, text: Bytes, start: int, end: int) -> int:
    if end - start < 32:
        out[np.uint64(at)] = 0xA0 + end - start
        return copy_bytes(text, start, end, out, at + 1)
    return copy_bytes(text, start, end, out, write_item(out, at, TEXT_TAG, end - start))
