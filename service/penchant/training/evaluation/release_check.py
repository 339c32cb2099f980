"""The release check: whether a version is as good as the live model. docs/training.md has the rule.

Every doubt goes to the live model, since refusing a version loses nothing.
"""

import statistics
from collections.abc import Callable, Collection
from datetime import datetime
from typing import NamedTuple

import numpy as np
from scipy.special import rel_entr, stdtrit

from penchant.errors import Invalid
from penchant.model.compiled import Flags, Floats
from penchant.model.learning import SOURCE, UNLABELLED
from penchant.model.model import Model, Scorer
from penchant.registry.records import Release
from penchant.registry.registry import Registry
from penchant.tables.source import listing
from penchant.training.evaluation.learned import Learned, Outline, learned_by, overlap
from penchant.training.evaluation.measures import Predictions
from penchant.training.streaming.scoring import Scored

_TOLERANCE = 0.001  # Two solvers of one objective can differ by less than this.
_RULED_OUT, _CONFIDENCE = 0.02, 0.95  # The rows must be enough to rule out this much more loss.
_FEWEST_LABELS = 10  # Of each kind. With fewer, a confidence bound cannot be trusted.
_UNSHOWN_SHARE = 0.25  # What categories without a label count for, beside those with one.
_RESIDUE = 1e-12  # Rounding leaves less than this in the weight of a column without values.
_SUREST = 1e-15
_CURE = "`evaluate --promote` on newer rows would settle it"


class Live(NamedTuple):
    """The released version, with all that it has learned online."""

    version: int
    model: Model
    learned: Learned | None
    online_since: datetime | None  # None if it has learned nothing since it was trained.

    @classmethod
    def of(cls, models: Registry, name: str, release: Release) -> Live:
        loaded, manifest = models.load(name, Model), models.manifest(name, release.version)
        since = None
        if loaded.revision:
            began, line = release, release.arms[0].line
            while began.number > 1 and _has_line(models.release(name, began.number - 1), line):
                began = models.release(name, began.number - 1)
            since = began.created
        elif "as checkpointed at" in manifest.origin:  # Rolled back to, or replayed on, one.
            since = manifest.created
        return cls(release.version, loaded.model, learned_by(manifest), since)

    def __str__(self) -> str:
        return f"live version {self.version}"


class Evidence(NamedTuple):
    """A version's predictions for some rows of a table, and the means to get another model's."""

    scored: Scored
    predictions: Predictions
    table: Outline
    score: Callable[[Scorer], Scored]  # The same rows.
    valued: Collection[str]  # The features that have a value in the table.


def objection(
    live: Live,
    learned: Learned | None,
    evidence: Evidence,
    seen: Flags | None = None,
) -> str | None:
    """Why a version must not serve in place of the live one. It had learned the `seen` rows."""
    places, stamps = evidence.scored.places, evidence.scored.stamps
    if not len(places):
        return f"it has no held-out rows on which to compare it with {live}"
    unseen = np.ones(len(places), np.bool_) if seen is None else ~seen
    known = overlap(live.learned, evidence.table)
    fresh = unseen & ~known.covers(places, stamps)
    recorded = _recorded_losses(learned, live.learned)
    withheld = sorted(_with_weights(live.model) - {*evidence.valued})
    if live.online_since:
        if stamps is not None and evidence.table.clock is None:
            fresh &= stamps >= live.online_since.timestamp() * 1e6
        if not fresh.any() or _same_rows(evidence, live.learned):
            return (
                f"{live} has been learning online since {live.online_since:%Y-%m-%d %H:%M} UTC, "
                "and no held-out row is that recent; train on its archive too"
            )
    elif recorded and (withheld or not fresh.any()):
        return _if_worse(live, *recorded)
    elif not fresh.any() and known.has_newest:
        fresh = unseen  # Having learned them flatters the live one, which errs on the safe side.
    if not fresh.any():
        whose = str(live) if unseen.any() else "it"
        return f"{whose} has learned these rows, so they cannot show which is better; {_CURE}"
    try:
        theirs = evidence.score(live.model).probabilities[fresh]
    except Invalid as error:
        return f"the live version cannot score these rows for a comparison ({error})"
    found = _compared(
        live, evidence.predictions.only(fresh), theirs, learned.partly_labelled if learned else 1
    )
    if withheld and not found:
        return (
            f"{live} uses {listing(withheld)}, for which no value was read, so it could not show "
            "what it can do; `evaluate --promote` on newer rows with those columns would settle it"
        )
    return found


