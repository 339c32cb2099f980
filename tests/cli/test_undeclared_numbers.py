"""A file gets the answers that requests get, where a number that was met online holds text too."""

import numpy as np
import polars as pl
import pytest

from penchant import load
from penchant.model.model import Model
from penchant.model.rows import Rows
from penchant.model.spec import Spec
from penchant.registry.releasing import publish


@pytest.mark.parametrize("sizes", [[42, "XL", 7.5, None], [42, 2**60 + 1], [42, 7.5]])
def test_a_file_is_scored_as_requests_are_and_can_be_replayed(penchant, tmp_path, sizes):
    model, rows = Model(Spec(("food",))), Rows.of([{"size": size} for size in sizes] * 20)
    model.learn(rows, np.arange(rows.size)[:, None] % 2)
    publish(penchant.registry, "shop", model, "test", release=True)
    expected = model.predict(rows)[: len(sizes), 0]
    frame = pl.DataFrame({"size": [size and str(size) for size in sizes], "label_food": 1})
    frame.write_csv(file := tmp_path / "rows.csv")

    assert penchant("score", "shop", file, "--out", tmp_path / "out.parquet").code == 0
    np.testing.assert_allclose(pl.read_parquet(tmp_path / "out.parquet")["food"], expected, 1e-6)
    np.testing.assert_allclose(load("shop").predict_proba(frame)[:, 0], expected)
    assert penchant("replay", "shop", file).code == 0
