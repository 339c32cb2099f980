"""The one place where a failure becomes a status code and a body."""

import json

from starlette.responses import Response

from penchant import errors
from penchant.logs import logger

_STATUS = {
    errors.Unauthenticated: 401,
    errors.Forbidden: 403,
    errors.NotFound: 404,
    errors.Outdated: 412,
    errors.Conflict: 409,
    errors.Unreadable: 409,
    errors.TooLarge: 413,
    errors.Invalid: 422,
    errors.Unavailable: 503,
}
_HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    413: {"Connection": "close"},  # The rest of the body is not worth reading.
    503: {"Retry-After": "1"},
}


def error_response(error: Exception) -> Response:
    status = next((code for kind, code in _STATUS.items() if isinstance(error, kind)), 500)
    detail: object = str(error)
    if isinstance(error, errors.Invalid):
        kind = "breaks_callers" if isinstance(error, errors.BreaksCallers) else "value_error"
        detail = [{"loc": ["body", *error.field], "msg": str(error), "type": kind}]
    elif status == 500:
        logger.error("a request failed", exc_info=error)
        detail = "internal error"
    return Response(
        json.dumps({"detail": detail}), status, _HEADERS.get(status), "application/json"
    )
