"""Cross-fitted trees: each half of the rows grows its own, whose leaves the other half weighs.

A tree looks better than it is on the rows that grew it, so those rows never see its leaves.
"""

from typing import NamedTuple

import numpy as np

from penchant.model.compiled import Flags, Floats, Integers
from penchant.model.forest import Forest
from penchant.model.spec import Spec
from penchant.tables.batch import Batch
from penchant.training.ensembles.ensemble import USUAL_TREES, Ensemble
from penchant.training.ensembles.flattening import flatten
from penchant.training.ensembles.growing import Grown, Sample, boost, random_forest
from penchant.training.ensembles.inputs import choose_inputs, input_matrix
from penchant.training.parallel import in_parallel

_MOST_ROWS = 400_000  # A hundred trees gain little from more. The leaves' weights use them all.
_MOST_CELLS = 20_000_000


class Crossed(NamedTuple):
    """A forest, and for each of its nodes where it came from."""

    forest: Forest
    halves: Integers
    categories: Integers
    logits: Floats  # What a leaf adds to its category's logit, by LightGBM's account.


def halves_of(size: int) -> Integers:
    return np.random.default_rng(2).permutation(size) % 2


def grow_crossed(spec: Spec, table: Batch, weights: Floats, ensemble: Ensemble) -> Crossed | None:
    """From the rows whose weight is not zero. None where no split helps."""
    chosen = _affordable(weights, table.features.width)
    table, weights, halves = table.only(chosen), weights[chosen], halves_of(table.size)[chosen]
    if not (inputs := choose_inputs(spec, table)):
        return None
    matrix = input_matrix(spec, table, inputs)
    counts = _shared_out(ensemble.max_trees or USUAL_TREES, table)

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


def _affordable(weights: Floats, features: int) -> Flags:
    most = min(_MOST_ROWS, _MOST_CELLS // max(features, 1))
    chosen = np.zeros(len(weights), np.bool_)
    chosen[np.random.default_rng(3).permutation(np.flatnonzero(weights))[:most]] = True
    return chosen


def _shared_out(trees: int, table: Batch) -> dict[int, int]:
    """Each category's trees in one half. The odd ones go to those with the most to learn from.

    Every category has a weight for every leaf, so one that gets no tree still gains.
    """
    rarer = np.minimum((table.labels == 1).sum(axis=0), (table.labels == 0).sum(axis=0))
    ranked = [int(at) for at in np.argsort(-rarer, kind="stable") if rarer[at]][: trees // 2]
    each, odd = divmod(trees // 2, max(len(ranked), 1))
    return {category: each + (place < odd) for place, category in enumerate(ranked)}
