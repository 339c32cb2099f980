"""Choosing each category's penalty by its loss on held-out rows."""

import math
import statistics
from collections.abc import Callable
from functools import partial

import numpy as np

from penchant.model.compiled import Floats
from penchant.training.fitting.objective import Objective, Penalty, Problem
from penchant.training.fitting.recipe import PenaltyKind
from penchant.training.fitting.shards import Shard, Shards
from penchant.training.solvers import TOLERANCE, Solver

_PENALTIES: dict[PenaltyKind, Callable[[float], Penalty]] = {
    "l2": lambda strength: Penalty(l2=strength),
    "l1": lambda strength: Penalty(l1=strength),
    "both": lambda strength: Penalty(l1=math.sqrt(strength) / 2, l2=strength),
}
_LEVELS_PER_DECADE = 2  # A level is the exponent of a strength, in half decades.
_WEAKEST = -6
_ABOVE_THE_ROWS = 30  # The path starts at this many times a column's curvature.
_ROUGH = 30 * TOLERANCE  # Enough to rank strengths.
_CLEARLY_WORSE = 1.001


def usual_penalty(objective: Objective) -> Penalty:
    """For where no rows can choose: an L2 of 1."""
    return Penalty(l2=_strength(objective, level=0))


def choose_strengths(
    objective: Objective,
    held_out: Shards,
    solver: Solver,
    kind: PenaltyKind,
    centre: Floats | None,
) -> tuple[list[Problem], Floats]:
    """Weaken the penalty step by step, each fit starting from the last, while that helps.

    Returns each problem with its best penalty, and the weights that it gave. A category whose
    held-out labels are all alike cannot choose, and takes the middle of the others' choices.
    """
    geometry, groups = objective.geometry, objective.groups()

    def problem_at(group: int, level: int) -> Problem:
        penalty = _PENALTIES[kind](_strength(objective, level))
        return objective.problem(groups[group], penalty, centre)

    labelled, positives = held_out.sum(Shard.label_totals)
    can_choose = (positives > 0) & (positives < labelled)
    tops = np.maximum(_ABOVE_THE_ROWS * geometry.curvatures * geometry.weight / geometry.unit, 10)
    firsts = {
        at: round(_LEVELS_PER_DECADE * math.log10(tops[group].max()))
        for at, group in enumerate(groups)
        if can_choose[group].any()
    }
    weights = objective.baseline() if centre is None else centre
    best, lowest, chosen = weights.copy(), dict.fromkeys(firsts, math.inf), {}
    for level in range(max(firsts.values(), default=0), _WEAKEST - 1, -1):
        due = [at for at, first in firsts.items() if level <= first]
        if not due:
            continue
        weights = solver(objective, [problem_at(at, level) for at in due], weights, _ROUGH).weights
        work = partial(Shard.loss_and_gradient, weights=weights, categories=np.arange(len(weights)))
        losses = held_out.sum(work)[0]
        for at in due:
            loss = losses[groups[at]].sum()
            # A gain of under half a nat is luck, unless there is hardly more to gain.
            if loss < lowest[at] - min(0.5 * geometry.unit, 0.02 * loss):
                lowest[at], chosen[at], best[groups[at]] = loss, level, weights[groups[at]]
            # While the penalty is strong, a flat stretch may only mean that it still hides all.
            elif loss > _CLEARLY_WORSE * lowest[at] or level <= 0:
                del firsts[at]

    usual = statistics.median_high(chosen.values() or [0])
    problems = [problem_at(at, chosen.get(at, usual)) for at in range(len(groups))]
    if others := [problem for at, problem in enumerate(problems) if at not in chosen]:
        best = solver(objective, others, best, _ROUGH).weights
    return problems, best


def _strength(objective: Objective, level: int) -> float:
    """In proportion to the weight that counts as one row."""
    return float(f"{objective.geometry.unit * 10 ** (level / _LEVELS_PER_DECADE):.2g}")