def _compared(live: Live, ours: Predictions, theirs: Floats, doubt: float) -> str | None:
    """By log loss. Where a category has no label, the live model's probability stands for one.

    An archive labels only what was shown, so it cannot otherwise tell of the harm done elsewhere.
    `doubt` is the share of such rows among those that the new version learned from.
    """
    shared = [name for name in ours.categories if name in live.model.categories]
    own = [ours.categories.index(name) for name in shared]
    labels, weights = ours.labels[:, own], ours.weights / ours.weights.sum()
    is_labelled = labels != UNLABELLED
    labelled, unlabelled = weights @ is_labelled.sum(axis=1), weights @ (~is_labelled).sum(axis=1)
    if not labelled:
        return f"it has no held-out labels in common with {live}"
    q = theirs[:, [live.model.categories.index(name) for name in shared]]
    p, q = (one.clip(_SUREST, 1 - _SUREST) for one in (ours.probabilities[:, own], q))
    truth = np.where(is_labelled, labels, q)
    counts = np.where(is_labelled, 1, doubt * min(1, _UNSHOWN_SHARE * labelled / (unlabelled or 1)))
    losses, live_losses = (
        ((rel_entr(truth, one) + rel_entr(1 - truth, 1 - one)) * counts).sum(axis=1) / labelled
        for one in (p, q)
    )
    loss, live_loss = float(weights @ losses), float(weights @ live_losses)
    if worse := _if_worse(live, loss, live_loss, ours.rows):
        return worse + " (it is charged for differing where nothing was shown)" * bool(unlabelled)
    is_scant = min(np.count_nonzero(labels == side) for side in (0, 1)) < _FEWEST_LABELS
    if is_scant or _upper_bound(losses - live_losses, weights) > _RULED_OUT * live_loss:
        return f"{ours.rows:,} held-out rows are too few to show that it is as good as {live}"
    return None


def _upper_bound(values: Floats, weights: Floats) -> float:
    """Of their mean, by Student's t. The weights add up to 1."""
    mean, freedom = weights @ values, 1 / (weights @ weights) - 1
    if freedom < 1:
        return np.inf
    variance = weights**2 @ (values - mean) ** 2 * (1 + 1 / freedom)
    return float(mean + stdtrit(freedom, _CONFIDENCE) * np.sqrt(variance))


def _if_worse(live: Live, loss: float, live_loss: float, rows: int) -> str | None:
    if loss <= (1 + _TOLERANCE) * live_loss:
        return None
    return (
        f"it is worse than {live}, with a log loss of {loss:.5g} against {live_loss:.5g} "
        f"on {rows:,} held-out rows"
    )


def _recorded_losses(
    ours: Learned | None, theirs: Learned | None
) -> tuple[float, float, int] | None:
    """Each one's loss and the number of rows, if `train` held out the same rows for both."""
    if not (ours and theirs and ours.held_out == theirs.held_out):
        return None
    if not ours.log_losses or ours.log_losses.keys() != theirs.log_losses.keys():
        return None
    losses = (statistics.fmean(one.log_losses.values()) for one in (ours, theirs))
    return next(losses), next(losses), ours.held_out_rows


def _same_rows(evidence: Evidence, learned: Learned | None) -> bool:
    return learned is not None and learned.held_out == evidence.predictions.checksum()


def _has_line(release: Release, line: str) -> bool:
    return any(arm.line == line for arm in release.arms)


def _with_weights(model: Model) -> set[str]:
    rows = np.flatnonzero((np.abs(model.weights[1:]) > _RESIDUE).any(axis=1)) + 1
    _, firsts = np.unique(model.table.data[rows, SOURCE], return_index=True)
    return {model.term(row)[0] for row in rows[firsts].tolist()}
