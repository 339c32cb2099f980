"""`explain`: what `predict` answers, with each feature's share of each logit."""

from typing import Annotated

import msgspec
import numpy as np
from msgspec import Meta

from penchant.api.arms import answer_each
from penchant.api.features import decoded
from penchant.api.scoring import PredictRequest, writer_for
from penchant.api.service import Service
from penchant.errors import Invalid
from penchant.model import explaining
from penchant.model.model import Scorer
from penchant.model.objects import ObjectWriter
from penchant.model.rows import pack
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


_decode = BodyDecoder(ExplainRequest)


def explain(service: Service, name: str, body: bytes) -> bytes:
    _, serving = service.served(name)
    room = MOST_CONTRIBUTIONS

    def explained(replica: Replica[Scorer], request: ExplainRequest) -> Explanation:
        nonlocal room
        reply, room = _explained(replica, request, room)
        return reply

    return msgspec.json.encode(answer_each(serving, _decode(body), explained))


def _explained(
    replica: Replica[Scorer], request: ExplainRequest, room: int
) -> tuple[Explanation, int]:
    """The reply, and for how many more contributions there is room after it."""
    model = replica.model
    if request.categories:
        check_categories(request.categories, model.categories, "categories")
    asked = dict.fromkeys(request.categories or model.categories)
    features = decoded(request.features)
    try:
        probabilities = model.predict_one(pack(features))
    except Invalid as error:
        raise Invalid(str(error), "features", *error.field[1:]) from None
    intercepts, names, shares, unknown = explaining.explain(model, features, request.by)
    if (room := room - len(names) * len(asked)) < 0:
        raise Invalid(
            f"a reply holds at most {MOST_CONTRIBUTIONS:,} contributions; "
            "ask for fewer `categories`, or send a shorter array"
        )

    by_category, by_name = writer_for(model.categories), ObjectWriter(names)
    columns, logits = by_category.places_of(asked), intercepts + shares.sum(axis=0)
    shares = shares.T[columns]
    order = (-np.abs(shares)).argsort(kind="stable")
    ranked = map(by_name.write, shares[np.arange(len(shares))[:, None], order], order, strict=False)
    return Explanation(
        id=request.id,
        version=replica.version,
        revision=replica.state.revision,
        probabilities=by_category.write(probabilities[columns], columns),
        logits=by_category.write(logits[columns], columns),
        intercepts=by_category.write(intercepts[columns], columns),
        contributions=dict(zip(asked, ranked, strict=True)),
        unknown_features=unknown,
    ), room
