"""A request's features, which stay JSON until a kernel packs them, as that is the quickest way."""

from collections.abc import Sequence
from typing import Annotated, Any

from msgspec import Meta, Raw

from penchant.errors import Invalid
from penchant.model.json_rows import pack_plain
from penchant.model.rows import pack
from penchant.online.bodies import decode_object

RawFeatures = Annotated[Raw, Meta(extra_json_schema={"type": "object"})]


def decoded(features: Raw) -> dict[str, Any]:
    return decode_object(features, "features")


def packed(features: Sequence[Raw]) -> list[bytes]:
    """A row for each. `Invalid.field` starts with the place of the one at fault."""
    rows = pack_plain(features)
    if all(rows):
        return rows
    for place, row in enumerate(rows):
        try:
            rows[place] = row or _packed(decoded(features[place]))
        except Invalid as error:
            raise error.within(place) from None
    return rows


def _packed(features: dict[str, Any]) -> bytes:
    try:
        return pack(features)
    except Invalid as error:
        raise error.within("features") from None
