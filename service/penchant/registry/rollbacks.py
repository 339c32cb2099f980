"""Working out what a rollback returns to. Nothing here writes, so it can be shown beforehand."""

from datetime import datetime, timedelta
from itertools import pairwise
from operator import attrgetter
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from penchant.errors import Invalid, NotFound
from penchant.registry import records
from penchant.registry.checkpoints import Checkpoint
from penchant.registry.compatibility import breakages
from penchant.registry.lines import new_arm, scorer_of, without_trial
from penchant.registry.records import Arm, Release
from penchant.registry.registry import Registry
from penchant.registry.rewinding import checkpoint_at, line_to_return_to

# Undoing so recent a change is never refused: it is urgent, and callers have had no time to adapt.
_UNCHECKED_FOR = timedelta(hours=1)


class SavedState(Struct):
    line: str
    revision: int
    created: datetime


class EndedTrial(Struct):
    version: int
    share: float


class Preview(Struct):
    """What a rollback would do."""

    release: int  # The one that this holds for.
    version: int
    checkpoint: SavedState | None  # None for the version as saved, or for a line that goes on.
    later: bool  # Whether the checkpoint is from after the time that was asked for.
    ends: int | None  # The released version, if its line ends.
    trial: EndedTrial | None
    breaks: list[str]  # Why it would have to be forced.
    paused: bool  # Whether learning is paused, so that feedback piles up.
    unlearned_since: datetime | None = None  # Of what waits in the log, which the caller looks at.


class Plan(NamedTuple):
    before: Release
    after: Release
    checkpoint: Checkpoint | None = None
    later: bool = False
    breaks: tuple[str, ...] = ()

    def preview(self) -> Preview:
        released, trial = self.before.arms[0], self.before.trial
        return Preview(
            release=self.before.number,
            version=self.after.version,
            checkpoint=SavedState(*self.checkpoint) if self.checkpoint else None,
            later=self.later,
            ends=None if released.line == self.after.arms[0].line else released.version,
            trial=EndedTrial(trial.version, trial.share) if trial else None,
            breaks=list(self.breaks),
            paused=not self.after.policy.learn,
        )


def plan(registry: Registry, name: str, current: Release, moment: datetime | None = None) -> Plan:
    """To undo the last promotion, or to return to what was served at `moment`.

    While a canary serves, it is the latest change, so it alone is undone.
    """
    if moment is not None:
        return _plan_for_moment(registry, name, current, moment)
    if current.trial and current.trial.share:
        return Plan(current, without_trial(current))
    if current.previous is None:
        raise NotFound(
            f"model {name!r} has no earlier release; "
            f"`penchant promote {name} {current.version} --fresh` starts its version afresh"
        )
    earlier = registry.release(name, current.previous)
    arm = Arm(line_to_return_to(registry, name, earlier, current), earlier.version)
    returned = _return(registry, name, current, earlier, arm, earlier.previous)
    saved = registry.checkpoints(name).of_line(arm.line)
    return returned._replace(checkpoint=saved[-1] if saved else None)


def _plan_for_moment(registry: Registry, name: str, current: Release, moment: datetime) -> Plan:
    when = f"{moment:%Y-%m-%d %H:%M:%S %Z}"
    if moment > records.now():
        raise Invalid(f"{when} is yet to come; a time without a zone is taken as UTC")
    releases = [release for release in registry.releases(name) if release.created <= moment]
    if not releases:
        raise NotFound(f"model {name!r} had no release yet at {when}")
    earlier = releases[-1]
    arm = new_arm(current, earlier.version)
    returned = _return(registry, name, current, earlier, arm, current.number)
    checkpoint = checkpoint_at(registry, name, earlier.arms[0], releases, moment)
    later = bool(checkpoint and checkpoint.created > moment)
    return returned._replace(checkpoint=checkpoint, later=later)


def _return(
    registry: Registry,
    name: str,
    current: Release,
    earlier: Release,
    arm: Arm,
    previous: int | None,
) -> Plan:
    """`arm` alone serves. A setting that changed with a later line is as in `earlier`."""
    since = (registry.release(name, at) for at in range(earlier.number, current.number + 1))
    switches = [(old, new) for old, new in pairwise(since) if old.arms[0].line != new.arms[0].line]

    def restored(setting: str) -> Any:
        read = attrgetter(setting)
        return read(earlier if any(read(old) != read(new) for old, new in switches) else current)

    added = tuple(dict.fromkeys(earlier.added_categories + current.added_categories))
    model = scorer_of(registry, name, earlier.arms[0])
    model.add_categories(added)
    thresholds = restored("policy.thresholds")
    after = replace(
        current,
        arms=(arm,),
        policy=replace(
            current.policy,
            thresholds={one: thresholds[one] for one in thresholds if one in model.categories},
            explore=restored("policy.explore"),
        ),
        window=restored("window"),
        shown=restored("shown"),
        added_categories=added,
        previous=previous,
    )
    if switches and records.now() - switches[0][1].created > _UNCHECKED_FOR:
        return Plan(current, after, breaks=tuple(breakages(registry, name, current, model)))
    return Plan(current, after)
