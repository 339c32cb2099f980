"""Carrying a linear model's weights back through a scikit-learn pipeline, to its input columns."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime
from typing import Any

import numpy as np

from penchant.errors import Invalid
from penchant.model.spelling import token_text
from penchant.moments import moment_token


@dataclass
class Effect:
    """What one column adds to a logit: `slope` times its number, or its token's weight."""

    slope: float | None = None
    tokens: dict[str, float] = field(default_factory=dict)
    fill: float | None = None  # The number that stands in for a missing one.
    takes_any_token: bool = False  # Whether an unseen token gets an answer, not an error.

    def merge(self, other: Effect) -> None:
        if other.slope is not None:
            if None not in (self.fill, other.fill) and self.fill != other.fill:
                raise Invalid("two imputers fill one column with different numbers")
            self.slope = (self.slope or 0.0) + other.slope
            self.fill = other.fill if self.fill is None else self.fill
        for token, weight in other.tokens.items():
            self.tokens[token] = self.tokens.get(token, 0.0) + weight
        self.takes_any_token |= other.takes_any_token


Folded = tuple[list[Effect], float]
"""The effects of a step's inputs, and what the step adds to the intercept."""


def fold(step: Any, outputs: list[Effect]) -> Folded:
    if step is None or step == "passthrough":
        return outputs, 0.0
    # By exact class, since a subclass may transform in any way.
    rule = _RULES.get(type(step).__name__) if type(step).__module__.startswith("sklearn.") else None
    if rule is None:
        raise _cannot(step, f"it can fold in {', '.join(_RULES)}")
    return rule(step, outputs)


def fold_all(steps: Sequence[Any], effects: list[Effect]) -> Folded:
    intercept = 0.0
    for step in reversed(steps):
        effects, more = fold(step, effects)
        intercept += more
    return effects, intercept


def _cannot(step: Any, reason: str) -> Invalid:
    return Invalid(f"Penchant cannot express the step {type(step).__name__}: {reason}")


def _slopes(step: Any, outputs: list[Effect]) -> list[float]:
    if any(effect.tokens for effect in outputs):
        raise _cannot(step, "its output is one-hot encoded")
    return [effect.slope or 0.0 for effect in outputs]


def _affine(step: Any, outputs: list[Effect], centres: Any, scales: Any) -> Folded:
    """Each output is (input − centre) / scale."""
    centres = np.zeros(len(outputs)) if centres is None else centres
    scales = np.ones(len(outputs)) if scales is None else scales
    if getattr(step, "clip", False):
        raise _cannot(step, "it clips")
    slopes = np.divide(_slopes(step, outputs), scales)
    inputs = [
        Effect(slope, fill=None if effect.fill is None else effect.fill * scale + centre)
        for effect, slope, centre, scale in zip(outputs, slopes, centres, scales, strict=True)
    ]
    return inputs, -float(slopes @ centres)


def _one_hot(step: Any, outputs: list[Effect]) -> Folded:
    slopes, inputs, intercept = iter(_slopes(step, outputs)), [], 0.0
    for at, values in enumerate(step.categories_):
        rare = getattr(step, "infrequent_categories_", [None] * (at + 1))[at]
        rare = [] if rare is None else [_token(value) for value in rare]
        tokens = [_token(value) for value in values]
        known = Counter(token for token in tokens if token is not None)
        if twice := [token for token, count in known.items() if count > 1]:
            raise _cannot(step, f"it tells apart spellings of {twice[0]!r}, which are one token")
        groups = [[token] for token in tokens if token not in rare] + [rare] * bool(rare)
        dropped = None if step.drop_idx_ is None else step.drop_idx_[at]
        weights: dict[str | None, float] = {}
        for group in groups:
            is_dropped = dropped is not None and tokens[dropped] in group
            weights |= dict.fromkeys(group, 0.0 if is_dropped else next(slopes))
        pools_unseen = rare and step.handle_unknown in ("infrequent_if_exist", "warn")
        unseen = weights[rare[0]] if pools_unseen else 0.0
        effect = Effect(takes_any_token=step.handle_unknown != "error")
        missing = weights.pop(None, unseen)
        effect.tokens = {token: w - unseen for token, w in weights.items() if token is not None}
        intercept += unseen + _weigh_missing(step, effect, missing - unseen)
        inputs.append(effect)
    return inputs, intercept


