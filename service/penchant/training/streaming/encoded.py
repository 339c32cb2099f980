"""A table encoded once: each piece with a census of its own, then in the vocabulary's columns."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from penchant.errors import Invalid
from penchant.model.compiled import Floats, Integers, Tensors
from penchant.model.encoder import Encoder
from penchant.model.spec import Spec
from penchant.training.dataset import Dataset
from penchant.training.fitting.shards import Shard, stacked_shards
from penchant.training.fitting.splitting import Split
from penchant.training.fitting.vocabulary import Vocabulary, added_up, draft
from penchant.training.parallel import THREADS, in_parallel
from penchant.training.streaming.parts import Divided, Parts, Stored
from penchant.training.streaming.pieces import OnePiece, Pieces

_CELLS_PER_DRAFT = 500_000  # Packed rows are bulky, so few are held at a time.
_ROWS_PER_DRAFT = (512, 16_384)
_MOST_ROWS_PER_SHARD = 500_000  # Its sums are in float32.


class _Drafted(NamedTuple):
    drafts: list[tuple[Stored, Tensors]]  # The token columns of each are the rows of its census.
    first_row: int
    # The rows' weights in each side of `Divided`, which are 0 for those that are not in it.
    sides: list[Floats]
    stamps: Integers | None


def encode(
    spec: Spec, pieces: Pieces[Dataset], split: Split, show: Callable[[float], None]
) -> tuple[Vocabulary, Parts]:
    drafted, notes = pieces.map(partial(_draft, Encoder(spec), spec.softmax, split)).kept(_census)

    def censuses() -> Iterator[Tensors]:
        for done, census in enumerate(notes, start=1):
            show(done / len(split.starts))
            yield census

    try:
        vocabulary = Vocabulary(spec, censuses(), split.rows)
        cores = THREADS if isinstance(pieces, OnePiece) else 1
        divided, sizes = drafted.map(partial(_divide, vocabulary, cores)).kept(Divided.sizes)
        earlier, later, terms = map(int, np.sum(list(sizes), axis=0))
    finally:
        drafted.drop()
    cells = terms / max(earlier, 1) + len(spec.categories) / 4
    return vocabulary, Parts(divided, earlier, later, cells)


def _draft(encoder: Encoder, softmax: bool, split: Split, piece: Dataset) -> _Drafted:
    table, places = piece.table, split.places(piece)
    size = int(np.clip(_CELLS_PER_DRAFT // len(encoder.table), *_ROWS_PER_DRAFT))

    def stretch(start: int) -> tuple[Stored, Tensors]:
        own = slice(start, start + size)
        part = table._replace(features=table.features.slice(start, size), labels=table.labels[own])
        try:
            design, census = draft(encoder, part.rows(), piece.weights[own])
        except Invalid as error:
            raise table.locate(Invalid(str(error), start + int(error.field[0]))) from None
        weights = piece.weights[own].astype(np.float32)
        return Stored(Shard(design, part.labels, weights, softmax, places[own])), census

    held_out, sampled = split.held_out(piece), split.sampled(piece)
    sides = [sampled * ~held_out, piece.weights * held_out]
    if sampled is not piece.weights:
        sides.append(sampled * held_out)
    stamps = None if piece.stamps is None else piece.stamps[held_out]
    drafts = list(in_parallel(stretch, range(0, table.size, size)))
    return _Drafted(drafts, split.starts[piece.key].rows, sides, stamps)


def _census(piece: _Drafted) -> Tensors:
    return added_up(census for _, census in piece.drafts).snapshot()


def _divide(vocabulary: Vocabulary, cores: int, piece: _Drafted) -> Divided:
    """With a shard or a few on each side for each of the `cores`."""
    rounds = -(-len(piece.sides[0]) // (cores * _MOST_ROWS_PER_SHARD))
    count = min(cores * rounds, len(piece.drafts))

    def gather(first: int) -> list[Stored]:
        sides: list[list[Shard]] = [[] for _ in piece.sides]
        for stored, census in piece.drafts[first::count]:
            shard, (columns, width) = stored.shard(), vocabulary.columns(census)
            for side, weights in zip(sides, piece.sides, strict=True):
                own = weights[shard.places - piece.first_row]
                taken = shard.take(np.flatnonzero(own), columns, width)
                side.append(taken.weighted(own[own > 0].astype(np.float32)))
        return [Stored(stacked_shards(sides.pop(0))) for _ in piece.sides]

    groups = list(in_parallel(gather, range(count)))
    earlier, later, *thinned = ([one[at] for one in groups] for at in range(len(piece.sides)))
    return Divided(earlier, later, thinned[0] if thinned else None, piece.stamps)
