"""What the guard knows. It is committed with the weights, so that a new leader judges alike."""

from msgspec import Struct, field

from penchant.online.guard.beginning import Beginning

ALL = ""  # No category has this name, so it can stand for all of them together.


class Stretch(Struct, array_like=True):
    """A time in which a subject's clicks were missing."""

    subject: str
    by_arrival: bool  # Whether it is a time in which clicks would arrive, or of serving.
    start: float
    end: float


class Outage(Struct):
    """A subject's latest run of skipped impressions, by the stamps at which they were served."""

    since: int
    last: int
    impressions: int = 0
    missed: float = 0.0  # Clicks.
    goes_on: bool = True
    windows: int = 0  # Those that speak for a lower rate rather than a broken feed.
    window_end: int = 0  # This and the next two are of the window being counted.
    window_expected: float = 0.0
    window_clicks: float = 0.0


class Guard(Struct):
    last_click: int = 0  # The stamp of the latest, matched or not.
    clock: int = 0  # When the newest block settled.
    newest: int = 0  # When it was served.
    remembered: int = 0  # When the newest learned block was served.
    settled: int = 0  # Blocks. Those from `released` on are held.
    released: int = 0
    beginning: Beginning = field(default_factory=Beginning)
    skip_until: float = 0.0  # When clicks began to come, if impressions began well before.
    lost: list[Stretch] = field(default_factory=list)
    outages: dict[str, Outage] = field(default_factory=dict)
    lines: list[str] = field(default_factory=list)  # Those that served lately.
    window: int = 0  # The arrays below are laid out for this and for the categories.
    categories: tuple[str, ...] = ()
    history: bytearray = field(default_factory=bytearray)
    arrived: bytearray = field(default_factory=bytearray)
    cells: bytearray = field(default_factory=bytearray)
    runs: bytearray = field(default_factory=bytearray)
    batches: bytearray = field(default_factory=bytearray)

    @property
    def awaits_clicks(self) -> bool:
        return bool(self.beginning.unclicked and not self.beginning.clicks)

    @property
    def silent(self) -> list[str]:
        """The subjects whose impressions are being skipped."""
        return [subject for subject, outage in self.outages.items() if outage.goes_on]
