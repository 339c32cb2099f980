"""Which line of learning a version gets when it is released or tried."""

import contextlib
import secrets
from collections.abc import Iterator
from datetime import timedelta
from itertools import takewhile

from msgspec.structs import replace

from penchant.errors import Invalid, Unreadable
from penchant.model.model import Scorer
from penchant.registry import folders
from penchant.registry.records import Arm, Release
from penchant.registry.registry import Registry, version_folder

_CLOCK_SKEW = timedelta(days=1)  # Versions and releases come from different machines.


def new_arm(current: Release, version: int, share: float = 1.0) -> Arm:
    """The random part keeps a line apart from those of a registry that was made again."""
    return Arm(f"{current.number + 1:06d}-{secrets.token_hex(4)}", version, share)


def resumed_arm(registry: Registry, name: str, current: Release, version: int) -> Arm:
    """The line on which `version` goes on, other than the released one, or else a new line.

    That is the one on which it last served or was tried, or where a later rollback to a time left
    it. A version that has learned is never started again from empty weights: that takes `fresh`.
    """
    releases = list(releases_since(registry, name, current, version))
    reason = "is on the released line"
    for release in releases:
        own = [arm.line for arm in release.arms if arm.version == version]
        rewound = [one for one in release.rewound or () if one.version == version]
        for line in own + [one.line for one in rewound if one.line]:
            if line != current.arms[0].line:
                return Arm(line, version)
        if rewound and not rewound[0].line and not _is_undone(registry, name, release, releases):
            reason = f"came after the time that release {release.number} rolled back to"
            break
    lines = {arm.line for release in releases for arm in release.arms if arm.version == version}
    checkpoints = registry.checkpoints(name)
    has_learned = any(saved.revision for line in lines for saved in checkpoints.of_line(line))
    if has_learned and is_empty(registry, name, version):
        raise Invalid(
            f"version {version} would start as an empty model, since what it learned {reason}. "
            "If you want that, ask for it fresh (--fresh)",
            "version",
        )
    return new_arm(current, version)


def _is_undone(registry: Registry, name: str, rollback: Release, releases: list[Release]) -> bool:
    ended = registry.release(name, rollback.number - 1).arms[0].line
    return any(one.number > rollback.number and one.arms[0].line == ended for one in releases)


def is_empty(registry: Registry, name: str, version: int) -> bool:
    return not folders.read(registry.store, version_folder(name, version), Scorer)[0].weights.any()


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
    is_known = number in registry.release_numbers(name)
    return registry.release(name, number).arm_of(line) if is_known else None


def scorer_of(registry: Registry, name: str, arm: Arm) -> Scorer:
    """A line as last stored, to judge it by. If that is damaged, its version will do."""
    with contextlib.suppress(Unreadable):
        return registry.load_line(name, arm, Scorer).model
    return folders.read(registry.store, version_folder(name, arm.version), Scorer)[0]


def without_trial(current: Release) -> Release:
    return replace(current, arms=(replace(current.arms[0], share=1.0),))


def _began_in(line: str) -> int:
    return int(line.partition("-")[0])
