"""What users do to a model's release: publish, promote, roll back, alter, change the policy.

Each takes `expected`, the number of the release that its caller saw: see `Registry.amend`.
"""

import contextlib
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from msgspec.structs import replace

from penchant.errors import BreaksCallers, Invalid, NotFound, Outdated, Unreadable
from penchant.model.model import Model, Scorer
from penchant.model.spec import check_categories
from penchant.registry import folders, rewinding, rollbacks
from penchant.registry.checkpoints import Checkpoint
from penchant.registry.compatibility import breakages, refuse_if_any
from penchant.registry.lines import new_arm, releases_since, resumed_arm, scorer_of
from penchant.registry.records import Release, Wishes
from penchant.registry.registry import Registry, check_current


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
    *,
    force: bool = False,
    expected: int | None = None,
) -> Published:
    """Store a new version. It is released if that is asked for, or if nothing else is."""
    version = registry.add_version(name, model, origin, wishes, details)
    if not release and registry.newest_release(name):
        return Published(name, version, False)
    try:
        promote(registry, name, version, force=force, expected=expected if release else 0)
    except (BreaksCallers, Outdated) as refusal:
        if release:
            saved = f"{name} version {version} was saved but not released"
            raise type(refusal)(f"{saved}: {refusal}") from None
        return Published(name, version, False)  # Another first version got there before it.
    return Published(name, version, True)


def promote(
    registry: Registry,
    name: str,
    version: int,
    *,
    force: bool = False,
    fresh: bool = False,
    expected: int | None = None,
) -> Release:
    """Release `version` and end any trial. If it is released already, nothing changes.

    One that has served or been tried goes on with what it learned then, unless it is to be `fresh`.
    Its thresholds apply. The first time, so do its other wishes; a version that comes back does
    not undo what was altered since.
    """
    manifest = registry.load(f"{name}@{version}", Scorer).manifest  # Its weights must be readable.

    def change(current: Release) -> Release:
        if not fresh and current.arms and current.version == version != _on_trial(current):
            return current
        arm = new_arm(current, version) if fresh else resumed_arm(registry, name, current, version)
        candidate = scorer_of(registry, name, arm)
        if not force:
            refuse_if_any(breakages(registry, name, current, candidate), version)
        since = releases_since(registry, name, current, version)
        is_back = any(release.version == version for release in since)
        wishes = Wishes(thresholds=manifest.wishes.thresholds) if is_back else manifest.wishes
        # Forcing a new version is the one way to be rid of a category that `alter` added.
        keeps_added = is_back or not force or version == _on_trial(current)
        added = current.added_categories if keeps_added else ()
        resumed_with = candidate.categories[len(manifest.spec.categories) :]
        added = tuple(dict.fromkeys(resumed_with + added))
        candidate.add_categories(added)
        thresholds = current.policy.thresholds | wishes.thresholds
        own = {one: thresholds[one] for one in thresholds if one in candidate.categories}
        return replace(
            current,
            arms=(arm,),
            policy=replace(
                current.policy,
                thresholds=own,
                explore=current.policy.explore if wishes.explore is None else wishes.explore,
            ),
            window=current.window if wishes.window is None else wishes.window,
            shown=wishes.shown or current.shown,
            added_categories=added,
            previous=current.number or None,
        )

    return registry.amend(name, f"promote version {version}", change, expected)


def _on_trial(release: Release) -> int | None:
    return release.trial.version if release.trial else None


def rollback(
    registry: Registry, name: str, *, force: bool = False, expected: int | None = None
) -> Release:
    """Withdraw a canary, or else resume the line that the last promotion ended."""
    plan = _checked_plan(registry, name, None, force, expected)
    return registry.amend(name, "rollback", lambda _: plan.after, plan.before.number)


def rollback_to(
    registry: Registry,
    name: str,
    moment: datetime,
    *,
    force: bool = False,
    expected: int | None = None,
) -> Release:
    """Start a new line from the checkpoint, or else the version, that was served at `moment`.

    Every other version that has learned since is set back to that time too, for when it returns.
    """
    plan = _checked_plan(registry, name, moment, force, expected)
    version = plan.after.version
    if plan.checkpoint:
        version = _restore(registry, name, version, plan.checkpoint)
    after = replace(plan.after, arms=(new_arm(plan.before, version),))
    rewound = rewinding.rewind(registry, name, plan.before, moment)
    reason = f"rollback to version {version}"
    return registry.amend(name, reason, lambda _: after, plan.before.number, rewound)


def _checked_plan(
    registry: Registry, name: str, moment: datetime | None, force: bool, expected: int | None
) -> rollbacks.Plan:
    """A plan holds for one release, so of two rollbacks that race, only one is made."""
    current = registry.release(name)
    check_current(name, current, expected)
    plan = rollbacks.plan(registry, name, current, moment)
    if not force:
        refuse_if_any(plan.breaks, plan.after.version)
    return plan


def _restore(registry: Registry, name: str, version: int, checkpoint: Checkpoint) -> int:
    """Store a checkpoint of `version` as a new one, with the record of how that was trained."""
    model, _ = folders.read(registry.store, registry.checkpoints(name).folder(checkpoint), Model)
    origin = f"version {version} as checkpointed at {checkpoint.created:%Y-%m-%d %H:%M:%S %Z}"
    wishes, details = Wishes(), {}
    with contextlib.suppress(NotFound, Unreadable):  # The checkpoint does not need it.
        began = registry.manifest(name, version)
        wishes, details = Wishes(thresholds=began.wishes.thresholds), began.details
    return registry.add_version(name, model, origin, wishes, details)


def alter(
    registry: Registry,
    name: str,
    categories: Sequence[str],
    window: float | None,
    *,
    expected: int | None = None,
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

    return registry.amend(name, "alter", change, expected)


def change_policy(
    registry: Registry, name: str, changes: Mapping[str, Any], *, expected: int | None = None
) -> Release:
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

    return registry.amend(name, "policy", change, expected)


def categories_of(registry: Registry, name: str, release: Release) -> tuple[str, ...]:
    own = registry.manifest(name, release.version).spec.categories
    return tuple(dict.fromkeys(own + release.added_categories))
