import json
import subprocess
import sys
from datetime import datetime
from types import MappingProxyType

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import expit

from penchant import PenchantError, load

WEIGHTS = {
    "food": {
        "intercept": -2.0,
        "threshold": 0.2,
        "weights": {"age": 0.01, "shop=7": 0.4, "day=2026-01-31": 1},
    },
    "film": {"intercept": 1.0},
}


@pytest.fixture
def shop(tmp_path):
    (tmp_path / "shop.json").write_text(json.dumps({"categories": WEIGHTS}))
    return load(tmp_path / "shop.json")


def test_importing_the_package_loads_nothing_heavy():
    code = "import sys, penchant; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "penchant" in loaded
    assert not {"numba", "numpy", "fastapi", "polars", "httpx"} & set(loaded)


def test_mappings_and_frames_give_the_same_probabilities(shop):
    rows = [{"age": np.int64(31), "shop": 7}, {"age": None, "shop": None}]
    frame, expected = pl.DataFrame(rows), expit([-2 + 0.31 + 0.4, -2])
    assert shop.predict(rows[0])["food"] == pytest.approx(expected[0])
    for given in (rows, frame, frame.to_pandas(), frame.cast(pl.String).to_pandas()):
        assert shop.predict_proba(given)[:, 0] == pytest.approx(expected)
    assert shop.predict([]) == shop.predict(frame.head(0)) == []


def test_a_date_is_the_token_that_a_file_holds_in_any_mapping(shop):
    for day in (datetime(2026, 1, 31), pd.Timestamp("2026-01-31"), "2026-01-31"):
        for row in ({"day": day}, MappingProxyType({"day": day})):
            assert shop.predict(row) == shop.predict([row])[0] == shop.decide(row)["probabilities"]
            assert shop.predict(row)["food"] == pytest.approx(expit(-1))


def test_a_saved_model_decides_by_its_thresholds(shop, tmp_path, monkeypatch):
    monkeypatch.setenv("PENCHANT_REGISTRY", str(tmp_path / "models"))
    assert [shop.save("shop"), shop.save("shop")] == [1, 2]
    assert (load("shop").version, load("shop@2").version) == (1, 2)
    decide = load("shop").decide
    assert decide({"age": 100})["selected"] == ["film", "food"]
    assert decide({"age": 100}, top_k=1)["selected"] == ["film"]
    assert decide({"age": 100}, thresholds={"film": 0.9})["selected"] == ["food"]


def test_mistakes_are_named(shop):
    with pytest.raises(PenchantError, match="row 1: feature 'age' is a number"):
        shop.predict([{"age": 1}, {"age": "old"}])
    with pytest.raises(PenchantError, match="did you mean 'food'"):
        shop.decide({}, thresholds={"fod": 0.1})
    with pytest.raises(PenchantError, match="top_k is 1 or more"):
        shop.decide({}, top_k=0)
    with pytest.raises(PenchantError, match="from 0 to 1"):
        shop.decide({}, thresholds={"food": 2})
    with pytest.raises(PenchantError, match="none of the model's features"):
        shop.predict(pl.DataFrame({"Alter": [1]}))


def test_every_mistake_is_a_penchant_error(shop, tmp_path):
    for mistake, message in [
        (lambda: load(tmp_path / "nope.json"), "nope.json: No such file"),
        (lambda: load(None), "a model's name"),
        (lambda: shop.export(tmp_path / "no" / "shop.json"), "shop.json: No such file"),
        (lambda: shop.predict(None), "mappings from feature names"),
        (lambda: shop.decide([{"age": 1}]), "one mapping of features"),
    ]:
        with pytest.raises(PenchantError, match=message):
            mistake()


@pytest.mark.parametrize(
    ("name", "cells", "effects"),
    [
        ("age", [31, "n/a", 2.5], [0.31, 0, 0.025]),
        ("age", [np.int64(31), 2.5], [0.31, 0.025]),
        ("shop", [7.0, "n/a"], [0.4, 0]),
        ("shop", ["8", [7, 8]], [0, 0.4]),
        ("shop", [np.array(["7", "8"]), None], [0.4, 0]),
    ],
)
def test_a_pandas_column_may_mix_types(shop, name, cells, effects):
    frame = pd.DataFrame({name: pd.Series(cells, dtype=object)})
    assert shop.predict_proba(frame)[:, 0] == pytest.approx(expit(-2 + np.array(effects)))


def test_a_frames_columns_match_as_a_files_do(shop):
    frame = pl.DataFrame({"Age": [31], "shop": [7]})
    for given in (frame, frame.to_pandas()):
        assert shop.predict(given)[0]["food"] == pytest.approx(expit(-2 + 0.31 + 0.4))
