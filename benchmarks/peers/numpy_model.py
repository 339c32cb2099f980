"""The benchmark's weights as a careful engineer would score them with numpy."""

import json
import os
from pathlib import Path

import numpy as np

_NOTHING = {}


class NumpyModel:
    def __init__(self, folder=None):
        folder = Path(folder or os.environ["PEER_WEIGHTS"])
        self.categories, terms = json.loads((folder / "terms.json").read_text())
        matrix = np.load(folder / "matrix.npy").astype(np.float32)
        self.intercepts, self.matrix = matrix[0].copy(), matrix
        self.matrix[0] = 0  # It stands for unknown terms.
        self.rows = {}
        for row, (name, token) in enumerate(terms, start=1):
            self.rows.setdefault(name, {})[token] = row

    def predict(self, features):
        rows, values = [], []
        self._encode(features, rows, values)
        logits = np.array(values, np.float32) @ self.matrix.take(rows, axis=0) + self.intercepts
        return dict(zip(self.categories, (1 / (1 + np.exp(-logits))).tolist(), strict=True))

    def decide(self, features, top_k):
        probabilities = self.predict(features)
        selected = sorted(probabilities, key=probabilities.get, reverse=True)[:top_k]
        decisions = dict.fromkeys(probabilities, True)
        return {"probabilities": probabilities, "decisions": decisions, "selected": selected}

    def explain(self, features):
        """The logits, and for each category each feature's share, the strongest first."""
        rows, values = [], []
        self._encode(features, rows, values)
        shares = self.matrix.take(rows, axis=0).T * np.array(values, np.float32)
        if len(rows) > len(features):
            sizes = [len(value) if type(value) is list else 1 for value in features.values()]
            shares = np.add.reduceat(shares, np.cumsum([0, *sizes[:-1]]), axis=1)
        order = np.argsort(-np.abs(shares), axis=1)
        names = np.array(list(features), object)[order].tolist()
        ordered = map(
            dict, map(zip, names, np.take_along_axis(shares, order, 1).tolist(), strict=False)
        )
        return shares.sum(axis=1) + self.intercepts, dict(
            zip(self.categories, ordered, strict=True)
        )

    def predict_frame(self, frame):
        """A pandas frame, a column at a time."""
        numbers = frame.select_dtypes("number")
        weights = self.matrix[[self.rows[name][None] for name in numbers]]
        logits = numbers.to_numpy(np.float32) @ weights + self.intercepts
        for name in frame.columns.difference(numbers.columns):
            cells, row_of = frame[name].tolist(), self.rows[name].get
            if type(cells[0]) is list:
                rows = [row_of(token, 0) for cell in cells for token in cell]
                starts = np.cumsum([0, *map(len, cells[:-1])])
                logits += np.add.reduceat(self.matrix.take(rows, axis=0), starts)
            else:
                logits += self.matrix.take([row_of(cell, 0) for cell in cells], axis=0)
        return 1 / (1 + np.exp(-logits))

    def predict_many(self, requests):
        """One gather and one segmented sum for all rows."""
        rows, values, starts = [], [], []
        for features in requests:
            starts.append(len(rows))
            self._encode(features, rows, values)
        terms = self.matrix.take(rows, axis=0) * np.array(values, np.float32)[:, None]
        return 1 / (1 + np.exp(-np.add.reduceat(terms, starts) - self.intercepts))

    def _encode(self, features, rows, values):
        for name, value in features.items():
            known = self.rows.get(name, _NOTHING)
            if type(value) is str:
                rows.append(known.get(value, 0))
                values.append(1.0)
            elif type(value) is list:
                rows += [known.get(token, 0) for token in value]
                values += [1.0] * len(value)
            else:
                rows.append(known.get(None, 0))
                values.append(value)
