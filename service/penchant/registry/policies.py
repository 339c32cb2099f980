"""The policy that goes with a version, released or not."""

from msgspec.structs import replace

from penchant.model.model import Model
from penchant.model.policy import Policy
from penchant.registry.records import Release
from penchant.registry.registry import Loaded


def policy_for(loaded: Loaded[Model], release: Release) -> Policy:
    """The policy that a version has, or would have once released."""
    wished = loaded.manifest.wishes.thresholds if loaded.version != release.version else {}
    thresholds = release.policy.thresholds | wished
    own = {name: thresholds[name] for name in loaded.model.categories if name in thresholds}
    return replace(release.policy, thresholds=own)
