"""Cross-fitted trees: each half of the rows grows its own, whose leaves the other half weighs.

A tree looks better than it is on the rows that grew it, so those rows never see its leaves.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from penchant.model.compiled import Floats, Integers
from penchant.model.forest import Forest
from penchant.model.spec import Spec
from penchant.tables.batch import Batch, join_batches
from penchant.training.dataset import Dataset
from penchant.training.ensembles.ensemble import USUAL_TREES, Ensemble
from penchant.training.ensembles.flattening import flatten
from penchant.training.ensembles.growing import Grown, Sample, boost, random_forest
from penchant.training.ensembles.inputs import choose_inputs, input_matrix
from penchant.training.fitting.splitting import Split, is_sampled
from penchant.training.parallel import in_parallel
from penchant.training.streaming.survey import Survey

_MOST_ROWS = 400_000  # A hundred trees gain little from more. The leaves' weights use them all.
_MOST_CELLS = 20_000_000


class Crossed(NamedTuple):
    """A forest, and for each of its nodes where it came from."""

    forest: Forest
    halves: Integers
    categories: Integers
    logits: Floats  # What a leaf adds to its category's logit, by LightGBM's account.


def halves_of(places: Integers) -> Integers:
    """0 or 1 for each row of a table, by a hash of its place (SplitMix64's finaliser)."""
    bits = places.astype(np.uint64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ bits >> np.uint64(shift)) * np.uint64(factor)
    return (bits >> np.uint64(63)).astype(np.int64)


def grow_crossed(spec: Spec, survey: Survey, split: Split, ensemble: Ensemble) -> Crossed | None:
    """From an even sample of the rows that are not held out. None where no split helps."""
    most = min(_MOST_ROWS, _MOST_CELLS // max(len(spec.features), 1))
    rows = split.rows - (split.negatives.size - split.negatives.wanted)
    earlier = rows * (1 - split.holdout.wanted / split.rows) if split.holdout else rows
    tables, *rest = zip(*survey.pieces.map(partial(_growers, split, most / earlier)), strict=True)
    table, (weights, places) = join_batches(tables), map(np.concatenate, rest)
    weights, halves = weights / survey.unit, halves_of(places)
    if not (table.size and (inputs := choose_inputs(spec, table, weights))):
        return None
    matrix = input_matrix(spec, table, inputs)
    counts = _shared_out(ensemble.max_trees or USUAL_TREES, table, weights)

    def grow(job: tuple[int, int]) -> Grown | None:
        category, half = job
        sample = Sample(inputs, matrix, table.labels[:, category], weights)
        if not (own := sample.only(halves == half)).has_both_labels:
            return None
        if ensemble.trees == "forest":
            return random_forest(own, counts[category])
        return boost(own, sample.only(halves != half), counts[category])

    jobs = [(category, half) for category in counts for half in (0, 1)]
    grown = list(in_parallel(grow, jobs))
    found = [
        (job, root)
        for job, one in enumerate(grown)
        for root in (one.trees() if one else ())
        if "split_feature" in root
    ]
    if not found:
        return None
    flat = flatten([root for _, root in found], inputs)
    owners, logits = np.array([job for job, _ in found])[flat.trees], flat.values.copy()
    for job, one in enumerate(grown):
        if one:
            logits[owners == job] = one.shares_of_logit(logits[owners == job])
    categories, growers = np.array(jobs)[owners].T
    return Crossed(flat.forest, growers, categories, logits)


def _growers(split: Split, share: float, piece: Dataset) -> tuple[Batch, Floats, Integers]:
    weights, places = split.sampled(piece) * ~split.held_out(piece), split.places(piece)
    chosen = (weights > 0) & is_sampled(places, share)
    return piece.table.only(chosen), weights[chosen], places[chosen]


def _shared_out(trees: int, table: Batch, weights: Floats) -> dict[int, int]:
    """Each category's trees in one half. The odd ones go to those with the most to learn from.

    Every category has a weight for every leaf, so one that gets no tree still gains.
    """
    rarer = np.minimum(weights @ (table.labels == 1), weights @ (table.labels == 0))
    ranked = [int(at) for at in np.argsort(-rarer, kind="stable") if rarer[at]][: trees // 2]
    each, odd = divmod(trees // 2, max(len(ranked), 1))
    return {category: each + (place < odd) for place, category in enumerate(ranked)}
