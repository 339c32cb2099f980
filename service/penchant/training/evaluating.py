"""One run of `evaluate`: a saved model's figures on a labelled table."""

from collections.abc import Sequence
from functools import partial

from penchant.model.model import Model, Scorer
from penchant.model.spec import Feature
from penchant.registry.policies import policy_for
from penchant.registry.registry import Loaded, Registry
from penchant.tables.examples import Choices, Examples
from penchant.tables.source import Source
from penchant.training.dataset import check_features, reading_notes, used_features
from penchant.training.evaluation.learned import learned_by, overlap
from penchant.training.evaluation.release_check import Evidence, Live, objection
from penchant.training.evaluation.served import served, served_columns
from penchant.training.inheritance import remembered_by, with_labels, with_weight_and_time
from penchant.training.stages import Stage
from penchant.training.streaming.reading import read_pieces
from penchant.training.streaming.scoring import measured_share, sampling_notes, score
from penchant.training.streaming.survey import Survey


class Evaluated:
    """The table is read as the model reads it, with the columns that the `rivals` need too.

    Unless asked otherwise, its labels, weights and times are found as they were in training.
    """

    def __init__(
        self,
        models: Registry,
        loaded: Loaded[Model],
        rivals: Sequence[Scorer],
        source: Source,
        asked: Choices,
        room: float,
        stage: Stage,
    ) -> None:
        model = loaded.model
        manifest, categories = models.manifest(loaded.name, loaded.version), model.categories
        remembered, self._learned = remembered_by(manifest), learned_by(manifest)
        features: dict[str, Feature] = {}
        for scorer in (*rivals, model):
            features |= used_features(scorer)
        asked = with_labels(asked, remembered, source, categories)
        asked, self.notes = with_weight_and_time(asked, remembered, source)
        examples = Examples(
            source,
            asked,
            features,
            categories,
            softmax=model.spec.softmax,
            only_declared=True,
            keep=served_columns(source) if rivals else (),
            model=model,
        )
        check_features(model, examples.features, source.path)
        with stage("Reading") as show:
            survey = Survey(str(source.path), read_pieces(examples, room, None, show), categories)
            examples.finish(survey.positives)
            share = measured_share(survey.pieces, survey.rows, len(categories))
            scored_by = partial(score, survey.pieces, survey.undivided, share)
            scored = scored_by(model)
        self.rows, self.predictions = survey.rows, scored.predictions(categories)
        thresholds = policy_for(loaded, models.release(loaded.name)).thresholds
        self.figures = self.predictions.figures(thresholds)
        self.notes += reading_notes(model, examples) + sampling_notes(len(scored.places), self.rows)
        known = overlap(self._learned, survey.outline)
        self._seen = known.covers(scored.places, scored.stamps)
        if self._seen.any():
            self.notes.append(known.flattery(f"{self._seen.mean() * self.rows:,.0f}"))
        self._evidence = Evidence(
            scored,
            self.predictions,
            survey.outline,
            scored_by,
            partial(served, survey.pieces, survey.undivided, share),
            examples.valued,
            survey.positives,
        )

    def objection(self, live: Live) -> str | None:
        return objection(live, self._learned, self._evidence, self._seen)
