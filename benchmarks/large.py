"""70 million simulated rows on one machine: python -m benchmarks.large

`train` runs with no flags. Its model and the generating one are then ranked on fresh rows.
It needs 30 GB of disk.
"""

import tempfile
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks import counts
from benchmarks.processes import penchant
from penchant.model.model import Scorer
from penchant.registry.registry import Registry
from penchant.training.frames import predict_frame

ROWS = 70_000_000
FRESH_ROWS = 500_000


def measure(rows, *flags):
    with tempfile.TemporaryDirectory() as folder:
        cost = penchant(folder, "train", "m", rows, "--json", *flags)
        model, facts = Registry(Path(folder, "models")).load("m", Scorer).model, cost.json
    print(f"{facts['rows']:,} rows, {facts['terms']:,} terms, {facts['passes']} passes")
    print(
        f"  {cost.seconds / 60:.2f} minutes, and {cost.megabytes / 1e3:.2f} GB at the peak",
        flush=True,
    )
    fresh, truth = counts.draw(FRESH_ROWS, seed=0)
    ours, best = (
        np.array(
            [roc_auc_score(fresh[name], p) for name, p in zip(counts.LABELS, own.T, strict=True)]
        )
        for own in (predict_frame(model, fresh), truth)
    )
    print(f"  mean AUC {ours.mean():.5f}, against the generating model's {best.mean():.5f}")
    print(f"  the largest gap in a category is {(best - ours).max():.5f}")


def main():
    with tempfile.TemporaryDirectory() as scratch:
        measure(counts.write(Path(scratch) / "rows", ROWS))


if __name__ == "__main__":
    main()
