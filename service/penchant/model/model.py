"""A model: an encoder, a weight for each term and category, and a link."""

import functools
from collections.abc import Callable, Sequence

import msgspec
import numpy as np

from penchant import limits
from penchant.errors import Invalid
from penchant.model import eviction, learning, learning_loop, scoring
from penchant.model.compiled import (
    Bytes,
    Flags,
    Floats,
    Integers,
    Keys,
    Tensors,
    entry_point,
    plain,
)
from penchant.model.encoder import Encoder, is_format_1, too_many_terms
from penchant.model.hashing import key_of
from penchant.model.learning import BOOKKEEPING_COLUMNS, SOURCE, USES, Learning
from penchant.model.paths import Paths
from penchant.model.rows import Rows
from penchant.model.spec import Feature, Spec
from penchant.model.table import Table
from penchant.model.terms import MOST_TERMS, scratch

Term = tuple[str, str | None]
"""A feature's name, with one of its tokens or bins, or with None for a number's own weight."""

_LEAST_NAME_BYTES = 2**20  # The room for names met online, however small `max_weights` is.
MANY_ROWS = 256  # From here on, a batch is scored with the GIL released.
_AT_START = np.zeros(1, np.int64)
_score = entry_point(scoring.score)


class Scorer:
    """What it takes to answer, without the step sizes and names that learning needs."""

    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        self.encoder = Encoder(spec)
        self.table = Table(len(spec.categories), named=False)
        self._learned_categories = len(spec.categories)  # Later ones were added here.

    @property
    def categories(self) -> tuple[str, ...]:
        return self.spec.categories

    @property
    def weights(self) -> Floats:
        """A row for each term, the intercept first, and a column for each category."""
        return self.table.data[:, : len(self.categories)]

    @functools.cached_property
    def paths(self) -> Paths:
        return Paths(self.spec.forest)

    def predict(self, rows: Rows) -> Floats:
        """A row of probabilities for each row. `Invalid.field` starts with the row at fault."""
        out = np.empty((rows.size, len(self.categories)))
        self.predict_into(rows, out, _score if len(out) < MANY_ROWS else scoring.score_many)
        return out

    def predict_one(self, row: bytes) -> Floats:
        """Straight to the kernel if the row fits: the way for many adds a fifth to a small one."""
        out, data = np.empty((1, len(self.spec.categories))), np.frombuffer(row, np.uint8)
        layout, weights, softmax = self.encoder.layout, self.table.lookup, self.spec.softmax
        if not _score(layout, weights, softmax, data, _AT_START, 0, scratch.terms, out)[0]:
            self.predict_into(Rows.join([row]), out)
        return out.ravel()

    def predict_into(
        self, rows: Rows, out: Floats, score: Callable[..., tuple[int, int]] = _score
    ) -> int:
        """As `predict`, into contiguous floats. Returns how many names the model did not know."""
        model = self.encoder.layout, self.table.lookup, self.spec.softmax
        row, unknown = score(*model, rows.data, rows.offsets, 0, scratch.terms, out)
        while row < len(out):
            try:
                fitted = self.encoder.conform(rows.features(row))
            except Invalid as error:
                raise error.within(row) from None
            unknown += score(*model, *fitted, 0, scratch.terms, out[row : row + 1])[1]
            row, more = score(*model, rows.data, rows.offsets, row + 1, scratch.terms, out)
            unknown += more
        return unknown

    def add_categories(self, categories: Sequence[str]) -> None:
        """A category that is new starts with the mean of the others' weights."""
        new = tuple(name for name in categories if name not in self.categories)
        if new:
            spec, known = (
                msgspec.structs.replace(self.spec, categories=self.categories + new),
                len(self.categories),
            )
            spec.check()
            self._widen(len(new))
            self.spec = spec
            _fill_with_means(self.weights, known)

    def apply(self, tensors: Tensors) -> None:
        """Take on a model's snapshot or changes.

        They may lack categories that were added since. Those stay at the mean of the others, so it
        makes no difference at which revision a scorer or the learner adds one.
        """
        weights, known = _unprefixed("weights.", tensors), tensors["tuning"].shape[1]
        weights["data"] = weights["data"][:, :known]
        if added := len(self.categories) - known:
            weights["data"] = np.pad(weights["data"], ((0, 0), (0, added)))
            _fill_with_means(weights["data"], known)
        self._apply_tables(_unprefixed("features.", tensors), weights, known)

    def twin(self) -> Scorer:
        """A scorer that answers alike, and can change on its own."""
        twin = Scorer(self.spec)
        tables = self.encoder.table.snapshot(), self.table.snapshot()
        twin._apply_tables(*tables, self._learned_categories)
        return twin

    def _apply_tables(self, features: Tensors, weights: Tensors, categories: int) -> None:
        if is_format_1(features) and categories > self._learned_categories:
            self.weights[:, self._learned_categories : categories] = 0  # As its learner began them.
            _fill_with_means(self.weights, categories)
        self._learned_categories = categories
        self._apply_features(features)
        self.table.apply(weights)
        self.encoder.table.forget_changes()
        self.table.forget_changes()

    def _apply_features(self, features: Tensors) -> None:
        self.encoder.apply(features)

    def _widen(self, columns: int) -> None:
        self.table.insert_columns([len(self.categories)] * columns, [0.0] * columns)