def _weigh_missing(step: Any, effect: Effect, weight: float) -> float:
    """A missing token has no weight of its own, so its weight moves into the intercept."""
    if weight and effect.takes_any_token:
        raise _cannot(
            step,
            "it tells a missing token from an unseen one. Put a word such as 'missing' in the "
            "gaps before the pipeline, or use OneHotEncoder(handle_unknown='error')",
        )
    effect.tokens = {token: own - weight for token, own in effect.tokens.items()}
    return weight


def _token(value: Any) -> str | None:
    if isinstance(value, np.datetime64):
        value = value.astype("datetime64[us]")
    if isinstance(value, np.float32):
        value = float(str(value))  # As a column of them is read.
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, date) and value == value:
        return moment_token(value) if isinstance(value, datetime) else value.isoformat()
    if not isinstance(value, bool | int | float | str) or value != value:
        return None
    return token_text(value)


def _imputer(step: Any, outputs: list[Effect]) -> Folded:
    if step.add_indicator or _token(step.missing_values) is not None:
        raise _cannot(step, "it must fill only gaps, and add no indicator")
    remaining, inputs, intercept = iter(outputs), [], 0.0
    for fill in step.statistics_:
        effect = Effect() if _token(fill) is None else next(remaining)
        if effect.tokens:
            intercept += _weigh_missing(step, effect, effect.tokens.get(_token(fill) or "", 0.0))
        if effect.slope is not None:
            effect.fill = float(fill)
        inputs.append(effect)
    return inputs, intercept


def _column_transformer(step: Any, outputs: list[Effect]) -> Folded:
    if step.transformer_weights:
        raise _cannot(step, "it has transformer_weights")
    inputs, intercept = [Effect() for _ in range(step.n_features_in_)], 0.0
    names = list(getattr(step, "feature_names_in_", ()))
    for name, part, chosen in step.transformers_:
        if part != "drop" and (own := outputs[step.output_indices_[name]]):
            effects, more = fold(part, own)
            intercept += more
            for column, effect in zip(_positions(chosen, names, len(inputs)), effects, strict=True):
                inputs[column].merge(effect)
    return inputs, intercept


def _positions(chosen: Any, names: list[str], width: int) -> list[int]:
    """Columns, from any of the ways in which a ColumnTransformer may name them."""
    if isinstance(chosen, slice):
        start = names.index(chosen.start) if isinstance(chosen.start, str) else chosen.start
        stop = names.index(chosen.stop) + 1 if isinstance(chosen.stop, str) else chosen.stop
        return list(range(width)[start : stop : chosen.step])
    listed = np.atleast_1d(chosen)
    if listed.dtype == np.bool_:
        return [int(column) for column in np.flatnonzero(listed)]
    return [names.index(one) if isinstance(one, str) else int(one) for one in listed]


def _selector(step: Any, outputs: list[Effect]) -> Folded:
    kept = iter(outputs)
    return [next(kept) if is_kept else Effect() for is_kept in step.get_support()], 0.0


def _function(step: Any, outputs: list[Effect]) -> Folded:
    if step.func is not None:
        raise _cannot(step, "it runs a function; apply that to the features beforehand")
    return outputs, 0.0


def _standard(step: Any, outputs: list[Effect]) -> Folded:
    return _affine(step, outputs, step.mean_ if step.with_mean else None, step.scale_)


_RULES: dict[str, Callable[[Any, list[Effect]], Folded]] = {
    "Pipeline": lambda step, outputs: fold_all([part for _, part in step.steps], outputs),
    "ColumnTransformer": _column_transformer,
    "StandardScaler": _standard,
    "RobustScaler": lambda step, outputs: _affine(step, outputs, step.center_, step.scale_),
    "MaxAbsScaler": lambda step, outputs: _affine(step, outputs, None, step.scale_),
    "MinMaxScaler": lambda step, outputs: _affine(
        step, outputs, -step.min_ / step.scale_, 1 / step.scale_
    ),
    "OneHotEncoder": _one_hot,
    "SimpleImputer": _imputer,
    "FunctionTransformer": _function,
    "VarianceThreshold": _selector,
    "SelectKBest": _selector,
    "SelectFromModel": _selector,
}
