"""`penchant.load` and its model, in this process, beside the same weights in numpy."""

import itertools
import time

import numpy as np
import pandas as pd

import penchant
from benchmarks.load import arrays_of_100
from benchmarks.peers.numpy_model import NumpyModel
from benchmarks.standard import NAME, SHAPES, SIZES
from benchmarks.tables import Table, ratio, run_tables, sized

_TERMS = 200_000  # In all the mappings together.


def in_process(folder, title, shape):
    shape.publish(folder / "models")
    shape.save_for_peers(folder)
    model, peer = penchant.load(NAME, folder / "models"), NumpyModel(folder)
    frame = shape.frame(sized(5000))
    rows = frame.head(_TERMS // (shape.tokens + shape.numbers + shape.list_length)).to_dicts()
    lists, frame = arrays_of_100(rows), pd.DataFrame(frame.to_dict(as_series=False))
    expected = model.predict_proba(rows)
    for found in (peer.predict_many(rows), peer.predict_frame(frame), model.predict_proba(frame)):
        assert np.allclose(found[: len(rows)], expected, atol=1e-4)
    assert model.decide(rows[0], top_k=3)["selected"] == peer.decide(rows[0], 3)["selected"]
    cells = []
    for ours, theirs, inputs, count in (
        (model.predict, peer.predict, rows, len(rows)),
        (lambda row: model.decide(row, top_k=3), lambda row: peer.decide(row, 3), rows, len(rows)),
        (model.predict_proba, peer.predict_many, lists, len(rows)),
        (model.predict_proba, peer.predict_frame, [frame], len(frame)),
    ):
        mine, other = cpu_seconds((ours, theirs), inputs)
        cells.append(f"{1e6 * mine / count:.1f} µs, {ratio(other, mine)}")
    yield title, *cells


def storing(folder, title, shape):
    shape.publish(folder / "models")
    model = penchant.load(NAME, folder / "models")
    jobs = (
        lambda registry: penchant.load(NAME, registry),
        lambda registry: model.save("copy", registry),
    )
    yield title, *(1000 * one for one in cpu_seconds(jobs, [folder / "models"]))


def cpu_seconds(calls, inputs, rounds=3):
    """For each call over all inputs: the least of some rounds, in which the calls take turns."""
    least = [np.inf] * len(calls)
    for _, (at, call) in itertools.product(range(rounds), enumerate(calls)):
        began = time.process_time()
        for one in inputs:
            call(one)
        least[at] = min(least[at], time.process_time() - began)
    return least


TABLES = [
    Table(
        "in process",
        "CPU for a row, and numpy's ÷ it | `predict` | `decide` | lists of 100 | a pandas frame",
        in_process,
        SHAPES,
    ),
    Table("load and save", "model | `load`, ms of CPU | `save`", storing, SIZES),
]

if __name__ == "__main__":
    run_tables(TABLES)
