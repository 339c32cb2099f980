"""The features that a model knows, and the conversion of values that do not fit them as sent."""

import math
from collections.abc import Collection, Iterator
from typing import Any

import msgspec
import numpy as np

from penchant import limits
from penchant.errors import Invalid
from penchant.model import columns
from penchant.model.compiled import Flags, Floats, Keys, Tensors
from penchant.model.eviction import Cap, sizes
from penchant.model.forest import LEAVES
from penchant.model.hashing import key_of, keys_of
from penchant.model.inference import TAKES_TEXT
from penchant.model.learning import SETTLED_AFTER
from penchant.model.rows import Features, Rows
from penchant.model.scaling import FIRST_STRIDE
from penchant.model.spec import Feature, Kind, Spec, cross_name
from penchant.model.spelling import token_text
from penchant.model.table import MISSING, Table
from penchant.model.terms import Layout, first_misfit, scratch
from penchant.model.walking import lay_out

_KINDS: dict[Kind, int] = {
    "number": columns.NUMBER,
    "token": columns.TOKEN,
    "ignored": columns.IGNORED,
}
_KIND_NAMES = {code: kind for kind, code in _KINDS.items()}


class Encoder:
    def __init__(self, spec: Spec) -> None:
        self.table = Table(columns.FEATURE_COLUMNS)
        self._edges = np.empty(0)
        self._names: list[str] = []
        self._layout: Layout | None = None
        self._pinned: tuple[int, int] | None = None  # Their rows and bytes.
        self._declared = spec.features
        self.table.put([0], np.array([_settings(Feature("number", raw=True, scale=1.0))]), [""])
        self.declare(spec.features)
        members = dict.fromkeys(name for cross in spec.crosses for name in cross)
        self._reserve([name for name in members if name not in spec.features], columns.UNSEEN)
        self._reserve([cross_name(cross) for cross in spec.crosses], columns.CROSS)
        self._crosses = np.full((len(spec.crosses), 4), MISSING, np.int32)
        for rows, cross in zip(self._crosses, spec.crosses, strict=True):
            rows[: len(cross) + 1] = self.table.rows(keys_of([cross_name(cross), *cross]))
        self._reserve([LEAVES] if spec.forest else [], columns.CROSS)
        self._forest = lay_out(spec.forest, self.table.row(key_of(LEAVES)))
        self._rows_of_spec = len(self.table)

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
        for row, settings in enumerate(self.table.data[1:, : columns.ORIGIN + 1].tolist(), start=1):
            kind = _KIND_NAMES.get(int(settings[columns.KIND]))
            if kind == "number":
                edges = self._edges[
                    int(settings[columns.FIRST_EDGE]) : int(settings[columns.LAST_EDGE])
                ]
                described[self.table.name(row)] = Feature(
                    kind,
                    raw=bool(settings[columns.RAW]),
                    clip=bool(settings[columns.CLIP]),
                    bins=tuple(edges.tolist()) or bool(settings[columns.BINS]),
                    centre=settings[columns.CENTRE],
                    scale=settings[columns.SCALE] or None,
                    strict=settings[columns.ORIGIN] == columns.DECLARED,
                )
            elif kind is not None:
                described[self.table.name(row)] = Feature(kind)
        return described

    def kinds(self, names: Collection[str]) -> dict[str, Kind]:
        """Of those of `names` that have one."""
        codes = zip(names, self._column(names, columns.KIND), strict=True)
        return {name: _KIND_NAMES[code] for name, code in codes if code in _KIND_NAMES}

    def would_refuse(self, live: Encoder) -> list[str]:
        """The features that `live` takes as text, lately or often, and this one as numbers."""
        theirs, own = live.table.data, self.table.data
        takes_text = (theirs[:, columns.KIND] == columns.TOKEN) | (
            theirs[:, columns.RECENT_TEXT] > TAKES_TEXT
        )
        refuses = (own[:, columns.KIND] == columns.NUMBER) & (
            own[:, columns.ORIGIN] == columns.DECLARED
        )
        rows = np.flatnonzero(takes_text & np.isin(live.table.keys, self.table.keys[refuses]))
        return [live.table.name(row) for row in rows.tolist()]

    def pinned(self) -> Flags:
        """The rows that are never evicted: all but those of the names that were met online."""
        pinned: Flags = self.table.data[:, columns.ORIGIN] == columns.DECLARED
        pinned[: self._rows_of_spec] = True
        return pinned

    def cap(self, size: int) -> Cap:
        """The cap on the table, where the names that are met online may take `size` bytes."""
        if self._pinned is None:
            pinned = sizes(self.table)[self.pinned()]
            self._pinned = len(pinned), int(pinned.sum())
        rows = max(limits.FEATURES_PER_MODEL - self._pinned[0], 0)
        return Cap.of(self.table.width, rows, size, self._pinned)

    def remove(self, unwanted: Flags) -> None:
        self.table.remove(unwanted)
        self._names = []

    def apply(self, changes: Tensors) -> None:
        """Take on another feature table's snapshot or changes, of this format or the first."""
        if is_format_1(changes):
            changes = changes | {"data": self._upgraded(changes["keys"], changes["data"])}
        self.table.apply(changes)
        self._pinned = None
        if len(changes["removed"]):
            self._names = []

    def _upgraded(self, keys: Keys, old: Floats) -> Floats:
        """Format 1 did not say where a kind came from, so the spec must tell."""
        data = np.pad(old, ((0, 0), (0, columns.FEATURE_COLUMNS - old.shape[1])))
        is_used = np.isin(old[:, columns.KIND], (columns.NUMBER, columns.TOKEN)) & (keys != 0)
        fixed = [name for name, one in self._declared.items() if one.scale is not None]
        data[is_used & ~np.isin(keys, keys_of(list(self._declared))), columns.ORIGIN] = (
            columns.LENIENT
        )
        data[is_used & ~np.isin(keys, keys_of(fixed)), columns.STRIDE] = FIRST_STRIDE
        return data

    def unknown_names(self, features: Features) -> list[str]:
        kinds = self._column(features, columns.KIND)
        return [
            name
            for (name, value), kind in zip(features.items(), kinds, strict=True)
            if kind == columns.UNSEEN and value is not None
        ]

    def declare(self, features: dict[str, Feature]) -> None:
        """Set these features' kinds. Bin edges last only where they come from the spec."""
        data = np.zeros((len(features), columns.FEATURE_COLUMNS))
        edges = self._edges.tolist()
        for settings, feature in zip(data, features.values(), strict=True):
            settings[:] = _settings(feature)
            if isinstance(feature.bins, tuple) and feature.bins:
                settings[columns.BINS], settings[columns.FIRST_EDGE] = columns.EDGES, len(edges)
                edges += feature.bins
                settings[columns.LAST_EDGE] = len(edges)
        self._edges, self._layout, self._pinned = np.array(edges, np.float64), None, None
        self.table.put(keys_of(list(features)), data, list(features))

    def conform(self, features: Features) -> Rows:
        """One row that the kernels take, or `Invalid` naming the feature at fault."""
        kinds, origins = (self._column(features, at) for at in (columns.KIND, columns.ORIGIN))
        fitted = {
            name: _fit(name, value, kind, origin)
            for (name, value), kind, origin in zip(features.items(), kinds, origins, strict=True)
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

    def _column(self, names: Collection[str], column: int) -> list[int]:
        """Each feature's entry, or 0 if it has no row."""
        rows = self.table.rows(keys_of([str(name) for name in names]))
        return [int(one) for one in np.where(rows == MISSING, 0, self.table.data[rows, column])]

    def _reserve(self, names: list[str], kind: int) -> None:
        self.table.put(keys_of(names), np.full((len(names), 1), float(kind)), names)


def is_format_1(features: Tensors) -> bool:
    """Of a feature table's snapshot or changes."""
    return bool(features["data"].shape[1] == columns.FORMAT_1_COLUMNS)


def too_many_terms() -> Invalid:
    return Invalid(
        f"the features give more than {limits.TERMS_PER_ROW:,} tokens and numbers, "
        f"or {limits.TEXT_BYTES_PER_ROW:,} bytes of tokens"
    )


def _settings(feature: Feature) -> list[float]:
    settings = [0.0] * columns.FEATURE_COLUMNS
    settings[columns.KIND] = _KINDS[feature.kind]
    settings[columns.RAW], settings[columns.CLIP] = feature.raw, feature.clip
    settings[columns.BINS] = columns.HALF_OCTAVES if feature.bins else columns.NO_BINS
    settings[columns.ORIGIN] = columns.DECLARED if feature.strict else columns.LENIENT
    if feature.scale is None:
        settings[columns.STRIDE] = FIRST_STRIDE * (feature.kind in ("number", "token"))
    else:
        settings[columns.COUNT] = SETTLED_AFTER
        settings[columns.CENTRE], settings[columns.SCALE] = feature.centre, feature.scale
    return settings


def _fit(name: str, value: Any, kind: int, origin: int) -> Any:
    def refuse(reason: str) -> Invalid:
        return Invalid(f"feature {name[:60]!r} {reason}", name[: limits.NAME_BYTES])

    if not isinstance(name, str):
        raise Invalid(f"a feature's name must be text, not {name!r}")
    if len(name.encode()) > limits.NAME_BYTES:
        raise refuse(f"has a name of over {limits.NAME_BYTES} bytes")
    if value is None or kind == columns.IGNORED:
        return None
    if kind == columns.CROSS:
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
    if isinstance(value, list) or (kind == columns.TOKEN and origin != columns.INFERRED):
        if kind != columns.NUMBER or origin != columns.DECLARED:
            return [token_text(item) for item in items]
    elif kind == columns.UNSEEN or origin == columns.INFERRED:
        return str(value) if isinstance(value, int) and abs(value) >= 2**63 else value
    try:
        number = msgspec.convert(
            int(value) if isinstance(value, bool) else value, float, strict=False
        )
    except msgspec.ValidationError:
        number = math.nan
    if math.isfinite(number):
        return number
    if origin == columns.DECLARED:
        raise refuse(f"is a number, but got {repr(value)[:60]}")
    return [token_text(value)]
