"""What trees and bags gain on real data, and cost to serve: python -m benchmarks.trees."""

import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
from msgspec.structs import replace

from benchmarks import streams
from benchmarks.load import alternately, penchant_scorer
from benchmarks.standard import Shape
from benchmarks.tables import print_heads, print_row
from penchant.model.forest import LEAF, LEAVES
from penchant.model.model import Model
from penchant.model.rows import Rows
from penchant.model.spec import Spec
from penchant.tables.examples import Examples
from penchant.training.comparing.advice import gain
from penchant.training.comparing.comparison import split
from penchant.training.comparing.variants import VARIANTS
from penchant.training.dataset import read_dataset
from penchant.training.ensembles.ensemble import Ensemble
from penchant.training.ensembles.flattening import flatten
from penchant.training.ensembles.growing import Sample, random_forest
from penchant.training.ensembles.inputs import choose_inputs, input_matrix
from penchant.training.fitting.recipe import Recipe
from penchant.training.start import spec_for

SETS = (
    *streams.STANDARD,
    *(streams.tmall, streams.complete_journey, streams.yeast, streams.segments, streams.phishing),
)


def read(frame):
    """As `train` reads it."""
    with tempfile.TemporaryDirectory() as folder:
        frame.write_parquet(path := Path(folder, "rows.parquet"))
        examples = Examples(path)
        data = read_dataset(examples, lambda share: None)
    return spec_for(examples, Spec(()), (), ()), data


def quality(sets=SETS, variants=VARIANTS):
    print_heads(f"set | --linear | {' | '.join(variants)} | below --linear | below LR")
    for rows in sets:
        spec, data = read(rows())
        parts = split(spec, data, 0.2, 100_000)
        contest, weights = parts.contest(spec), parts.known.weights
        outcomes = {"linear": contest.served(Ensemble(), Recipe(linear=True), weights)}
        outcomes |= {variant: contest.run(variant, weights) for variant in variants}
        tested = {name: parts.measured(spec, one.probabilities) for name, one in outcomes.items()}
        cells = [f"{one.shares_of_entropy().sum():.4f}" for one in tested.values()]
        cells += [str(gain(tested["GBDT+LR"], tested[other])) for other in ("linear", "LR")]
        print_row(rows.__name__, *cells)


@dataclass(frozen=True)
class WithTrees(Shape):
    """The standard model and 100 trees of 128 leaves, the largest that `train` grows."""

    def model(self):
        plain, frame = super().model().spec, pl.DataFrame(self.features(20_000, seed=1))
        noise = np.random.default_rng(2).integers(2, size=frame.height)
        spec, data = read(frame.with_columns(label_y=noise))
        inputs = choose_inputs(spec, data.table, data.weights)
        sample = Sample(inputs, input_matrix(spec, data.table, inputs), noise, data.weights)
        forest = flatten(random_forest(sample, 100).trees(), inputs).forest
        leaves = [(LEAVES, str(node)) for node, read in enumerate(forest.reads) if read == LEAF]
        terms, weights = self.weights()
        more = np.random.default_rng(3).normal(0, 0.02, (len(leaves), self.categories))
        whole = replace(plain, forest=forest)
        return Model.fitted(whole, terms + leaves, np.vstack([weights, more]), 1e-3)


def kernel_times():
    rows = Rows.of(Shape().features(20_000))
    for title, model in (("plain", Shape().model()), ("100 trees", WithTrees().model())):
        times = []
        for _ in range(5):
            start = time.thread_time()
            model.predict(rows)
            times.append(time.thread_time() - start)
        print(f"{title}: {1e6 * min(times) / rows.size:.2f} µs of CPU to score a row")


def serving():
    requests = Shape().requests(1000)
    with (
        tempfile.TemporaryDirectory() as folder,
        penchant_scorer(Path(folder, "plain"), Shape()) as (_, without),
        penchant_scorer(Path(folder, "trees"), WithTrees()) as (_, with_trees),
    ):
        targets = [(f"{url}/predict", requests) for url in (without, with_trees)]
        plain, leafy = (load.rate for load in alternately(*targets))
    print(f"{plain:,.0f} requests/s plain, and {leafy:,.0f} with 100 trees: {leafy / plain:.0%}")


def main():
    quality()
    kernel_times()
    serving()


if __name__ == "__main__":
    main()
