import json

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from penchant.errors import Invalid
from penchant.model.spec import Feature
from penchant.tables.examples import Examples
from penchant.tables.formats import open_table, sparse
from penchant.tables.formats import text as text_files

AWKWARD = st.text('a"\\{}[],: \né北\U0001f600', max_size=4)
VALUES = {
    "text": AWKWARD,
    "flag": st.booleans(),
    "count": st.integers(-(2**63) + 1, 2**63 - 1),
    "rate": st.floats(allow_nan=False, allow_infinity=False) | st.integers(-99, 99),
    'seen "é"': st.lists(AWKWARD, min_size=1, max_size=3),
}
FEATURES = st.fixed_dictionaries({}, optional=VALUES)
LABELS = st.dictionaries(st.sampled_from(["food", "film"]), st.integers(0, 1), min_size=1)
SPACINGS = [{}, {"separators": (",", ":"), "ensure_ascii": False}, {"separators": (" ,\t", " : ")}]


def read(path, *lines):
    path.write_text("\n".join([*lines, ""]), encoding="utf-8", errors="surrogateescape")
    source = open_table(path)
    return [chunk.frame for chunk in source.chunks(source.columns)]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "rows.jsonl"


@given(
    st.lists(st.tuples(FEATURES, LABELS, st.booleans()), min_size=1, max_size=6),
    st.sampled_from(SPACINGS),
    st.sampled_from([7, 100, 10_000]),
)
@settings(max_examples=100, deadline=None)
def test_rows_and_events_give_back_what_was_written(tmp_path_factory, rows, spacing, block):
    lines, expected = [], []
    for features, labels, is_event in rows:
        expected.append(features | {f"label_{name}": one for name, one in labels.items()})
        line = {"labels": labels, "features": features} if is_event else expected[-1]
        lines.append(json.dumps(line, **spacing))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text_files, "BLOCK_BYTES", block)
        frames = read(tmp_path_factory.mktemp("lines") / "rows.jsonl", *lines)
    found = [row for frame in frames for row in frame.to_dicts()]
    assert [
        {name: value for name, value in row.items() if value not in (None, [None])} for row in found
    ] == expected


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([2**53 + 1, 1], pl.Series([2**53 + 1, 1])),
        ([2**53 + 1, 0.5], pl.Series(["9007199254740993", "0.5"])),
        ([2**64 + 1, 7.0], pl.Series(["18446744073709551617", "7"])),
        ([[2**53 + 1], [3]], pl.Series([["9007199254740993"], ["3"]])),
        (["a", 1e-7], pl.Series(["a", "1e-07"])),
        (["31", 31, True], pl.Series(["31", "31", "true"])),
    ],
)
def test_integers_never_pass_through_floats_and_text_stays_text(path, values, expected):
    [frame] = read(path, *(json.dumps({"a": value}) for value in values))
    assert frame["a"].equals(expected, check_dtypes=True)


def test_pythons_nan_is_a_gap_but_not_inside_text(path):
    row = {"a": float("nan"), "b": 'say "NaN" \\', "c": [float("nan"), "NaN"]}
    assert read(path, json.dumps(row))[0].rows() == [(None, row["b"], [None, "NaN"])]


def test_of_two_values_a_feature_or_else_the_later_counts(path):
    lines = '{"a":1,"\\u0061":2}', '{"features":{"a":3},"a":4,"labels":null}'
    assert read(path, *lines)[0].to_dict(as_series=False) == {"a": [2, 3]}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"a":1}, {"a":2}', "each line must be one JSON object"),
        ("[1]", "each line must be one JSON object"),
        ('{"a":1e999}', "out of range"),
        ('{"a":-Infinity}', "out of range"),
        ('{"a":[[1]]}', "flat list of tokens"),
        ('{"features":{},"labels":["food"]}', "`labels` must map"),
    ],
)
def test_a_bad_line_is_named(path, line, message):
    with pytest.raises(Invalid, match=f"line 3.*{message}"):
        read(path, '{"a":1}', "", line, '{"a":2}')


def test_a_comment_above_the_objects_does_not_make_them_csv(path):
    with pytest.raises(Invalid, match="line 1: each line must be one JSON object"):
        read(path, "# Clicks in May", '{"a":1,"b":2}', '{"a":3,"b":4}')


def test_objects_without_names_are_no_table(path):
    with pytest.raises(Invalid, match="has no named columns"):
        read(path, "{}", "{}")


NESTED = [
    {"properties": {"category": "food", "price": {"net": 1.5}}, "label_y": 1},
    {"properties": {"category": "film", "price": None}, "label_y": 0},
    {"properties": None, "label_y": 0},
]


@pytest.mark.parametrize(
    "text",
    [
        "\n".join(map(json.dumps, NESTED)),
        json.dumps(NESTED),
        json.dumps(NESTED, indent=2),
        "\r\n".join(json.dumps(row, indent=1) for row in NESTED),
    ],
    ids=["lines", "array", "indented array", "indented objects"],
)
@pytest.mark.usefixtures("small_chunks")
def test_a_nested_field_is_a_column_in_every_layout(table, text):
    source = table(text)
    wanted = ["properties.category", "properties.price.net", "label_y"]
    rows = [row for frame, _ in source.chunks(wanted) for row in frame.rows()]
    assert rows == [("food", 1.5, 1), ("film", None, 0), (None, None, 0)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[\n{"a": 1},\n{"a": 2}', "line 3: each item must be one JSON object"),
        ('[\n{"a": 1},\n7]', "line 3: each item must be one JSON object"),
        ('{"a": {"0": 1, "1": 2}, "label_y": {"0": 1, "1": 0}}', "an object for each row"),
        ('{"data": [{"a": 1}, {"a": 2}]}', "an object for each row"),
        ('{"columns": ["a"], "count": 2, "data": [[1], [2]]}', "an object for each row"),
        ('{"a": [1, 2], "label_y": [1, 0]}', "an object for each row"),
        ('[["a", "label_y"], [1, 0]]', "line 1: each item must be one JSON object"),
    ],
)
def test_json_that_is_no_list_of_rows_is_refused(table, text, message):
    with pytest.raises(Invalid, match=message):
        table(text)


def test_one_nested_row_is_a_table(table):
    assert table('{"properties": {"category": "food"}}').columns == ["properties.category"]


def test_blank_lines_keep_their_numbers(table):
    [(_, places)] = table('\n{"a": 1}\r\n \r\n\n{"a": 2}\n\n').chunks(["a"])
    assert places.numbers.tolist() == [2, 5]


def test_a_chunk_may_have_none_of_the_wanted_names(table, monkeypatch):
    monkeypatch.setattr(sparse, "_CELLS", 1000)
    source = table("\n".join(json.dumps({f"n{row}": 0.5}) for row in range(3000)))
    declared = {"n2999": Feature("number")}
    batch = Examples(source, None, declared, labelled=False, only_declared=True, keep=["n1"]).read()
    assert (batch.size, batch.extras.height, batch.features["n2999"].sum()) == (3000, 3000, 0.5)


def test_rows_with_new_names_give_chunks_of_only_those_columns(table):
    source = table("\n".join(json.dumps({f"n{row}": row, "label_y": 1}) for row in range(6000)))
    frames = [frame for frame, _ in source.chunks(source.columns)]
    assert sum(frame.height * frame.width for frame in frames) < 6000**2 / 4
    assert sum(cells.sum() for frame in frames for cells in frame) == sum(range(6000)) + 6000
