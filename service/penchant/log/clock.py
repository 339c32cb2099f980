"""The log's clock: the machine's, except that it never stands still or goes back.

Windows close by the stamps on entries, and a stamp is never below the one before it. So when the
machine's clock is set back, or an entry comes stamped in the future, the log goes on from the
latest time that it has seen, with a lead over the machine. It then runs 1% slow until that lead
is gone. scripts.py has the same rule in Lua, for Redis.
"""

from typing import NamedTuple

SLEW = 100  # The lead shrinks by one millisecond in so many.


class Clock(NamedTuple):
    latest: int = 0  # The log's time when it was last written to.
    lead: int = 0  # Over the machine, when the machine's time was `since`.
    since: int = 0

    def time(self, machine: int) -> int:
        return machine + max(self.lead - max(machine - self.since, 0) // SLEW, 0)

    def reaching(self, stamp: int, machine: int) -> Clock:
        """This clock, put forward if it is behind `stamp` or its own latest time."""
        floor = max(stamp, self.latest)
        return self if self.time(machine) >= floor else Clock(floor, floor - machine, machine)
