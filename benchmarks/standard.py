"""The requests and models that benchmarks share. The standard shape is the default."""

import functools
import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from penchant.model.model import Model
from penchant.model.spec import Feature, Spec
from penchant.registry.records import Wishes
from penchant.registry.registry import Registry
from penchant.registry.releasing import publish

NAME = "bench"
FRESH = "<fresh>"  # wrk makes it a new id wherever it stands in a body.
LABELS = pl.selectors.starts_with("label_")


@dataclass(frozen=True)
class Shape:
    tokens: int = 26
    numbers: int = 14
    categories: int = 18
    rows: int = 100_000  # Weights for each category.
    list_length: int = 0  # Above 0, the first token feature is a list of this many.

    @property
    def category_names(self):
        return tuple(f"c{category}" for category in range(self.categories))

    @property
    def vocabulary(self):
        """Tokens for each feature."""
        return self.rows // self.tokens

    def frame(self, count, seed=0):
        """Tokens are drawn evenly, which is the worst case for every cache."""
        random = np.random.default_rng(seed)
        vocabulary = pl.Series(map(_token, range(self.vocabulary)))

        def tokens(size):
            return vocabulary.gather(random.integers(self.vocabulary, size=size))

        columns = {f"s{at}": tokens(count) for at in range(self.tokens)}
        for at in range(self.numbers):
            columns[f"n{at}"] = random.lognormal(0, 1.5, count).round(3)
        if length := self.list_length:
            columns["s0"] = tokens(count * length).reshape((count, length)).arr.to_list()
        return pl.DataFrame(columns)

    def labelled(self, count, rate):
        """With a 0/1 column for each category, of which the share `rate` is 1."""
        random = np.random.default_rng(2)
        return self.frame(count).with_columns(
            pl.Series(f"label_{name}", random.random(count) < rate).cast(pl.Int8)
            for name in self.category_names
        )

    def features(self, count, seed=0):
        return self.frame(count, seed).to_dicts()

    def requests(self, count):
        return [{"id": FRESH, "features": features} for features in self.features(count)]

    def weights(self):
        """Terms, and a matrix with the intercepts first, that every server is given alike."""
        terms = [(f"n{at}", None) for at in range(self.numbers)]
        terms += [
            (f"s{at}", _token(one)) for at in range(self.tokens) for one in range(self.vocabulary)
        ]
        matrix = np.random.default_rng(1).normal(0, 0.1, (len(terms) + 1, self.categories))
        matrix[0] -= 2.5
        matrix[1 : self.numbers + 1] *= 0.1
        return terms, matrix

    def model(self):
        features = {f"s{at}": Feature("token") for at in range(self.tokens)}
        features |= {
            f"n{at}": Feature("number", raw=True, bins=False) for at in range(self.numbers)
        }
        return Model.fitted(Spec(self.category_names, features=features), *self.weights(), 1e-3)

    def publish(self, registry: Path, window=600.0, release=True):
        """Store those weights as a version of the model `bench`."""
        wishes = Wishes(window=window)
        publish(Registry(registry), NAME, _model_of(self), "benchmark", wishes, release=release)

    def save_for_peers(self, folder: Path):
        terms, matrix = self.weights()
        (folder / "terms.json").write_text(json.dumps([self.category_names, terms]))
        np.save(folder / "matrix.npy", matrix)


SHAPES = {
    "standard": Shape(),
    "5 features": Shape(tokens=3, numbers=2),
    "500 features": Shape(tokens=325, numbers=175),
    "1 category": Shape(categories=1),
    "200 categories": Shape(categories=200, rows=50_000),
    "10 thousand weights": Shape(rows=555),
    "10 million weights": Shape(rows=555_555),
    "a list of 500": Shape(list_length=500),
}
SIZES = {title: SHAPES[title] for title in ("10 thousand weights", "10 million weights")}
WIDTHS = {title: SHAPES[title] for title in ("5 features", "standard", "500 features")}


@functools.lru_cache(1)
def _model_of(shape):
    return shape.model()


def _token(value):
    return f"{value * 2654435761 % 2**32:08x}"
