"""`feedback`: check every event against the served model, store them, and only then acknowledge."""

import asyncio

import msgspec

from penchant.api.service import Service
from penchant.errors import Invalid, Unavailable
from penchant.model.rows import Rows
from penchant.online.feedback import Feedback, decode_feedback, split_array
from penchant.online.follower import Serving
from penchant.replies import Accepted


async def feedback(service: Service, name: str, body: bytes) -> bytes:
    follower, serving = service.served(name)
    decoded = decode_feedback(body)
    if isinstance(decoded, list):
        _check(serving, decoded)
        events = split_array(body)
    else:
        try:
            _check(serving, [decoded])
        except Invalid as error:
            raise Invalid(str(error), *error.field[1:]) from None
        events = [body]
    if events:
        loop = asyncio.get_running_loop()
        stored: asyncio.Future[Unavailable | None] = loop.create_future()

        def settle(failure: Unavailable | None) -> None:
            if not stored.cancelled():
                stored.set_result(failure)

        follower.outbox.submit(events, lambda failure: loop.call_soon_threadsafe(settle, failure))
        if failure := await stored:
            raise Unavailable(str(failure))
    return msgspec.json.encode(Accepted(len(events)))


def _check(serving: Serving, events: list[Feedback]) -> None:
    categories = {name for mirror in serving.mirrors for name in mirror.front.model.categories}
    softmax = serving.mirrors[0].front.model.spec.softmax
    for place, event in enumerate(events):
        try:
            event.check(categories, softmax, serving.release.window > 0)
        except Invalid as error:
            raise error.within(place) from None
    if any(event.features for event in events):
        rows = Rows.of([event.features or {} for event in events])
        replica = serving.mirrors[0].front  # Only now, or it may be the copy being updated.
        with replica.lock:
            for place in replica.model.encoder.misfits(rows):
                try:
                    replica.model.encoder.conform(rows.features(place))
                except Invalid as error:
                    raise error.within(place, "features") from None
