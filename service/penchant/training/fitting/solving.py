"""An objective solved with the penalty that was given or that suits it, and the model it gives."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from penchant.model.compiled import Floats, Integers
from penchant.model.learning import PRIOR_VARIANCE
from penchant.model.model import Model
from penchant.model.spec import Spec
from penchant.training.fitting.objective import Objective, Problem
from penchant.training.fitting.pooling import pooled_weights
from penchant.training.fitting.recipe import Recipe
from penchant.training.fitting.shards import Shards
from penchant.training.fitting.strength import choose_strengths, usual_penalty
from penchant.training.fitting.vocabulary import Vocabulary
from penchant.training.solvers import SOLVERS, TOLERANCE


class Solved(NamedTuple):
    objective: Objective
    problems: list[Problem]
    weights: Floats
    converged: bool


def solve(
    objective: Objective,
    held_out: Shards | None,
    recipe: Recipe,
    shared: Integers | None = None,
    centre: Callable[[Floats], Floats] | None = None,
) -> Solved:
    """Minimise with the recipe's penalty, or else with the one that suits the held-out rows.

    Unless a kind of penalty was asked for, L2 pulls towards one fit of the `shared` columns, or
    towards what `centre` makes of the baseline's weights.
    """
    if recipe.given_penalty is not None or held_out is None:
        return refit(objective, None, recipe)
    towards = None
    if centre and not recipe.penalty:
        towards = centre(objective.baseline())
    elif shared is not None and not (recipe.penalty or recipe.linear):
        towards = pooled_weights(objective, shared)
    solver, kind = SOLVERS[recipe.solver], recipe.penalty or "l2"
    problems, weights = choose_strengths(objective, held_out, solver, kind, towards)
    return Solved(objective, problems, weights, converged=True)


def refit(
    objective: Objective, before: Solved | None, recipe: Recipe, tolerance: float = TOLERANCE
) -> Solved:
    """The same penalties on more rows, starting from the weights that are known."""
    start, known = objective.baseline(), {}
    if before:
        for problem in before.problems:
            start[problem.categories] = before.weights[problem.categories]
            known[problem.categories[0]] = problem.penalty, problem.centre
    unknown = recipe.given_penalty or usual_penalty(objective), None
    problems = [
        objective.problem(group, *known.get(group[0], unknown)) for group in objective.groups()
    ]
    if not problems:
        return Solved(objective, [], start, converged=True)
    solver = SOLVERS[recipe.solver]
    return Solved(objective, problems, *solver(objective, problems, start, tolerance))


def as_model(spec: Spec, vocabulary: Vocabulary, solved: Solved, unit: float) -> Model:
    """A weight's step size is the variance that the rows left in it: 1 / (curvature + prior).

    So the more rows stand behind a weight, the more clicks it takes to move it. `unit` is
    the weight that counts as one row.
    """
    objective, problems, weights, _ = solved
    geometry, references = objective.geometry, vocabulary.references()
    curvature = objective.curvature(weights) / unit
    prior = np.full((len(weights), 1), max(geometry.terms_per_row, 1) / PRIOR_VARIANCE)
    for problem in problems:
        prior[problem.categories] += problem.penalty.l2 / unit
    steps = 1 / (curvature + prior)
    steps[:, 0] = 1 / (curvature[:, 0] + 1 / PRIOR_VARIANCE)
    # A reference bin is what the intercept describes, and is known as well as that is.
    steps = np.hstack([steps, np.repeat(np.minimum(steps[:, :1], 1 / prior), len(references), 1)])
    weights = np.pad(weights, ((0, 0), (0, len(references))))
    return Model.fitted(spec, vocabulary.terms() + references, weights.T, steps.T)


def notes_on(spec: Spec, vocabulary: Vocabulary, solved: Solved) -> list[str]:
    geometry, notes = solved.objective.geometry, []
    for name, labelled, positives in zip(
        spec.categories, geometry.labelled, geometry.positives, strict=True
    ):
        if not 0 < positives < labelled:
            lacks = "labels" if not labelled else "negatives" if positives else "positives"
            notes.append(f"Category {name!r} has no {lacks}, so nothing was learned about it.")
    if vocabulary.left_out:
        notes.append(
            f"The {vocabulary.left_out:,} rarest tokens were left out, to stay within "
            f"max_weights = {spec.max_weights:,}."
        )
    if not solved.converged:
        notes.append("The solver was still improving at its last step; try lbfgs, or more --l2.")
    return notes
