"""A whole fit: on the earlier rows to choose and to measure, and then on all of them."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import expit, softmax
from threadpoolctl import threadpool_limits

from penchant.errors import Invalid
from penchant.model.compiled import Flags, Floats, Integers
from penchant.model.learning import PRIOR_VARIANCE
from penchant.model.model import Model
from penchant.model.spec import Spec
from penchant.tables.batch import Batch
from penchant.training.fitting.memory import Parts, encode_parts, in_memory
from penchant.training.fitting.objective import Objective, Penalty, Problem
from penchant.training.fitting.pooling import pooled_weights, shared_columns
from penchant.training.fitting.recipe import Recipe
from penchant.training.fitting.scaling import frozen_spec
from penchant.training.fitting.shards import Shards
from penchant.training.fitting.splitting import sampled_weights
from penchant.training.fitting.strength import choose_strengths, usual_penalty
from penchant.training.fitting.vocabulary import Vocabulary
from penchant.training.solvers import SOLVERS, TOLERANCE

_USUAL_PASSES = 80


class Fit(NamedTuple):
    model: Model
    held_out: Floats  # Probabilities for the held-out rows, from before they were learned.
    penalties: dict[str, Penalty]
    passes: int
    notes: list[str]


class Solved(NamedTuple):
    objective: Objective
    problems: list[Problem]
    weights: Floats
    converged: bool


FirstFit = Callable[[Objective, Shards | None], Solved]
"""Solves an objective, given the held-out rows if there are any."""


class Passes:
    """Counts passes over the rows. Nobody knows how many it will take, so progress slows."""

    def __init__(self, show: Callable[[float], None], usual: float) -> None:
        self.count, self._show, self._usual = 0, show, usual

    def add(self) -> None:
        self.count += 1
        self._show(self.count / (self.count + self._usual))


def fit_table(
    spec: Spec,
    table: Batch,
    weights: Floats,
    held_out: Flags,
    recipe: Recipe,
    show: Callable[[float], None] = lambda share: None,
) -> Fit:
    """Fit a table that is in memory. A row of weight zero counts nowhere."""
    spec = frozen_spec(spec, table.features, recipe)
    check_fit(spec, recipe)
    sampled = sampled_weights(table.labels, weights, recipe.negatives)
    check_rows(int(np.count_nonzero(sampled * ~held_out)))
    passes, counted_rows = Passes(show, _USUAL_PASSES), int(np.count_nonzero(weights))
    # Shards have the cores to themselves; BLAS threads beneath them would only fight.
    with threadpool_limits(1, "blas"):
        vocabulary, parts = encode_parts(spec, table, weights, sampled, held_out)
        first_fit = plain_fit(spec, vocabulary, recipe)
        early, final = fit_twice(parts, first_fit, spec.softmax, recipe, passes)
        probabilities = probabilities_of(parts.later.logits(early.weights), spec.softmax)
        return as_fit(spec, vocabulary, final, counted_rows, probabilities, passes)


def check_fit(spec: Spec, recipe: Recipe) -> None:
    spec.check()
    if spec.softmax and recipe.negatives < 1:
        raise Invalid("every row of a softmax model is positive, so leave out --sample-negatives")


def check_rows(earlier_rows: int) -> None:
    if not earlier_rows:
        raise Invalid("no row is left to learn from; check the weights and --holdout")


def fit_twice(
    parts: Parts, first_fit: FirstFit, is_softmax: bool, recipe: Recipe, passes: Passes
) -> tuple[Solved, Solved]:
    """On the earlier rows, and then on all. Without later ones, that is the same fit."""
    earlier, later, thinned = parts
    judges = in_memory(later) if len(later.rows) else None
    early = first_fit(Objective(in_memory(earlier), is_softmax, passes.add), judges)
    if not len(thinned.rows):
        return early, early
    whole = Objective(in_memory(earlier, thinned), is_softmax, passes.add)
    return early, refit(whole, early.problems, early.weights, recipe)


def plain_fit(spec: Spec, vocabulary: Vocabulary, recipe: Recipe) -> FirstFit:
    shared = shared_columns(spec.categories, vocabulary.numbers())
    return partial(solve, recipe=recipe, shared=shared)


def solve(
    objective: Objective, held_out: Shards | None, recipe: Recipe, shared: Integers | None = None
) -> Solved:
    """Minimise with the recipe's penalty, or else with the one that suits the held-out rows."""
    if recipe.given_penalty is not None or held_out is None:
        return refit(objective, [], objective.baseline(), recipe)
    is_plain = recipe.linear or recipe.penalty
    centre = None if is_plain or shared is None else pooled_weights(objective, shared)
    solver, kind = SOLVERS[recipe.solver], recipe.penalty or "l2"
    problems, weights = choose_strengths(objective, held_out, solver, kind, centre)
    return Solved(objective, problems, weights, converged=True)


def refit(
    objective: Objective,
    solved: list[Problem],
    weights: Floats,
    recipe: Recipe,
    tolerance: float = TOLERANCE,
) -> Solved:
    """The same penalties on more rows, starting from the weights that are known."""
    start, known = objective.baseline(), {}
    for problem in solved:
        start[problem.categories] = weights[problem.categories]
        known[problem.categories[0]] = problem.penalty, problem.centre
    unknown = recipe.given_penalty or usual_penalty(objective), None
    problems = [
        objective.problem(group, *known.get(group[0], unknown)) for group in objective.groups()
    ]
    if not problems:
        return Solved(objective, [], start, converged=True)
    solver = SOLVERS[recipe.solver]
    return Solved(objective, problems, *solver(objective, problems, start, tolerance))


def probabilities_of(logits: Floats, is_softmax: bool) -> Floats:
    return np.asarray(softmax(logits, axis=1) if is_softmax else expit(logits))


def as_fit(
    spec: Spec, vocabulary: Vocabulary, solved: Solved, rows: int, held_out: Floats, passes: Passes
) -> Fit:
    """`rows` is how many of the table's have a weight, before any negatives are dropped."""
    penalties = {
        spec.categories[at]: one.penalty for one in solved.problems for at in one.categories
    }
    model, notes = as_model(spec, vocabulary, solved, rows), _notes(spec, vocabulary, solved)
    return Fit(model, held_out, penalties, passes.count, notes)


def as_model(spec: Spec, vocabulary: Vocabulary, solved: Solved, rows: int) -> Model:
    """A weight's step size is the variance that the rows left in it: 1 / (curvature + prior).

    So the more rows stand behind a weight, the more clicks it takes to move it.
    """
    objective, problems, weights, _ = solved
    geometry, references = objective.geometry, vocabulary.references()
    # Row weights say what matters more; they do not add evidence.
    unit = max(geometry.weight / rows, 1e-300)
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


def _notes(spec: Spec, vocabulary: Vocabulary, solved: Solved) -> list[str]:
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
