"""What a release asks of the join."""

from typing import NamedTuple

_LEAST_HORIZON = 600_000


class Rules(NamedTuple):
    categories: tuple[str, ...]
    softmax: bool
    window: int  # Milliseconds; 0 where clicks are not learned.
    reported: bool  # Shown categories are those that callers report, not those served.

    def window_of(self, served_with: int) -> int:
        """A change of the window leaves waiting impressions with their own, unless it is to 0."""
        return self.window and (served_with or self.window)

    @property
    def horizon(self) -> int:
        """How long a repeated id counts as a duplicate."""
        return max(2 * self.window, _LEAST_HORIZON)
