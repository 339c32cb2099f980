"""The release check: whether a version is as good as the live model. docs/training.md has the rule.

Every doubt goes to the live model, since refusing a version loses nothing.
"""

import math
import statistics
from collections.abc import Callable, Collection, Iterator, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

import numpy as np

from penchant.errors import Invalid
from penchant.model.columns import CROSS, KIND
from penchant.model.compiled import Bytes, Flags, Floats, Integers
from penchant.model.learning import SOURCE, UNLABELLED, USES
from penchant.model.model import Model, Scorer
from penchant.registry.records import Release
from penchant.registry.registry import Registry
from penchant.tables.source import listing
from penchant.training.evaluation.label_rates import strange_rate
from penchant.training.evaluation.learned import Learned, Outline, learned_by, overlap
from penchant.training.evaluation.measures import Predictions
from penchant.training.evaluation.paired_losses import PairedLosses
from penchant.training.evaluation.served import Served
from penchant.training.streaming.scoring import Scored

_TOLERANCE = 0.001  # Two solvers of one objective can differ by less than this.
_RULED_OUT = 0.02  # The rows must be enough to rule out this much more loss.
_FEWEST_LABELS = 10  # Of each kind. With fewer, a confidence bound cannot be trusted.
_FEWEST_NEWEST = 50  # Rows, for a look at the newest ones alone.
_MISSED = 10  # Positives that a table was expected to have, for none at all to be a fault.
_RECENT = timedelta(days=14)  # Older rows say little of a model that has gone on learning.
_RESIDUE = 1e-12  # Rounding leaves less than this in the weight of a column without values.
_STRAY = 0.01  # Of the examples learned online, the share that may have had a feature now gone.
_CURE = "`evaluate --promote` on newer rows would settle it"


class Live(NamedTuple):
    """The released version, with all that it has learned online."""

    version: int
    line: str
    model: Model
    learned: Learned | None
    examples: float  # How many it has learned in all; infinite where an import does not say.
    since: datetime | None  # If it has learned online, only rows from then on can judge it.

    @classmethod
    def of(cls, models: Registry, name: str, release: Release) -> Live:
        loaded, manifest = models.load(name, Model), models.manifest(name, release.version)
        since = None
        if saved := models.checkpoints(name).of_line(line := release.arms[0].line):
            began = release
            while began.number > 1 and _has_line(models.release(name, began.number - 1), line):
                began = models.release(name, began.number - 1)
            since = max(began.created, saved[-1].created - _RECENT) if loaded.revision else None
        if not since and "as checkpointed at" in manifest.origin:  # Rolled back or replayed.
            since = manifest.created
        learned, examples = learned_by(manifest), float(loaded.model.table.data[0, USES])
        if manifest.origin != "create":
            examples += sum(file.rows for file in learned.files) if learned else math.inf
        return cls(release.version, line, loaded.model, learned, examples, since)

    def __str__(self) -> str:
        return f"live version {self.version}"


class Evidence(NamedTuple):
    """A version's predictions for some rows of a table, and the means to get another model's."""

    scored: Scored
    predictions: Predictions
    table: Outline
    score: Callable[[Scorer], Scored]  # The same rows.
    served: Callable[[str, Sequence[str]], Served]  # Likewise, by a line, for some categories.
    valued: Collection[str]  # The features that have a value in the table.
    positives: Flags  # The categories that have one in the table.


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
    withheld = _withheld(live.model, evidence.valued)
    if live.since:
        dates = None if evidence.table.clock else stamps
        fresh &= False if dates is None else dates >= live.since.timestamp() * 1e6
        if not fresh.any():
            return (
                f"{live} has been learning online, so only rows with an as_of from "
                f"{live.since:%Y-%m-%d %H:%M} UTC on can judge it, and none is held out; "
                "train on its archive too (--archive), or try this version as a shadow"
            )
    elif recorded and (withheld or not fresh.any()):
        return _if_worse(live, *recorded)
    elif not fresh.any() and known.has_newest:
        fresh = unseen  # Having learned them flatters the live one, which errs on the safe side.
    if not fresh.any():
        whose = str(live) if unseen.any() else "it"
        return f"{whose} has learned these rows, so they cannot show which is better; {_CURE}"
    shared = [name for name in evidence.predictions.categories if name in live.model.categories]
    try:
        rescored = evidence.score(live.model).probabilities
    except Invalid as error:
        return f"the live version cannot score these rows for a comparison ({error})"
    ours = evidence.predictions.of(shared)
    rescored = rescored[:, list(map(live.model.categories.index, shared))]
    is_traffic, served = evidence.served(live.line, shared)
    # The live model has since learned its traffic, so only what it served then is a fair figure.
    theirs = Predictions(
        shared, np.where(np.isnan(served), rescored, served), ours.labels, ours.weights
    )
    own = fresh & ~np.isnan(served).all(axis=1)
    on_traffic = not _is_scant(ours.labels[own])
    judges, doubt = own if on_traffic else fresh, learned.partly_labelled if learned else 1
    times = stamps[judges] if live.since and stamps is not None else None
    found = _compared(
        live, ours.only(judges), theirs.probabilities[judges], times, doubt, on_traffic
    )
    if withheld:
        return found or (
            f"{live} uses {listing(withheld)}, for which no value was read, so it could not show "
            "what it can do; `evaluate --promote` on newer rows with those columns would settle it"
        )
    return (
        "; and ".join(filter(None, [_suspicion(live, evidence, theirs, ~is_traffic), found]))
        or None
    )


