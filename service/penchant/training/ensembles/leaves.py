"""A design with leaves among its tokens, as the plain fit and the cross-fit each see it."""

from collections.abc import Callable

import numpy as np
import scipy  # It loads `optimize` only when that is used.

from penchant.model.compiled import Flags, Floats, Integers
from penchant.model.forest import LEAVES
from penchant.training.ensembles.crossing import Crossed, halves_of
from penchant.training.fitting.objective import Objective
from penchant.training.fitting.shards import Shard, Shards
from penchant.training.fitting.vocabulary import Vocabulary

_DROPPED = -1
_FURTHEST = 1.25  # Above 1, since the mean of two halves can bear to be surer than either.
_LUCK = 0.5  # The nats that one free parameter gains on noise.


class LeafColumns:
    def __init__(self, crossed: Crossed, vocabulary: Vocabulary) -> None:
        terms = vocabulary.terms()
        self._crossed, self._dense = crossed, 1 + len(vocabulary.numbers())
        self._is_leaf = np.array([False] + [name == LEAVES for name, _ in terms])
        self._nodes = np.array([int(str(leaf)) for name, leaf in terms if name == LEAVES], np.int64)

    def without(self, shard: Shard) -> list[Shard]:
        kept = ~self._is_leaf[self._dense :]
        renamed = np.where(kept, np.cumsum(kept) - 1, _DROPPED).astype(np.int32)
        return [shard.take(np.arange(shard.design.size), renamed, int(kept.sum()))]

    def of_the_other_half(self, shard: Shard) -> list[Shard]:
        """Each row keeps only the leaves of the trees that it had no hand in."""
        shards, halves, width = [], halves_of(shard.places), shard.design.token_columns
        for half in (0, 1):
            renamed = np.arange(width, dtype=np.int32)
            renamed[self._grown_by(half)[self._dense :]] = _DROPPED
            shards.append(shard.take(np.flatnonzero(halves == half), renamed, width))
        return shards

    def centre(self, baseline: Floats) -> Floats:
        """The weights that say what LightGBM says."""
        places = self._crossed.categories[self._nodes], np.flatnonzero(self._is_leaf)
        weights = baseline.copy()
        weights[places] = self._crossed.logits[self._nodes]
        return weights

    def widened(self, plain: Floats) -> Floats:
        weights = np.zeros((len(plain), len(self._is_leaf)))
        weights[:, ~self._is_leaf] = plain
        return weights

    def for_both_halves(self, weights: Floats) -> Floats:
        """A served row has the leaves of both halves, and gets the mean of their two logits."""
        return np.where(self._is_leaf, weights / 2, weights)

    def _grown_by(self, half: int) -> Flags:
        grown = self._is_leaf.copy()
        grown[self._is_leaf] = self._crossed.halves[self._nodes] == half
        return grown


def best_shares(judges: Shards, plain: Floats, leafy: Floats, objective: Objective) -> Floats:
    """For each category, how far to go from the plain weights towards those with leaves.

    As in James and Stein's estimate, the share shrinks as its gain nears what luck would give.
    """

    def loss_of(group: Integers) -> Callable[[float], float]:
        def loss(share: float) -> float:
            weights = plain[group] + share * (leafy[group] - plain[group])
            return float(judges.sum(lambda one: one.loss_and_gradient(weights, group)[:1])[0].sum())

        return loss

    shares, every = np.zeros((len(plain), 1)), np.arange(len(plain))
    for group in [every] if objective.softmax else every[:, None]:
        loss = loss_of(group)
        search = scipy.optimize.minimize_scalar(
            loss, bounds=(0, _FURTHEST), options={"xatol": 0.02}
        )
        nats = (loss(0) - search.fun) / objective.geometry.unit
        shares[group] = search.x * (1 - _LUCK / max(nats, _LUCK))
    return shares
