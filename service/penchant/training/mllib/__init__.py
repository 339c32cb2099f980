"""Logistic regression models that Spark MLlib saved, read without Spark."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
import polars as pl

from penchant import limits
from penchant.errors import Invalid
from penchant.model.compiled import Floats
from penchant.model.model import Model, Term
from penchant.model.spec import Feature, Spec
from penchant.registry.portable import IMPORTED_STEP
from penchant.registry.records import Wishes
from penchant.tables.labels import PREFIX
from penchant.training.mllib.pipeline import Columns, Slot
from penchant.training.mllib.saved import Stage, is_saved, matrix, stages_in, vector

_DAMAGE = (
    KeyError,
    IndexError,
    TypeError,
    ValueError,
    msgspec.DecodeError,
    pl.exceptions.PolarsError,
)


class _Category(NamedTuple):
    name: str
    intercept: float
    weights: dict[Term, float]
    threshold: float | None


def read_mllib(
    folder: Path, features: Sequence[str] = (), categories: Sequence[str] = ()
) -> tuple[Model, Wishes]:
    """One saved model, or a folder of binomial ones, each named after its category."""
    try:
        found = _categories(folder, features) if is_saved(folder) else _one_each(folder, features)
        if categories and len(categories) != len(found):
            raise Invalid(f"--categories needs {len(found)} names for it, not {len(categories)}")
        names = tuple(categories or [one.name for one in found])
        pairs = zip(names, found, strict=True)
        thresholds = {name: one.threshold for name, one in pairs if one.threshold is not None}
        model = _model(names, found, softmax=is_saved(folder) and len(found) > 1)
        return model, Wishes(thresholds=thresholds)
    except Invalid as error:
        raise Invalid(f"{folder} cannot be imported: {error}") from None
    except _DAMAGE as error:
        cause = repr(error).partition("\\n")[0][:200]
        raise Invalid(f"{folder} is damaged, or not as MLlib saves a model: {cause}") from None


def _one_each(folder: Path, features: Sequence[str]) -> list[_Category]:
    found = []
    for own in sorted(filter(is_saved, folder.iterdir())):
        category, *others = _categories(own, features)
        if others:
            raise Invalid(f"{own.name} is multinomial; import it alone")
        found.append(category._replace(name=own.name))
    if not found:
        raise Invalid("it is no saved MLlib model, which has a folder named metadata")
    return found


def _categories(folder: Path, features: Sequence[str]) -> list[_Category]:
    stages, columns = stages_in(folder), Columns()
    fits = [stage for stage in stages if stage.kind == "LogisticRegressionModel"]
    if len(fits) != 1:
        kinds = ", ".join(stage.kind for stage in stages)
        raise Invalid(f"it must hold one fitted logistic regression, and holds {kinds}")
    (fit,) = fits
    for stage in stages[: stages.index(fit)]:
        columns.add(stage)
    intercepts, coefficients, threshold = _numbers(fit)
    slots = _slots(columns, fit, features, coefficients.shape[1])
    label = fit.settings.get("labelCol", "label")
    if len(intercepts) == 1:
        names = columns.labels.get(label, [])[1:2] or [label.removeprefix(PREFIX)]
    else:
        known = columns.labels.get(label, [])
        names = [known[at] if at < len(known) else str(at) for at in range(len(intercepts))]
    found = []
    for name, intercept, row in zip(names, intercepts, coefficients, strict=True):
        weights: dict[Term, float] = defaultdict(float)
        for slot, coefficient in zip(slots, row.tolist(), strict=True):
            intercept += coefficient * slot.constant
            for term, factor in slot.factors.items():
                weights[term] += coefficient * factor
        found.append(_Category(name, intercept, weights, threshold))
    return found


def _numbers(fit: Stage) -> tuple[Floats, Floats, float | None]:
    """Intercepts, a row of coefficients for each, and a binomial model's threshold."""
    data = fit.data()
    if "coefficientMatrix" in data:
        by_class = fit.settings.get("thresholds")
        threshold = by_class[1] / sum(by_class) if by_class else fit.settings.get("threshold")
        own = vector(data["interceptVector"]), matrix(data["coefficientMatrix"])
        return *own, None if data["isMultinomial"] else threshold
    weights, classes = vector(data["weights"]), fit.settings["numClasses"]  # The RDD-based API.
    if classes == 2:
        return np.array([data["intercept"]]), weights[None], data["threshold"]
    # The first class is the pivot, and an intercept, if there is one, ends each row.
    rows = np.pad(weights.reshape(classes - 1, -1), ((1, 0), (0, 0)))
    width = fit.settings["numFeatures"]
    return rows[:, width:].sum(axis=1), rows[:, :width], None


def _slots(columns: Columns, fit: Stage, features: Sequence[str], width: int) -> list[Slot]:
    """What each place in the model's vector holds."""
    column = fit.settings.get("featuresCol", "features")
    if features:
        if len(set(features)) != width or len(features) != width:
            raise Invalid(f"--features needs {width:,} different names for it")
        return [Slot.number(name) for name in features]
    return columns.vector(column, width)


def _model(names: tuple[str, ...], found: list[_Category], softmax: bool) -> Model:
    terms = list(dict.fromkeys(term for one in found for term in one.weights))
    features: dict[str, Feature] = {}
    for name, token in terms:
        feature = Feature("number", raw=True, bins=False) if token is None else Feature("token")
        if features.setdefault(name, feature) != feature:
            raise Invalid(f"it uses the column {name!r} both as a number and as tokens")
    weights = np.array([[one.intercept, *(one.weights.get(t, 0) for t in terms)] for one in found])
    if not (np.abs(weights) <= limits.LARGEST_NUMBER).all():
        raise Invalid("it has weights that are not finite; were its labels all alike?")
    return Model.fitted(Spec(names, softmax, features), terms, weights.T, IMPORTED_STEP)
