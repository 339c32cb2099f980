"""`rank`: a user's features and many items in, the items out, likeliest first."""

from typing import Annotated, Any

import msgspec
import numpy as np
from msgspec import Meta, Raw, Struct, field

from penchant import limits
from penchant.api.arms import answer_each
from penchant.api.features import RawFeatures, decoded
from penchant.api.service import Service
from penchant.errors import Invalid
from penchant.model.compiled import Floats
from penchant.model.json_rows import pack_plain
from penchant.model.model import Scorer
from penchant.model.policy import TopK
from penchant.model.ranking import Candidates
from penchant.model.spec import check_categories
from penchant.online.bodies import BodyDecoder, Id
from penchant.online.impressions import Impression, Items
from penchant.online.replica import Replica
from penchant.online.split import split_of
from penchant.replies import RankedItem, Ranking

MOST_ITEMS = 1000
MOST_SHARED_BYTES = 32 * 2**20  # The learner repeats the shared features for each item.


def _no_features() -> Raw:
    return Raw(b"{}")


class Item(Struct, forbid_unknown_fields=True, gc=False):
    """`category` can be left out where the model has only one."""

    id: Id
    category: str | None = None
    features: RawFeatures = field(default_factory=_no_features)


class RankRequest(Struct, forbid_unknown_fields=True, gc=False):
    """With an `id`, and a model that has a window, each returned item is an impression."""

    items: Annotated[list[Item], Meta(max_length=MOST_ITEMS)]
    features: RawFeatures = field(default_factory=_no_features)
    id: Id | None = None
    top_k: TopK | None = None
    key: Annotated[Id | None, Meta(description="Chooses a canary's arm; `id` by default.")] = None

    @property
    def arm_key(self) -> Id | None:
        return self.id if self.key is None else self.key


_decode = BodyDecoder(RankRequest)
_encode = msgspec.json.Encoder().encode


def rank(service: Service, name: str, body: bytes) -> bytes:
    follower, serving = service.served(name)
    asked = _decode(body)
    requests = asked if isinstance(asked, list) else [asked]
    _check_size(requests)
    release, answers = serving.release, service.traffic.answers[name]
    records: list[tuple[str, tuple[str, ...], Impression]] = []

    def ranked(replica: Replica[Scorer], request: RankRequest) -> Ranking:
        model = replica.model
        columns = np.array(_columns(request.items, model.categories), np.int64)
        candidates = _candidates(request)
        probabilities, unknown = _predicted(model, candidates)
        if unknown:
            answers.note_unknown(unknown, lambda: model.encoder.unknown_names(_first(request)))
        own = probabilities[np.arange(len(columns)), columns]
        order = np.argsort(-own, kind="stable")[: request.top_k]
        places, shown = order.tolist(), columns[order].tolist()
        ids = [request.items[place].id for place in places]
        if ids and request.id is not None and release.window:
            rows, split = candidates.packed(places), split_of(release, request.arm_key)
            listed = Items(list(map(str, ids)), shown, list(map(len, rows)))
            served = probabilities[order].tobytes()
            impression = Impression(str(request.id), b"".join(rows), served, None, split, listed)
            records.append((replica.line, model.categories, impression))
        categories = map(model.categories.__getitem__, shown)
        items = list(map(RankedItem, ids, categories, own[order].tolist(), strict=False))
        return Ranking(request.id, replica.version, replica.state.revision, items)

    replies = _encode(answer_each(serving, asked, ranked))
    answers.rows += sum(len(request.items) for request in requests)
    for line, categories, impression in records:  # Not before every request has passed.
        size = len(impression.features) + len(impression.probabilities)
        follower.outbox.record(line, categories, [impression], size)
    return replies


def _check_size(requests: list[RankRequest]) -> None:
    if sum(len(request.items) for request in requests) > limits.ARRAY_ITEMS:
        raise Invalid(f"an array of rankings holds at most {limits.ARRAY_ITEMS:,} items in all")
    shared = zip(pack_plain([one.features for one in requests]), requests, strict=True)
    if sum(len(row or one.features) * len(one.items) for row, one in shared) > MOST_SHARED_BYTES:
        raise Invalid(
            f"the shared features, once for each item, are over {MOST_SHARED_BYTES:,} bytes; "
            "send fewer features or fewer items"
        )


def _candidates(request: RankRequest) -> Candidates:
    rows = pack_plain(
        [request.features, *[item.features for item in request.items]], first_is_shared=True
    )
    if all(rows):
        return Candidates(rows)
    items = []
    for place, item in enumerate(request.items):
        try:
            items.append(decoded(item.features))
        except Invalid as error:
            raise error.within("items", place) from None
    return Candidates.of(decoded(request.features), items)


def _first(request: RankRequest) -> dict[str, Any]:
    return decoded(request.features) | (decoded(request.items[0].features) if request.items else {})


def _columns(items: list[Item], categories: tuple[str, ...]) -> list[int]:
    """Each item's category's place in the model, once the items are found in order."""
    if len({str(item.id) for item in items}) < len(items):
        firsts: dict[str, int] = {}
        for place, item in enumerate(items):
            if firsts.setdefault(str(item.id), place) != place:
                raise Invalid(f"item {item.id!r} is listed twice", "items", place, "id")
    column: dict[str | None, int] = {category: at for at, category in enumerate(categories)}
    if len(categories) == 1:
        column[None] = 0
    columns = [column.get(item.category, -1) for item in items]
    if -1 in columns:
        place = columns.index(-1)
        try:
            if (category := items[place].category) is None:
                raise Invalid("an item needs a `category`: this model has several", "category")
            check_categories([category], categories, "category")
        except Invalid as error:
            raise error.within("items", place) from None
    return columns


def _predicted(model: Scorer, candidates: Candidates) -> tuple[Floats, int]:
    try:
        return candidates.predict(model)
    except Invalid as error:
        if error.field and isinstance(error.field[0], int):
            place, *rest = error.field
            raise Invalid(str(error), "items", place, "features", *rest) from None
        raise error.within("features") from None
