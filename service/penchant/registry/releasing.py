"""What users do to a model's release: publish, promote, roll back, alter, change the policy."""

import contextlib
import secrets
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from itertools import pairwise, takewhile
from operator import attrgetter
from typing import Any, NamedTuple

from msgspec.structs import replace

from penchant.errors import Invalid, NotFound, Unreadable
from penchant.model.model import Model, Scorer
from penchant.model.spec import check_categories
from penchant.registry import folders
from penchant.registry.checkpoints import Checkpoint
from penchant.registry.records import Arm, Manifest, Release, Wishes, now
from penchant.registry.registry import Registry, version_folder


class Published(NamedTuple):
    name: str
    version: int
    released: bool

    def __str__(self) -> str:
        if self.released:
            return f"Saved and released {self.name} version {self.version}."
        command = f"penchant promote {self.name} {self.version}"
        return f"Saved {self.name} version {self.version}. Release it with: {command}"


def publish(
    registry: Registry,
    name: str,
    model: Model,
    origin: str,
    wishes: Wishes | None = None,
    details: Mapping[str, Any] | None = None,
    release: bool = False,
) -> Published:
    """Store a new version. It is released if that is asked for, or if nothing else is."""
    version = registry.add_version(name, model, origin, wishes, details)
    released = release or registry.newest_release(name) is None
    if released:
        promote(registry, name, version)
    return Published(name, version, released)


def promote(registry: Registry, name: str, version: int) -> Release:
    """Release `version` and end any trial. If it is the one on trial, it keeps its line.

    Its thresholds apply. The first time, so do its other wishes and its own list of categories;
    a version that comes back does not undo what was altered since.
    """
    manifest = _whole_manifest(registry, name, version)

    def change(current: Release) -> Release:
        on_trial = current.trial if current.trial and current.trial.version == version else None
        newest_first = (registry.release(name, number) for number in range(current.number, 0, -1))
        since = takewhile(lambda release: release.created >= manifest.created, newest_first)
        is_back = any(release.version == version for release in since)
        wishes = Wishes(thresholds=manifest.wishes.thresholds) if is_back else manifest.wishes
        added = current.added_categories if is_back or on_trial else ()
        thresholds = current.policy.thresholds | wishes.thresholds
        return replace(
            current,
            arms=(Arm(on_trial.line, version) if on_trial else new_arm(current, version),),
            policy=replace(
                current.policy,
                thresholds=_only(manifest.spec.categories + added, thresholds),
                explore=current.policy.explore if wishes.explore is None else wishes.explore,
            ),
            window=current.window if wishes.window is None else wishes.window,
            shown=wishes.shown or current.shown,
            added_categories=added,
            previous=current.number or None,
        )

    return registry.amend(name, f"promote version {version}", change)


def rollback(registry: Registry, name: str) -> Release:
    """Start a new line from the version released before this one.

    While a canary serves, it is the latest change, so it alone is undone.
    """
    registry.release(name)

    def change(current: Release) -> Release:
        if current.trial and current.trial.share:
            return without_trial(current)
        if current.previous is None:
            raise NotFound(
                f"model {name!r} has no earlier release; "
                f"`penchant promote {name} {current.version}` starts its version afresh"
            )
        earlier = registry.release(name, current.previous)
        returned = _returned(registry, name, current, earlier, earlier.version)
        return replace(returned, previous=earlier.previous)

    return registry.amend(name, "rollback", change)


def rollback_to(registry: Registry, name: str, moment: datetime) -> Release:
    """Return to the last checkpoint, or else the version, that was being served at `moment`."""
    when = f"{moment:%Y-%m-%d %H:%M:%S %Z}"
    if moment > now():
        raise Invalid(f"{when} is yet to come; a time without a zone is taken as UTC")
    releases = [release for release in registry.releases(name) if release.created <= moment]
    if not releases:
        raise NotFound(f"model {name!r} had no release yet at {when}")
    arm, checkpoints = releases[-1].arms[0], registry.checkpoints(name)
    version = arm.version
    if earlier := [found for found in checkpoints.of_line(arm.line) if found.created <= moment]:
        version = _restore(registry, name, version, earlier[-1])

    def change(current: Release) -> Release:
        returned = _returned(registry, name, current, releases[-1], version)
        return replace(returned, previous=current.number)

    return registry.amend(name, f"rollback to version {version}", change)


