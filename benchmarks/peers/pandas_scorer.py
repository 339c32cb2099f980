"""pandas with scikit-learn: MODEL ROWS OUT writes scores, and MODEL ROWS prints measures."""

import json
import pickle
import sys
from pathlib import Path

import numpy as np
import pandas as pd

model_file, rows_file, *out = sys.argv[1:]
encoder, models, tokens = pickle.loads(Path(model_file).read_bytes())
rows = pd.read_csv(rows_file, dtype=dict.fromkeys(tokens, str))
x = encoder.transform(rows)
scores = {name: model.predict_proba(x)[:, 1] for name, model in models.items()}
if out:
    pd.DataFrame({"id": rows["id"], **scores}).to_csv(out[0], index=False)
else:
    from sklearn.metrics import log_loss, roc_auc_score

    means = {
        title: np.mean([measure(rows[f"label_{name}"], own) for name, own in scores.items()])
        for title, measure in {"auc": roc_auc_score, "log_loss": log_loss}.items()
    }
    print(json.dumps(means))
