"""Scoring many items for one user: the features that they share are encoded and summed once."""

from collections.abc import Sequence

import numpy as np

from penchant.errors import Invalid
from penchant.model.compiled import Bytes, Floats, Integers, entry_point, kernel
from penchant.model.encoder import too_many_terms
from penchant.model.model import Scorer
from penchant.model.rows import Features, Rows, pack
from penchant.model.scoring import add_terms, link
from penchant.model.table import Lookup
from penchant.model.terms import Layout, Terms, add_leaves, aim_at, begin, extend, scratch


class Candidates:
    """Packed rows: the shared features, then each item's, which repeat no shared name."""

    def __init__(self, packed: list[bytes], given: Sequence[Features] = ()) -> None:
        self._packed, self._given = packed, given

    @classmethod
    def of(cls, shared: Features, items: Sequence[Features]) -> Candidates:
        """An item's own value replaces a shared one of the same name."""
        contested = set[str]().union(*items)
        defaults = {name: value for name, value in shared.items() if name in contested}
        shared = {name: value for name, value in shared.items() if name not in contested}
        return cls([pack(shared), *(pack({**defaults, **item}) for item in items)], items)

    def predict(self, model: Scorer) -> tuple[Floats, int]:
        """A row of probabilities for each item, and how many names the model did not know.

        `Invalid.field` starts with the item at fault, or with the name of a shared feature.
        """
        out = np.empty((len(self._packed), len(model.categories)))
        arrays = model.encoder.layout, model.table.lookup, model.spec.softmax
        stop, unknown = _score_directly(*arrays, *Rows.join(self._packed), scratch.terms, out)
        if stop < len(out):
            stop, unknown = _score_directly(*arrays, *self._conformed(model), scratch.terms, out)
        if stop < len(out):
            raise too_many_terms().within(stop - 1)
        return out[1:], unknown

    def packed(self, items: Sequence[int]) -> list[bytes]:
        """The shared features, then those of these items."""
        return [self._packed[0], *map(self._packed[1:].__getitem__, items)]

    def _conformed(self, model: Scorer) -> Rows:
        rows, packed = Rows.join(self._packed), self._packed.copy()
        for row in model.encoder.misfits(rows):
            try:
                packed[row] = model.encoder.conform(rows.features(row)).data.tobytes()
            except Invalid as error:
                is_default = self._given and not {*error.field} <= self._given[row - 1].keys()
                raise error if not row or is_default else error.within(row - 1) from None
        return Rows.join(packed)


@kernel
def _score(
    layout: Layout,
    weights: Lookup,
    softmax: bool,
    data: Bytes,
    offsets: Integers,
    terms: Terms,
    out: Floats,
) -> tuple[int, int]:
    """Row 0 is shared, and gets its logits. Returns the first misfit, and the unknown names met."""
    aim_at(weights, terms)
    kept, unknown = begin(layout, data, offsets[0], terms)
    if kept < 0:
        return 0, 0
    shared = out[0]
    for category in range(len(shared)):
        shared[category] = 0.0
    add_terms(weights, terms, 0, kept, out, 0)
    for row in range(1, len(out)):
        count, unknown_here = extend(layout, data, offsets[row], terms, kept)
        if layout.forest.trees and count > 0:
            count = add_leaves(layout.forest, terms, count)
        if count < 0:
            return row, 0
        unknown += unknown_here
        logits = out[row]
        for category in range(len(logits)):
            logits[category] = shared[category]
        add_terms(weights, terms, kept, count, out, row)
        link(logits, softmax)
    return len(out), unknown


_score_directly = entry_point(_score)
