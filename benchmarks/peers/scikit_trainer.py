"""pandas with scikit-learn, from a file to a model: FILE SETTINGS, as JSON for `peer_fit`."""

import json
import sys
import warnings

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import OneHotEncoder, StandardScaler


def peer_matrix(frame):
    labels = frame.filter(regex="^label_")
    features = frame.drop(columns=[*labels.columns, "user", "as_of"], errors="ignore")
    if features.select_dtypes("number").empty:
        return OneHotEncoder().fit_transform(features), labels.to_numpy()
    scaled = StandardScaler().fit_transform(features.to_numpy(np.float64))
    return np.ascontiguousarray(np.nan_to_num(scaled, copy=False)), labels.to_numpy()


def peer_fit(x, labels, solver, tol, dtype, processes):
    # liblinear penalises its intercept, unless that column is scaled up.
    peer = LogisticRegression(solver=solver, tol=tol, max_iter=5000, intercept_scaling=30)
    x = x.astype(dtype, copy=False)
    return Parallel(processes)(delayed(_weights)(peer, x, y) for y in labels.T)


def _weights(peer, x, y):
    with warnings.catch_warnings(action="ignore"):  # The objective says whether it converged.
        peer.fit(x, y)
    return peer.intercept_[0], peer.coef_[0]


if __name__ == "__main__":
    path, settings = sys.argv[1:]
    frame = pd.read_csv(path, engine="pyarrow") if path.endswith(".csv") else pd.read_parquet(path)
    peer_fit(*peer_matrix(frame), *json.loads(settings))