def _restore(registry: Registry, name: str, version: int, checkpoint: Checkpoint) -> int:
    """Store a checkpoint of `version` as a new one, with the record of how that was trained."""
    model, _ = folders.read(registry.store, registry.checkpoints(name).folder(checkpoint), Model)
    origin = f"version {version} as checkpointed at {checkpoint.created:%Y-%m-%d %H:%M:%S %Z}"
    wishes, details = Wishes(), {}
    with contextlib.suppress(NotFound, Unreadable):  # The checkpoint does not need it.
        began = registry.manifest(name, version)
        wishes, details = Wishes(thresholds=began.wishes.thresholds), began.details
    return registry.add_version(name, model, origin, wishes, details)


def _returned(
    registry: Registry, name: str, current: Release, earlier: Release, version: int
) -> Release:
    """A new line of `version`. A setting that changed with a later line is as in `earlier`."""
    since = (registry.release(name, at) for at in range(earlier.number, current.number + 1))
    switches = [(old, new) for old, new in pairwise(since) if old.arms[0].line != new.arms[0].line]

    def restored(setting: str) -> Any:
        read = attrgetter(setting)
        return read(earlier if any(read(old) != read(new) for old, new in switches) else current)

    added = tuple(dict.fromkeys(earlier.added_categories + current.added_categories))
    categories = _whole_manifest(registry, name, version).spec.categories + added
    return replace(
        current,
        arms=(new_arm(current, version),),
        policy=replace(
            current.policy,
            thresholds=_only(categories, restored("policy.thresholds")),
            explore=restored("policy.explore"),
        ),
        window=restored("window"),
        shown=restored("shown"),
        added_categories=added,
    )


def alter(
    registry: Registry, name: str, categories: Sequence[str], window: float | None
) -> Release:
    """Add categories or change the window. The line goes on, so nothing learned is lost."""
    registry.release(name)

    def change(current: Release) -> Release:
        spec = registry.manifest(name, current.version).spec
        added = current.added_categories + tuple(categories)
        known = categories_of(registry, name, current)
        if repeated := [category for category in categories if category in known]:
            raise Invalid(f"model {name!r} already has the category {repeated[0]!r}")
        replace(spec, categories=known + tuple(categories)).check()
        return replace(
            current, added_categories=added, window=current.window if window is None else window
        )

    return registry.amend(name, "alter", change)


def change_policy(registry: Registry, name: str, changes: Mapping[str, Any]) -> Release:
    """Thresholds are merged by category, and None removes one. The line goes on."""
    registry.release(name)

    def change(current: Release) -> Release:
        given = changes.get("thresholds", {})
        check_categories(given or (), categories_of(registry, name, current), "thresholds")
        merged = {} if given is None else current.policy.thresholds | given
        thresholds = {category: value for category, value in merged.items() if value is not None}
        return replace(
            current, policy=replace(current.policy, **{**changes, "thresholds": thresholds})
        )

    return registry.amend(name, "policy", change)


def categories_of(registry: Registry, name: str, release: Release) -> tuple[str, ...]:
    own = registry.manifest(name, release.version).spec.categories
    return tuple(dict.fromkeys(own + release.added_categories))


def new_arm(current: Release, version: int, share: float = 1.0) -> Arm:
    """The random part keeps a line apart from those of a registry that was made again."""
    return Arm(f"{current.number + 1:06d}-{secrets.token_hex(4)}", version, share)


def without_trial(current: Release) -> Release:
    return replace(current, arms=(replace(current.arms[0], share=1.0),))


def _whole_manifest(registry: Registry, name: str, version: int) -> Manifest:
    """A version's manifest, once its weights have proved readable."""
    registry.manifest(name, version)
    return folders.read(registry.store, version_folder(name, version), Scorer)[1]


def _only(categories: Collection[str], thresholds: Mapping[str, float]) -> dict[str, float]:
    return {category: value for category, value in thresholds.items() if category in categories}
