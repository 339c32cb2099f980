"""A table encoded once and kept in pieces, and the shards that a solver sees of it."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import xxhash

from penchant.model.compiled import Bytes, Flags, Floats, Integers, Tensors
from penchant.model.encoder import Encoder
from penchant.model.spec import Spec
from penchant.training.dataset import Dataset
from penchant.training.fitting.memory import drafts
from penchant.training.fitting.shards import Shard, Shards, Sums, added
from penchant.training.fitting.tokens import Singles
from penchant.training.fitting.vocabulary import Draft, Vocabulary, joined
from penchant.training.streaming.pieces import Pieces
from penchant.training.streaming.squeezing import Squeezed, squeeze
from penchant.training.streaming.survey import Split, key_of


class Stored(NamedTuple):
    """Some of a piece's rows, as they are kept."""

    design: Squeezed
    labels: Bytes
    weights: Singles
    places: Integers  # Of the rows in the whole table.
    softmax: bool

    def shard(self) -> Shard:
        return Shard(self.design.design(), self.labels, self.weights, self.softmax)

    def sample(self, share: float) -> Stored:
        rows = np.flatnonzero(is_sampled(self.places, share))
        design = self.design.take(rows, self.design.sparse_half().take(rows))
        return Stored(
            design, self.labels[rows], self.weights[rows], self.places[rows], self.softmax
        )


class Divided(NamedTuple):
    earlier: Stored
    later: Stored  # The held-out rows.
    thinned: Stored | None  # The same without the dropped negatives, where any are dropped.

    def first(self) -> list[Stored]:
        return [self.earlier]

    def whole(self) -> list[Stored]:
        return [self.earlier, self.thinned or self.later]


class _Drafted(NamedTuple):
    design: Squeezed
    census: Tensors
    labels: Bytes
    weights: Floats
    sampled: Floats
    held_out: Flags
    first_row: int


def is_sampled(places: Integers, share: float) -> Flags:
    """An even share of any stretch of rows, which falls in step with no period in them."""
    return np.asarray(places * ((5**0.5 - 1) / 2) % 1 < share)


class Encoded:
    """Each piece is encoded with a census of its own, and then given the vocabulary's columns."""

    def __init__(
        self, spec: Spec, pieces: Pieces[Dataset], split: Split, show: Callable[[float], None]
    ) -> None:
        self.counted_rows = split.counted_rows
        rows, checksum, done = split.holdout.size, xxhash.xxh3_64(), 0
        drafted, notes = pieces.map(partial(_draft, Encoder(spec), split)).kept(_draft_note)

        def censuses() -> Iterator[Tensors]:
            nonlocal done
            for census, held_out in notes:
                checksum.update(held_out.tobytes())
                done += len(held_out)
                show(done / rows)
                yield census

        try:
            self.vocabulary = Vocabulary(spec, censuses(), rows)
            divide = partial(_divide, self.vocabulary, spec.softmax)
            self.pieces, sizes = drafted.map(divide).kept(_sizes)
            self.earlier_rows, self.later_rows, self.terms = map(int, np.sum(list(sizes), axis=0))
        finally:
            drafted.drop()
        self.held_out_checksum = checksum.hexdigest()


def _draft(encoder: Encoder, split: Split, piece: Dataset) -> _Drafted:
    design, census = joined([one for _, one in drafts(encoder, piece.table)])
    weights = piece.weights, split.sampled(piece), split.held_out(piece)
    first_row = split.starts[key_of(piece)].rows
    return _Drafted(squeeze(design), census, piece.table.labels, *weights, first_row)


def _draft_note(piece: _Drafted) -> tuple[Tensors, Floats]:
    return piece.census, piece.held_out * piece.weights


def _divide(vocabulary: Vocabulary, softmax: bool, piece: _Drafted) -> Divided:
    tokens = Draft(piece.design.sparse_half(), piece.census)

    def stored(weights: Floats) -> Stored:
        rows = np.flatnonzero(weights)
        design = piece.design.take(rows, vocabulary.design(tokens, rows))
        importance = weights[rows].astype(np.float32)
        return Stored(design, piece.labels[rows], importance, piece.first_row + rows, softmax)

    later, thinned = piece.weights * piece.held_out, piece.sampled * piece.held_out
    return Divided(
        stored(piece.sampled * ~piece.held_out),
        stored(later),
        None if np.array_equal(later, thinned) else stored(thinned),
    )


def _sizes(piece: Divided) -> tuple[int, int, int]:
    design = piece.earlier.design
    terms = design.codes.size + design.others.size + len(design.tokens)
    return len(piece.earlier.labels), len(piece.later.labels), terms


class _Part:
    """Shards that one core reads for itself, one after another."""

    def __init__(self, pieces: Iterable[list[Stored]]) -> None:
        self._pieces = pieces

    def __iter__(self) -> Iterator[Shard]:
        return (one.shard() for piece in self._pieces for one in piece if len(one.labels))

    def sum(self, work: Callable[[Shard], Sums]) -> tuple[Floats, ...]:
        return added(map(work, self))

    def by_part[ResultT](self, work: Callable[[int, Shards], ResultT]) -> list[ResultT]:
        return [work(0, self)]


class PieceShards(_Part):
    """Shards that are kept on disk or on Spark."""

    def __init__(self, pieces: Pieces[list[Stored]]) -> None:
        super().__init__(pieces)
        self._spread = pieces

    def sum(self, work: Callable[[Shard], Sums]) -> tuple[Floats, ...]:
        sums = self._spread.map(lambda piece: _Part([piece]).sum(work))
        return sums.reduce(lambda one, other: added([one, other]))

    def by_part[ResultT](self, work: Callable[[int, Shards], ResultT]) -> list[ResultT]:
        return self._spread.by_part(lambda part, pieces: work(part, _Part(pieces)))
