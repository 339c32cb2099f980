"""Rows drawn from a known logistic model, as files and as shards, for the tests of training."""

import numpy as np
import polars as pl
from scipy import sparse
from scipy.special import expit, logsumexp

from penchant.training.fitting.design import Design
from penchant.training.fitting.shards import InMemory, Shard


def shoppers(rows=4000, seed=0, shift=0.0):
    """Numbers of very different sizes, a token, and two labels."""
    random = np.random.default_rng(seed)
    price, visits = random.normal(5000, 800, rows), random.poisson(2, rows)
    city = random.choice(["Paris", "Lyon", "Nice", "北京"], rows)
    food = (price - 5000) / 800 + (city == "Paris") - 1 + shift
    film = 0.6 * visits - (city == "Lyon") - 2 + shift
    labels = {
        f"label_{name}": (random.random(rows) < expit(logits)).astype(int)
        for name, logits in (("food", food), ("film", film))
    }
    return pl.DataFrame({"price": price, "visits": visits, "city": city, **labels})


def saved(frame, path):
    frame.write_parquet(path) if path.suffix == ".parquet" else frame.write_csv(path)
    return path


def matrix_and_labels(categories, softmax=False, rows=1500):
    """An intercept, six correlated numbers, and three one-hot fields with rare values."""
    random = np.random.default_rng(categories)
    numbers = random.normal(size=(rows, 6)) + 2 * random.normal(size=(rows, 1))
    fields = [np.eye(size)[random.zipf(1.6, rows) % size] for size in (3, 12, 200)]
    x = np.hstack([np.ones((rows, 1)), numbers, *fields]).astype(np.float32).astype(np.float64)
    truth = random.normal(0, 0.6, (x.shape[1], categories)) * (random.random((x.shape[1], 1)) < 0.6)
    if softmax:
        chosen = (x @ truth + random.gumbel(size=(rows, categories))).argmax(axis=1)
        return x, np.eye(categories, dtype=np.uint8)[chosen]
    return x, (random.random((rows, categories)) < expit(x @ truth - 1)).astype(np.uint8)


def as_shards(x, labels, weights=None, softmax=False, count=2):
    weights = np.ones(len(x)) if weights is None else weights
    shards = []
    for rows in np.array_split(np.arange(len(x)), count):
        ones = sparse.csr_array(x[rows, 7:])
        numbers = np.ascontiguousarray(x[rows, :7], np.float32)
        design = Design(numbers, ones.indptr.astype(np.int64), ones.indices, ones.shape[1])
        shards.append(Shard(design, labels[rows], weights[rows].astype(np.float32), softmax, rows))
    return InMemory(shards)


def objective_value(weights, x, labels, l1=0.0, l2=0.0, softmax=False, importance=1.0):
    """The documented objective in float64. A label of 2 is no label."""
    logits, known = x @ weights.T, labels != 2
    if softmax:
        losses = logsumexp(logits, axis=1, b=known) - (logits * (labels == 1)).sum(axis=1)
    else:
        losses = ((np.logaddexp(0, logits) - logits * labels) * known).sum(axis=1)
    slopes = weights[:, 1:]
    return (losses * importance).sum() + l1 * np.abs(slopes).sum() + l2 / 2 * (slopes**2).sum()
