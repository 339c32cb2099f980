"""Consensus ADMM: each part of the rows fits weights of its own, which are pulled to agree.

Distances are measured by the preconditioner M, so that one pull ρ suits every column.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from penchant.model.compiled import Floats
from penchant.training.fitting.objective import Objective, Penalty, Problem
from penchant.training.fitting.shards import Shard, Shards, Sums
from penchant.training.solvers.descent import Solution, descend, shrink
from penchant.training.solvers.directions import Lbfgs

_MOST_ROUNDS = 1000
_FIRST_PULL = 0.3
_RELAXATION = 1.6
_IMBALANCE = 10  # Between the squared residuals, past which ρ is halved or doubled.
_ADAPTING_ROUNDS = 100  # After these ρ stays, as the proof of convergence needs.
_PATIENCE = 3


class _Ask(NamedTuple):
    """What one problem asks of every part in a round."""

    problem: Problem
    agreed: Floats
    anchors: Floats  # z − u, a row for each part.
    pull: float


class _Local(Problem):
    """A part's loss as if it were all the rows', the L2 term, and ½·ρ·‖x − anchor‖² by M."""

    def __init__(self, whole: Problem, share: float, anchor: Floats, pull: float) -> None:
        vars(self).update(vars(whole))
        self.penalty = Penalty(l2=whole.penalty.l2)
        self._whole, self._share, self._anchor, self._pull = whole, share, anchor, pull

    def with_penalty(self, point: Floats, loss: float, gradient: Floats) -> tuple[float, Floats]:
        value, slope = super().with_penalty(point, loss / self._share, gradient / self._share)
        away = point - self._anchor
        pulled = self._pull * self._whole.stretched(away)
        return value + float(away @ pulled) / 2, slope + pulled

    def precondition(self, gradient: Floats) -> Floats:
        return self._whole.precondition(gradient) / (1 + self._pull)


class _Consensus:
    """One problem's agreed point z, and each part's scaled dual u."""

    def __init__(self, problem: Problem, point: Floats, shares: Floats, slopes: Floats) -> None:
        self.problem, self.agreed, self._shares = problem, point, shares
        self._pull, self._values = _FIRST_PULL, list[float]()
        # With these duals a start at the optimum stays there, so a warm start is not wasted.
        usual = shares @ slopes if not problem.penalty.l1 else 0
        self._duals = np.array([problem.precondition(usual - own) for own in slopes]) / self._pull
        self._residual = np.inf

    def ask(self) -> _Ask:
        return _Ask(self.problem, self.agreed, self.agreed - self._duals, self._pull)

    def agree(self, points: Floats) -> None:
        problem, before = self.problem, self.agreed
        relaxed = before + _RELAXATION * (points - before)
        self.agreed = self._shares @ (relaxed + self._duals)
        if l1 := problem.penalty.l1:
            reach = problem.precondition(problem.penalised(np.full(len(before), l1)))
            self.agreed = shrink(self.agreed, reach / self._pull)
        self._duals += relaxed - self.agreed
        apart = float(self._shares @ [self._squared(own - self.agreed) for own in points])
        moved = self._squared(self.agreed - before)
        self._residual = self._pull * (apart + moved)
        if len(self._values) < _ADAPTING_ROUNDS:
            factor = 2.0 ** ((apart > _IMBALANCE * moved) - (moved > _IMBALANCE * apart))
            self._pull *= factor
            self._duals /= factor

    def has_ended(self, value: float, tolerance: float) -> bool:
        self._values.append(value)
        enough = tolerance * (value + self.problem.negligible)
        recent = self._values[-_PATIENCE:]
        is_still = len(recent) == _PATIENCE and max(recent) - min(recent) < enough
        return value < self.problem.negligible or (is_still and self._residual < enough)

    def _squared(self, step: Floats) -> float:
        return float(step @ self.problem.stretched(step))


def admm(
    objective: Objective, problems: Sequence[Problem], start: Floats, tolerance: float
) -> Solution:
    weights, by_part = start.copy(), objective.shards.by_part
    found = by_part(partial(_opening, problems, start))
    parts = [at for at, one in enumerate(found) if one[0]]
    shares = np.array([found[at][0] for at in parts]) / sum(one[0] for one in found)
    running = []
    for place, problem in enumerate(problems):
        point = problem.point(start)
        slopes = [
            problem.with_penalty(point, 0, found[at][1][place] / share)[1]
            for at, share in zip(parts, shares, strict=True)
        ]
        running.append(_Consensus(problem, point, shares, np.array(slopes)))
    for _ in range(_MOST_ROUNDS):
        asks = [one.ask() for one in running]
        answers = by_part(partial(_solve_part, asks, parts, shares, start.shape, tolerance))
        for place, one in enumerate(running):
            one.agree(np.array([answers[at][place] for at in parts]))
            weights[one.problem.categories] = one.problem.weights(one.agreed)
        values = objective.evaluate(
            [one.problem for one in running], [one.agreed for one in running]
        )
        running = [
            one
            for one, (value, _) in zip(running, values, strict=True)
            if not one.has_ended(value, tolerance)
        ]
        if not running:
            break
    return Solution(weights, converged=not running)


def _opening(
    problems: Sequence[Problem], start: Floats, part: int, shards: Shards
) -> tuple[float, list[Floats]]:
    """A part's weight, and the gradient of its loss for each problem."""
    categories = np.concatenate([problem.categories for problem in problems])

    def measure(shard: Shard) -> Sums:
        weight = shard.weights.sum(dtype=np.float64, keepdims=True)
        return weight, shard.loss_and_gradient(start[categories], categories)[1]

    sums = shards.sum(measure)
    return (float(sums[0][0]), np.split(sums[1], len(problems))) if sums else (0.0, [])


def _solve_part(
    asks: list[_Ask],
    parts: list[int],
    shares: Floats,
    shape: tuple[int, ...],
    tolerance: float,
    part: int,
    shards: Shards,
) -> list[Floats]:
    if part not in parts:
        return []
    place, start = parts.index(part), np.zeros(shape)
    own = [_Local(ask.problem, shares[place], ask.anchors[place], ask.pull) for ask in asks]
    for ask in asks:
        start[ask.problem.categories] = ask.problem.weights(ask.agreed)
    is_softmax = len(asks[0].problem.categories) > 1
    solved = descend(Lbfgs, Objective(shards, is_softmax), own, start, tolerance).weights
    return [problem.point(solved) for problem in own]
