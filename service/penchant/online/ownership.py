"""A log on Redis belongs to one registry, and a process with another must not use it.

Paths say nothing, as one registry may be mounted anywhere. So the log holds a claim, which is
checked against what the registry contains. The claim names a line, which tells unrelated
registries apart. It also counts the marks that leaders have left in the registry, which tells the
registry from its copies: a process that starts asks for a new mark, and only the original gets it.
Only the leader writes to the registry for this.
"""

import re
import secrets
import threading
import time
from typing import Literal, cast

from msgspec import Struct
from msgspec.structs import replace

from penchant.errors import Conflict, LogUnavailable, NotFound, Unreadable
from penchant.log.interface import ClaimedLog, Log
from penchant.online.replica import head_of
from penchant.online.timers import Every
from penchant.online.wire import seal, unseal
from penchant.registry.registry import Registry
from penchant.settings import Settings

CHECK_SECONDS = 0.25
_ANSWER_SECONDS = 3  # A leader whose registry is down leaves no mark, so the last one must do.
_MARK_SECONDS = 60
_REREAD_SECONDS = 10  # The registry itself may be replaced.
_HEAD_START_SECONDS = 10  # For the owner of a log that was emptied, over those who were refused.

Owner = Literal["this", "later", "unrelated"]  # This registry, a later state of it, or neither.


class Claim(Struct, frozen=True):
    line: str
    log_id: str  # Names the marks, so that a copy with a log of its own counts separately.
    marks: int = 0
    wants_mark: bool = False


