"""A new version must not win only because the live one could not read the rows."""

from collections.abc import Callable

import numpy as np

from penchant.errors import Invalid
from penchant.model.learning import SOURCE
from penchant.model.model import Model
from penchant.registry.registry import Registry
from penchant.tables.examples import Examples
from penchant.tables.source import listing
from penchant.training.evaluation.gate import Verdict


def objection_to(
    model: Model, examples: Examples, judge: Callable[[], Verdict], models: Registry, name: str
) -> str | None:
    """Why `model` should not replace the live version, by the rows of `examples`."""
    try:
        verdict = judge()
    except Invalid as error:
        return f"the live version cannot score these rows for a comparison ({error})"
    if verdict.objection or not verdict.is_scored:
        return verdict.objection
    if withheld := _withheld(model, examples, models, name):
        return (
            f"live version {verdict.live_version} uses {listing(withheld)}, for which no value was "
            "read, so it could not show what it can do; `evaluate --promote` on newer rows with "
            "those columns would settle it"
        )
    return None


def _withheld(model: Model, examples: Examples, models: Registry, name: str) -> list[str]:
    """The features that only the live version uses, and that the rows should have given it.

    Sparse rows need not have every feature, nor a file those that were first met online.
    """
    source, live = examples.source, models.load(name, Model)
    is_sparse = bool(source.event_features) or not source.has_fixed_types
    expected = () if is_sparse else models.manifest(name, live.version).spec.features
    unread = _with_weights(live.model) - _with_weights(model) - examples.valued
    return sorted(feature for feature in unread if feature in expected or source.find(feature))


def _with_weights(model: Model) -> set[str]:
    rows = np.flatnonzero(model.weights[1:].any(axis=1)) + 1
    _, firsts = np.unique(model.table.data[rows, SOURCE], return_index=True)
    return {model.term(row)[0] for row in rows[firsts].tolist()}
