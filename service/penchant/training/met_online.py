"""The kinds with which to train on the features that a live model first met online."""

import re
from collections import defaultdict
from collections.abc import Collection

import numpy as np

from penchant.model.compiled import Floats
from penchant.model.learning import SOURCE, USES
from penchant.model.model import Model
from penchant.model.spec import Feature
from penchant.tables.source import Source

_INTEGER = re.compile(r"-?[1-9]\d*")


def met_online(
    live: Model, known: Collection[str], source: Source
) -> tuple[dict[str, Feature], list[str]]:
    """Of those that the table has and that are not `known`. Also which of them are ids.

    Online, an integer is both a number and a token. A fit takes it as whichever told more.
    """
    features = {
        name: feature
        for name, feature in live.encoder.features().items()
        if name not in known and source.find(name)
    }
    names, sources = live.encoder.table, live.table.data[:, SOURCE].astype(np.int64)
    numbers = [
        row
        for row in range(1, len(names))
        if (feature := features.get(names.name(row))) and feature.kind == "number"
    ]
    terms = defaultdict(list)
    for row in np.flatnonzero(np.isin(np.maximum(sources, ~sources), numbers)).tolist():
        terms[live.term(row)[0]].append(row)
    ids = [name for name, rows in terms.items() if _is_id(live, rows)]
    return features | dict.fromkeys(ids, Feature("token")), ids


def _is_id(live: Model, rows: list[int]) -> bool:
    """Whether most values were integers with a token, and those outweigh the slope and bins."""
    tokens = [live.term(row)[1] for row in rows]
    weights, uses = live.weights[rows], live.table.data[rows, USES]
    is_slope = np.array([token is None for token in tokens])
    is_integer = np.array([bool(_INTEGER.fullmatch(token or "")) for token in tokens])
    if 2 * uses[is_integer].sum() <= uses[is_slope].sum():
        return False
    is_bin = ~(is_slope | is_integer)
    as_number = _variance(weights[is_bin], uses[is_bin]) + (weights[is_slope] ** 2).sum()
    return bool(_variance(weights[is_integer], uses[is_integer]) > as_number)


def _variance(weights: Floats, uses: Floats) -> float:
    """Of what these tokens add to a logit, summed over the categories."""
    shares = uses / (uses.sum() or 1)
    return float((shares @ (weights - shares @ weights) ** 2).sum())
