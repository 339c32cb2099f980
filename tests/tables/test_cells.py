from datetime import datetime

import numpy as np
import polars as pl

from penchant.tables.cells import as_numbers, as_tokens
from penchant.tables.source import Places


def test_a_float32_is_the_number_that_its_shortest_text_spells():
    random = np.random.default_rng(0)
    values = random.normal(size=20_000) * 10.0 ** random.integers(-8, 5, 20_000)
    cells = pl.Series([*values, *values.round(2), None], dtype=pl.Float32)
    numbers = as_numbers(cells, Places("", "", np.arange(len(cells))))
    assert numbers.to_list() == cells.cast(pl.String).cast(pl.Float64).to_list()


def test_a_datetime_is_spelled_as_pandas_writes_it():
    cells = pl.Series([datetime(2026, 1, 1), datetime(2026, 1, 1, 14, 5), None])
    assert as_tokens(cells).to_list() == ["2026-01-01", "2026-01-01 14:05:00", None]
    assert as_tokens(cells[2:]).to_list() == [None]
