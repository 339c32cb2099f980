"""AUC on later dates, beside LightGBM and scikit-learn: python -m benchmarks.accuracy

The newest fifth of the dates is the test, and no model sees it. All get the same columns and,
but for the SVM, their default settings. scikit-learn's get standardised numbers, with the mean
for a gap.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from lightgbm import LGBMClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks import histories
from benchmarks.processes import penchant
from benchmarks.streams import SHARED
from benchmarks.tables import print_heads, print_row
from penchant import load

RECIPES = {
    "Penchant": [],
    "Penchant `--linear`": ["--linear"],
    "Penchant `--tokens user`": ["--tokens", "user"],
}


def split_by_date(path):
    """With the categories that have positives on both sides, which are those with an AUC."""
    table = pl.read_parquet(path)
    dates = table["as_of"].unique().sort()
    is_later = pl.col("as_of") >= dates[int(0.8 * len(dates))]
    earlier, later = table.filter(~is_later), table.filter(is_later)
    labels = table.select("^label_.*$").columns
    usable = [name for name in labels if earlier[name].sum() and later[name].sum()]
    return earlier, later, [name.removeprefix("label_") for name in usable]


def penchant_scores(folder, earlier, later, categories, flags):
    earlier.write_parquet(folder / "earlier.parquet")
    version = penchant(folder, "train", "m", "earlier.parquet", "--json", *flags).json["version"]
    model = load(f"m@{version}", folder / "models")
    return model.predict_proba(later).T[[model.categories.index(name) for name in categories]]


def peer_scores(earlier, later, categories, count_column):
    """Each peer's name, and its scores for each category."""
    x, new = (part.drop("user", "as_of", "^label_.*$").to_numpy() for part in (earlier, later))
    labels = [earlier[f"label_{name}"].to_numpy() for name in categories]
    yield "raw count", [later[count_column.format(name)].to_numpy() for name in categories]
    trees = LGBMClassifier(verbose=-1)
    yield "LightGBM", [trees.fit(x, y).predict(new, raw_score=True) for y in labels]
    scaler = make_pipeline(SimpleImputer(), StandardScaler()).fit(x)
    x, new = scaler.transform(x), scaler.transform(new)
    logistic = LogisticRegression(solver="newton-cholesky")
    yield "scikit-learn LR", [logistic.fit(x, y).decision_function(new) for y in labels]
    yield "linear SVM", [new @ w[:-1] for w in svm_weights(x, labels)]


def svm_weights(x, labels, c=0.01):
    """LinearSVC's ½‖w‖² + C·Σ max(0, 1 − y·z)², by Newton's method; its own takes many minutes."""
    x = np.column_stack([x, np.ones(len(x))])
    whole = x.T @ x + np.eye(x.shape[1]) / (2 * c)
    for y in labels:
        signs, safe = 2.0 * y - 1, np.zeros(len(x), bool)
        for _ in range(100):  # Least squares on the rows inside the margin, until they settle.
            beyond = x[safe]
            w = np.linalg.solve(whole - beyond.T @ beyond, (signs * ~safe) @ x)
            before, safe = safe, signs * (x @ w) > 1
            if (before == safe).all():
                break
        else:
            raise RuntimeError("the SVM did not converge")
        yield w


def aucs(later, categories, scores):
    pairs = zip(categories, scores, strict=True)
    return [roc_auc_score(later[f"label_{name}"], own) for name, own in pairs]


def compare(title, path, count_column):
    earlier, later, categories = split_by_date(path)
    positives = sum(later[f"label_{name}"].sum() for name in categories)
    print(f"\n{title}: {len(earlier):,} rows to train on and {len(later):,} to test, with")
    print(f"{positives:,} positives in {len(categories)} categories")
    print_heads("model | mean AUC | lowest | highest | categories where Penchant is ahead")
    ours = {
        name: aucs(
            later, categories, penchant_scores(path.parent, earlier, later, categories, flags)
        )
        for name, flags in RECIPES.items()
    }

    def show(name, own):
        ahead = "" if name in ours else np.greater(ours["Penchant"], own).sum()
        print_row(name, *(f"{summary(own):.4f}" for summary in (np.mean, min, max)), ahead)

    for name, own in ours.items():
        show(name, own)
    for name, scores in peer_scores(earlier, later, categories, count_column):
        show(name, aucs(later, categories, scores))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", choices=["complete-journey", "tmall"])
    parser.add_argument("--tmall", type=Path, default=SHARED / "tmall.csv.gz")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if options.only != "tmall":
            compare("Complete Journey", histories.complete_journey(Path(scratch)), "count_30d_{}")
        if options.only != "complete-journey" and options.tmall.exists():
            compare("Tmall", histories.tmall(Path(scratch), options.tmall), "count_30d_0_{}")
        elif options.only != "complete-journey":
            print(f"\nTmall is left out: there is no {options.tmall}")


if __name__ == "__main__":
    main()
