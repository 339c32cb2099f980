"""The release's number as an HTTP entity tag, so that a change can name the state it is for."""

import re
from typing import Annotated, Any

from fastapi import Depends, Header, Response

from penchant.api.dependencies import json_reply
from penchant.api.openapi import documented
from penchant.errors import Invalid

# A proxy that compresses replies marks their tags as weak, and a shell may eat the quotes.
_TAG = re.compile(r'(?:W/)?("?)([0-9]{1,12})\1')
_MEANING = 'The status\'s `release`, as `"7"`. The reply is 412 if that is no longer current.'


async def _expected(
    if_match: Annotated[str | None, Header(description=_MEANING)] = None,
) -> int | None:
    if if_match in (None, "*"):
        return None
    if tag := _TAG.fullmatch(if_match or ""):
        return int(tag[2])
    raise Invalid('If-Match takes the number of one release, as in If-Match: "7"')


def documented_change(reply: Any, body: Any = None) -> dict[str, Any]:
    """As `documented`, for a route that takes `If-Match`."""
    arguments = documented(reply, body)
    responses = arguments["responses"]
    responses[412] = responses[409] | {"description": "The release has changed since"}
    return arguments


def tagged_reply(content: Any, release: int) -> Response:
    """The content changes within a release too, so no cache may answer by the tag."""
    reply = json_reply(content)
    reply.headers.update({"ETag": f'"{release}"', "Cache-Control": "no-store"})
    return reply


Expected = Annotated[int | None, Depends(_expected)]
