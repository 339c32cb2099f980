"""`feedback`: check every event against the served model, store them, and only then acknowledge."""

import asyncio
import functools

import msgspec

from penchant.api.service import Service
from penchant.errors import Invalid, Unavailable
from penchant.log.interface import START
from penchant.model.rows import Rows
from penchant.online.feedback import Feedback, decode_feedback, split_array
from penchant.online.follower import Serving
from penchant.online.mirror import Mirror
from penchant.online.plain_events import PlainEvents
from penchant.replies import Accepted

_SHORT_BODY = 4096  # Bytes. Up to here, decoding takes less time than the kernel's set-up.


async def feedback(service: Service, name: str, body: bytes) -> bytes:
    follower, serving = service.served(name)
    events = _checked(serving, body)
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


def _checked(serving: Serving, body: bytes) -> list[bytes]:
    """The JSON of each event."""
    specs = [mirror.front.model.spec for mirror in serving.mirrors]
    categories, softmax = sum((spec.categories for spec in specs), ()), specs[0].softmax
    is_array, rows, events = body.lstrip().startswith(b"["), None, []
    if len(body) > _SHORT_BODY and b'"labels"' in body:
        plain = _plain_events(categories, softmax).read([(START, body)]).batch
        rows = plain.rows if plain.size else None
    if rows is None:
        decoded = decode_feedback(body)
        events = decoded if isinstance(decoded, list) else [decoded]
    try:
        _check_events(events, {*categories}, softmax, serving.release.window > 0)
        if any(event.features for event in events):
            rows = Rows.of([event.features or {} for event in events])
        if rows is not None:
            _check_features(serving.mirrors[0], rows)
    except Invalid as error:
        raise error if is_array else Invalid(str(error), *error.field[1:]) from None
    return split_array(body) if is_array else [body]


def _check_events(events: list[Feedback], known: set[str], softmax: bool, has_window: bool) -> None:
    for place, event in enumerate(events):
        try:
            event.check(known, softmax, has_window)
        except Invalid as error:
            raise error.within(place) from None


def _check_features(mirror: Mirror, rows: Rows) -> None:
    replica = mirror.front
    with replica.lock:
        for place in replica.model.encoder.misfits(rows):
            try:
                replica.model.encoder.conform(rows.features(place))
            except Invalid as error:
                raise error.within(place, "features") from None


@functools.lru_cache(16)
def _plain_events(categories: tuple[str, ...], softmax: bool) -> PlainEvents:
    return PlainEvents(tuple(dict.fromkeys(categories)), softmax)
