"""One run of `train`: a fit, its held-out figures, its thresholds and its release."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import msgspec
from msgspec.structs import replace

from penchant.errors import Invalid, suggestion
from penchant.model.spec import Feature, Spec, cross_name
from penchant.registry.records import Wishes
from penchant.registry.registry import Registry
from penchant.registry.releasing import Published, publish
from penchant.tables.examples import Choices, Examples
from penchant.tables.source import find_name, fold
from penchant.training.dataset import Dataset
from penchant.training.ensembles.ensemble import Ensemble
from penchant.training.ensembles.fit import fit_ensemble
from penchant.training.evaluation import gate
from penchant.training.evaluation.handicap import objection_to
from penchant.training.evaluation.measures import Predictions, as_facts
from penchant.training.evaluation.thresholds import Target, tune
from penchant.training.fitted import Fitted
from penchant.training.fitting.fit import fit_table
from penchant.training.fitting.recipe import Recipe
from penchant.training.fitting.splitting import hold_out
from penchant.training.inheritance import as_details


def spec_for(
    examples: Examples, declared: Spec, crosses: Sequence[Sequence[str]], left_out: Sequence[str]
) -> Spec:
    """What was declared, with the categories and kinds of a file that has been read.

    Columns that are `left_out` stay ignored, or `replay` and online learning would take them up.
    """
    ignored = {examples.source.column(name, "--drop"): Feature("ignored") for name in left_out}
    features = declared.features | ignored | examples.features

    def member(name: str) -> str:
        if (found := find_name(name, list(examples.features))) is None:
            hint = suggestion(name, examples.features)
            raise Invalid(f"a cross names {name!r}, which is not a feature in the file{hint}")
        return found

    named = (tuple(map(member, cross)) for cross in (*declared.crosses, *crosses))
    spec = replace(
        declared,
        categories=examples.categories,
        softmax=examples.softmax,
        features=features,
        crosses=tuple(dict.fromkeys(named)),
    )
    spec.check()
    return spec


def fit_dataset(
    spec: Spec,
    data: Dataset,
    recipe: Recipe,
    ensemble: Ensemble,
    models: Registry,
    name: str,
    show: Callable[[float], None],
) -> Fitted:
    rows, since = hold_out(data.weights, recipe.holdout, data.times)
    given = spec, data.table, data.weights, rows, recipe
    fit = (
        fit_ensemble(*given, ensemble, show).fit if ensemble.is_wanted else fit_table(*given, show)
    )
    held_out = Predictions(
        spec.categories, fit.held_out, data.table.labels[rows], data.weights[rows]
    )
    learned = gate.record(data, rows, held_out)
    judge = partial(gate.judge, models, name, data, rows, held_out, gate.Overlap(whole=learned))
    return Fitted(fit, data.table.places.file, held_out, held_out.rows, since, learned, judge)


class Trained:
    """A fit with its thresholds and figures, ready to be reported and saved."""

    def __init__(
        self,
        fitted: Fitted,
        examples: Examples,
        choices: Choices,
        recipe: Recipe,
        ensemble: Ensemble,
        target: Target | None,
        inherited_thresholds: Mapping[str, float],
    ) -> None:
        self._fitted, self._recipe, self._ensemble = fitted, recipe, ensemble
        self._examples, self._choices = examples, choices
        self.fit, self.held_out = fitted.fit, fitted.held_out
        self._tuned, notes = tune(self.held_out.rankings, target) if target else ({}, [])
        self.notes = self.fit.notes + notes
        self.figures = self.held_out.figures({**inherited_thresholds, **self._tuned})

    @property
    def split(self) -> str:
        fitted = self._fitted
        which = f"from {fitted.since} on" if fitted.since else "drawn at random"
        return f"{self.held_out.rows:,} of {fitted.learned.rows:,} rows, {which}"

    def kinds(self) -> dict[str, str]:
        """Of each feature and cross. The weights and the times are neither."""
        spec, choices = self.fit.model.spec, self._choices
        others = {fold(column) for column in (choices.weight, choices.time) if column}
        kinds: dict[str, str] = {
            name: feature.kind
            for name, feature in spec.features.items()
            if fold(name) not in others
        }
        return kinds | dict.fromkeys(map(cross_name, spec.crosses), "cross")

    def facts(self) -> dict[str, Any]:
        return {**self._measured(), "kinds": self.kinds(), "notes": self.notes}

    def publish(
        self, models: Registry, name: str, wishes: Wishes, promote: bool, force: bool
    ) -> tuple[Published, str | None]:
        """Save the version. Also returns why it was not released, if that was asked for."""
        objection = None
        if promote and not force and models.newest_release(name):
            judge = self._fitted.judge
            objection = objection_to(self.fit.model, self._examples, judge, models, name)
        details = {
            **self._measured(),
            "recipe": self._recipe,
            "ensemble": self._ensemble,
            **as_details(self._choices),
            "learned": self._fitted.learned,
        }
        published = publish(
            models,
            name,
            self.fit.model,
            f"train {self._fitted.file.rpartition('/')[2]}",
            replace(wishes, thresholds=self._tuned),
            msgspec.to_builtins(details),
            release=promote and not objection,
        )
        return published, objection

    def _measured(self) -> dict[str, Any]:
        facts = as_facts(self.figures)
        for name, penalty in self.fit.penalties.items():
            facts["categories"][name] |= penalty._asdict()
        forest = self.fit.model.spec.forest
        return {
            "rows": self._fitted.learned.rows,
            "held_out_rows": self._fitted.held_out_rows,
            "held_out_since": self._fitted.since,
            "streamed": self._fitted.streamed,
            "solver": self._recipe.solver,
            "passes": self.fit.passes,
            "terms": len(self.fit.model.table),
            "trees": forest.trees if forest else 0,
            "bags": self._ensemble.bags,
            **facts,
        }
