"""Training speed beside scikit-learn's fastest solver.

Both sides minimise Σ loss + ½‖w‖² on standardised numbers and one-hot tokens, and must come
within a relative 1e-4 of the optimum. scikit-learn gets whichever solver, tolerance and float
type does that soonest on the first category, and one process for each core if that is faster.
"""

import itertools
import json
import time
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
from scipy.special import expit
from threadpoolctl import threadpool_limits

from benchmarks.histories import complete_journey
from benchmarks.peers import scikit_trainer
from benchmarks.peers.scikit_trainer import peer_fit, peer_matrix
from benchmarks.processes import penchant, python
from benchmarks.tables import Table, ratio, run_tables, sized
from penchant.model.spec import Spec
from penchant.tables.examples import Examples
from penchant.training.dataset import Dataset
from penchant.training.ensembles.ensemble import Ensemble
from penchant.training.fit import fit_dataset
from penchant.training.fitting.objective import Objective
from penchant.training.fitting.recipe import Recipe
from penchant.training.fitting.scaling import numbers_of
from penchant.training.fitting.solving import solve
from penchant.training.streaming.encoded import encode
from penchant.training.streaming.pieces import OnePiece
from penchant.training.streaming.survey import Survey

GAP = 1e-4
DENSE_SOLVERS = ("newton-cholesky", "lbfgs", "newton-cg")
SPARSE_SOLVERS = ("newton-cg", "lbfgs", "liblinear")


def timed(work):
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def peer_objective(x, labels, fits):
    logits = np.column_stack([x @ w.astype(float) + b for b, w in fits])
    return (np.logaddexp(0, logits) - logits * labels).sum() + sum(w @ w / 2 for _, w in fits)


def fastest_peer(x, labels):
    """The settings of `peer_fit` that reach the optimum soonest."""
    solvers = DENSE_SOLVERS if isinstance(x, np.ndarray) else SPARSE_SOLVERS
    first, trials = labels[:, :1], []
    optimum = peer_objective(x, first, peer_fit(x, first, solvers[0], 1e-8, "float64", 1))
    for solver, dtype in itertools.product(solvers, ("float32", "float64")):
        cast = x.astype(dtype)
        for tol in 10.0 ** -np.arange(2, 9):
            seconds, fit = timed(lambda: peer_fit(cast, first, solver, tol, dtype, 1))  # noqa: B023
            if peer_objective(x, first, fit) < optimum * (1 + GAP):
                trials.append((seconds, solver, float(tol), dtype))
                break
            if trials and seconds > min(trials)[0]:
                break
    return min(trials)[1:]


def compare_fits(title, path):
    examples, recipe = Examples(path), Recipe(l2=1.0, linear=True, holdout=0)
    table = examples.read()
    spec = Spec(examples.categories, features=examples.features)
    data = Dataset(table, np.ones(table.size), None)
    model = fit_dataset(spec, data, recipe, Ensemble()).model  # It also loads the kernels.
    whole = timed(lambda: fit_dataset(spec, data, recipe, Ensemble()))[0]
    survey = Survey(title, OnePiece(data), spec.categories, numbers_of(spec, list(spec.features)))
    frozen, split = survey.settle(spec, recipe)
    shards = encode(frozen, survey.pieces, split, lambda share: None)[1].earlier()
    with threadpool_limits(1, "blas"):
        fitting = timed(lambda: solve(Objective(shards, False), None, recipe))[0]
    p = model.predict(table.rows())
    ours = -np.log(np.where(table.labels, p, 1 - p)).sum() + (model.weights[1:] ** 2).sum() / 2

    frame = pd.read_parquet(path)
    preparing, (x, labels) = timed(lambda: peer_matrix(frame))
    settings = fastest_peer(x, labels)
    peer_fit(x[:2000], labels[:2000, :2], *settings, -1)  # Its processes start outside the timing.
    runs = {count: timed(lambda: peer_fit(x, labels, *settings, count)) for count in (1, -1)}  # noqa: B023
    processes = min(runs, key=lambda count: runs[count][0])
    seconds, theirs = runs[processes][0], peer_objective(x, labels, runs[processes][1])
    assert ours <= theirs * (1 + GAP), "Penchant stopped short of the objective"
    settings, title = [*settings, processes], f"{title}, {len(frame):,} rows"
    yield _row(f"{title}, from a frame", whole, preparing + seconds, settings)
    yield _row(f"{title}, the solver alone", fitting, seconds, settings)
    return settings


def _row(job, ours, theirs, settings):
    return job, ours, theirs, ratio(theirs, ours), ", ".join(map(str, settings))


def on_counts(folder, title):
    """Then from a file to a model, each in a new process. Penchant also measures held-out rows."""
    settings = yield from compare_fits(
        title, complete_journey(folder, "--dates", max(sized(50), 3))
    )
    path = complete_journey(folder, "--every", "1d", "--dates", sized(200))
    frame = pd.read_parquet(path).tail(400_000)
    frame.to_parquet(path, index=False)
    pl.read_parquet(path).write_csv(path.with_suffix(".csv"))
    frame.tail(5000).to_parquet(first := folder / "first.parquet", index=False)
    for file in (first, path, path.with_suffix(".csv")):
        ours = penchant(folder, "train", "m", file, "--linear", "--l2", 1).seconds
        theirs = python(folder, scikit_trainer.__file__, file, json.dumps(settings)).seconds
        if file != first:  # That one compiles both sides' bytecode.
            yield _row(
                f"`train --linear`, {len(frame):,} rows of {file.suffix}", ours, theirs, settings
            )


def on_tokens(folder, title, categories):
    return compare_fits(title, wide_tokens(folder, sized(100_000), categories))


def wide_tokens(folder, rows, categories, fields=26):
    """Simulated click data: fields of 10 to 100,000 tokens, each drawn by Zipf's law."""
    random = np.random.default_rng(0)
    columns, logits = {}, np.full((rows, categories), -3.0)
    for field, size in enumerate(np.geomspace(10, 100_000, fields).astype(int)):
        chances = 1 / np.arange(1, size + 1)
        tokens = random.choice(size, rows, p=chances / chances.sum())
        logits += random.normal(0, 0.25, (size, categories))[tokens]
        columns[f"f{field}"] = np.char.add("t", tokens.astype(str))
    clicks = (random.random(logits.shape) < expit(logits)).astype(np.int8)
    columns |= {f"label_{at}": column for at, column in enumerate(clicks.T)}
    pd.DataFrame(columns).to_parquet(folder / "wide.parquet")
    return folder / "wide.parquet"


TABLES = [
    Table(
        "fitting",
        "job | seconds | scikit-learn | ratio | its solver, tolerance, floats and processes",
        lambda folder, title, job: job(folder, title),
        {
            "Complete Journey": on_counts,
            "wide tokens": partial(on_tokens, categories=18),
            "wide tokens, 1 category": partial(on_tokens, categories=1),
        },
    )
]

if __name__ == "__main__":
    run_tables(TABLES)
