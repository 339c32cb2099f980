"""Clicks and labelled events, as HTTP callers and Redis producers both send them."""

import json
from collections.abc import Set
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from penchant.errors import Invalid
from penchant.model.spec import check_categories
from penchant.online.bodies import BodyDecoder, Id
from penchant.online.clicks import Click
from penchant.online.impressions import item_id

TICK = b"[]"  # An entry with no events: it only tells the time.
ITS_CATEGORY = ""  # No category has this name, so it can stand for a ranked item's.

Label = Annotated[int, Meta(ge=0, le=1)] | Annotated[float, Meta(ge=0, le=1, multiple_of=1)] | bool


class Feedback(Struct, forbid_unknown_fields=True, omit_defaults=True, gc=False):
    """A click has `id` with `clicked` or `shown`. A labelled event has `features` and `labels`.

    A click on a ranked item has `id` and `item`; `"shown": true` reports it as only shown.
    """

    id: Id | None = None
    clicked: list[str] | bool | None = None
    shown: list[str] | bool | None = None
    features: dict[str, Any] | None = None
    labels: dict[str, Label] | None = None
    item: Id | None = None

    def check(self, categories: Set[str], softmax: bool, has_window: bool) -> None:
        """Everything but the features, which the encoder judges."""
        if self.clicked is None and self.shown is None and self.item is None:
            if self.features is None or not self.labels:
                raise Invalid(
                    "send `id` with `clicked`, or `features` with at least one of `labels`",
                    "features" if self.labels else "clicked" if self.features is None else "labels",
                )
            if not self.labels.keys() <= categories:
                check_categories(self.labels, categories, "labels")
            if softmax and sum(self.labels.values()) != 1:
                raise Invalid("a softmax model needs exactly one of `labels` to be 1", "labels")
            return
        if self.features is not None or self.labels is not None:
            extra = "labels" if self.features is None else "features"
            raise Invalid(f"a click has no `{extra}`; send a labelled event on its own", extra)
        if self.id is None:
            raise Invalid("a click needs the `id` of its impression", "id")
        if not has_window:
            raise Invalid(
                "this model has no window, so it does not learn from clicks; "
                "give it one with `penchant alter NAME --window 10m`",
                "clicked",
            )
        if self.shown is None and type(self.clicked) is list and categories >= {*self.clicked}:
            return  # Most clicks.
        for field, named in (("clicked", self.clicked), ("shown", self.shown)):
            if isinstance(named, list):
                check_categories(named, categories, field)
            elif named is not None and self.item is None:
                raise Invalid(f"`{field}` must list categories, unless there is an `item`", field)

    def as_click(self, stamp: int) -> tuple[str, Click]:
        """With the id of its impression."""
        if self.item is None:  # So `check` has let only lists through.
            return str(self.id), Click(stamp, self.clicked or [], self.shown or [])  # type: ignore[arg-type]
        clicked = True if self.clicked is None and self.shown is None else self.clicked
        return item_id(self.id, self.item), Click(stamp, _listed(clicked), _listed(self.shown))

    def as_json(self) -> bytes:
        try:
            return msgspec.json.encode(self)
        except RecursionError:
            return b""


def _listed(categories: list[str] | bool | None) -> list[str]:
    return [ITS_CATEGORY] if categories is True else categories or []


decode_feedback = BodyDecoder(Feedback)
_decode_items = msgspec.json.Decoder(list[msgspec.Raw]).decode


def split_array(array: bytes) -> list[bytes]:
    """The JSON of each item, as it was sent."""
    return list(map(bytes, _decode_items(array)))


def salvage_items(faulty: bytes) -> list[bytes]:
    """The items of an array that does not decode, so that a bad one, even a NaN, costs no other."""
    try:
        array = json.loads(faulty.decode())
        items = [json.dumps(item).encode() for item in array] if isinstance(array, list) else []
    except ValueError, RecursionError:
        return []
    return [] if any(item.startswith(b"[") for item in items) else items
