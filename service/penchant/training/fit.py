"""A whole fit: on the earlier rows to choose and to measure, and then on all of them.

It is the same for a table in memory, on disk or on Spark. Trees and bags end, like any other fit,
in one matrix of weights.
"""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from threadpoolctl import threadpool_limits

from penchant.errors import Invalid
from penchant.model.compiled import Floats
from penchant.model.forest import LEAVES
from penchant.model.model import Model
from penchant.model.spec import Spec
from penchant.training.dataset import Dataset
from penchant.training.ensembles.bagging import bootstrap_fits, over
from penchant.training.ensembles.crossing import grow_crossed
from penchant.training.ensembles.ensemble import Ensemble
from penchant.training.ensembles.leaves import LeafColumns, best_shares
from penchant.training.fitting.objective import Objective, Penalty
from penchant.training.fitting.pooling import shared_columns
from penchant.training.fitting.recipe import Recipe
from penchant.training.fitting.scaling import numbers_of
from penchant.training.fitting.shards import Shards
from penchant.training.fitting.solving import Solved, as_model, notes_on, refit, solve
from penchant.training.fitting.splitting import Split
from penchant.training.solvers import SOLVERS, TOLERANCE
from penchant.training.stages import Show, Stage, quietly
from penchant.training.streaming.encoded import encode
from penchant.training.streaming.parts import Parts
from penchant.training.streaming.pieces import OnePiece
from penchant.training.streaming.scoring import Scored, measured_share, sampling_notes
from penchant.training.streaming.survey import Survey

_USUAL_PASSES = {"held": 80, "streamed": 8}
_FOR_MEASURING = 30 * TOLERANCE  # As loose as the fits that choose the penalty.

_FirstFit = Callable[[Objective, Shards | None], Solved]
"""Solves an objective, given the held-out rows if there are any."""


class Fit(NamedTuple):
    model: Model
    members: list[Floats]  # Each bag's weights, in the order of the model's leading rows.
    split: Split
    held_out_rows: int
    measured_share: float
    measured: Scored  # That share of the held-out rows, from before they were learned.
    penalties: dict[str, Penalty]
    passes: int  # Over more than a sample.
    notes: list[str]


class _Bags(NamedTuple):
    early: Floats  # Their mean weights, before the held-out rows were learned.
    members: list[Floats]


def fit_dataset(spec: Spec, data: Dataset, recipe: Recipe, ensemble: Ensemble) -> Fit:
    numbers = numbers_of(spec, data.table.features.columns)
    survey = Survey(data.table.places.file, OnePiece(data), spec.categories, numbers)
    return fit(spec, survey, recipe, ensemble)


def fit(
    spec: Spec, survey: Survey, recipe: Recipe, ensemble: Ensemble, stage: Stage = quietly
) -> Fit:
    is_measured = recipe.holdout > 0
    if ensemble.trees and not is_measured:  # Leaves overfit unless some rows judge them.
        recipe = replace(recipe, holdout=Recipe().holdout)
    with ExitStack() as stack:
        # Shards have the cores to themselves; BLAS threads beneath them would only fight.
        stack.enter_context(threadpool_limits(1, "blas"))
        with stage("Encoding") as show:
            spec, split = survey.settle(spec, recipe)
            spec.check()
            crossed = grow_crossed(spec, survey, split, ensemble) if ensemble.trees else None
            spec = replace(spec, forest=crossed.forest) if crossed else spec
            vocabulary, parts = encode(spec, survey.pieces, split, show)
        stack.callback(parts.pieces.drop)
        if not parts.earlier_rows:
            raise Invalid("no row is left to learn from; check the weights and --holdout")
        show = stack.enter_context(stage("Fitting"))
        fitter = _Fitter(spec.softmax, recipe, ensemble.bags, parts.is_held, show)
        shared = shared_columns(spec.categories, vocabulary.numbers())
        plain = partial(solve, recipe=recipe, shared=shared)
        if crossed:
            solved, bags = fitter.with_leaves(parts, plain, LeafColumns(crossed, vocabulary))
        else:
            solved, bags = fitter.bagged(parts, plain)
        rows = parts.later_rows if is_measured else 0
        share = measured_share(survey.pieces, rows, len(spec.categories)) if rows else 0
        measured = parts.predict(bags.early, share) if rows else Scored.empty(len(spec.categories))
        solved = solved._replace(weights=np.mean(bags.members, axis=0))
        model = as_model(spec, vocabulary, solved, survey.unit)
    notes = notes_on(spec, vocabulary, solved) + sampling_notes(len(measured.places), rows)
    if ensemble.trees and not crossed:
        notes.append("No tree found a split worth making, so the model has no trees.")
    penalties = {
        spec.categories[at]: one.penalty for one in solved.problems for at in one.categories
    }
    return Fit(model, bags.members, split, rows, share, measured, penalties, fitter.passes, notes)


