"""Bootstrap fits. Their logits are linear in the weights, so the mean of the weights serves."""

import copy
from collections.abc import Sequence
from functools import partial

import numpy as np
from scipy.special import logit

from penchant.model.compiled import Floats
from penchant.training.fitting.objective import Objective, Problem
from penchant.training.fitting.shards import Shard, Shards
from penchant.training.solvers import TOLERANCE, Solver

_SCALING_STEPS = 6


def over(objective: Objective, shards: Shards) -> Objective:
    """The objective on rows so like its own that its geometry need not be measured again."""
    other = copy.copy(objective)
    other.shards = shards
    return other


def bootstrap_fits(
    objective: Objective, problems: Sequence[Problem], start: Floats, solver: Solver, bags: int
) -> list[Floats]:
    """Rubin's Bayesian bootstrap: each row's weight is multiplied by an exponential draw.

    It varies as resampling does, but cannot leave a rare category without its positives.
    """
    if bags == 1 or not problems:
        return [start] * bags
    members = [
        solver(
            over(objective, objective.shards.map(partial(_redrawn, bag))),
            problems,
            start,
            TOLERANCE,
        ).weights
        for bag in range(bags)
    ]
    mean = np.mean(members, axis=0)
    shift = _calibrated(objective, mean) - mean
    return [member + shift for member in members]


def _redrawn(bag: int, shard: Shard) -> Shard:
    """The same draws each time, since a shard on disk is read anew for every pass."""
    random = np.random.default_rng([bag, *shard.places[:1]])
    return shard.weighted(
        shard.weights * random.standard_exponential(len(shard.weights), np.float32)
    )


def _calibrated(objective: Objective, weights: Floats) -> Floats:
    """With the intercepts at which the rows are expected to have the positives that they have.

    A mean of logits makes a rare label rarer still. The steps are those of iterative scaling.
    """
    geometry, every, weights = objective.geometry, np.arange(len(weights)), weights.copy()
    scale = np.log if objective.softmax else logit
    for _ in range(_SCALING_STEPS):
        work = partial(Shard.loss_and_gradient, weights=weights, categories=every)
        excess = objective.shards.sum(work)[1][:, 0] / (geometry.labelled + geometry.unit)
        expected = np.clip(geometry.base_rates + excess, 1e-12, 1 - 1e-12)
        for group in objective.groups():
            weights[group, 0] += scale(geometry.base_rates[group]) - scale(expected[group])
    return weights
