"""One run of `train`: a fit, its held-out figures and thresholds, and the version that it saves."""

import re
from functools import partial
from typing import Any

import msgspec
from msgspec.structs import replace

from penchant.errors import Invalid
from penchant.model.spec import cross_name
from penchant.registry.records import Wishes
from penchant.registry.registry import Registry
from penchant.registry.releasing import Published, publish
from penchant.tables.source import fold
from penchant.training.dataset import reading_notes
from penchant.training.ensembles.ensemble import Ensemble
from penchant.training.evaluation.measures import as_facts
from penchant.training.evaluation.release_check import Evidence, Live, objection
from penchant.training.evaluation.served import served
from penchant.training.evaluation.thresholds import Target, tune
from penchant.training.fit import check_fit, fit
from penchant.training.fitting.recipe import Recipe
from penchant.training.fitting.scaling import numbers_of
from penchant.training.inheritance import as_details
from penchant.training.stages import Stage
from penchant.training.start import Start
from penchant.training.streaming.pieces import OnePiece, Reader
from penchant.training.streaming.reading import read_pieces
from penchant.training.streaming.scoring import score
from penchant.training.streaming.survey import Survey

_PROPENSITY = re.compile(r"propensit|^p_?score$|^action_prob", re.IGNORECASE)


class Training(msgspec.Struct, frozen=True):
    """How to train, apart from what the table's columns mean."""

    recipe: Recipe
    ensemble: Ensemble
    target: Target | None
    room: float  # The bytes of memory that the table may take before it is streamed.

    def check(self, on_spark: bool) -> None:
        self.recipe.check()
        self.ensemble.check()
        if self.target and not self.recipe.holdout:
            raise Invalid("thresholds need held-out rows, so leave out --holdout 0")
        if on_spark and self.recipe.solver == "sgd":
            raise Invalid("--solver sgd works on one machine, so leave out --spark")


class Trained:
    """A fit with its thresholds and figures, ready to be reported and saved."""

    def __init__(
        self, start: Start, training: Training, on_spark: Reader | None, stage: Stage
    ) -> None:
        self._start, self._training = start, training
        examples, (recipe, ensemble) = start.examples, (training.recipe, training.ensemble)
        with stage("Reading") as show:
            pieces = read_pieces(examples, training.room, on_spark, show)
            spec = start.spec()
            check_fit(spec, recipe, ensemble)
            features = tuple(dict.fromkeys([*examples.names.values(), *examples.features]))
            features = tuple(name for name in features if name in examples.features)
            numbers, file = numbers_of(spec, features), str(examples.source.path)
            self._survey = survey = Survey(file, pieces, spec.categories, numbers, features)
            examples.finish(survey.positives)
        self.fit = fit(spec, survey, recipe, ensemble, stage)
        self.held_out = held_out = self.fit.measured.predictions(spec.categories)
        self._since = survey.since(self.fit.split) if held_out.rows else None
        self._learned = replace(
            survey.outline.record(features),
            partly_labelled=survey.partly_labelled / survey.rows,
            held_out=held_out.checksum(),
            held_out_rows=held_out.rows,
            log_losses=held_out.log_losses(),
        )
        target = training.target
        self._tuned, notes = tune(held_out.rankings, target) if target else ({}, [])
        self.figures = held_out.figures({**start.thresholds, **self._tuned})
        self.notes = self.fit.notes + notes + start.notes + reading_notes(self.fit.model, examples)
        self.notes += [
            f"Column {name!r} was learned as a feature. If it is the chance that the logging "
            "policy gave the row, no request will have it: leave it out with --drop."
            for name in filter(_PROPENSITY.search, features)
        ]

    @property
    def split(self) -> str:
        which = f"from {self._since} on" if self._since else "drawn at random"
        return f"{self.held_out.rows:,} of {self._rows:,} rows, {which}"

    def kinds(self) -> dict[str, str]:
        """Of each feature and cross. The weights and the times are neither."""
        spec, choices = self.fit.model.spec, self._start.choices
        others = {fold(column) for column in (choices.weight, choices.time) if column}
        kinds: dict[str, str] = {
            name: feature.kind
            for name, feature in spec.features.items()
            if fold(name) not in others
        }
        return kinds | dict.fromkeys(map(cross_name, spec.crosses), "cross")

    def facts(self) -> dict[str, Any]:
        return {**self._measured(), "kinds": self.kinds(), "notes": self.notes}

    def save(self, models: Registry, name: str, wishes: Wishes) -> Published:
        """As a new version, which is released only if it is the model's first."""
        details = {
            **self._measured(),
            "recipe": self._training.recipe,
            "ensemble": self._training.ensemble,
            **as_details(self._start.choices),
            "learned": self._learned,
        }
        origin = f"train {self._start.examples.source.name}"
        wishes = replace(wishes, thresholds=self._tuned)
        return publish(models, name, self.fit.model, origin, wishes, msgspec.to_builtins(details))

    def objection(self, live: Live) -> str | None:
        fit, survey = self.fit, self._survey
        evidence = Evidence(
            fit.measured,
            self.held_out,
            survey.outline,
            partial(score, survey.pieces, fit.split, fit.measured_share),
            partial(served, survey.pieces, fit.split, fit.measured_share),
            self._start.examples.valued,
            survey.positives,
        )
        return objection(live, self._learned, evidence)

    @property
    def _rows(self) -> int:
        return self._survey.rows + self._survey.skipped

    def _measured(self) -> dict[str, Any]:
        facts = as_facts(self.figures)
        for name, penalty in self.fit.penalties.items():
            facts["categories"][name] |= penalty._asdict()
        forest = self.fit.model.spec.forest
        return {
            "rows": self._rows,
            "held_out_rows": self.fit.held_out_rows,
            "held_out_since": self._since,
            "streamed": not isinstance(self._survey.pieces, OnePiece),
            "solver": self._training.recipe.solver,
            "passes": self.fit.passes,
            "terms": len(self.fit.model.table),
            "trees": forest.trees if forest else 0,
            "bags": self._training.ensemble.bags,
            **facts,
        }
