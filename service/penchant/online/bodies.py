"""Decoding JSON that holds one object or an array of them, with errors that name the field."""

import json
import math
import re
from collections.abc import Callable
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Raw, Struct

from penchant import limits
from penchant.errors import Invalid

Id = Annotated[str, Meta(min_length=1, max_length=limits.ID_LENGTH)] | int
"""An integer is the same id as its digits."""

_UNREADABLE = (ValueError, RecursionError)
_decode_object = msgspec.json.Decoder(dict[str, Any]).decode


class BodyDecoder[ItemT: Struct]:
    def __init__(self, item: type[ItemT]) -> None:
        self._item = item
        self._decode = msgspec.json.Decoder(item | list[item]).decode  # type: ignore[valid-type]

    def __call__(self, body: bytes) -> ItemT | list[ItemT]:
        try:
            decoded: ItemT | list[ItemT] = self._decode(body)
        except _UNREADABLE as error:
            raise _diagnose(body, error, self._check) from None
        if isinstance(decoded, list) and len(decoded) > limits.ARRAY_ITEMS:
            raise Invalid(f"an array holds at most {limits.ARRAY_ITEMS:,} items")
        return decoded

    def one(self, body: bytes) -> ItemT:
        if isinstance(decoded := self(body), list):
            raise Invalid("the body must be one object, not an array")
        return decoded

    def _check(self, loose: Any) -> None:
        for index, item in enumerate(loose) if isinstance(loose, list) else [(None, loose)]:
            self._convert(item, () if index is None else (index,))

    def _convert(self, item: Any, place: tuple[int, ...]) -> None:
        try:
            msgspec.json.decode(json.dumps(item), type=self._item)
        except msgspec.ValidationError as error:
            reason, _, path = str(error).partition(" - at `$")
            field: list[str | int] = [
                int(index) if index else name
                for name, index in re.findall(r"\.(\w+)|\[(\d+)\]", path)
            ]
            if path.startswith(f".{field[0]}[...]" if field else "?"):
                field[1:] = self._bad_key(str(field[0]), item[field[0]])
            field += re.findall(r"(?:unknown|required) field `(.{1,100})`", reason)
            where = ".".join(map(str, field)) or "the body"
            raise Invalid(f"{where}: {reason[:200]}", *place, *field) from None

    def _bad_key(self, name: str, mapping: dict[str, Any]) -> list[str]:
        kind = next(one.type for one in msgspec.structs.fields(self._item) if one.name == name)
        for key, value in mapping.items():
            try:
                msgspec.convert({key: value}, kind)
            except msgspec.ValidationError:
                return [key[:100]]
        return []


def decode_object(text: Raw, field: str) -> dict[str, Any]:
    """A field that was left undecoded."""

    def check(loose: Any) -> None:
        if not isinstance(loose, dict):
            raise Invalid(f"{field}: Expected `object`", field)

    try:
        return _decode_object(text)
    except _UNREADABLE as error:
        raise _diagnose(bytes(text), error, check, field) from None


def _diagnose(text: bytes, error: Exception, check: Callable[[Any], None], *path: str) -> Invalid:
    """Read it again leniently, since msgspec names neither a map's key nor where a NaN is."""
    try:
        loose = json.loads(text.decode())
        _refuse_non_finite(loose, *path)
        check(loose)
    except Invalid as found:
        return found
    except _UNREADABLE:
        pass
    reason = "it is nested too deeply" if isinstance(error, RecursionError) else error
    return Invalid(f"the body is not usable JSON: {reason}", *path)


def _refuse_non_finite(value: Any, *path: str | int) -> None:
    if isinstance(value, float) and not math.isfinite(value):
        raise Invalid(f"{'.'.join(map(str, path))} must be a finite number", *path)
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            _refuse_non_finite(item, *path, key)
