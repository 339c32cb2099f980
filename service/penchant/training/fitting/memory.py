"""The shard provider for a table that fits in memory."""

from typing import NamedTuple

import numpy as np

from penchant.errors import Invalid
from penchant.model.compiled import Flags, Floats, Integers
from penchant.model.encoder import Encoder
from penchant.model.spec import Spec
from penchant.tables.batch import Batch
from penchant.training.fitting.design import stacked
from penchant.training.fitting.shards import InMemory, Shard
from penchant.training.fitting.vocabulary import Draft, Vocabulary, draft
from penchant.training.parallel import THREADS, in_parallel

_CELLS_PER_PIECE = 500_000  # Packed rows are bulky, so few are held at a time.
_ROWS_PER_PIECE = (512, 16_384)
_MOST_ROWS_PER_SHARD = 500_000  # Its sums are in float32.


class Part(NamedTuple):
    """Some of a table's rows as shards, and which rows those are, in the shards' order."""

    shards: list[Shard]
    rows: Integers

    def logits(self, weights: Floats) -> Floats:
        """A row for each of the part's rows, in the table's order."""
        logits = np.concatenate(list(in_parallel(lambda one: one.logits(weights), self.shards)))
        return logits[np.argsort(self.rows)].astype(np.float64)


class Parts(NamedTuple):
    earlier: Part
    later: Part  # The held-out rows.
    thinned: Part  # The same without the dropped negatives.


def drafts(encoder: Encoder, table: Batch) -> list[tuple[int, Draft]]:
    """The table encoded a piece at a time, with each piece's first row."""
    size = int(np.clip(_CELLS_PER_PIECE // max(table.features.width, 1), *_ROWS_PER_PIECE))
    starts = range(0, table.size, size)

    def encode(start: int) -> Draft:
        piece = table._replace(
            features=table.features.slice(start, size), labels=table.labels[start : start + size]
        )
        try:
            return draft(encoder, piece.rows())
        except Invalid as error:
            raise table.locate(Invalid(str(error), start + int(error.field[0]))) from None

    return list(zip(starts, in_parallel(encode, starts), strict=True))


class EncodedTable:
    def __init__(self, spec: Spec, table: Batch) -> None:
        self._table, self._softmax = table, spec.softmax
        self._pieces = drafts(Encoder(spec), table)
        self.vocabulary = Vocabulary(spec, (one.census for _, one in self._pieces), table.size)

    def part(self, weights: Floats) -> Part:
        """The rows whose weight is not zero."""
        rounds = -(-self._table.size // (THREADS * _MOST_ROWS_PER_SHARD))
        count = min(THREADS * rounds, len(self._pieces))

        def gather(first: int) -> tuple[Shard, Integers]:
            designs, places = [], []
            for start, piece in self._pieces[first::count]:
                own = np.flatnonzero(weights[start : start + piece.design.size])
                designs.append(self.vocabulary.design(piece, own))
                places.append(start + own)
            rows = np.concatenate(places)
            labels, importance = self._table.labels[rows], weights[rows].astype(np.float32)
            return Shard(stacked(designs), labels, importance, self._softmax), rows

        shards, rows = zip(*in_parallel(gather, range(count)), strict=True)
        return Part(list(shards), np.concatenate(rows))


def encode_parts(
    spec: Spec, table: Batch, weights: Floats, sampled: Floats, held_out: Flags
) -> tuple[Vocabulary, Parts]:
    """`sampled` are the weights after negatives are dropped."""
    encoded = EncodedTable(spec, table)
    earlier, later = encoded.part(sampled * ~held_out), encoded.part(weights * held_out)
    thinned = later if sampled is weights else encoded.part(sampled * held_out)
    return encoded.vocabulary, Parts(earlier, later, thinned)


def in_memory(*parts: Part) -> InMemory:
    return InMemory([shard for part in parts for shard in part.shards if shard.design.size])
