"""`explain`: what `predict` answers, with each feature's share of each logit."""

from collections.abc import Iterable
from typing import Annotated, TypeVar

import msgspec
import numpy as np
from msgspec import Meta

from penchant.api.arms import answer_each
from penchant.api.features import decoded
from penchant.api.scoring import PredictRequest
from penchant.api.service import Service
from penchant.errors import Invalid
from penchant.model import explaining
from penchant.model.model import Scorer
from penchant.model.rows import Rows
from penchant.model.spec import check_categories
from penchant.online.bodies import BodyDecoder
from penchant.online.replica import Replica
from penchant.replies import Explanation

MOST_CONTRIBUTIONS = 1_000_000  # In one reply, since no other request is answered meanwhile.


class ExplainRequest(PredictRequest, gc=False):
    """Never an impression: `id` is only echoed, and chooses a canary's arm as in `predict`."""

    by: Annotated[
        explaining.Grouping, Meta(description="`term` lists each token and bin on its own.")
    ] = "feature"


_Value = TypeVar("_Value")
_decode = BodyDecoder(ExplainRequest)


def explain(service: Service, name: str, body: bytes) -> bytes:
    _, serving = service.served(name)
    room = MOST_CONTRIBUTIONS

    def explained(replica: Replica[Scorer], request: ExplainRequest) -> Explanation:
        nonlocal room
        reply = _explained(replica, request, room)
        room -= sum(map(len, reply.contributions.values()))
        return reply

    return msgspec.json.encode(answer_each(serving, _decode(body), explained))


def _explained(replica: Replica[Scorer], request: ExplainRequest, room: int) -> Explanation:
    model = replica.model
    columns = {category: column for column, category in enumerate(model.categories)}
    if request.categories:
        check_categories(request.categories, columns, "categories")
        columns = {category: columns[category] for category in request.categories}
    features = decoded(request.features)
    try:
        probabilities = model.predict(Rows.of([features]))[0]
    except Invalid as error:
        raise Invalid(str(error), "features", *error.field[1:]) from None
    intercepts, names, shares, unknown = explaining.explain(model, features, request.by)
    if len(names) * len(columns) > room:
        raise Invalid(
            f"a reply holds at most {MOST_CONTRIBUTIONS:,} contributions; "
            "ask for fewer `categories`, or send a shorter array"
        )

    wanted = list(columns.values())
    totals = np.array([probabilities, intercepts + shares.sum(axis=0), intercepts])[:, wanted]
    shares = shares.T[wanted]
    order = np.argsort(-np.abs(shares), kind="stable")
    ranked = np.array(names, object)[order].tolist(), np.take_along_axis(shares, order, 1).tolist()

    def by_category(values: Iterable[_Value]) -> dict[str, _Value]:
        return dict(zip(columns, values, strict=True))

    chances, logits, starts = map(by_category, totals.tolist())
    return Explanation(
        id=request.id,
        version=replica.version,
        revision=replica.state.revision,
        probabilities=chances,
        logits=logits,
        intercepts=starts,
        contributions=by_category(map(dict, map(zip, *ranked))),
        unknown_features=unknown,
    )
