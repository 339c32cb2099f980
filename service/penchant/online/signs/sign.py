"""One thing that looks wrong with a model's feed."""

from datetime import UTC, datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct

SignKind = Literal[
    "clicks_missing",
    "clicks_unmatched",
    "clicks_off",
    "feature_missing",
    "feature_rescaled",
    "category_unshown",
]

HOUR = 3_600_000  # In the log's stamps, the only clock that the watches read.


class Sign(Struct):
    kind: SignKind
    subject: Annotated[str, Meta(description="The category or feature.")]
    since: Annotated[datetime, Meta(description="When it began, erring early.")]
    explanation: str


def moment(stamp: float) -> datetime:
    return datetime.fromtimestamp(stamp // 1000, UTC)
