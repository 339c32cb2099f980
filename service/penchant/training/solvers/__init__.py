"""The ways to minimise the objective. docs/solvers.md has their maths."""

from collections.abc import Callable, Sequence
from functools import partial

from penchant.model.compiled import Floats
from penchant.training.fitting.objective import Objective, Problem
from penchant.training.solvers.consensus import admm
from penchant.training.solvers.descent import Solution, descend
from penchant.training.solvers.directions import ConjugateGradient, GradientDescent, Lbfgs
from penchant.training.solvers.naive_bayes import gaussian_nb
from penchant.training.solvers.stochastic import sgd

Solver = Callable[[Objective, Sequence[Problem], Floats, float], Solution]
"""Solves one or more problems from a start, to a relative tolerance. Other weights stay."""

SOLVERS: dict[str, Solver] = {
    "lbfgs": partial(descend, Lbfgs),
    "sgd": sgd,
    "gd": partial(descend, GradientDescent),
    "cg": partial(descend, ConjugateGradient),
    "admm": admm,
    "gaussian-nb": gaussian_nb,
}
TOLERANCE = 3e-6
