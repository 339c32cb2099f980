"""`train` on a table in pieces, from its first reading to its comparison with the live version."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial, reduce

import numpy as np

from penchant.model.compiled import Bytes, Flags, Floats
from penchant.model.model import Scorer
from penchant.model.spec import Spec
from penchant.registry.registry import Registry
from penchant.tables.examples import TIME, Examples
from penchant.tables.source import Chunk
from penchant.tables.times import (
    Calendar,
    as_order,
    as_times,
    find_day_first,
    is_plain_order,
)
from penchant.training.dataset import Dataset, predict_table, row_weights
from penchant.training.evaluation import gate
from penchant.training.evaluation.fingerprint import Fingerprint
from penchant.training.evaluation.measures import Predictions
from penchant.training.fitted import Fitted
from penchant.training.fitting.fit import check_fit
from penchant.training.fitting.recipe import Recipe
from penchant.training.fitting.scaling import numbers_of
from penchant.training.fitting.splitting import spell_time
from penchant.training.streaming.encoded import Encoded, is_sampled
from penchant.training.streaming.fit import fit_encoded, measured_share
from penchant.training.streaming.pieces import Pieces, Reader
from penchant.training.streaming.survey import Split, Survey, key_of

Stage = Callable[[str], AbstractContextManager[Callable[[float], None]]]
"""Names a stage of the work, and gives a function to call with the share that is done."""


def in_pieces(examples: Examples, read: Reader) -> Pieces[Dataset]:
    """As `read_dataset`. The kinds must be settled."""
    source, time, read_times = examples.source, examples.choices.time or TIME, as_order
    if column := examples.extras.get(time):
        first = next(source.chunks([column]), None)
        if not (first and is_plain_order(first.frame.to_series(), first.places)):
            times = (chunk.frame.to_series() for chunk in source.chunks([column]))
            read_times = partial(as_times, known=Calendar(find_day_first(times)))

    def dataset(chunk: Chunk) -> Dataset:
        table = examples.batch(chunk)
        times = read_times(table.extras[time], table.places) if column else None
        return Dataset(table, row_weights(table, examples.choices.weight), times)

    return read(source, examples.columns).map(dataset)


def fit_pieces(
    spec: Spec,
    examples: Examples,
    pieces: Pieces[Dataset],
    recipe: Recipe,
    models: Registry,
    name: str,
    stage: Stage,
) -> Fitted:
    file = str(examples.source.path)
    check_fit(spec, recipe)
    with stage("Reading"):
        numbers = numbers_of(spec, list(examples.features))
        survey = Survey(file, pieces, numbers, spec.categories)
        examples.finish(survey.positives)
        spec, split = survey.settle(spec, recipe)
    check_fit(spec, recipe)
    with stage("Encoding") as show:
        encoded = Encoded(spec, pieces, split, show)
    try:
        with stage("Fitting") as show:
            fit, held_out = fit_encoded(spec, encoded, recipe, show)
    finally:
        encoded.pieces.drop()
    learned = gate.Learned(
        rows=survey.rows,
        fingerprint=survey.fingerprint,
        sample=survey.sample,
        until=survey.until,
        clock=survey.clock,
        held_out=encoded.held_out_checksum,
        held_out_rows=held_out.rows,
        log_losses=held_out.log_losses(),
    )

    def start(rows: int) -> Fingerprint:
        if rows == survey.rows:
            return survey.fingerprint
        parts = pieces.map(partial(_fingerprint, spec.categories, split, rows))
        return reduce(Fingerprint.then, parts)

    def judge() -> gate.Verdict:
        """As `gate.judge`, on the held-out rows that were measured."""
        live = models.load(name, Scorer)
        theirs = gate.learned_by(models.manifest(name, live.version))
        is_timed = survey.until is not None
        other = gate.overlap(
            theirs, survey.rows, survey.clock, is_timed, start, lambda _: survey.sample
        )
        share = measured_share(encoded, len(spec.categories))
        rescore = partial(_rescore, live.model, spec.categories, split, share, other)
        unseen, *found = map(np.concatenate, zip(*pieces.map(rescore), strict=True))
        shared = [one for one in spec.categories if one in live.model.categories]
        rival = partial(Predictions, shared, *found)
        return gate.compare(live.version, held_out, rival, unseen, learned, other.whole)

    since = None if split.since is None else spell_time(split.since, survey.clock is not None)
    return Fitted(fit, file, held_out, encoded.later_rows, since, learned, judge, streamed=True)


def _fingerprint(
    categories: tuple[str, ...], split: Split, rows: int, piece: Dataset
) -> Fingerprint:
    """Of the piece's part of the table's first `rows`."""
    return Fingerprint.of(piece.table, categories, max(rows - split.starts[key_of(piece)].rows, 0))


def _rescore(
    live: Scorer,
    categories: tuple[str, ...],
    split: Split,
    share: float,
    known: gate.Overlap,
    piece: Dataset,
) -> tuple[Flags, Floats, Bytes, Floats]:
    """For each measured row, whether it is new to the live version, and what that says of it."""
    places = split.starts[key_of(piece)].rows + np.arange(piece.table.size)
    rows = np.flatnonzero(split.held_out(piece) & is_sampled(places, share))
    unseen = ~known.covers(places, piece.times)
    ours = [at for at, name in enumerate(categories) if name in live.categories]
    theirs = [live.categories.index(categories[at]) for at in ours]
    probabilities = predict_table(live, piece.table, rows)[:, theirs]
    return unseen[rows], probabilities, piece.table.labels[rows][:, ours], piece.weights[rows]
