"""Predict-then-learn log loss beside Vowpal Wabbit: python -m benchmarks.quality."""

import statistics
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from scipy.special import expit, xlogy

from benchmarks import streams
from benchmarks.processes import penchant
from benchmarks.standard import LABELS
from benchmarks.tables import print_heads, print_row
from benchmarks.wabbit import wabbit_seconds, write_wabbit_file

WABBITS = {"VW": [], "--ftrl": ["--ftrl"], "--coin": ["--coin"]}


def log_loss(labels, probabilities):
    sure = np.clip(probabilities, 1e-15, 1 - 1e-15)
    return -np.mean(xlogy(labels, sure) + xlogy(1 - labels, 1 - sure))


def replay_loss(frame, folder, name):
    """Both learners are told which columns are tokens."""
    frame.write_parquet(folder / "stream.parquet")
    features = frame.drop(LABELS).schema
    tokens = ",".join(name for name, dtype in features.items() if dtype == pl.String)
    numbers = ",".join(name for name, dtype in features.items() if dtype != pl.String)
    flags = ["--tokens", tokens, "--numbers", numbers, "--promote", "--json"]
    return penchant(folder, "replay", name, "stream.parquet", *flags).json["log_loss"]


def wabbit_losses(frame, folder):
    """The mean over labels, each with a model of its own."""
    losses = {name: [] for name in WABBITS}
    data, logits = folder / "stream.vw", folder / "logits.txt"
    features = frame.drop(LABELS)
    features.columns = [f"f{at}" for at in range(features.width)]  # Its format takes no odd names.
    for labels in frame.select(LABELS):
        arguments = write_wabbit_file(features.with_columns(labels), data)
        for name, flags in WABBITS.items():
            wabbit_seconds([*arguments, "-p", str(logits), *flags])
            losses[name].append(log_loss(labels.to_numpy(), expit(np.loadtxt(logits))))
    return {name: statistics.fmean(found) for name, found in losses.items()}


def compare(chosen, folder):
    print_heads(f"stream | rows | {' | '.join(WABBITS)} | Penchant | ÷ the best VW")
    ratios = []
    for stream in chosen:
        frame = stream()
        theirs, ours = wabbit_losses(frame, folder), replay_loss(frame, folder, stream.__name__)
        ratios.append(ours / min(theirs.values()))
        losses = [f"{loss:.4f}" for loss in [*theirs.values(), ours]]
        print_row(stream.__name__, frame.height, *losses, f"{ratios[-1]:.3f}")
    print(f"\ngeometric mean {statistics.geometric_mean(ratios):.3f}, worst {max(ratios):.3f}\n")


def stationary(folder, seed, rows=1_000_000):
    frame, truth = streams.simulate(rows, seed)
    half = rows // 2
    replay_loss(frame[:half], folder, f"stationary{seed}")
    ours = replay_loss(frame[half:], folder, f"stationary{seed}")
    best = log_loss(frame["label_y"].to_numpy()[half:], truth[half:])
    print(f"stationary, {truth.mean():.1%} clicks: the second half is {ours / best - 1:.2%} above")


def main():
    with tempfile.TemporaryDirectory() as folder:
        for chosen in (streams.STANDARD, streams.OTHERS, streams.HELD_OUT):
            compare(chosen, Path(folder))
        for seed in (10, 11, 12):
            stationary(Path(folder), seed)


if __name__ == "__main__":
    main()
