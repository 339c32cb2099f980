"""A model: an encoder, a weight for each term and category, and a link."""

import functools
from collections.abc import Callable, Sequence

import msgspec
import numpy as np

from penchant import limits
from penchant.errors import Invalid
from penchant.model import learning, learning_loop, scoring
from penchant.model.compiled import Bytes, Floats, Tensors, entry_point, plain
from penchant.model.encoder import Encoder
from penchant.model.hashing import key_of
from penchant.model.learning import BOOKKEEPING_COLUMNS, LAST_USE, SOURCE, USES, Learning
from penchant.model.paths import Paths
from penchant.model.rows import Rows
from penchant.model.spec import Spec
from penchant.model.table import Table
from penchant.model.terms import scratch

Term = tuple[str, str | None]
"""A feature's name, with one of its tokens or bins, or with None for a number's own weight."""

_EVICTED_SHARE = 8  # A full table drops one row in this many, so that it is rarely rebuilt.
_MANY_ROWS = 256
_AT_START = np.zeros(1, np.int64)
_score = entry_point(scoring.score)


class Scorer:
    """What it takes to answer, without the step sizes and names that learning needs."""

    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        self.encoder = Encoder(spec)
        self.table = Table(len(spec.categories), named=False)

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
        self.predict_into(rows, out, _score if len(out) < _MANY_ROWS else scoring.score_many)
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
        """Give each category that is new a column of zeros."""
        new = tuple(name for name in categories if name not in self.categories)
        if new:
            spec = msgspec.structs.replace(self.spec, categories=self.categories + new)
            spec.check()
            self._widen(len(new))
            self.spec = spec

    def apply(self, tensors: Tensors) -> None:
        """Take on a model's snapshot or changes. It may lack categories that were added since."""
        weights = _unprefixed("weights.", tensors)
        weights["data"] = weights["data"][:, : tensors["tuning"].shape[1]]
        self._apply_tables(_unprefixed("features.", tensors), weights)

    def twin(self) -> Scorer:
        """A scorer that answers alike, and can change on its own."""
        twin = Scorer(self.spec)
        twin._apply_tables(self.encoder.table.snapshot(), self.table.snapshot())
        return twin

    def _apply_tables(self, features: Tensors, weights: Tensors) -> None:
        for table, changes in ((self.encoder.table, features), (self.table, weights)):
            table.apply(changes)
            table.forget_changes()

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
        self._totals = np.zeros(2)
        self._tuning = np.repeat(np.array([learning.FRESH_TUNING]).T, k, axis=1)

    @classmethod
    def fitted(
        cls, spec: Spec, terms: Sequence[Term], weights: Floats, steps: Floats | float
    ) -> Model:
        """A model with given weights and step sizes: row 0 for the intercept, then one a term.

        A step size is the variance left in a weight, for a raw number per unit of its usual size.
        `spec` declares every feature or cross in `terms`. The table gets room for twice as many.
        """
        room = max(spec.max_weights, 2 * weights.size)
        model = cls(msgspec.structs.replace(spec, max_weights=room))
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
        model._tuning[:] = np.array([learning.FITTED_TUNING]).T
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
        refused = {}
        row = self._learn_while_rows_fit(rows, labels, 0, out)
        while row < rows.size:
            try:
                self.encoder.meet(self.encoder.conform(rows.features(row)).features(0))
                fitted = self.encoder.conform(rows.features(row))
                self._learn_while_rows_fit(fitted, labels[row : row + 1], 0, out[row : row + 1])
            except Invalid as error:
                refused[row] = error
            row = self._learn_while_rows_fit(rows, labels, row + 1, out)
        return out, refused

    def snapshot(self) -> Tensors:
        """All that was learned. The arrays are views, good until the model next changes."""
        return self._tensors(self.encoder.table.snapshot(), self.table.snapshot())

    def take_changes(self) -> Tensors:
        """What was learned since the last call, or since `apply`."""
        return self._tensors(self.encoder.table.take_changes(), self.table.take_changes())

    def apply(self, tensors: Tensors) -> None:
        self._apply_tables(_unprefixed("features.", tensors), _unprefixed("weights.", tensors))
        self._totals, self._tuning = tensors["totals"].copy(), tensors["tuning"].copy()

    def _tensors(self, features: Tensors, weights: Tensors) -> Tensors:
        return {
            **{f"features.{name}": array for name, array in features.items()},
            **{f"weights.{name}": array for name, array in weights.items()},
            "totals": self._totals,
            "tuning": self._tuning,
        }

    def _widen(self, columns: int) -> None:
        k = len(self.categories)
        first_step = learning.PRIOR_VARIANCE / (self._totals[learning.MEAN_TERMS] or 20)
        self.table.insert_columns(
            [k] * columns + [2 * k] * columns, [0.0] * columns + [first_step] * columns
        )
        self.table.data[0, 2 * k + columns : 2 * (k + columns)] = learning.PRIOR_VARIANCE
        fresh = np.repeat(np.array([learning.FRESH_TUNING]).T, columns, axis=1)
        self._tuning = np.hstack([self._tuning, fresh])

    def _learn_while_rows_fit(self, rows: Rows, labels: Bytes, row: int, out: Floats) -> int:
        update, k = self.spec.update, len(self.categories)
        state = Learning(
            softmax=self.spec.softmax,
            rate=float(update.rate if update.rule == "textbook" else 0),
            l1=float(update.l1),
            l2=float(update.l2),
            max_rows=self.spec.max_weights // k,
            totals=self._totals,
            tuning=self._tuning,
            work=np.empty((learning.WORK_ROWS, k)),
            reaches=np.empty((limits.TERMS_PER_ROW + 2, 2)),
        )
        while True:
            tables = self.encoder.table.ledger, self.table.lookup, self.table.ledger
            row, reason, new = learning_loop.learn(
                self.encoder.layout,
                *tables,
                state,
                *rows,
                labels,
                row,
                scratch.terms,
                scratch.more_terms,
                out,
            )
            if reason != learning_loop.NEEDS_ROOM:
                return row
            if len(self.table) + new > state.max_rows:
                self._evict(state.max_rows - state.max_rows // _EVICTED_SHARE - new, state.max_rows)
            self.table.reserve(new, len(scratch.terms.text))

    def _evict(self, kept: int, max_rows: int) -> None:
        """Keep the rows used most and last: twice the uses is worth `max_rows` examples of age."""
        data = self.table.data
        doublings = np.frexp(data[:, USES])[1]
        worth = data[:, LAST_USE] + max_rows * doublings.astype(np.float64)
        worth[0] = np.inf
        unwanted = np.ones(len(worth), np.bool_)
        unwanted[np.argsort(-worth, kind="stable")[: max(kept, 1)]] = False
        self.table.remove(unwanted)


def _unprefixed(prefix: str, tensors: Tensors) -> Tensors:
    return {
        name.removeprefix(prefix): array
        for name, array in tensors.items()
        if name.startswith(prefix)
    }
