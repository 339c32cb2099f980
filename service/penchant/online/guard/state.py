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
    window_end: int = 0  # This and the next three are of the window being counted.
    window_expected: float = 0.0
    window_clicks: float = 0.0
    window_sent: int = 0  # Clicks that arrived, matched or not.
    accepted: bool = False  # Whether it ended by being taken for the truth.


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

    def note_click(self, stamp: int, categories: list[str]) -> None:
        self.last_click = stamp
        self.beginning.sent += not self.beginning.over
        for subject in (ALL, *categories) if self.outages else ():
            if outage := self.outages.get(subject):
                outage.window_sent += 1

    @property
    def awaits_clicks(self) -> bool:
        beginning = self.beginning
        return beginning.skipping or bool(
            beginning.earlier_impressions and not beginning.all_clicks
        )

    @property
    def silent(self) -> list[str]:
        """The subjects whose impressions are being skipped."""
        return [subject for subject, outage in self.outages.items() if outage.goes_on]
