import numpy as np
import polars as pl
import pytest
from msgspec.structs import replace

from penchant.model.encoder import Encoder
from penchant.model.rows import Rows
from penchant.model.terms import encode, scratch
from penchant.training.ensembles.flattening import flatten
from penchant.training.ensembles.growing import Sample, boost, random_forest
from penchant.training.ensembles.inputs import choose_inputs, input_matrix
from tests.training.interacting import features_of, read, visitors


def walked(encoder, features, trees):
    terms = scratch.terms
    count, _ = encode(encoder.layout, Rows.of([features]).data, 0, terms)
    ends = terms.text_offsets[count - trees : count + 1]
    return [int(terms.text[ends[at] : ends[at + 1]].tobytes()) for at in range(trees)]


def by_hand(rows, inputs):
    def cell(row, one):
        value = row.get(one.feature)
        if not one.tokens:
            return np.nan if value is None else value
        own = value if isinstance(value, list) else [value]
        return next((at + 1 for at, token in enumerate(one.tokens) if token in own), 0)

    return np.array([[cell(row, one) for one in inputs] for row in rows], float)


def assert_same_leaves(kind, spec, data, rows):
    inputs = choose_inputs(spec, data.table, data.weights)
    matrix = input_matrix(spec, data.table, inputs)
    np.testing.assert_array_equal(
        matrix[:500], by_hand(data.table.features[:500].to_dicts(), inputs)
    )
    sample = Sample(inputs, matrix, data.table.labels[:, 0], data.weights)
    grown = boost(sample, sample, 20) if kind == "gbdt" else random_forest(sample, 20)
    flat = flatten(grown.trees(), inputs)
    spec = replace(spec, forest=flat.forest)
    spec.check()
    encoder = Encoder(spec)
    nodes = np.array([walked(encoder, row, flat.forest.trees) for row in rows])
    expected = grown.booster.predict(by_hand(rows, inputs), pred_leaf=True, num_threads=1)
    np.testing.assert_array_equal(flat.leaves[nodes], expected)
    assert len(np.unique(nodes)) > 100
    return flat.forest


@pytest.mark.parametrize("kind", ["gbdt", "forest"])
def test_the_leaves_are_those_of_lightgbm(kind, tmp_path):
    spec, data = read(visitors(), tmp_path)
    rows = features_of(visitors(500, seed=1))
    rows += [row | {"change": None, "shop": "new"} for row in rows[:100]]  # Neither was ever seen.
    rows += [{}, {"age": 1e300, "change": -1e300}, {"change": -0.0, "shop": ["s3", "s0", "x"]}]
    rows += [row | {"change": half / 4} for row in rows[:20] for half in range(-7, 8)]  # On edges.
    forest = assert_same_leaves(kind, spec, data, rows)
    assert {one.feature for one in forest.inputs} == {"age", "change", "shop", "seen"}


@pytest.mark.parametrize("kind", ["gbdt", "forest"])
@pytest.mark.parametrize("name", ["bank", "amazon_access", "electricity"])
def test_and_on_real_rows(kind, name, shared_data, tmp_path):
    from benchmarks import streams

    frame = getattr(streams, name)().sample(6000, shuffle=True, seed=0)
    spec, data = read(frame[:5000], tmp_path)
    later = frame[5000:].with_columns(pl.selectors.numeric().cast(pl.Float64))
    assert_same_leaves(kind, spec, data, features_of(later))
