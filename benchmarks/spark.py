"""18 categories beside Spark MLlib's 18 fits: python -m benchmarks.spark

Both minimise Σ loss + ½‖w‖² on standardised numbers, from the same Parquet files, on every core.
MLlib gets its rows cached, and the loosest tolerance that brings the first category within a
relative 1e-4 of the optimum. Finding that tolerance warms its JVM, and is not timed.
"""

import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks import counts
from benchmarks.processes import penchant
from penchant.model.model import Model
from penchant.registry.registry import Registry

ROWS = 2_000_000
GAP = 1e-4
MASTER = "local[*]"
PLAIN = ("--linear", "--l2", "1", "--holdout", "0")


class Objective:
    """In float64, for weights on the raw counts."""

    def __init__(self, rows):
        frame = pl.read_parquet(rows)
        self.x = frame.select(counts.FEATURES).to_numpy().astype(np.float64)
        self.y, self.deviations = frame.select(counts.LABELS).to_numpy(), self.x.std(axis=0)

    def __call__(self, category, intercept, weights):
        logits = self.x @ weights + intercept
        loss = (np.logaddexp(0, logits) - logits * self.y[:, category]).sum()
        return loss + np.square(weights * self.deviations).sum() / 2


def trained(rows, objective, *flags):
    """The seconds of the whole command, and each category's objective."""
    with tempfile.TemporaryDirectory() as folder:
        seconds = penchant(folder, "train", "m", rows, *PLAIN, *flags).seconds
        model = Registry(Path(folder, "models")).load("m", Model).model
    found = {model.term(row)[0]: model.weights[row] for row in range(1, len(model.table))}
    features = [model.spec.features[name] for name in counts.FEATURES]
    weights = np.array([found[name] for name in counts.FEATURES]).T / [f.scale for f in features]
    intercepts = model.weights[0] - weights @ [feature.centre for feature in features]
    return seconds, [
        objective(at, *fit) for at, fit in enumerate(zip(intercepts, weights, strict=True))
    ]


def mllib(rows, objective, first_optimum):
    """The seconds to start Spark, to cache the rows and to fit, and each category's objective."""
    from pyspark.ml.classification import LogisticRegression
    from pyspark.ml.feature import VectorAssembler
    from pyspark.sql import SparkSession

    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    start = time.perf_counter()
    settings = {
        "spark.driver.memory": "8g",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.log.level": "ERROR",
    }
    with SparkSession.builder.master(MASTER).config(map=settings).getOrCreate() as spark:
        started = time.perf_counter()
        assembler = VectorAssembler(inputCols=counts.FEATURES, outputCol="features")
        table = assembler.transform(spark.read.parquet(str(rows))).select(
            "features", *counts.LABELS
        )
        size = table.cache().count()
        cached = time.perf_counter()

        def fit(category, tolerance):
            peer = LogisticRegression(
                labelCol=counts.LABELS[category], regParam=1 / size, tol=tolerance, maxIter=500
            )
            before, model = time.perf_counter(), peer.fit(table)
            seconds = time.perf_counter() - before
            return seconds, objective(category, model.intercept, model.coefficients.toArray())

        tolerances = 10.0 ** -np.arange(2, 8)
        tolerance = next(one for one in tolerances if fit(0, one)[1] < first_optimum * (1 + GAP))
        seconds, values = zip(
            *(fit(at, tolerance) for at in range(len(counts.LABELS))), strict=True
        )
    print(f"  MLlib's tolerance is {tolerance:g}")
    return (started - start, cached - started, sum(seconds)), values


def measure(rows):
    objective = Objective(rows)
    print(f"{len(objective.x):,} rows, {len(counts.FEATURES)} counts, {len(counts.LABELS)} labels")
    runs = {
        "locally": trained(rows, objective),
        "on Spark": trained(rows, objective, "--spark", MASTER),
    }
    print("  Penchant:", ", ".join(f"{run[0]:.1f} s {at}" for at, run in runs.items()), flush=True)
    times, theirs = mllib(rows, objective, runs["locally"][1][0])
    print("  MLlib: {:.1f} s to start, {:.1f} s to cache, {:.1f} s to fit".format(*times))
    print(f"  MLlib: {sum(times):.1f} s, objective {sum(theirs):,.1f}")
    for place, (seconds, ours) in runs.items():
        ratio = sum(times) / seconds
        print(f"  Penchant {place}: {seconds:.1f} s, objective {sum(ours):,.1f}, {ratio:.1f}x")
        if sum(ours) > sum(theirs) * (1 + GAP):
            sys.exit("Penchant stopped short of the objective")


def main():
    with tempfile.TemporaryDirectory() as scratch:
        few = counts.write(Path(scratch) / "few", 1000)
        penchant(scratch, "train", "m", few, *PLAIN)  # Compiles the kernels.
        measure(counts.write(Path(scratch) / "rows", ROWS))


if __name__ == "__main__":
    main()
