"""From rows to a design matrix, by the encoder that serving uses.

Each batch is encoded alone, with a census of its own tokens. The censuses add up to the
vocabulary, which then gives every batch its columns. So batches can be encoded anywhere.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from penchant.errors import Invalid
from penchant.model.columns import KIND, NUMBER
from penchant.model.compiled import Bytes, Floats, Indices, Integers, Tensors, long_kernel
from penchant.model.encoder import Encoder
from penchant.model.model import Term
from penchant.model.rows import Rows
from penchant.model.spec import Spec
from penchant.model.table import MISSING, Ledger, Lookup, Table, append, find
from penchant.model.terms import Layout, Terms, encode, scratch
from penchant.training.fitting.design import Design
from penchant.training.fitting.tokens import Singles

_USES, _WEIGHT, _SOURCE = range(3)  # The columns of a census.
_LARGEST_VALUE = 1e15  # Its square is still a float32.


class Draft(NamedTuple):
    """A batch whose token columns are the rows of its own census."""

    design: Design
    census: Tensors


@long_kernel
def _encode_rows(
    layout: Layout,
    number_columns: Indices,
    census: Lookup,
    ledger: Ledger,
    data: Bytes,
    offsets: Integers,
    weights: Floats,
    terms: Terms,
    numbers: Singles,
    starts: Integers,
    tokens: Indices,
) -> tuple[int, int]:
    """Returns how many rows it did, and the next one's count of terms: negative for a misfit."""
    for row in range(len(offsets) - 1):
        count = encode(layout, data, offsets[row], terms)[0]
        size, end = ledger.size[0], starts[row]
        if (
            count < 0
            or size + count > len(census.keys)
            or ledger.name_offsets[size] + terms.text_offsets[count] > len(ledger.names)
            or end + count > len(tokens)
        ):
            return row, count
        for term in range(count):
            source = terms.sources[term]
            if source < 0:
                value = min(max(terms.values[term], -_LARGEST_VALUE), _LARGEST_VALUE)
                numbers[row, number_columns[~source]] += value
                continue
            key = terms.keys[term]
            token = find(census, key)
            if token == MISSING:
                first, last = terms.text_offsets[term], terms.text_offsets[term + 1]
                token = append(census, ledger, key, terms.text, first, last)
                census.data[token, _SOURCE] = source
            census.data[token, _USES] += 1
            census.data[token, _WEIGHT] += weights[row]
            tokens[end] = token
            end += 1
        starts[row + 1] = end
    return len(offsets) - 1, 0


def draft(encoder: Encoder, rows: Rows, weights: Floats) -> Draft:
    """Encode a batch. `Invalid.field` starts with the row at fault."""
    is_number = encoder.table.data[:, KIND] == NUMBER
    number_columns = (np.cumsum(is_number) - 1).astype(np.int32)
    census = Table(3)
    numbers = np.zeros((rows.size, int(is_number.sum())), np.float32)
    starts, tokens = np.zeros(rows.size + 1, np.int64), np.empty(0, np.int32)
    row, conformed = 0, None
    while row < rows.size:
        data, offsets = conformed or (rows.data, rows.offsets[row:])
        done, count = _encode_rows(
            encoder.layout,
            number_columns,
            census.lookup,
            census.ledger,
            data,
            offsets,
            weights[row:],
            scratch.terms,
            numbers[row:],
            starts[row:],
            tokens,
        )
        row, conformed = row + done, None
        if count < 0:
            try:
                conformed = encoder.conform(rows.features(row))
            except Invalid as error:
                raise error.within(row) from None
        elif count:
            census.reserve(count, len(scratch.terms.text))
            if starts[row] + count > len(tokens):
                usual = starts[row] / row if row else min(count, 1000)
                room = starts[row] + 2 * count + int(1.2 * usual * (rows.size - row))
                tokens = np.concatenate([tokens, np.empty(room - len(tokens), np.int32)])
    return Draft(Design(numbers, starts, tokens, len(census)), census.snapshot())


def added_up(censuses: Iterable[Tensors]) -> Table:
    total = Table(3)
    for census in censuses:
        known, data = total.rows(census["keys"]), census["data"].copy()
        data[known != MISSING, :_SOURCE] += total.data[known[known != MISSING], :_SOURCE]
        total.apply({**census, "data": data})
    return total


class Vocabulary:
    """The terms that get weights: the intercept, the numbers, then the tokens, commonest first."""

    def __init__(self, spec: Spec, censuses: Iterable[Tensors], rows: int) -> None:
        self._features = Encoder(spec).table
        self._numbers = np.flatnonzero(self._features.data[:, KIND] == NUMBER)
        self._census = added_up(censuses)
        by_use = np.argsort(-self._census.data[:, _WEIGHT], kind="stable")
        is_reference = np.isin(by_use, self._reference_bins(by_use, rows))
        self._references = by_use[is_reference]
        room = spec.max_weights // len(spec.categories) - len(self._numbers) - len(self._references)
        self._tokens = by_use[~is_reference][: max(room, 0)]
        self.left_out = len(by_use) - len(self._references) - len(self._tokens)
        self._columns = np.full(len(by_use) + 1, MISSING, np.int32)  # The last is for MISSING.
        self._columns[self._tokens] = np.arange(len(self._tokens))

    def columns(self, census: Tensors) -> tuple[Indices, int]:
        """The column of each token of a batch, negative if it is left out, and how many exist."""
        return self._columns[self._census.rows(census["keys"])], len(self._tokens)

    def numbers(self) -> list[str]:
        """The names of the dense columns after the intercept's."""
        return [self._features.name(row) for row in self._numbers[1:]]

    def terms(self) -> list[Term]:
        """The term of each column after the intercept's."""
        numbers: list[Term] = [(name, None) for name in self.numbers()]
        return numbers + self._named(self._tokens)

    def references(self) -> list[Term]:
        """The bins that have no column, and so a weight of zero."""
        return self._named(self._references)

    def _reference_bins(self, by_use: Integers, rows: int) -> Integers:
        """The commonest bin of each number that every row has: the intercept speaks for it.

        Counts are mostly zero, so leaving it out makes most of the tokens disappear.
        """
        uses, _, sources = self._census.data[by_use].T
        features, first, inverse = np.unique(sources, return_index=True, return_inverse=True)
        complete = np.bincount(inverse, uses, len(features)) == rows
        bins: Integers = by_use[first[complete & np.isin(features, self._numbers)]]
        return bins

    def _named(self, tokens: Integers) -> list[Term]:
        features = [self._features.name(row) for row in range(len(self._features))]
        sources = self._census.data[tokens, _SOURCE].astype(np.int64).tolist()
        offsets, text = self._census.ledger.name_offsets, self._census.ledger.names.tobytes()
        spans = zip(sources, offsets[tokens].tolist(), offsets[tokens + 1].tolist(), strict=True)
        return [(features[source], text[start:end].decode()) for source, start, end in spans]
