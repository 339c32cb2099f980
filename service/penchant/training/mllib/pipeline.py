"""What a pipeline's stages make of the raw columns, as sums of Penchant's terms."""

import re
from typing import NamedTuple

import numpy as np

from penchant.errors import Invalid
from penchant.model.compiled import Floats
from penchant.model.model import Term
from penchant.model.spelling import token_text
from penchant.training.mllib.saved import Stage, vector

_ADVICE = "Name the places of the model's own vector with --features, and send those values"
_SCALERS = ("StandardScalerModel", "MinMaxScalerModel", "MaxAbsScalerModel")
_JAVA_DOUBLE = re.compile(r"-?([0-9]{1,7}\.[0-9]+|[1-9]\.[0-9]+E(-[4-9]|[7-9]|-?[0-9]{2}))|NaN")


class Slot(NamedTuple):
    """One place in a vector: constant + Σ factor·term."""

    factors: dict[Term, float]
    constant: float = 0.0

    @classmethod
    def number(cls, name: str) -> Slot:
        return cls({(name, None): 1.0})

    def scaled(self, factor: float, shift: float) -> Slot:
        factors = {term: factor * own for term, own in self.factors.items()}
        return Slot(factors, factor * self.constant + shift)


class Columns:
    """A column is worked out only if the model needs it, so other stages may be of any kind."""

    def __init__(self) -> None:
        self.labels: dict[str, list[str]] = {}  # Of each column that holds indices.
        self._makers: dict[str, tuple[Stage, int]] = {}
        self._rewriters: list[str] = []

    def add(self, stage: Stage) -> None:
        outputs = stage.columns("output")
        if stage.kind == "RFormulaModel":
            outputs = [stage.settings["featuresCol"]]
        elif not outputs and stage.kind != "VectorSizeHint":
            self._rewriters.append(stage.kind)
        self._makers |= {column: (stage, at) for at, column in enumerate(outputs)}
        if stage.kind == "StringIndexerModel":
            data = stage.data()
            self.labels |= zip(outputs, data.get("labelsArray") or [data["labels"]], strict=True)

    def vector(self, column: str, width: int) -> list[Slot]:
        """Without an assembler to name them, its places are x0, x1 and so on."""
        if self._rewriters:
            raise Invalid(f"its stage {self._rewriters[0]} may change any column. {_ADVICE}")
        if column not in self._makers:
            return [Slot.number(f"x{at}") for at in range(width)]
        slots = self._slots(column)
        if len(slots) != width:
            raise Invalid(
                f"{column!r} has {width:,} places, and only {len(slots):,} names. {_ADVICE}"
            )
        return slots

    def _slots(self, column: str) -> list[Slot]:
        if column not in self._makers:
            return [Slot.number(column)]
        stage, at = self._makers[column]
        inputs = stage.columns("input")
        if stage.kind == "VectorAssembler":
            return [slot for one in inputs for slot in self._slots(one)]
        if stage.kind == "StringIndexerModel":  # The index itself, as a number.
            tokens = self._tokens(column)
            unknown = len(tokens) * (stage.settings["handleInvalid"] == "keep")
            return [Slot({term: place - unknown for place, term in enumerate(tokens)}, unknown)]
        if stage.kind == "OneHotEncoderModel":
            return self._one_hot(stage, inputs[at], stage.data()["categorySizes"][at])
        if stage.kind in _SCALERS:
            factors, shifts = _scaling(stage)
            slots = self.vector(inputs[0], len(factors))
            return list(map(Slot.scaled, slots, factors.tolist(), shifts.tolist(), strict=False))
        raise Invalid(
            f"{column!r} comes from a {stage.kind}, which Penchant cannot copy. {_ADVICE}"
        )

    def _one_hot(self, stage: Stage, column: str, size: int) -> list[Slot]:
        is_indexed = column in self.labels
        tokens = (
            self._tokens(column)
            if is_indexed
            else [(self._raw(column), str(n)) for n in range(size)]
        )
        slots = [Slot({term: 1.0}) for term in tokens[:size]]
        unknown = Slot(dict.fromkeys(tokens[:size], -1.0), 1.0)  # 1 unless the token is known.
        # An indexer that keeps unknown values has a place for them, and so may the encoder.
        has_place = size > len(tokens)
        slots += [unknown] * has_place
        if stage.settings["handleInvalid"] == "keep":
            slots.append(Slot({}) if has_place else unknown)
        return slots[:-1] if stage.settings["dropLast"] else slots

    def _tokens(self, column: str) -> list[Term]:
        stage, at = self._makers[column]
        name = self._raw(stage.columns("input")[at])
        tokens: list[Term] = [(name, token) for token in _as_tokens(self.labels[column])]
        if len(set(tokens)) < len(tokens):
            raise Invalid(f"{name!r} has values such as 7 and 7.0, which are one token here")
        return tokens

    def _raw(self, column: str) -> str:
        if column in self._makers:
            kind = self._makers[column][0].kind
            raise Invalid(f"{column!r} comes from a {kind}, which Penchant cannot copy. {_ADVICE}")
        return column


def _as_tokens(labels: list[str]) -> list[str]:
    """An indexer keeps a column of doubles as Java spells them, with 12345678 as 1.2345678E7."""
    are_doubles = all(map(_JAVA_DOUBLE.fullmatch, labels))
    return [token_text(float(one) if are_doubles and "E" in one else one) for one in labels]


def _scaling(stage: Stage) -> tuple[Floats, Floats]:
    """Each place's factor and shift. A column that never varied becomes a constant."""
    data, settings = {name: vector(one) for name, one in stage.data().items()}, stage.settings

    def inverse(sizes: Floats) -> Floats:
        return 1 / np.where(sizes == 0, np.inf, sizes)

    if stage.kind == "StandardScalerModel":
        factors = inverse(data["std"]) if settings["withStd"] else np.ones_like(data["std"])
        return factors, -factors * data["mean"] * settings["withMean"]
    if stage.kind == "MaxAbsScalerModel":
        return inverse(np.where(data["maxAbs"] == 0, 1, data["maxAbs"])), 0 * data["maxAbs"]
    low, span = settings["min"], settings["max"] - settings["min"]
    factors = span * inverse(data["originalMax"] - data["originalMin"])
    return factors, low + np.where(factors == 0, span / 2, -factors * data["originalMin"])