def check_fit(spec: Spec, recipe: Recipe, ensemble: Ensemble) -> None:
    if spec.softmax and recipe.negatives < 1:
        raise Invalid("every row of a softmax model is positive, so leave out --sample-negatives")
    if ensemble.trees and LEAVES in spec.features:
        raise Invalid(f"{LEAVES!r} is the name of the leaves, so rename that column")


class _Fitter:
    def __init__(self, softmax: bool, recipe: Recipe, bags: int, is_held: bool, show: Show) -> None:
        self._softmax, self._recipe, self._bags, self._show = softmax, recipe, bags, show
        self._usual = _USUAL_PASSES["held" if is_held else "streamed"] * (3 + bags) / 4
        self.passes = 0

    def with_leaves(
        self, parts: Parts, first_fit: _FirstFit, leaves: LeafColumns
    ) -> tuple[Solved, _Bags]:
        """One penalty cannot suit both leaves and rare tokens, so the judges mix two fits."""
        plain = self.bagged(parts.viewed(leaves.without), first_fit)[1]
        leafy_fit = partial(solve, recipe=self._recipe, centre=leaves.centre)
        solved, leafy = self.bagged(parts.viewed(leaves.of_the_other_half), leafy_fit)
        shares = np.full((len(plain.early), 1), 0.5)
        if (sample := parts.in_memory()).later_rows:
            ends = leaves.widened(plain.early), leaves.for_both_halves(leafy.early)
            shares = best_shares(sample.later(), *ends, solved.objective)

        def blend(one: Floats, other: Floats) -> Floats:
            plain, leafy = leaves.widened(one), leaves.for_both_halves(other)
            return np.asarray((1 - shares) * plain + shares * leafy)

        members = list(map(blend, plain.members, leafy.members, strict=True))
        as_served = solved._replace(objective=over(solved.objective, parts.whole()))
        return as_served, _Bags(blend(plain.early, leafy.early), members)

    def bagged(self, parts: Parts, first_fit: _FirstFit) -> tuple[Solved, _Bags]:
        early, final = self._twice(parts, first_fit)
        members = self._members(early)
        last = members if final is early else self._members(final)
        return final, _Bags(np.mean(members, axis=0), last)

    def _twice(self, parts: Parts, first_fit: _FirstFit) -> tuple[Solved, Solved]:
        """On the earlier rows, and then on all. Without later ones, that is the same fit.

        A table too large for memory gets its penalties and a start from a sample. A penalty is a
        prior on the weights, so what suits the sample suits all the rows.
        """
        recipe, early = self._recipe, self._in_memory(parts, first_fit)
        if not (early and parts.is_held):
            is_rough = parts.later_rows and recipe.given_penalty is None
            tolerance = _FOR_MEASURING if is_rough else TOLERANCE
            early = refit(self._objective(parts.earlier()), early, recipe, tolerance)
        if not parts.later_rows:
            return early, early
        return early, refit(self._objective(parts.whole()), early, recipe)

    def _in_memory(self, parts: Parts, first_fit: _FirstFit) -> Solved | None:
        if not (sample := parts.in_memory()).earlier_rows:
            return None
        objective = Objective(
            sample.earlier(), self._softmax, self._count if parts.is_held else None
        )
        return first_fit(objective, sample.later() if sample.later_rows else None)

    def _members(self, solved: Solved) -> list[Floats]:
        objective, problems, start, _ = solved
        return bootstrap_fits(objective, problems, start, SOLVERS[self._recipe.solver], self._bags)

    def _objective(self, shards: Shards) -> Objective:
        return Objective(shards, self._softmax, self._count)

    def _count(self) -> None:
        """Nobody knows how many passes it will take, so progress slows."""
        self.passes += 1
        self._show(self.passes / (self.passes + self._usual))
