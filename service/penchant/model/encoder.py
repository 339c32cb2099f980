"""The features that a model knows, and the conversion of values that do not fit them as sent."""

import math
from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np

from penchant import limits
from penchant.errors import Invalid
from penchant.model import terms
from penchant.model.forest import LEAVES
from penchant.model.hashing import key_of, keys_of
from penchant.model.learning import SETTLED_AFTER
from penchant.model.rows import Features, Rows
from penchant.model.spec import Feature, Kind, Spec, cross_name
from penchant.model.spelling import token_text
from penchant.model.table import MISSING, Table
from penchant.model.terms import Layout, first_misfit, scratch
from penchant.model.walking import lay_out

_KINDS: dict[Kind, int] = {"number": terms.NUMBER, "token": terms.TOKEN, "ignored": terms.IGNORED}
_KIND_NAMES = {code: kind for kind, code in _KINDS.items()}
_EXACT_INTEGERS = 2**53


class Encoder:
    def __init__(self, spec: Spec) -> None:
        self.table = Table(terms.FEATURE_COLUMNS)
        self._edges = np.empty(0)
        self._names: list[str] = []
        self._layout: Layout | None = None
        self.table.put([0], np.array([_settings(Feature("number", raw=True, scale=1.0))]), [""])
        self.declare(spec.features)
        members = dict.fromkeys(name for cross in spec.crosses for name in cross)
        self._reserve([name for name in members if name not in spec.features], terms.UNSEEN)
        self._reserve([cross_name(cross) for cross in spec.crosses], terms.CROSS)
        self._crosses = np.full((len(spec.crosses), 4), MISSING, np.int32)
        for rows, cross in zip(self._crosses, spec.crosses, strict=True):
            rows[: len(cross) + 1] = self.table.rows(keys_of([cross_name(cross), *cross]))
        self._reserve([LEAVES] if spec.forest else [], terms.CROSS)
        self._forest = lay_out(spec.forest, self.table.row(key_of(LEAVES)))

    @property
    def layout(self) -> Layout:
        layout = self._layout
        if layout is None or layout.features is not self.table.lookup:
            layout = self._layout = Layout(
                self.table.lookup, self._edges, self._crosses, self._forest
            )
        return layout

    @property
    def names(self) -> list[str]:
        """That of each row of the table. It fills a cache, so threads must take turns."""
        self._names[len(self._names) :] = map(
            self.table.name, range(len(self._names), len(self.table))
        )
        return self._names

    def features(self) -> dict[str, Feature]:
        """Every feature with a kind, declared or seen, with its present centre and scale."""
        described = {}
        for row, settings in enumerate(self.table.data.tolist()[1:], start=1):
            kind = _KIND_NAMES.get(int(settings[terms.KIND]))
            if kind == "number":
                edges = self._edges[
                    int(settings[terms.FIRST_EDGE]) : int(settings[terms.LAST_EDGE])
                ]
                described[self.table.name(row)] = Feature(
                    kind,
                    raw=bool(settings[terms.RAW]),
                    clip=bool(settings[terms.CLIP]),
                    bins=tuple(edges.tolist()) or bool(settings[terms.BINS]),
                    centre=settings[terms.CENTRE],
                    scale=settings[terms.SCALE] or None,
                )
            elif kind is not None:
                described[self.table.name(row)] = Feature(kind)
        return described

    def would_refuse(self, live: Encoder) -> list[str]:
        """The features that `live` has been taking as text, and that this one holds to numbers."""
        own = self.features()
        return [
            name
            for name, theirs in live.features().items()
            if theirs.kind == "token" and name in own and own[name].kind == "number"
        ]

    def unknown_names(self, features: Features) -> list[str]:
        kinds = self._kinds(features)
        return [
            name
            for (name, value), kind in zip(features.items(), kinds, strict=True)
            if kind == terms.UNSEEN and value is not None
        ]

    def declare(self, features: dict[str, Feature]) -> None:
        """Set these features' kinds. Bin edges last only where they come from the spec."""
        data = np.zeros((len(features), terms.FEATURE_COLUMNS))
        edges = self._edges.tolist()
        for settings, feature in zip(data, features.values(), strict=True):
            settings[:] = _settings(feature)
            if isinstance(feature.bins, tuple) and feature.bins:
                settings[terms.BINS], settings[terms.FIRST_EDGE] = terms.EDGES, len(edges)
                edges += feature.bins
                settings[terms.LAST_EDGE] = len(edges)
        self._edges, self._layout = np.array(edges, np.float64), None
        self.table.put(keys_of(list(features)), data, list(features))

    def meet(self, features: Features) -> None:
        """Fix the kind of each new name by its value, unless the row is refused."""
        new = {
            name: Feature(_kind_at_first_sight(features[name]))
            for name in self.unknown_names(features)
        }
        room = max(limits.FEATURES_PER_MODEL - len(self.table), 0)
        self.declare(dict(list(new.items())[:room]))

    def conform(self, features: Features) -> Rows:
        """One row that the kernels take, or `Invalid` naming the feature at fault."""
        kinds = self._kinds(features)
        fitted = {
            name: _fit(name, value, kind)
            for (name, value), kind in zip(features.items(), kinds, strict=True)
        }
        row = Rows.of([fitted])
        if not first_misfit(self.layout, row.data, row.offsets, 0, scratch.terms):
            raise too_many_terms()
        return row

    def misfits(self, rows: Rows) -> Iterator[int]:
        """The rows that need `conform`."""
        row = -1
        while (row := first_misfit(self.layout, *rows, row + 1, scratch.terms)) < rows.size:
            yield row

    def _kinds(self, features: Features) -> list[int]:
        rows = self.table.rows(keys_of([str(name) for name in features]))
        kinds = np.where(rows == MISSING, terms.UNSEEN, self.table.data[rows, terms.KIND])
        return [int(kind) for kind in kinds]

    def _reserve(self, names: list[str], kind: int) -> None:
        self.table.put(keys_of(names), np.full((len(names), 1), float(kind)), names)