def _suspicion(live: Live, evidence: Evidence, theirs: Predictions, rows: Flags) -> str | None:
    """Why the labels look wrong. The saved version has learned all these `rows`, judges or not."""
    absent = np.array(evidence.predictions.categories)[~evidence.positives].tolist()
    expected = theirs.probabilities.mean(axis=0) * evidence.table.rows
    missed = zip(theirs.categories, expected > _MISSED, strict=True)
    if lost := [name for name, is_expected in missed if is_expected and name in absent]:
        return f"the table has no positive label for {listing(lost)}"
    theirs, stamps = theirs.only(rows), evidence.scored.stamps
    for some in (np.arange(theirs.rows), *_newest(None if stamps is None else stamps[rows])):
        if len(some) and (rate := strange_rate(theirs.only(some), live.examples)):
            which = "the newest " * (len(some) < theirs.rows) + f"{len(some):,} held-out rows"
            return f"the table's labels look wrong: in {which}, {rate} as {live} expects"
    return None


def _compared(
    live: Live,
    ours: Predictions,
    theirs: Floats,
    stamps: Integers | None,
    doubt: float,
    on_traffic: bool,
) -> str | None:
    labels, judges = ours.labels, f"{ours.rows:,} held-out rows" + " of its traffic" * on_traffic
    if (labels == UNLABELLED).all():
        return f"it has no held-out labels in common with {live}"
    losses = PairedLosses.of(ours.probabilities, theirs, labels, ours.weights, doubt)
    if worse := _if_worse(live, *losses.means(), judges):
        is_partial = bool((labels == UNLABELLED).any())
        return worse + " (it is charged for differing where nothing was shown)" * is_partial
    if _is_scant(labels) or losses.excess()[1] > _RULED_OUT:
        return f"{ours.rows:,} held-out rows are too few to show that it is as good as {live}"
    for rows in _newest(stamps):
        if not _is_scant(labels[rows]) and (newest := losses.take(rows)).excess()[0] > _TOLERANCE:
            return _if_worse(live, *newest.means(), f"the newest {len(rows):,} rows")
    # On labels that were joined to the wrong rows, a model that knows nothing is the better one.
    # Rows that label only what was shown are too alike to tell.
    is_complete = (labels != UNLABELLED).all(axis=1).mean() > 0.5
    if is_complete and not on_traffic and not _beats_a_constant(ours):
        return f"it is not clearly better than a constant on {judges}, so their labels may be wrong"
    return None


def _beats_a_constant(ours: Predictions) -> bool:
    positives, negatives = (ours.weights @ (ours.labels == side) for side in (1, 0))
    rates = positives / np.where(positives, positives + negatives, 1)
    constant = np.broadcast_to(rates, ours.labels.shape)
    losses = PairedLosses.of(ours.probabilities, constant, ours.labels, ours.weights, doubt=0)
    return losses.excess()[1] < -_TOLERANCE


def _newest(stamps: Integers | None) -> Iterator[Integers]:
    """The last quarter, and so on, since a mean over weeks would hide a change of yesterday's."""
    if stamps is None:
        return
    times = np.sort(stamps)
    while len(times := times[len(times) * 3 // 4 :]) >= _FEWEST_NEWEST:
        yield np.flatnonzero(stamps >= times[0])  # A part of one date would be no fair sample.


def _is_scant(labels: Bytes) -> bool:
    return any(np.count_nonzero(labels == side) < _FEWEST_LABELS for side in (0, 1))


def _if_worse(live: Live, loss: float, live_loss: float, rows: str) -> str | None:
    if loss <= (1 + _TOLERANCE) * live_loss:
        return None
    return (
        f"it is worse than {live}, with a log loss of {loss:.5g} against {live_loss:.5g} on {rows}"
    )


def _recorded_losses(
    ours: Learned | None, theirs: Learned | None
) -> tuple[float, float, str] | None:
    """Each one's loss and on which rows, if `train` held out the same rows for both."""
    if not (ours and theirs and ours.held_out == theirs.held_out):
        return None
    if not ours.log_losses or ours.log_losses.keys() != theirs.log_losses.keys():
        return None
    losses = (statistics.fmean(one.log_losses.values()) for one in (ours, theirs))
    return next(losses), next(losses), f"{ours.held_out_rows:,} held-out rows"


def _has_line(release: Release, line: str) -> bool:
    return any(arm.line == line for arm in release.arms)


def _withheld(model: Model, valued: Collection[str]) -> list[str]:
    """The features with weights that are not `valued`. A few stray names met online are let go."""
    names, terms = model.encoder.table, model.table.data
    rows = np.flatnonzero((np.abs(model.weights[1:]) > _RESIDUE).any(axis=1)) + 1
    sources = terms[rows, SOURCE].astype(np.int64)
    features, owners = np.unique(np.maximum(sources, ~sources), return_inverse=True)
    is_lost = np.array([names.name(row) not in valued for row in features.tolist()], np.bool_)
    is_lost &= names.data[features, KIND] != CROSS
    lost, uses = features[is_lost], terms[rows[is_lost[owners]], USES].sum()
    if uses < _STRAY * terms[0, USES]:
        lost = lost[model.encoder.pinned()[lost]]
    return sorted(map(names.name, lost.tolist()))