class Model(Scorer):
    """A model that can learn, be saved, and name its weights."""

    def __init__(self, spec: Spec) -> None:
        spec.check()
        super().__init__(spec)
        k = len(spec.categories)
        self.table = Table(2 * k + BOOKKEEPING_COLUMNS)
        intercept = [0.0] * k + [learning.PRIOR_VARIANCE] * k + [0.0, 0.0, ~0]
        self.table.put([0], np.array([intercept]), [""])
        self.totals = np.zeros(2)
        self.tuning = np.repeat(np.array([learning.FRESH_TUNING]).T, k, axis=1)

    @classmethod
    def fitted(
        cls,
        spec: Spec,
        terms: Sequence[Term],
        weights: Floats,
        steps: Floats | float,
        undeclared: dict[str, Feature] | None = None,
    ) -> Model:
        """A model with given weights and step sizes: row 0 for the intercept, then one a term.

        A step size is the variance left in a weight, for a raw number per unit of its usual size.
        `spec` or `undeclared` has each feature in `terms`. The table gets room for twice as many.
        """
        model = cls(spec)
        model.encoder.declare(undeclared or {})
        features = model.encoder.table
        sources = {
            features.name(row): (row, int(features.keys[row])) for row in range(1, len(features))
        }
        keys, rows, names = [0], [~0], [""]
        for name, token in terms:
            row, key = sources[name]
            keys.append(key if token is None else key_of(token, key))
            rows.append(~row if token is None else row)
            names.append(token or "")
        k = len(spec.categories)
        data = np.zeros((len(keys), model.table.width))
        data[:, :k], data[:, k : 2 * k], data[:, SOURCE] = weights, steps, rows
        data[:, USES] = 2  # They outlast tokens that are seen once.
        model.table.put(keys, data, names)
        model.tuning[:] = np.array([learning.FITTED_TUNING]).T
        room = max(spec.max_weights, 2 * k * eviction.rows_needed(model.table))
        model.spec = msgspec.structs.replace(spec, max_weights=room)
        return model

    @property
    def steps(self) -> Floats:
        """The step size of each of `weights`."""
        k = len(self.categories)
        return self.table.data[:, k : 2 * k]

    def term(self, row: int) -> Term:
        """What a row of `weights`, other than the first, is the weight of."""
        source = int(self.table.data[row, SOURCE])
        if source < 0:
            return self.encoder.table.name(~source), None
        return self.encoder.table.name(source), self.table.name(row)

    def learn(self, rows: Rows, labels: Bytes) -> tuple[Floats, dict[int, Invalid]]:
        """Predict, then learn, each row in turn. `labels` holds 0, 1 or UNLABELLED.

        Returns the predictions, and the rows that were refused, whose predictions are NaN.
        """
        labels = plain(labels, np.uint8)
        out = np.full((rows.size, len(self.categories)), np.nan)
        refused, has_met = {}, np.zeros(1, np.bool_)
        row = self._learn_while_rows_fit(rows, labels, 0, out, has_met)
        while row < rows.size:
            own = slice(row, row + 1)
            try:
                fitted = self.encoder.conform(rows.features(row))
                if not self._learn_while_rows_fit(fitted, labels[own], 0, out[own], has_met):
                    raise too_many_terms()  # Now that its new names count too.
            except Invalid as error:
                refused[row], has_met[0] = error, False
            row = self._learn_while_rows_fit(rows, labels, row + 1, out, has_met)
        return out, refused

    def snapshot(self) -> Tensors:
        """All that was learned. The arrays are views, good until the model next changes."""
        return self._tensors(self.encoder.table.snapshot(), self.table.snapshot())

    def take_changes(self) -> Tensors:
        """What was learned since the last call, or since `apply`."""
        return self._tensors(self.encoder.table.take_changes(), self.table.take_changes())

    def apply(self, tensors: Tensors) -> None:
        tables = _unprefixed("features.", tensors), _unprefixed("weights.", tensors)
        self._apply_tables(*tables, tensors["tuning"].shape[1])
        self.totals, self.tuning = tensors["totals"].copy(), tensors["tuning"].copy()

    def _apply_features(self, features: Tensors) -> None:
        keys = self.encoder.table.keys  # A table that drops rows moves to new arrays.
        super()._apply_features(features)
        if len(features["removed"]):
            self._renumber_sources(keys)

    def _renumber_sources(self, keys: Keys) -> None:
        """After names were evicted from a feature table that had these keys."""
        rows = self.encoder.table.rows(keys)[self._owners()]
        self.table.data[:, SOURCE] = np.where(self.table.data[:, SOURCE] < 0, ~rows, rows)

    def _owners(self) -> Integers:
        """Each weight's row in the feature table."""
        sources = self.table.data[:, SOURCE].astype(np.int64)
        return np.maximum(sources, ~sources)

    def _tensors(self, features: Tensors, weights: Tensors) -> Tensors:
        return {
            **{f"features.{name}": array for name, array in features.items()},
            **{f"weights.{name}": array for name, array in weights.items()},
            "totals": self.totals,
            "tuning": self.tuning,
        }

    def _widen(self, columns: int) -> None:
        k = len(self.categories)
        first_step = learning.PRIOR_VARIANCE / (self.totals[learning.MEAN_TERMS] or 20)
        self.table.insert_columns(
            [k] * columns + [2 * k] * columns, [0.0] * columns + [first_step] * columns
        )
        self.table.data[0, 2 * k + columns : 2 * (k + columns)] = learning.PRIOR_VARIANCE
        fresh = np.repeat(np.array([learning.FRESH_TUNING]).T, columns, axis=1)
        self.tuning = np.hstack([self.tuning, fresh])

    def _learn_while_rows_fit(
        self, rows: Rows, labels: Bytes, row: int, out: Floats, has_met: Flags
    ) -> int:
        update, k = self.spec.update, len(self.categories)
        state = Learning(
            softmax=self.spec.softmax,
            rate=float(update.rate if update.rule == "textbook" else 0),
            l1=float(update.l1),
            l2=float(update.l2),
            totals=self.totals,
            tuning=self.tuning,
            work=np.empty((learning.WORK_ROWS, k)),
            reaches=np.empty((MOST_TERMS, 2)),
        )
        features, cap = self.encoder.table, eviction.weight_cap(self.spec.max_weights, k)
        feature_cap = self.encoder.cap(max(cap.size, _LEAST_NAME_BYTES))
        while True:
            row, reason, new = learning_loop.learn(
                self.encoder.layout,
                self.table.lookup,
                learning_loop.Room(features.ledger, feature_cap, self.table.ledger, cap, has_met),
                state,
                *rows,
                labels,
                row,
                scratch.terms,
                scratch.more_terms,
                out,
            )
            match reason:
                case learning_loop.FEATURES_SMALL:
                    features.reserve(new, new * limits.NAME_BYTES)
                case learning_loop.WEIGHTS_SMALL:
                    self.table.reserve(new, len(scratch.terms.text))
                case learning_loop.FEATURES_FULL:
                    self._evict_names(
                        feature_cap, eviction.worth_of(self.table.data, cap.rows), new
                    )
                case learning_loop.WEIGHTS_FULL:
                    worth = eviction.worth_of(self.table.data, cap.rows)
                    self.table.remove(eviction.unwanted(self.table, cap, worth, new))
                case _:
                    return row

    def _evict_names(self, cap: eviction.Cap, worth_of_weights: Floats, new: int) -> None:
        """A name is worth as much as the best of its weights, which go with it."""
        features, owners = self.encoder.table, self._owners()
        worth, keys = np.where(self.encoder.pinned(), np.inf, -np.inf), features.keys
        np.maximum.at(worth, owners, worth_of_weights)
        unwanted = eviction.unwanted(features, cap, worth, new)
        self.table.remove(unwanted[owners])
        self.encoder.remove(unwanted)
        self._renumber_sources(keys)


def _fill_with_means(weights: Floats, known: int) -> None:
    """Set each column after the `known` ones to the mean of those before it.

    The sum runs in a fixed order, so a row gets the same bits in any process and any batch.
    """
    total = np.zeros(len(weights))
    for at in range(weights.shape[1]):
        if at >= known:
            weights[:, at] = total / at
        total += weights[:, at]


def _unprefixed(prefix: str, tensors: Tensors) -> Tensors:
    return {
        name.removeprefix(prefix): array
        for name, array in tensors.items()
        if name.startswith(prefix)
    }
