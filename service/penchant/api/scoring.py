"""`predict` and `decide`: a JSON body in, a JSON body out, with nothing awaited between."""

import functools
from collections.abc import Iterator
from typing import Annotated

import msgspec
import numpy as np
from msgspec import Meta, Struct

from penchant.api.arms import places_by_arm
from penchant.api.features import RawFeatures, packed
from penchant.api.service import Service
from penchant.api.traffic import Answers
from penchant.errors import Invalid
from penchant.model.compiled import Floats
from penchant.model.model import Scorer
from penchant.model.objects import ObjectWriter
from penchant.model.policy import Probability, TopK
from penchant.model.rows import Rows
from penchant.model.spec import check_categories
from penchant.online.bodies import BodyDecoder, Id
from penchant.online.follower import Follower, Serving
from penchant.online.impressions import Impression
from penchant.online.mirror import Mirror
from penchant.online.split import split_of
from penchant.replies import Decision, Prediction


class PredictRequest(Struct, forbid_unknown_fields=True, gc=False):
    """With an `id`, and a model that has a window, the request is an impression."""

    features: RawFeatures
    id: Id | None = None
    categories: Annotated[list[str], Meta(min_length=1)] | None = None
    key: Annotated[Id | None, Meta(description="Chooses a canary's arm; `id` by default.")] = None

    @property
    def arm_key(self) -> Id | None:
        return self.id if self.key is None else self.key


class DecideRequest(PredictRequest, gc=False):
    """`thresholds` and `top_k` override the policy's."""

    thresholds: dict[str, Probability] | None = None
    top_k: TopK | None = None


_ROWS_SEARCHED = 64
_decode_predict, _decode_decide = BodyDecoder(PredictRequest), BodyDecoder(DecideRequest)
_encode = msgspec.json.Encoder().encode
writer_for = functools.lru_cache(256)(ObjectWriter)


def predict(service: Service, name: str, body: bytes) -> bytes:
    return _answer(service, name, _decode_predict, body)


def decide(service: Service, name: str, body: bytes) -> bytes:
    return _answer(service, name, _decode_decide, body)


def predict_each(service: Service, name: str, bodies: list[bytes]) -> Iterator[tuple[int, bytes]]:
    return _answer_each(service, name, _decode_predict, bodies)


def decide_each(service: Service, name: str, bodies: list[bytes]) -> Iterator[tuple[int, bytes]]:
    return _answer_each(service, name, _decode_decide, bodies)


class Scored(Struct, gc=False):
    """Rows scored by one revision of one arm."""

    line: str
    version: int
    revision: int
    categories: tuple[str, ...]
    rows: list[bytes]
    probabilities: Floats


def score(mirror: Mirror, rows: list[bytes], answers: Answers) -> Scored:
    """`Invalid.field` starts with the row at fault."""
    replica = mirror.front
    with replica.lock:
        model = replica.model
        categories = model.spec.categories
        out, joined = np.empty((len(rows), len(categories))), Rows.join(rows)
        if unknown := model.predict_into(joined, out):
            answers.note_unknown(unknown, lambda: _first_unknown_names(model, joined))
        answers.rows += len(rows)
        return Scored(replica.line, replica.version, replica.state.revision, categories, rows, out)


def _first_unknown_names(model: Scorer, rows: Rows) -> list[str]:
    features = map(rows.features, range(min(rows.size, _ROWS_SEARCHED)))
    return next(filter(None, map(model.encoder.unknown_names, features)), [])


def _answer[RequestT: PredictRequest](
    service: Service, name: str, decode: BodyDecoder[RequestT], body: bytes
) -> bytes:
    follower, serving = service.served(name)
    answers = service.traffic.answers[name]
    decoded = decode(body)
    if not isinstance(decoded, list):
        mirror = serving.arm_for(decoded.arm_key)
        try:
            scored = _checked_and_scored(mirror, [decoded], answers)
        except Invalid as error:
            raise Invalid(str(error), *error.field[1:]) from None
        return _encode(_reply(follower, serving, [decoded], scored, answers)[0])

    arms = []  # Nothing is recorded until every item has passed.
    for mirror, own in places_by_arm(serving, decoded).items():
        requests = [decoded[place] for place in own]
        try:
            arms.append((own, requests, _checked_and_scored(mirror, requests, answers)))
        except Invalid as error:
            raise Invalid(str(error), own[int(error.field[0])], *error.field[1:]) from None
    replies: dict[int, Prediction] = {}
    for own, requests, scored in arms:
        replies.update(zip(own, _reply(follower, serving, requests, scored, answers), strict=True))
    return _encode([replies[place] for place in range(len(decoded))])


def _answer_each[RequestT: PredictRequest](
    service: Service, name: str, decode: BodyDecoder[RequestT], bodies: list[bytes]
) -> Iterator[tuple[int, bytes]]:
    """Replies to several callers, by place. After an error, nothing of the rest was recorded."""
    follower, serving = service.served(name)
    answers, decoded = service.traffic.answers[name], list(map(decode.one, bodies))
    for mirror, own in places_by_arm(serving, decoded).items():
        requests = [decoded[place] for place in own]
        scored = _checked_and_scored(mirror, requests, answers)
        replies = _reply(follower, serving, requests, scored, answers)
        yield from zip(own, map(_encode, replies), strict=True)


def _checked_and_scored[RequestT: PredictRequest](
    mirror: Mirror, requests: list[RequestT], answers: Answers
) -> Scored:
    known = mirror.front.model.spec.categories
    for place, request in enumerate(requests):
        try:
            if request.categories:
                check_categories(request.categories, known, "categories")
            if isinstance(request, DecideRequest) and request.thresholds:
                check_categories(request.thresholds, known, "thresholds")
        except Invalid as error:
            raise error.within(place) from None
    rows = packed([request.features for request in requests])
    try:
        return score(mirror, rows, answers)
    except Invalid as error:
        raise Invalid(str(error), error.field[0], "features", *error.field[1:]) from None


def _reply[RequestT: PredictRequest](
    follower: Follower, serving: Serving, requests: list[RequestT], scored: Scored, answers: Answers
) -> list[Prediction]:
    """Answer each request, and record those that are impressions."""
    release, categories = serving.release, scored.categories
    writer, on_trial = writer_for(categories), len(release.arms) > 1
    replies: list[Prediction] = []
    impressions, size = [], 0
    for row, request in enumerate(requests):
        id_, served = None if request.id is None else str(request.id), scored.probabilities[row]
        shown, names, asked, places = None, categories, served, None
        if request.categories:
            shown = dict.fromkeys(request.categories, 1.0)
            names, places = tuple(shown), writer.places_of(shown)
            asked = served[places]
        head = request.id, scored.version, scored.revision, writer.write(asked, places)
        if isinstance(request, DecideRequest):
            passed, shown, explored = release.policy_of(scored.line).decide(
                names, asked, request.thresholds, request.top_k, id_
            )
            answers.note_decision(shown)
            is_all_true = places is None and 0 not in passed  # As whenever it only ranks.
            decisions = writer.all_true if is_all_true else writer.write(passed, places)
            replies.append(Decision(*head, decisions, list(shown), explored))
        else:
            replies.append(Prediction(*head))
        if id_ is not None and release.window:
            features, own = scored.rows[row], served.tobytes()
            split = split_of(release, request.arm_key) if on_trial else None
            impressions.append(Impression(id_, features, own, shown, split))
            size += len(features) + len(own)
    if impressions:
        follower.outbox.record(scored.line, categories, impressions, size)
    return replies
