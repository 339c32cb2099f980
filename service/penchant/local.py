"""A model in the caller's own process, with no service around it."""

import os
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, TypedDict, overload

import msgspec

from penchant.durations import parse_window
from penchant.errors import Invalid
from penchant.model.compiled import Floats
from penchant.model.model import Model
from penchant.model.policy import Policy, Probability, TopK
from penchant.model.rows import Features, Rows, pack
from penchant.model.spec import check_categories
from penchant.moments import moment_token
from penchant.registry.policies import policy_for
from penchant.registry.portable import read_portable, write_portable
from penchant.registry.records import Wishes
from penchant.registry.registry import Registry
from penchant.registry.releasing import publish

Location = str | os.PathLike[str]

_MAPPINGS = (dict, Mapping)  # A dict is much quicker to recognise.
_PLAIN = frozenset({str, float, int, bool, list, type(None)})


class Decision(TypedDict):
    probabilities: dict[str, float]
    decisions: dict[str, bool]
    selected: list[str]


class _Choice(msgspec.Struct, array_like=True):
    thresholds: dict[str, Probability] | None
    top_k: TopK | None


class LocalModel:
    """It gives the service's answers, never changes, and may be shared between threads."""

    def __init__(
        self,
        model: Model,
        origin: str,
        policy: Policy | None = None,
        version: int | None = None,
        revision: int = 0,
    ) -> None:
        self._model, self._origin = model, origin
        self._all_true = dict.fromkeys(model.categories, True)
        self.policy, self.version, self.revision = policy or Policy(), version, revision

    def __repr__(self) -> str:
        return f"<LocalModel {self._origin}: {', '.join(self.categories)}>"

    @property
    def categories(self) -> tuple[str, ...]:
        return self._model.categories

    @overload
    def predict(self, features: Features) -> dict[str, float]: ...
    @overload
    def predict(self, features: Sequence[Features]) -> list[dict[str, float]]: ...
    def predict(self, features: Any) -> Any:
        """Each category's probability, for one mapping of features or for each of many."""
        if not isinstance(features, _MAPPINGS):
            return [self._named(row) for row in self.predict_proba(features).tolist()]
        return self._named(self._model.predict_one(_packed(features)).tolist())

    def predict_proba(self, rows: Any) -> Floats:
        """A row of probabilities for each row of a pandas or polars frame, or each mapping."""
        if hasattr(rows, "shape"):
            from penchant.training.frames import predict_frame

            return predict_frame(self._model, rows)
        rows = list(rows) if isinstance(rows, Iterable) else [rows]
        if not all(isinstance(row, _MAPPINGS) for row in rows):
            raise Invalid("give a data frame, or mappings from feature names to values")
        try:
            return self._model.predict(Rows.join([_packed(row) for row in rows]))
        except Invalid as error:
            if len(rows) == 1 or not isinstance(error.field[0], int):
                raise
            raise Invalid(f"row {error.field[0]}: {error}", *error.field) from None

    def decide(
        self,
        features: Features,
        thresholds: Mapping[str, float] | None = None,
        top_k: int | None = None,
    ) -> Decision:
        """As the service decides for a request without an id."""
        if not isinstance(features, _MAPPINGS) or not isinstance(thresholds or {}, _MAPPINGS):
            raise Invalid("decide takes one mapping of features, and thresholds by category")
        bars = None
        try:
            if thresholds:
                check_categories(thresholds, self._all_true, "thresholds")
                bars = {name: float(bar) for name, bar in thresholds.items()}
            msgspec.convert((bars, top_k), _Choice)
        except TypeError, ValueError:
            raise Invalid("thresholds are from 0 to 1, and top_k is 1 or more") from None
        probabilities = self._model.predict_one(_packed(features))
        passed, selected, _ = self.policy.decide(self.categories, probabilities, bars, top_k, None)
        return {
            "probabilities": self._named(probabilities.tolist()),
            "decisions": self._named(map(bool, passed)) if 0 in passed else self._all_true.copy(),
            "selected": [*selected],
        }

    def save(
        self,
        name: str,
        registry: Location | None = None,
        *,
        promote: bool = False,
        window: str | None = None,
        force: bool = False,
    ) -> int:
        """Store it as the next version of `name`, and return that number.

        `force` promotes it even if it could refuse requests that are answered today.
        """
        seconds = None if window is None else parse_window(window)
        wishes = Wishes(window=seconds, thresholds=self.policy.thresholds)
        models = _registry(registry)
        published = publish(
            models, name, self._model, self._origin, wishes, release=promote, force=force
        )
        return published.version

    def export(self, file: Location) -> None:
        """Write the portable weights file."""
        write_portable(Path(file), self._model, self.policy.thresholds)

    def _named[ValueT](self, values: Iterable[ValueT]) -> dict[str, ValueT]:
        named: dict[str, Any] = self._all_true.copy()  # A new dict would grow several times.
        named.update(zip(self._all_true, values))  # noqa: B905, for speed
        return named


def load(source: Location, registry: Location | None = None) -> LocalModel:
    """`shop` for its newest checkpoint, `shop@7` for version 7, or a portable `.json` file."""
    if not isinstance(source, str | os.PathLike):
        raise Invalid(f"give a model's name or the path of a weights file, not {source!r}")
    if not isinstance(source, str) or source.lower().endswith(".json"):
        model, wishes = read_portable(Path(source))
        return LocalModel(model, f"import {Path(source).name}", Policy(wishes.thresholds))
    models = _registry(registry)
    loaded = models.load(source, Model)
    policy = policy_for(loaded, models.release(loaded.name))
    return LocalModel(loaded.model, str(loaded), policy, loaded.version, loaded.revision)


def _packed(features: Features) -> bytes:
    if type(features) is not dict or not _PLAIN.issuperset(map(type, features.values())):
        features = {
            name: moment_token(value) if isinstance(value, datetime) else value
            for name, value in features.items()
        }
    return pack(features)


def _registry(location: Location | None) -> Registry:
    return Registry(location or os.environ.get("PENCHANT_REGISTRY") or "./models")
