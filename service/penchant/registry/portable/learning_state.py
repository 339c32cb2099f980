"""The `learning` key of the file: all that the online update knows besides weights and steps."""

from collections.abc import Mapping, Sequence

import numpy as np
from msgspec.structs import astuple

from penchant.errors import Invalid
from penchant.model.columns import COUNT, HIGHEST, LOWEST, ORIGIN
from penchant.model.hashing import key_of
from penchant.model.learning import EXAMPLES, FITTED_TUNING, LAST_USE, USES
from penchant.model.model import Model
from penchant.model.spec import check_categories
from penchant.registry.portable.schema import FeatureState, Learning, Tuning

_ORIGINS = "declared", "lenient", "inferred"  # By their codes in the feature table.


def state_of(model: Model, features: Sequence[str], terms: Sequence[str]) -> Learning | None:
    """None where the model is as an import would make it anyway."""
    if not model.totals[EXAMPLES] and (model.tuning.T == FITTED_TUNING).all():
        return None
    table, states = model.encoder.table, {}
    for name in features:
        row = table.data[table.row(key_of(name))].tolist()
        row[ORIGIN] = _ORIGINS[int(row[ORIGIN])]
        row[LOWEST:] = row[LOWEST:HIGHEST], row[HIGHEST:]
        states[name] = FeatureState(*row[COUNT:])
    examples, mean_terms = model.totals.tolist()
    tuning = (Tuning(*own) for own in model.tuning.T.tolist())
    uses, last_uses = (
        dict(zip(terms, model.table.data[1:, column].astype(np.int64).tolist(), strict=True))
        for column in (USES, LAST_USE)
    )
    by_category = dict(zip(model.categories, tuning, strict=True))
    return Learning(int(examples), mean_terms, by_category, states, uses, last_uses)


def restore(model: Model, state: Learning, row_of: Mapping[str, int]) -> None:
    """A category, feature or term that `state` leaves out stays as it was imported."""
    check_categories(state.tuning, model.categories, "learning")
    if state.examples and state.mean_terms < 1:
        raise Invalid("learning: mean_terms must be at least 1 once there are examples")
    if max(state.last_uses.values(), default=0) > state.examples:
        raise Invalid("learning: a term's last use cannot come after the last example")
    model.totals[:] = state.examples, state.mean_terms
    for category, tuning in state.tuning.items():
        model.tuning[:, model.categories.index(category)] = astuple(tuning)
    known, table = model.encoder.features(), model.encoder.table
    for name, feature in state.features.items():
        if name not in known:
            raise Invalid(f"learning: the encoder has no feature {name[:60]!r}")
        row = list(astuple(feature))
        row[ORIGIN - COUNT] = _ORIGINS.index(feature.origin)
        table.data[table.row(key_of(name)), COUNT:] = np.hstack(row)
    for column, counts in ((USES, state.uses), (LAST_USE, state.last_uses)):
        model.table.data[[row_of[term] for term in counts], column] = list(counts.values())
