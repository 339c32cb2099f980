"""A table as the matrix that LightGBM takes, with the values that the kernel will read."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import polars as pl

from penchant import limits
from penchant.errors import Invalid
from penchant.model.compiled import Floats
from penchant.model.encoder import Encoder
from penchant.model.forest import ABSENT_CODE, Input
from penchant.model.spec import Spec
from penchant.tables.batch import Batch
from penchant.training.dataset import numbers_in
from penchant.training.fitting.design import Design
from penchant.training.fitting.vocabulary import Vocabulary, draft

_MOST_TOKENS = 254  # Of one feature. The rarer ones count as absent.
_MOST_LISTED = 32  # A list's commonest tokens are an input each, since a row can have several.


def choose_inputs(spec: Spec, table: Batch, weights: Floats) -> list[Input]:
    inputs = [Input(name) for name in _named(spec, table, "number")]
    commonest = defaultdict(list)
    if encoded := _encoded_tokens(spec, table, weights):
        for name, token in encoded[0].terms():
            commonest[name].append(token or "")
    for name, tokens in commonest.items():
        if isinstance(table.features.schema[name], pl.List):
            inputs += [Input(name, (token,)) for token in tokens[:_MOST_LISTED]]
        else:
            inputs.append(Input(name, tuple(tokens[:_MOST_TOKENS])))
    return inputs


def input_matrix(spec: Spec, table: Batch, inputs: Sequence[Input]) -> Floats:
    """A column for each input: a number or NaN, or the code of a token."""
    matrix = np.full((table.size, len(inputs)), float(ABSENT_CODE))
    places: dict[tuple[str, str | None], tuple[int, int]] = {}
    for column, (name, tokens) in enumerate((one.feature, one.tokens) for one in inputs):
        places |= {(name, token): (column, code) for code, token in enumerate(tokens, start=1)}
        if not tokens:
            numbers = numbers_in(table.features.get_column(name)).to_numpy()
            matrix[:, column] = np.clip(numbers, -limits.LARGEST_NUMBER, limits.LARGEST_NUMBER)
    if places and (encoded := _encoded_tokens(spec, table, np.ones(table.size))):
        vocabulary, design = encoded
        found = [places.get(term, (0, ABSENT_CODE)) for term in vocabulary.terms()]
        columns, codes = np.array(found, np.int64).reshape(-1, 2).T
        rows = np.repeat(np.arange(table.size), np.diff(design.starts))
        is_read = codes[design.tokens] != ABSENT_CODE
        read = design.tokens[is_read]
        matrix[rows[is_read], columns[read]] = codes[read]
    return matrix


def _named(spec: Spec, table: Batch, kind: str) -> list[str]:
    return [name for name in table.features.columns if spec.features[name].kind == kind]


def _encoded_tokens(spec: Spec, table: Batch, weights: Floats) -> tuple[Vocabulary, Design] | None:
    """By the encoder, so that each token has the spelling that it has in a request."""
    if not (names := _named(spec, table, "token")):
        return None
    bare = Spec(("any",), features={name: spec.features[name] for name in names})
    rows = table._replace(features=table.features.select(names)).rows()
    try:
        design, census = draft(Encoder(bare), rows, weights)
    except Invalid as error:
        raise table.locate(error) from None
    vocabulary = Vocabulary(bare, [census], table.size)
    return vocabulary, design.take(np.arange(table.size), vocabulary.columns(census)[0])
