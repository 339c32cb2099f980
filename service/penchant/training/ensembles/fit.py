"""A whole fit with trees or bags. It ends, like any other, in one matrix of weights."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from threadpoolctl import threadpool_limits

from penchant.errors import Invalid
from penchant.model.compiled import Flags, Floats
from penchant.model.forest import LEAVES
from penchant.model.spec import Spec
from penchant.tables.batch import Batch
from penchant.training.ensembles.bagging import bootstrap_fits, over
from penchant.training.ensembles.crossing import grow_crossed, halves_of
from penchant.training.ensembles.ensemble import Ensemble
from penchant.training.ensembles.leaves import LeafColumns, best_shares
from penchant.training.fitting.fit import (
    FirstFit,
    Fit,
    Passes,
    Solved,
    as_fit,
    check_fit,
    check_rows,
    fit_twice,
    plain_fit,
    probabilities_of,
    solve,
)
from penchant.training.fitting.memory import Part, Parts, encode_parts, in_memory
from penchant.training.fitting.objective import Objective
from penchant.training.fitting.recipe import Recipe
from penchant.training.fitting.scaling import frozen_spec
from penchant.training.fitting.shards import Shards
from penchant.training.fitting.splitting import hold_out, sampled_weights
from penchant.training.fitting.strength import choose_strengths
from penchant.training.solvers import SOLVERS

_USUAL_PASSES = 100


class EnsembleFit(NamedTuple):
    fit: Fit
    members: list[Floats]  # Each bag's weights, in the order of the model's leading rows.


class _Bags(NamedTuple):
    early: Floats  # Their mean weights, before the held-out rows were learned.
    members: list[Floats]


def fit_ensemble(
    spec: Spec,
    table: Batch,
    weights: Floats,
    held_out: Flags,
    recipe: Recipe,
    ensemble: Ensemble,
    show: Callable[[float], None] = lambda share: None,
) -> EnsembleFit:
    """As `fit_table`. The held-out rows grow no trees."""
    spec = frozen_spec(spec, table.features, recipe)
    check_fit(spec, recipe)
    if ensemble.trees and LEAVES in spec.features:
        raise Invalid(f"{LEAVES!r} is the name of the leaves, so rename that column")
    is_measured = bool((weights * held_out).any())
    if ensemble.trees and not is_measured:  # Leaves overfit unless some rows judge them.
        held_out = hold_out(weights, Recipe().holdout, None).rows
    sampled = sampled_weights(table.labels, weights, recipe.negatives)
    check_rows(int(np.count_nonzero(sampled * ~held_out)))
    counted_rows = int(np.count_nonzero(weights))
    passes, solver = Passes(show, _USUAL_PASSES * (1 + ensemble.bags / 4)), SOLVERS[recipe.solver]

    def bagged(solved: Solved) -> list[Floats]:
        objective, problems, start, _ = solved
        return bootstrap_fits(objective, problems, start, solver, ensemble.bags)

    def learn(parts: Parts, first_fit: FirstFit) -> tuple[Solved, _Bags]:
        early, final = fit_twice(parts, first_fit, spec.softmax, recipe, passes)
        members = bagged(early)
        return final, _Bags(np.mean(members, axis=0), members if final is early else bagged(final))

    def leafy_fit(objective: Objective, judges: Shards | None) -> Solved:
        """L2 pulls the leaves towards LightGBM's own values, unless a penalty was asked for."""
        if judges is None or recipe.penalty or recipe.given_penalty is not None:
            return solve(objective, judges, recipe)
        centre = leaves.centre(objective.baseline())
        problems, chosen = choose_strengths(objective, judges, solver, "l2", centre)
        return Solved(objective, problems, chosen, converged=True)

    with threadpool_limits(1, "blas"):
        crossed = ensemble.trees and grow_crossed(spec, table, sampled * ~held_out, ensemble)
        if crossed:
            spec = replace(spec, forest=crossed.forest)
        vocabulary, parts = encode_parts(spec, table, weights, sampled, held_out)
        first_fit = plain_fit(spec, vocabulary, recipe)
        if crossed:
            leaves = LeafColumns(crossed, vocabulary, halves_of(table.size))
            plain = learn(Parts(*map(leaves.without, parts)), first_fit)[1]
            solved, leafy = learn(Parts(*map(leaves.of_the_other_half, parts)), leafy_fit)
            bags = _blended(plain, leafy, leaves, parts.later, solved.objective)
            as_served = over(solved.objective, in_memory(parts.earlier, parts.thinned))
            solved = solved._replace(objective=as_served)
        else:
            solved, bags = learn(parts, first_fit)
        logits = parts.later.logits(bags.early)[: None if is_measured else 0]
        solved = solved._replace(weights=np.mean(bags.members, axis=0))
        probabilities = probabilities_of(logits, spec.softmax)
        fit = as_fit(spec, vocabulary, solved, counted_rows, probabilities, passes)
    if ensemble.trees and not crossed:
        fit.notes.append("No tree found a split worth making, so the model has no trees.")
    return EnsembleFit(fit, bags.members)


def _blended(
    plain: _Bags, leafy: _Bags, leaves: LeafColumns, judges: Part, objective: Objective
) -> _Bags:
    """One penalty cannot suit both leaves and rare tokens, so the judges mix the two fits."""
    shares = np.full((len(plain.early), 1), 0.5)
    if len(judges.rows):
        ends = leaves.widened(plain.early), leaves.for_both_halves(leafy.early)
        shares = best_shares(in_memory(judges), *ends, objective)

    def blend(one: Floats, other: Floats) -> Floats:
        mixed: Floats = (1 - shares) * leaves.widened(one) + shares * leaves.for_both_halves(other)
        return mixed

    return _Bags(
        blend(plain.early, leafy.early),
        list(map(blend, plain.members, leafy.members, strict=False)),
    )
