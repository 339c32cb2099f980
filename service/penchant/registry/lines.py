"""Which line of learning a version gets when it is released or tried."""

import contextlib
import secrets
from collections.abc import Iterator
from datetime import timedelta
from itertools import takewhile

from msgspec.structs import replace

from penchant.errors import Unreadable
from penchant.model.model import Scorer
from penchant.registry import folders
from penchant.registry.records import Arm, Release
from penchant.registry.registry import Registry, version_folder

ROLLBACK_TO = "rollback to version"  # How the reason of a rollback to a time begins.
_CLOCK_SKEW = timedelta(days=1)  # Versions and releases come from different machines.


def new_arm(current: Release, version: int, share: float = 1.0) -> Arm:
    """The random part keeps a line apart from those of a registry that was made again."""
    return Arm(f"{current.number + 1:06d}-{secrets.token_hex(4)}", version, share)


def resumed_arm(registry: Registry, name: str, current: Release, version: int) -> Arm:
    """The line on which `version` last served or was tried, other than the released one.

    It is a new line if there is none, or if it was a trial that a rollback to a time ended:
    that one has learned the feedback which the rollback was to undo.
    """
    ended_by = ""
    for release in releases_since(registry, name, current, version):
        for arm in reversed(release.arms):
            if arm.version == version and arm.line != current.arms[0].line:
                if arm is release.trial and ended_by.startswith(ROLLBACK_TO):
                    return new_arm(current, version)
                return Arm(arm.line, version)
        ended_by = release.reason
    return new_arm(current, version)


def releases_since(
    registry: Registry, name: str, current: Release, version: int
) -> Iterator[Release]:
    """Those that may have been made after `version` was saved, newest first."""
    saved = registry.manifest(name, version).created - _CLOCK_SKEW
    newest_first = (registry.release(name, number) for number in range(current.number, 0, -1))
    return takewhile(lambda release: release.created >= saved, newest_first)


def starts_line(release: Release) -> bool:
    """Whether the released line is new, and not one that goes on or is resumed."""
    return _began_in(release.arms[0].line) == release.number


def first_arm(registry: Registry, name: str, line: str) -> Arm | None:
    """The arm with which `line` began, in the release that it is named after."""
    number = _began_in(line)
    arms = registry.release(name, number).arms if number in registry.release_numbers(name) else ()
    return next((arm for arm in arms if arm.line == line), None)


def scorer_of(registry: Registry, name: str, arm: Arm) -> Scorer:
    """A line as last stored, to judge it by. If that is damaged, its version will do."""
    with contextlib.suppress(Unreadable):
        return registry.load_line(name, arm, Scorer).model
    return folders.read(registry.store, version_folder(name, arm.version), Scorer)[0]


def without_trial(current: Release) -> Release:
    return replace(current, arms=(replace(current.arms[0], share=1.0),))


def _began_in(line: str) -> int:
    return int(line.partition("-")[0])
