from unittest import mock

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from penchant.model.table import MISSING, Table

# Multiples of 128 fall into the same slots.
keys = st.lists(st.integers(0, 300).map(lambda key: key * 128), unique=True, max_size=90)


def contents(table):
    rows = zip(table.keys.tolist(), table.data[:, 0].tolist(), strict=True)
    return [(key, (value, table.name(row))) for row, (key, value) in enumerate(rows)]


@mock.patch("penchant.pacing.SLICE_BYTES", 2000)  # A dozen rows.
@given(st.lists(st.tuples(st.sampled_from(["put", "put", "remove", "commit"]), keys), max_size=12))
def test_a_table_and_its_follower_behave_as_a_dict(steps):
    table, follower, expected = Table(1), Table(1), {}
    for step, (action, chosen) in enumerate([*steps, ("commit", [])]):
        if action == "put":
            names = [f"é{key}" for key in chosen]
            table.put(chosen, np.full((len(chosen), 1), step), names)
            expected |= {key: (step, f"é{key}") for key in chosen}
        elif action == "remove":
            table.remove(np.isin(table.keys, np.array(chosen, np.uint64)))
            expected = {key: value for key, value in expected.items() if key not in chosen}
        else:
            follower.apply(table.take_changes())
            assert contents(follower) == list(expected.items())
        assert contents(table) == list(expected.items())
        places = [list(expected).index(key) if key in expected else MISSING for key in chosen]
        assert table.rows(np.array(chosen, np.uint64)).tolist() == places