class Ownership:
    def __init__(self, name: str, registry: Registry, log: Log, settings: Settings) -> None:
        self._name, self._registry, self._prefix = name, registry, settings.redis_prefix
        self._log = cast("ClaimedLog", log)
        self._is_needed = bool(settings.redis_url)  # A SQLite log lies inside its registry.
        self.admitted = not self._is_needed
        self.refusal: str | None = None  # With neither, it has yet to find out.
        self._lock = threading.Lock()
        self._judged: Claim | None = None  # The last claim that was compared with the registry.
        self._held: Claim | None = None  # The same, if the registry bore it out.
        self._asked: tuple[Claim, float] | None = None
        self._refused_at = -float("inf")
        self._rereads, self._marks = Every(_REREAD_SECONDS), Every(_MARK_SECONDS)

    def check(self) -> None:
        """Claim a log that is nobody's, or judge its claim. After an error, the verdict stands."""
        if not self._is_needed:
            return
        with self._lock:
            stored = self._log.claim() or self._claim()
            if not stored:
                return
            claim = replace(unseal(stored, Claim), wants_mark=False)
            if self._rereads.due() or claim != self._judged:
                self._held = claim if self._bears_out(claim) else None
                if not self._held:
                    self._refuse()
                self._judged = claim
            if not self._held:
                self._refused_at = time.monotonic()
            elif self.admitted or not self._awaits_mark(stored, claim):
                self.admitted, self.refusal = True, None

    def require(self) -> None:
        if not self.admitted:
            raise LogUnavailable(self.refusal or "it is not known yet whose log this is")

    def owner(self) -> Owner:
        """Whose the log is, without claiming it. One that is nobody's counts as this registry's."""
        if not self._is_needed:
            return "this"
        try:
            if not (stored := self._log.claim()):
                lines = head_of(self._log.survey()).lines
                return "this" if all(map(self._knows, lines)) else "unrelated"
            claim = unseal(stored, Claim)
        except Unreadable:
            return "unrelated"  # Nothing shows otherwise.
        if self._bears_out(claim):
            return "this"
        return "later" if self._knows(claim.line) else "unrelated"

    def mark(self, anyway: bool = False) -> None:
        """As the leader, leave a mark if one is wanted or due, which outdates every copy."""
        if not (self._is_needed and (stored := self._log.claim())):
            return
        claim = unseal(stored, Claim)
        if not (self._marks.due() or anyway or claim.wants_mark or not claim.marks):
            return
        store, earlier = self._registry.store, self._marks_of(claim)
        if max(earlier, default=0) >= claim.marks and self._knows(claim.line):
            marks = max(earlier, default=0) + 1  # A log that came back older has counted fewer.
            store.write(self._mark_path(claim, marks), b"")
            for number in earlier:
                store.delete(self._mark_path(claim, number))
            self._log.swap_claim(stored, seal(Claim(claim.line, claim.log_id, marks)))

    def _claim(self) -> bytes | None:
        """A log with a head but no claim is from Penchant 0.1, and that head's lines tell whose."""
        if not all(map(self._knows, head_of(self._log.survey()).lines)):
            self._refuse()
        if time.monotonic() - self._refused_at > _HEAD_START_SECONDS:
            again = self._held if self._held and self._bears_out(self._held) else None
            self._log.swap_claim(None, seal(again or _new_claim(self._registry, self._name)))
        return self._log.claim()

    def _awaits_mark(self, stored: bytes, claim: Claim) -> bool:
        """Ask the leader for a mark that no earlier copy can hold; true while it may yet come."""
        asked, since = self._asked = self._asked or (claim, time.monotonic())
        if claim != asked or time.monotonic() - since > _ANSWER_SECONDS:
            return False
        self._log.swap_claim(stored, seal(replace(claim, wants_mark=True)))
        # A log without marks may have a leader of Penchant 0.1, which would never answer.
        return bool(claim.marks) and self._log.survey().leased

    def _bears_out(self, claim: Claim) -> bool:
        # A listing may be cached, so it only serves to find a mark that is later than the log's.
        return self._knows(claim.line) and (
            not claim.marks
            or self._registry.store.read(self._mark_path(claim, claim.marks)) is not None
            or max(self._marks_of(claim), default=0) >= claim.marks
        )

    def _knows(self, line: str) -> bool:
        """A line's name starts with the number of the release that began it."""
        try:
            began = self._registry.release(self._name, int(line.partition("-")[0]))
        except NotFound:
            return False
        except Unreadable:  # A damaged release is no evidence of another registry.
            return True
        return began.arm_of(line) is not None

    def _refuse(self) -> None:
        if not self._registry.release_numbers(self._name):  # Perhaps it is only unmounted.
            raise NotFound(f"model {self._name!r} is no longer in the registry")
        self.admitted, self._refused_at = False, time.monotonic()
        self.refusal = (
            f"the log of {self._name!r} under the Redis prefix {self._prefix!r} belongs to another "
            "registry, or to a later state of this one. Give this registry a log of its own: "
            "set PENCHANT_REDIS_PREFIX to a prefix that no other uses, such as 'staging'. Only if "
            "that registry is gone for good, see 'Restoring a copy' in docs/storage.md"
        )

    def _marks_of(self, claim: Claim) -> list[int]:
        pattern = re.compile(rf"{re.escape(claim.log_id)}-([0-9]+)")
        found = map(pattern.fullmatch, self._registry.store.files(f"{self._name}/marks"))
        return [int(one[1]) for one in found if one]

    def _mark_path(self, claim: Claim, number: int) -> str:
        return f"{self._name}/marks/{claim.log_id}-{number}"


def reset_log(name: str, registry: Registry, log: Log, settings: Settings) -> None:
    """Empty the log and give it to `registry`, whose checkpoints the model then goes on from."""
    claim = _new_claim(registry, name)
    try:
        log.clear()
    except Conflict:
        raise Conflict(f"a learner of {name!r} is using this log; stop it first") from None
    if settings.redis_url:
        cast("ClaimedLog", log).swap_claim(None, seal(claim))


def _new_claim(registry: Registry, name: str) -> Claim:
    return Claim(registry.release(name).arms[0].line, secrets.token_hex(8))
