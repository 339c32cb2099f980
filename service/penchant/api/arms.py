"""Answering one request or an array of them, each from its arm, and each arm at one revision."""

from collections.abc import Callable
from typing import Protocol

from penchant.errors import Invalid
from penchant.model.model import Scorer
from penchant.online.bodies import Id
from penchant.online.follower import Serving
from penchant.online.mirror import Mirror
from penchant.online.replica import Replica


class _Keyed(Protocol):
    @property
    def arm_key(self) -> Id | None: ...


def places_by_arm[RequestT: _Keyed](
    serving: Serving, requests: list[RequestT]
) -> dict[Mirror, list[int]]:
    if len(serving.mirrors) == 1 and requests:
        return {serving.mirrors[0]: list(range(len(requests)))}
    places: dict[Mirror, list[int]] = {}
    for place, request in enumerate(requests):
        places.setdefault(serving.arm_for(request.arm_key), []).append(place)
    return places


def answer_each[RequestT: _Keyed, ReplyT](
    serving: Serving,
    body: RequestT | list[RequestT],
    answer: Callable[[Replica[Scorer], RequestT], ReplyT],
) -> ReplyT | list[ReplyT]:
    if not isinstance(body, list):
        replica = serving.arm_for(body.arm_key).front
        with replica.lock:
            return answer(replica, body)
    replies: dict[int, ReplyT] = {}
    for mirror, own in places_by_arm(serving, body).items():
        replica = mirror.front
        with replica.lock:
            for place in own:
                try:
                    replies[place] = answer(replica, body[place])
                except Invalid as error:
                    raise error.within(place) from None
    return [replies[place] for place in range(len(body))]
