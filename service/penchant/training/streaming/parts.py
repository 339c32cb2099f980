"""An encoded table's earlier and held-out rows as a solver sees them, wherever they are kept."""

import copy
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np
from scipy.special import expit, softmax

from penchant.model.compiled import Floats, Integers
from penchant.training.fitting.design import Design
from penchant.training.fitting.shards import InMemory, Shard, Shards, Sums, added, stacked_shards
from penchant.training.fitting.splitting import is_sampled
from penchant.training.parallel import THREADS, in_parallel
from penchant.training.streaming.dictionary_encoding import Compressed, compress
from penchant.training.streaming.pieces import OnePiece, Pieces
from penchant.training.streaming.scoring import Scored

SAMPLED_TERMS = 50_000_000  # Of four bytes each.

View = Callable[[Shard], list[Shard]]


class Stored:
    """A shard that is compressed when it is pickled, as it is for a disk or for Spark."""

    def __init__(self, shard: Shard) -> None:
        self._design: Design | Compressed = shard.design
        self._rest = shard.labels, shard.weights, shard.softmax, shard.places
        self.size = shard.design.size
        self.terms = shard.design.numbers.size + len(shard.design.tokens)

    def __getstate__(self) -> dict[str, object]:
        design = self._design
        return vars(self) | {"_design": compress(design) if isinstance(design, Design) else design}

    def shard(self) -> Shard:
        design = self._design
        return Shard(design if isinstance(design, Design) else design.design(), *self._rest)


class Divided(NamedTuple):
    """One piece of the table."""

    earlier: list[Stored]
    later: list[Stored]  # The held-out rows.
    thinned: list[Stored] | None  # The same without the dropped negatives, where any are dropped.
    stamps: Integers | None = None  # Of the held-out rows, in the table's order.

    def sizes(self) -> tuple[int, int, int]:
        earlier, later = (sum(one.size for one in side) for side in (self.earlier, self.later))
        return earlier, later, sum(one.terms for one in self.earlier)

    def whole(self) -> list[Stored]:
        return self.earlier + (self.later if self.thinned is None else self.thinned)


class Parts(NamedTuple):
    pieces: Pieces[Divided]
    earlier_rows: int
    later_rows: int
    row_size: float  # In terms.

    @property
    def is_held(self) -> bool:
        return isinstance(self.pieces, OnePiece)

    def earlier(self) -> Shards:
        return self._shards(lambda piece: piece.earlier)

    def later(self) -> Shards:
        return self._shards(lambda piece: piece.later)

    def whole(self) -> Shards:
        return self._shards(Divided.whole)

    def viewed(self, view: View) -> Parts:
        """With what `view` makes of each shard."""

        def change(piece: Divided) -> Divided:
            earlier, later = _viewed(view, piece.earlier), _viewed(view, piece.later)
            return Divided(earlier, later, piece.thinned and _viewed(view, piece.thinned))

        return self._replace(pieces=self.pieces.map(change))

    def in_memory(self) -> Parts:
        """All the rows if they are in memory already, and otherwise an even sample that fits."""
        if self.is_held:
            return self
        share = SAMPLED_TERMS / ((self.earlier_rows + self.later_rows) * self.row_size)
        samples = self.pieces.map(
            lambda one: (_sample(share, one.earlier), _sample(share, one.later))
        )
        earlier, later = (_for_each_core([*chain(*side)]) for side in zip(*samples, strict=True))
        sample = Divided(earlier, later, None)
        return Parts(OnePiece(sample), *sample.sizes()[:2], self.row_size)

    def predict(self, weights: Floats, share: float) -> Scored:
        """For an even `share` of the held-out rows."""
        found = self.pieces.map(partial(_predict, weights, share))
        return Scored.joined([Scored.empty(len(weights)), *found])

    def _shards(self, side: Callable[[Divided], list[Stored]]) -> Shards:
        if self.is_held:
            return InMemory(list(_Part(self.pieces.map(side))))
        return PieceShards(self.pieces.map(side))


def _viewed(view: View, side: list[Stored]) -> list[Stored]:
    return [Stored(shard) for stored in side for shard in view(stored.shard())]


def _sample(share: float, side: list[Stored]) -> list[Stored]:
    taken = _viewed(lambda one: [one.take(np.flatnonzero(is_sampled(one.places, share)))], side)
    return list(map(copy.copy, taken))  # A copy is compressed, as it is made like a pickle.


def _for_each_core(side: list[Stored]) -> list[Stored]:
    groups = [side[first::THREADS] for first in range(min(THREADS, len(side)))]
    return [Stored(stacked_shards([one.shard() for one in group])) for group in groups]


def _predict(weights: Floats, share: float, piece: Divided) -> Scored:
    def predict(stored: Stored) -> Scored:
        shard = stored.shard()
        logits = shard.logits(weights).astype(np.float64)
        probabilities = softmax(logits, axis=1) if shard.softmax else expit(logits)
        return Scored(shard.places, probabilities, shard.labels, shard.weights.astype(np.float64))

    scored = Scored.joined([Scored.empty(len(weights)), *in_parallel(predict, piece.later)])
    scored = scored.take(np.argsort(scored.places))._replace(stamps=piece.stamps)
    return scored if share >= 1 else scored.take(np.flatnonzero(is_sampled(scored.places, share)))


class _Part:
    """Shards that one core reads for itself, one after another."""

    def __init__(self, pieces: Iterable[list[Stored]]) -> None:
        self._pieces = pieces

    def __iter__(self) -> Iterator[Shard]:
        return (one.shard() for piece in self._pieces for one in piece if one.size)

    def sum(self, work: Callable[[Shard], Sums]) -> tuple[Floats, ...]:
        return added(map(work, self))

    def by_part[ResultT](self, work: Callable[[int, Shards], ResultT]) -> list[ResultT]:
        return [work(0, self)]

    def map(self, change: Callable[[Shard], Shard]) -> Shards:
        return InMemory(list(map(change, self)))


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

    def map(self, change: Callable[[Shard], Shard]) -> Shards:
        return PieceShards(self._spread.map(partial(_viewed, lambda shard: [change(shard)])))
