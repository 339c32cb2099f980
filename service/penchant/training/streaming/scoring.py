"""A model's predictions for the held-out rows of a table in pieces."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from penchant.model.compiled import Bytes, Floats, Integers
from penchant.model.model import Scorer
from penchant.training.dataset import Dataset, predict_table
from penchant.training.evaluation.measures import Predictions
from penchant.training.fitting.splitting import Split, is_sampled
from penchant.training.streaming.pieces import OnePiece, Pieces

MEASURED_CELLS = 18_000_000  # Rows times categories; ranking takes 50 bytes for each.


class Scored(NamedTuple):
    places: Integers  # Among the table's rows that count.
    probabilities: Floats
    labels: Bytes
    weights: Floats
    stamps: Integers | None = None

    @classmethod
    def empty(cls, categories: int) -> Scored:
        shape = 0, categories
        return cls(np.empty(0, np.int64), np.empty(shape), np.empty(shape, np.uint8), np.empty(0))

    @classmethod
    def joined(cls, parts: Iterable[Scored]) -> Scored:
        *arrays, stamps = zip(*parts, strict=True)
        places, probabilities, labels, weights = map(np.concatenate, arrays)
        known = [one for one in stamps if one is not None]
        return cls(places, probabilities, labels, weights, np.hstack(known) if known else None)

    def take(self, rows: Integers) -> Scored:
        stamps = None if self.stamps is None else self.stamps[rows]
        return Scored(
            self.places[rows],
            self.probabilities[rows],
            self.labels[rows],
            self.weights[rows],
            stamps,
        )

    def predictions(self, categories: Sequence[str]) -> Predictions:
        return Predictions(categories, self.probabilities, self.labels, self.weights)


def measured_share(pieces: Pieces[Dataset], rows: int, categories: int) -> float:
    """Of so many `rows`, the share whose predictions fit in memory."""
    return 1 if isinstance(pieces, OnePiece) else min(MEASURED_CELLS / max(rows * categories, 1), 1)


def sampling_notes(measured: int, rows: int) -> list[str]:
    note = f"Of the {rows:,} rows to measure on, an even sample of {measured:,} gave the figures."
    return [note] * (measured < rows)


def score(pieces: Pieces[Dataset], split: Split, share: float, scorer: Scorer) -> Scored:
    """For an even `share` of the held-out rows. The labels stay in the table's categories."""
    return Scored.joined(pieces.map(partial(_score, split, share, scorer)))


def measured_rows(split: Split, share: float, piece: Dataset) -> Integers:
    return np.flatnonzero(split.held_out(piece) & is_sampled(split.places(piece), share))


def _score(split: Split, share: float, scorer: Scorer, piece: Dataset) -> Scored:
    places, rows = split.places(piece), measured_rows(split, share, piece)
    probabilities = predict_table(scorer, piece.table, rows)
    stamps = None if piece.stamps is None else piece.stamps[rows]
    return Scored(
        places[rows], probabilities, piece.table.labels[rows], piece.weights[rows], stamps
    )
