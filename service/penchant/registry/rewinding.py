"""Setting versions back to a time, so that none returns with the feedback that was undone."""

import contextlib
from datetime import datetime

from penchant.errors import Unreadable
from penchant.registry import records
from penchant.registry.checkpoints import REACH, Checkpoint
from penchant.registry.lines import is_empty, new_arm
from penchant.registry.records import Arm, Release, Rewound
from penchant.registry.registry import Registry


def rewind(
    registry: Registry, name: str, current: Release, moment: datetime
) -> tuple[Rewound, ...]:
    """Give each version that was live after `moment` a line with its state at that time.

    The checkpoint is copied now, as thinning may remove it before the version returns.
    """
    releases = registry.releases(name)[: current.number]
    by_then = [release for release in releases if release.created <= moment]
    live = {arm.line: arm.version for one in releases[by_then[-1].number - 1 :] for arm in one.arms}
    rewound = []
    for version in sorted(set(live.values())):
        source = line = _last_line(by_then, version)
        if source and source in live:
            line = None
            with contextlib.suppress(Unreadable):  # Damage to one version must not stop a rollback.
                if saved := checkpoint_at(registry, name, Arm(source, version), by_then, moment):
                    fork = new_arm(current, version).line
                    registry.checkpoints(name).fork(saved, fork)
                    line = fork
        rewound.append(Rewound(version, line, source))
    return tuple(rewound)


def line_to_return_to(registry: Registry, name: str, earlier: Release, current: Release) -> str:
    """The line of `earlier`, or its fork if a rollback to a time has set it back since.

    To undo that very rollback is to return to the line itself.
    """
    line = earlier.arms[0].line
    for number in range(earlier.number + 1, current.number + 1):
        release = registry.release(name, number)
        if release.previous != earlier.number:
            line = {one.source: one.line for one in release.rewound or ()}.get(line) or line
    return line


def checkpoint_at(
    registry: Registry, name: str, arm: Arm, releases: list[Release], moment: datetime
) -> Checkpoint | None:
    """The last one by `moment` of a line in `releases`. None stands for its version.

    Only past `REACH` can thinning have left none so early. The first one after `moment` is then
    taken, unless the version is nearer in time and is not empty.
    """
    saved = registry.checkpoints(name).of_line(arm.line)
    if earlier := [found for found in saved if found.created <= moment]:
        return earlier[-1]
    if not saved or records.now() - moment < REACH:
        return None
    began = next(one.created for one in releases if one.arm_of(arm.line))
    is_nearer = saved[0].created - moment < moment - began
    return saved[0] if is_nearer or is_empty(registry, name, arm.version) else None


def _last_line(releases: list[Release], version: int) -> str | None:
    for release in reversed(releases):
        for arm in release.arms:
            if arm.version == version:
                return arm.line
        for rewound in release.rewound or ():
            if rewound.version == version:
                return rewound.line
    return None