def too_many_terms() -> Invalid:
    return Invalid(
        f"the features give more than {limits.TERMS_PER_ROW:,} tokens and numbers, "
        f"or {limits.TEXT_BYTES_PER_ROW:,} bytes of tokens"
    )


def _settings(feature: Feature) -> list[float]:
    settings = [0.0] * terms.FEATURE_COLUMNS
    settings[terms.KIND] = _KINDS[feature.kind]
    settings[terms.RAW], settings[terms.CLIP] = feature.raw, feature.clip
    settings[terms.BINS] = terms.HALF_OCTAVES if feature.bins else terms.NO_BINS
    if feature.scale is not None:
        settings[terms.COUNT] = SETTLED_AFTER
        settings[terms.CENTRE], settings[terms.SCALE] = feature.centre, feature.scale
    return settings


def _kind_at_first_sight(value: Any) -> Kind:
    if isinstance(value, int) and not isinstance(value, bool):
        return "number" if abs(value) <= _EXACT_INTEGERS else "token"
    return "number" if isinstance(value, float) else "token"


def _fit(name: str, value: Any, kind: int) -> Any:
    def refuse(reason: str) -> Invalid:
        return Invalid(f"feature {name[:60]!r} {reason}", name[: limits.NAME_BYTES])

    if not isinstance(name, str):
        raise Invalid(f"a feature's name must be text, not {name!r}")
    if len(name.encode()) > limits.NAME_BYTES:
        raise refuse(f"has a name of over {limits.NAME_BYTES} bytes")
    if value is None or kind == terms.IGNORED:
        return None
    if kind == terms.CROSS:
        raise refuse(
            f"is {'the leaves' if name == LEAVES else 'a cross'}, which the model works out itself"
        )
    items = [item for item in (value if isinstance(value, list) else [value]) if item is not None]
    for item in items:
        if not isinstance(item, bool | int | float | str):
            raise refuse("must be a number, text, a boolean or a flat list of tokens")
        if isinstance(item, float) and not math.isfinite(item):
            raise refuse(f"must be finite, not {item}")
        if isinstance(item, str) and len(item.encode()) > limits.TOKEN_BYTES:
            raise refuse(f"has a token of over {limits.TOKEN_BYTES:,} bytes")
    if kind == terms.NUMBER:
        try:
            number = msgspec.convert(
                int(value) if isinstance(value, bool) else value, float, strict=False
            )
        except msgspec.ValidationError:
            number = math.nan
        if not math.isfinite(number):
            raise refuse(f"is a number, but got {repr(value)[:60]}")
        return number
    if (
        kind == terms.UNSEEN
        and not isinstance(value, list)
        and _kind_at_first_sight(value) == "number"
    ):
        return value
    return [token_text(item) for item in items]
