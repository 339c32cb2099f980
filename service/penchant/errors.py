"""What can go wrong, in the user's language. The API and the CLI each map these in one place."""

import difflib
from collections.abc import Iterable


class PenchantError(Exception):
    """A failure whose message is fit to show as it is."""


class Invalid(PenchantError):
    """Input that cannot be used. `field` is the path to the part at fault, where there is one."""

    def __init__(self, message: str, *field: str | int) -> None:
        super().__init__(message)
        self.field = field

    def within(self, *parent: str | int) -> Invalid:
        return Invalid(str(self), *parent, *self.field)


class BreaksCallers(Invalid):
    """A release that could refuse requests which are answered today. It can be forced."""


class TooLarge(PenchantError):
    """A body over the limit."""


class Unauthenticated(PenchantError):
    """No key, or an unknown one."""


class Forbidden(PenchantError):
    """A caller who may not do this."""


class NotFound(PenchantError):
    """A model or version that does not exist."""


class Conflict(PenchantError):
    """Somebody else wrote first."""


class Outdated(Conflict):
    """A change that was meant for a release which is no longer the current one."""


class Unreadable(PenchantError):
    """Stored data that is damaged, missing, or of a newer format."""


class NewerFormat(Unreadable):
    pass


class Unavailable(PenchantError):
    """It cannot be done now; the same call may work later."""


class LogUnavailable(Unavailable):
    pass


class RegistryUnavailable(Unavailable):
    pass


def suggestion(name: str, known: Iterable[str]) -> str:
    """The end of a message about a misspelt name."""
    close = difflib.get_close_matches(name[:100], list(known), n=1)
    return f"; did you mean {close[0]!r}?" if close else ""
