"""Rows whose labels depend on features together, which a linear model cannot see."""

import numpy as np
import polars as pl
from scipy.special import expit

from penchant.model.spec import Spec
from penchant.tables.examples import Examples
from penchant.training.dataset import read_dataset
from penchant.training.start import spec_for


def visitors(rows=3000, seed=0):
    """Numbers with and without gaps, tokens with gaps, and a list."""
    random = np.random.default_rng(seed)
    age, change = random.uniform(18, 80, rows).round(1), random.integers(-3, 4, rows) / 2
    shop, has_age = random.integers(12, size=rows), random.random(rows) > 0.15
    seen = [
        list(random.choice(list("abcde"), size, False)) for size in random.integers(3, size=rows)
    ]
    food = np.where(has_age, np.where((age > 40) == (shop % 3 == 0), 2, -2), 1.5 * np.sign(change))
    film = np.where([("a" in own) for own in seen] == (change > 0), 1.5, -1.5) + (age > 30)
    frame = pl.DataFrame(
        {
            "age": pl.Series(np.where(has_age, age, np.nan), nan_to_null=True),
            "change": change,
            "shop": [None if one == 11 else f"s{one}" for one in shop],
            "seen": pl.Series([list(map(str, own)) for own in seen], dtype=pl.List(pl.String)),
        }
    )
    return frame.with_columns(
        label_food=(random.random(rows) < expit(food)).astype(np.int8),
        label_film=(random.random(rows) < expit(film)).astype(np.int8),
    )


def features_of(frame):
    return frame.drop("^label_.*$").to_dicts()


def read(frame, folder):
    """The spec and the data, as `train` reads them."""
    frame.write_parquet(path := folder / "rows.parquet")
    examples = Examples(path)
    data = read_dataset(examples, lambda share: None)
    return spec_for(examples, Spec(()), (), ()), data
