"""The commands that read a file, on a small and a large one, beside peers.

Every figure is a whole process, from start-up to exit. Small files and `replay` get the best of two
runs, and a small file goes first, so that no run that counts compiles anything.
"""

import pickle
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import OneHotEncoder

from benchmarks import counts
from benchmarks.processes import penchant, python
from benchmarks.standard import NAME, Shape
from benchmarks.tables import Table, ratio, run_tables, sized
from benchmarks.wabbit import with_a_positive, write_wabbit_file

_SMALL = 5000
_PANDAS = Path(__file__).parent / "peers" / "pandas_scorer.py"


def on_files(folder, title, case):
    job, large = case
    for count, runs in ((_SMALL, 2), (max(sized(large), _SMALL + 1), 1)):
        (home := folder / str(count)).mkdir()
        ours, peer, theirs = job(home, count, runs)
        against = (*theirs[:2], ratio(theirs.seconds, ours.seconds)) if peer else (None,) * 3
        yield title, count, ours.seconds, ours.megabytes, peer, *against


def replay(folder, count, _, categories=18):
    rows = with_a_positive(Shape(categories=categories).labelled(count, rate=0.08))
    rows.write_csv(folder / "rows.csv")
    arguments = write_wabbit_file(rows, folder / "rows.vw")
    theirs = python(folder, "-m", "vowpalwabbit", *arguments, "-f", "model.vw", runs=2)
    ours = min(penchant(folder, "replay", name, "rows.csv") for name in ("first", "second"))
    return ours, "Vowpal Wabbit", theirs


def replay_lines(folder, count, _):
    """The rows of `replay`, as JSON Lines. They must teach what they teach from CSV."""
    rows = with_a_positive(Shape(categories=18).labelled(count, rate=0.08))
    rows.write_csv(folder / "rows.csv")
    rows.write_ndjson(folder / "rows.jsonl")
    ours, from_csv = (
        min(penchant(folder, "replay", f"{kind}{run}", f"rows.{kind}", "--json") for run in (1, 2))
        for kind in ("jsonl", "csv")
    )
    assert ours.json["log_loss"] == from_csv.json["log_loss"]
    return ours, "the same from CSV", from_csv


def score(folder, count, runs):
    _one_model_for_both(folder, Shape().frame(count).with_row_index("id"))
    theirs = python(folder, _PANDAS, "model.pickle", "rows.csv", "theirs.csv", runs=runs)
    ours = penchant(folder, "score", NAME, "rows.csv", "--out", "ours.csv", runs=runs)
    scores = [pl.read_csv(folder / name) for name in ("ours.csv", "theirs.csv")]
    np.testing.assert_allclose(*scores, atol=1e-9)
    return ours, "pandas with scikit-learn", theirs


def evaluate(folder, count, runs):
    _one_model_for_both(folder, Shape().labelled(count, rate=0.08))
    theirs = python(folder, _PANDAS, "model.pickle", "rows.csv", runs=runs)
    ours = penchant(folder, "evaluate", NAME, "rows.csv", "--json", runs=runs)
    for measure, value in theirs.json.items():
        assert np.isclose(ours.json[measure], value, atol=1e-4), measure
    return ours, "pandas with scikit-learn", theirs


def _one_model_for_both(folder, rows):
    shape = Shape()
    shape.publish(folder / "models")
    rows.write_csv(folder / "rows.csv")
    terms, matrix = shape.weights()
    tokens = [f"s{at}" for at in range(shape.tokens)]
    vocabulary = [token for name, token in terms if name == "s0"]
    encoder = make_column_transformer(
        ("passthrough", [f"n{at}" for at in range(shape.numbers)]),
        (OneHotEncoder(categories=[vocabulary] * shape.tokens, handle_unknown="ignore"), tokens),
    ).fit(pd.DataFrame(rows.head(100).to_dict(as_series=False)))
    models = {name: LogisticRegression() for name in shape.category_names}
    for model, weights in zip(models.values(), matrix.T, strict=True):
        model.classes_, model.intercept_, model.coef_ = np.arange(2), weights[:1], weights[None, 1:]
    (folder / "model.pickle").write_bytes(pickle.dumps((encoder, models, tokens)))


def history(folder, count, runs):
    users = count // 50
    random = np.random.default_rng(0)
    pl.LazyFrame(
        {
            "user": (users * random.random(count) ** 2).astype(np.int32),
            "time": 1_767_225_600 + random.integers(60 * 86_400, size=count),
            "category": (300 * random.random(count) ** 3).astype(np.int16),
            "action": random.random(count) < 0.1,
        }
    ).select(
        pl.format("user-{}", "user").alias("user"),
        pl.from_epoch("time").dt.strftime("%F %T"),
        pl.format("category {}", "category").alias("category"),
        action=pl.when("action").then(pl.lit("buy")).otherwise(pl.lit("view")),
    ).sink_csv(folder / "events.csv")
    flags = [f"--{role}={role}" for role in ("user", "time", "category", "action")]
    flags += ["--target=buy", "--out", "rows.parquet"]
    return penchant(folder, "history", "events.csv", *flags, runs=runs), None, None


def train(folder, count, runs):
    """With no flags. `benchmarks.training` has the peer, on a model that it can fit too."""
    counts.draw(count, seed=1)[0].write_parquet(folder / "rows.parquet")
    return penchant(folder, "train", NAME, "rows.parquet", runs=runs), None, None


def compare(folder, count, runs):
    Shape(tokens=3, numbers=2, categories=1, rows=300).labelled(count, 0.08).write_csv(
        folder / "rows.csv"
    )
    return penchant(folder, "compare", "rows.csv", runs=runs), None, None


JOBS = {
    "replay": (replay, 2_000_000),
    "replay, 1 category": (partial(replay, categories=1), 3_000_000),
    "replay, JSON Lines": (replay_lines, 500_000),
    "score": (score, 500_000),
    "evaluate": (evaluate, 500_000),
    "history": (history, 15_000_000),
    "train": (train, 200_000),
    "compare": (compare, 100_000),
}
TABLES = [
    Table(
        "file commands",
        "command | rows | seconds | MB | peer | seconds | MB | ratio",
        on_files,
        JOBS,
    )
]

if __name__ == "__main__":
    run_tables(TABLES)
