"""The JSON records in a registry. docs/formats.md describes them."""

from datetime import UTC, datetime
from typing import Annotated, Any, Literal

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType, field
from msgspec.structs import replace

from penchant.errors import Unreadable
from penchant.model.policy import Policy
from penchant.model.spec import Spec

FORMAT = 2
# A release is as it was in format 1. Saying so lets older processes follow it during an upgrade.
_RELEASE_FORMAT = 1

Shown = Literal["served", "reported"]
_TensorFile = Annotated[str, Meta(pattern=r"^\w{1,64}\.safetensors\Z")]


def now() -> datetime:
    """The registry's one clock. Call it as `records.now()`, so that a test can replace it."""
    return datetime.now(UTC)


class Wishes(Struct, frozen=True, omit_defaults=True):
    """Settings that take effect when a version is released. Those left out are inherited."""

    window: float | None = None  # Seconds; 0 turns learning from clicks off.
    shown: Shown | None = None
    thresholds: dict[str, float] = field(default_factory=dict)
    explore: float | None = None


class Manifest(Struct, frozen=True, kw_only=True):
    """`model.json`, of a version or a checkpoint. It is written last, so it marks a whole one."""

    format: int = FORMAT
    created: datetime = field(default_factory=lambda: now())
    origin: str  # How it was made, in a few words.
    spec: Spec
    wishes: Wishes = Wishes()
    details: dict[str, Any] = field(default_factory=dict)  # Measures, or the learner's place.
    tensors: _TensorFile = ""  # The safetensors file beside it.
    checksum: str = ""  # That file's XXH3-128.


class Arm(Struct, frozen=True):
    """A line of learning that began at `version`, and its share of the traffic."""

    line: str
    version: int
    share: float = 1.0
    thresholds: dict[str, float] = field(default_factory=dict)  # A trial's own, over the policy's.


class Rewound(Struct, frozen=True):
    """Where a rollback to a time has left a version that served or was tried after that time."""

    version: int
    line: str | None = None  # It has the version's state at that time. None stands for as saved.
    source: str | None = None  # The line that the version was on at that time.


class Release(Struct, frozen=True, kw_only=True):
    format: int = _RELEASE_FORMAT
    number: int = 0
    created: datetime = field(default_factory=lambda: now())
    reason: str = ""
    arms: tuple[Arm, ...] = ()  # The first is the released one; a second is on trial.
    policy: Policy = Policy()
    window: float = 0.0
    shown: Shown = "served"
    added_categories: tuple[str, ...] = ()
    previous: int | None = None  # The release that `rollback` returns to.
    rewound: tuple[Rewound, ...] | UnsetType = UNSET  # Only in a rollback to a time.

    @property
    def version(self) -> int:
        return self.arms[0].version

    @property
    def trial(self) -> Arm | None:
        return self.arms[1] if len(self.arms) > 1 else None

    def arm_of(self, line: str) -> Arm | None:
        """Among the lines that serve, and those that are set aside for a version's return."""
        aside = [Arm(one.line, one.version) for one in self.rewound or () if one.line]
        return next((arm for arm in (*self.arms, *aside) if arm.line == line), None)

    def policy_of(self, line: str) -> Policy:
        """A trial decides as it would once promoted: with the thresholds tuned for it."""
        arm = self.arms[-1]
        if not arm.thresholds or arm.line != line:
            return self.policy
        return replace(self.policy, thresholds=self.policy.thresholds | arm.thresholds)


class _Numbered(Struct):
    format: int


def encode(record: Struct) -> bytes:
    return msgspec.json.format(msgspec.json.encode(record), indent=2) + b"\n"


def decode[RecordT](content: bytes, record: type[RecordT], what: str) -> RecordT:
    try:
        found = msgspec.json.decode(content, type=_Numbered).format
        if found > FORMAT:
            raise Unreadable(f"{what} has format {found}; this Penchant reads up to {FORMAT}")
        return msgspec.json.decode(content, type=record)
    except (ValueError, RecursionError) as error:
        raise Unreadable(f"{what} is damaged: {error}") from None
