"""JSON objects written straight from an array, with no Python object for each value."""

from collections.abc import Collection, Sequence
from functools import cached_property
from itertools import accumulate, count
from typing import Any

import msgspec
import numpy as np

from penchant.model.compiled import Bytes, Floats, Integers, entry_point, kernel
from penchant.model.decimals import FLOAT_BYTES, write_float
from penchant.model.words import copy_bytes, write_word

_OPEN, _CLOSE, _COLON, _COMMA = b"{}:,"
_TRUE, _FALSE = (int.from_bytes(word, "little") for word in (b"true", b"false"))
_encode = msgspec.json.Encoder().encode


class ObjectWriter:
    def __init__(self, names: Sequence[str]) -> None:
        self._names, keys = names, list(map(_encode, names))
        self._keys = np.frombuffer(b"".join(keys), np.uint8)
        self._offsets = np.fromiter(accumulate(map(len, keys), initial=0), np.int64, len(keys) + 1)
        self._every = np.arange(len(keys))
        self._room = len(self._keys) + (FLOAT_BYTES + 2) * len(keys) + 2

    def places_of(self, names: Collection[str]) -> Integers:
        return np.fromiter(map(self._places.__getitem__, names), np.int64, len(names))

    def write(self, values: Floats | bytearray, places: Integers | None = None) -> Any:
        """Text that msgspec encodes as it would a dict: of every name, or of those at `places`.

        Each of those has a value: a float, or a byte for a boolean. Arrays are contiguous, and no
        place repeats.
        """
        out, places = bytearray(self._room), self._every if places is None else places
        write = _write_booleans if type(values) is bytearray else _write_floats
        del out[write(self._keys, self._offsets, values, places, out) :]
        return msgspec.Raw(out)

    @cached_property
    def all_true(self) -> Any:
        return self.write(bytearray([True]) * len(self._names))

    @cached_property
    def _places(self) -> dict[str, int]:
        return dict(zip(self._names, count()))


@kernel
def _write(keys: Bytes, offsets: Integers, values: Any, places: Integers, out: Any) -> int:
    out[0], at = _OPEN, 1
    for index, place in enumerate(places):
        at = copy_bytes(keys, offsets[np.uint64(place)], offsets[np.uint64(place + 1)], out, at)
        out[np.uint64(at)], value = _COLON, values[np.uint64(index)]
        if isinstance(value, float):
            at = write_float(out, at + 1, value)
        else:
            write_word(out, at + 1, _TRUE if value else _FALSE)
            at += len(":true") if value else len(":false")
        out[np.uint64(at)] = _COMMA
        at += 1
    at -= len(places) > 0
    out[at] = _CLOSE
    return at + 1


_write_floats, _write_booleans = entry_point(_write), entry_point(_write)
