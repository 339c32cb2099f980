"""One call with its retries, as steps. A client takes them with or without `await`."""

import contextlib
import json
import random
import time
from collections.abc import Generator, Mapping, Set
from typing import Any, NamedTuple

import httpx
import msgspec

from penchant import errors, limits

_RETRY_FOR_SECONDS = 60  # Far less than the service remembers an id for.
_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 5.0
_PASSING = (408, 429, 502, 503, 504)
_NEVER_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout)
_ERRORS: dict[int, type[errors.PenchantError]] = {
    401: errors.Unauthenticated,
    403: errors.Forbidden,
    404: errors.NotFound,
    409: errors.Conflict,
    412: errors.Outdated,
    413: errors.TooLarge,
}


class Call(NamedTuple):
    method: str
    path: str
    body: bytes | None = None
    headers: tuple[tuple[str, str], ...] = ()


class Pause(NamedTuple):
    seconds: float


Outcome = httpx.Response | httpx.RequestError | None
type Steps[Result] = Generator[Call | Pause, Outcome, Result]


class Finished[Result](NamedTuple):
    result: Result


def advance[Result](steps: Steps[Result], outcome: Outcome) -> Call | Pause | Finished[Result]:
    """The next step, given the outcome of the last call."""
    try:
        return steps.send(outcome)
    except StopIteration as end:
        return Finished(end.value)


class Unreachable(errors.Unavailable):
    """No connection was made, so the service has certainly seen nothing."""


def exchange[Result](call: Call, reply: type[Result], retries: int) -> Steps[Result]:
    """Any call can be repeated: feedback has an id, and a change names its release."""
    if len(call.body or b"") > limits.BODY_BYTES:  # The service would hang up in mid-request.
        raise errors.TooLarge(f"a request's body has at most {limits.BODY_BYTES >> 20} MiB")
    last_start, reached = time.monotonic() + _RETRY_FOR_SECONDS, False
    for attempt in range(retries + 1):
        outcome = yield call
        pause = min(_FIRST_PAUSE * 2 ** min(attempt, 10), _LONGEST_PAUSE)
        if isinstance(outcome, httpx.Response):
            if outcome.status_code == 412 and reached:
                raise errors.Outdated(
                    f"this call's first reply was lost, and it may have worked: {_refusal(outcome)}"
                )
            if outcome.status_code not in _PASSING:
                return _decoded(outcome, reply)
            reason = str(_refusal(outcome))
            if (asked := outcome.headers.get("retry-after", "")).isdecimal():
                pause = min(float(asked), _LONGEST_PAUSE)
        else:
            reason = f"the service did not answer: {outcome!r}"
        reached = reached or not isinstance(outcome, _NEVER_SENT)
        if attempt == retries or time.monotonic() + pause > last_start:
            break
        yield Pause(pause * random.uniform(1, 1.5))  # Or all callers would return together.
    raise (errors.Unavailable if reached else Unreachable)(reason)


def to_json(content: Any) -> bytes:
    """msgspec is faster, but would make NaN null and a date text. Both are to be refused."""
    with contextlib.suppress(TypeError, ValueError, RecursionError):
        if msgspec.json.decode(text := msgspec.json.encode(content)) == content:
            return text
    try:
        return json.dumps(
            content, default=_plain, ensure_ascii=False, separators=(",", ":")
        ).encode()
    except (TypeError, ValueError) as error:
        raise errors.Invalid(f"this cannot be sent as JSON: {error}") from None


def given(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Set):
        return list(value)
    if hasattr(value, "tolist"):  # numpy's arrays and scalars.
        return value.tolist()
    raise TypeError(f"{value!r:.60} is not a number, text, a boolean or a list")


def _decoded[Result](response: httpx.Response, reply: type[Result]) -> Result:
    if not response.is_success:
        raise _refusal(response)
    try:
        return msgspec.json.decode(response.content, type=reply)
    except msgspec.DecodeError as error:
        raise errors.Unreadable(
            f"{response.url.host} is not answering as Penchant: {error}"
        ) from None


def _refusal(response: httpx.Response) -> errors.PenchantError:
    try:
        detail = response.json()["detail"]
        if response.status_code == 422:
            can_force = detail[0].get("type") == "breaks_callers"
            kind = errors.BreaksCallers if can_force else errors.Invalid
            return kind(detail[0]["msg"], *detail[0]["loc"][1:])
    except ValueError, LookupError, TypeError, AttributeError:  # A proxy's own page.
        detail = f"the answer was {response.status_code} {response.reason_phrase}"
    return _ERRORS.get(response.status_code, errors.PenchantError)(detail)
