"""Canaries and shadows: a second arm that learns beside the released one."""

from msgspec.structs import replace

from penchant.errors import Invalid, NotFound
from penchant.model.model import Scorer
from penchant.registry.compatibility import breakages, refuse_if_any
from penchant.registry.lines import new_arm, resumed_arm, scorer_of, without_trial
from penchant.registry.records import Release
from penchant.registry.registry import Registry
from penchant.registry.releasing import categories_of


def start_trial(
    registry: Registry,
    name: str,
    version: int,
    share: float,
    *,
    force: bool = False,
    fresh: bool = False,
    expected: int | None = None,
) -> Release:
    """Give `version` a share of the traffic, or none as a shadow.

    Any other trial ends. One that has served or been tried goes on with what it learned then,
    unless it is to be `fresh`.
    """
    if not 0 <= share < 1:
        raise Invalid(
            "a share is at least 0 and under 1; promote a version to give it all", "share"
        )
    registry.release(name)
    candidate = registry.load(f"{name}@{version}", Scorer)

    def change(current: Release) -> Release:
        _check_comparable(registry, name, current, candidate.model)
        arm = new_arm(current, version) if fresh else resumed_arm(registry, name, current, version)
        # A canary that is serving was checked when it began, and cutting its share must not fail.
        serves_already = current.trial and current.trial.line == arm.line and current.trial.share
        if share and not (force or serves_already):
            found = breakages(registry, name, current, scorer_of(registry, name, arm))
            refuse_if_any(found, version)
        trial = replace(arm, share=share, thresholds=candidate.manifest.wishes.thresholds)
        return replace(current, arms=(replace(current.arms[0], share=1 - share), trial))

    reason = (
        f"canary version {version} at {share * 100:g}%" if share else f"shadow version {version}"
    )
    return registry.amend(name, reason, change, expected)


def stop_trial(
    registry: Registry, name: str, version: int | None = None, *, expected: int | None = None
) -> Release:
    """The released line goes on, with all of the traffic."""
    registry.release(name)

    def change(current: Release) -> Release:
        if current.trial is None:
            raise NotFound(f"model {name!r} has no canary or shadow")
        if version not in (None, current.trial.version):
            raise NotFound(
                f"version {current.trial.version} of {name!r} is on trial, not {version}"
            )
        return without_trial(current)

    return registry.amend(name, "stop the trial", change, expected)


def _check_comparable(registry: Registry, name: str, current: Release, candidate: Scorer) -> None:
    """Both arms learn the same labels."""
    released = categories_of(registry, name, current)
    own = candidate.categories + current.added_categories
    softmax = registry.manifest(name, current.version).spec.softmax
    if candidate.spec.softmax != softmax:
        raise Invalid(
            "only one of the two versions is a softmax, so their labels differ", "version"
        )
    if softmax and set(own) != set(released):
        raise Invalid("two softmax versions need the same categories to be compared", "version")
    if not set(own) & set(released):
        raise Invalid("this version has no category in common with the released one", "version")
