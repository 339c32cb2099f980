"""Puts a saved version into service, in whole or as a canary, once it has passed the checks."""

from collections.abc import Callable

from penchant.errors import Outdated
from penchant.model.model import Scorer
from penchant.registry import releasing, trials
from penchant.registry.compatibility import breakages
from penchant.registry.records import Release
from penchant.registry.registry import Registry
from penchant.training.evaluation.release_check import Live

_CHANGED = "the release changed while this command ran"


def roll_out(
    models: Registry,
    name: str,
    seen: Release | None,
    version: int,
    model: Scorer,
    objection: Callable[[Live], str | None] | None,
    share: float | None = None,
) -> str | None:
    """Returns why it was refused. Without `objection` it is forced; without `share`, promoted.

    `seen` is the release that was current when the command began.
    """
    release, force = models.release(name), objection is None
    if release != seen:
        return _CHANGED
    if objection:
        breaks = "; ".join(breakages(models, name, release, model))
        if refusal := breaks or objection(Live.of(models, name, release)):
            return refusal
    # What was judged is what serves: not a line that this version had long ago.
    fresh = not (release.trial and release.trial.version == version)
    try:
        if share is None:
            releasing.promote(
                models, name, version, force=force, fresh=fresh, expected=release.number
            )
        else:
            trials.start_trial(
                models, name, version, share, force=force, fresh=fresh, expected=release.number
            )
    except Outdated:
        return _CHANGED
    return None
