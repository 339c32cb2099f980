import csv
import gzip
import io
import json

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from penchant.errors import Invalid
from penchant.model.learning import UNLABELLED
from penchant.model.spec import Feature
from penchant.tables.examples import Choices, Examples
from penchant.tables.formats import open_table
from penchant.tables.formats import text as text_files
from penchant.tables.kinds import infer_kind
from penchant.tables.packing import pack_frame

CLEAN = "city,price,label_food\nParis,1.5,1\n北京,,0\n"
ROWS = [{"city": "Paris", "price": 1.5}, {"city": "北京"}]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.rstrip(),
        gzip.compress(CLEAN.encode(), mtime=0),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("\n", "\n\n,,\n"),
        CLEAN.replace(",,", ",NA,"),
        "Clicks in May\n\n" + CLEAN,
        "Clicks in May,,\n" + CLEAN,
        '"city","price","label_food"\n"Paris","1.5","YES"\n"北京","","no"\n',
        ",city,price,label_food\n0,Paris,1.5,1.0\n1,北京,,-1\n",
        "user,id,as_of,city,price,label_food\n1,2,3,Paris,1.5,True\n4,5,6,北京,,False\n",
        '{"city":"Paris","price":1.5,"label_food":true}\n\n{"city":"北京","label_food":false}',
        '{"id":"a","features":{"city":"Paris","price":1.5},"labels":{"food":1}}\n'
        '{"features":{"city":"北京","price":null},"labels":{"food":0}}\n',
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(read, content):
    assert read(content) == (ROWS, [[1], [0]])


def as_lines(rows):
    return "\n".join(map(json.dumps, rows))


def as_parquet(frame):
    frame.write_parquet(file := io.BytesIO())
    return file.getvalue()


def as_text(rows):
    return pl.DataFrame([{name: str(value) for name, value in row.items()} for row in rows])


SAVERS = {
    "csv": lambda rows: as_text(rows).write_csv(),
    "lines": as_lines,
    "lines of text": lambda rows: as_text(rows).write_ndjson(),
    "events": lambda rows: as_lines(
        {"features": {"x": row["x"]}, "labels": {"y": row["label_y"]}} for row in rows
    ),
    "parquet": lambda rows: as_parquet(as_text(rows)),
}


@pytest.mark.parametrize("saver", SAVERS)
@pytest.mark.parametrize("gap", ["n/a", "NULL", "", "?", float("nan")])
@pytest.mark.usefixtures("small_chunks")
def test_a_gap_among_numbers_is_absent_in_every_format(read, saver, gap):
    for values in ([3, gap, 4], [gap] * 5 + [1.5, 2], [1.5, 2, 3, 4, gap]):
        rows, _ = read(SAVERS[saver]([{"x": value, "label_y": 1} for value in values]))
        assert rows == [{} if value is gap else {"x": value} for value in values]


@pytest.mark.parametrize("saver", SAVERS)
@pytest.mark.usefixtures("small_chunks")
def test_a_gap_among_tokens_is_a_token_even_before_the_first_other(read, saver):
    values = ["none"] * 9 + ["spring"]
    rows, _ = read(SAVERS[saver]([{"x": value, "label_y": 1} for value in values]))
    assert rows == [{"x": value} for value in values]


@pytest.mark.parametrize("saver", SAVERS)
def test_a_word_among_numbers_is_refused_in_every_format(read, saver):
    with pytest.raises(Invalid, match="column 'x': 'unknown' is not a number"):
        read(SAVERS[saver]([{"x": value, "label_y": 1} for value in [1.5] * 20 + ["unknown"]]))


def test_digits_stored_as_text_get_a_note_unless_they_are_an_events(read, tmp_path):
    frame = pl.DataFrame({"day": ["1", "2"], "price": ["1.5", "2"], "label_y": 1})
    frame.write_parquet(path := tmp_path / "rows.parquet")
    table = Examples(path)
    assert table.read().features.rows() == [("1", 1.5), ("2", 2.0)]
    assert [note.split()[1] for note in table.notes] == ["'day'", "'price'"]
    assert "--numbers" in table.notes[0]
    events = SAVERS["events"]([{"x": value, "label_y": 1} for value in ("1.5", "none")])
    assert read(events)[0] == [{"x": "1.5"}, {"x": "none"}]


def test_a_partition_of_numbers_is_numbers(tmp_path):
    for hours in (2, 3):
        (folder := tmp_path / f"hours={hours}").mkdir()
        pl.DataFrame({"label_y": [1]}).write_parquet(folder / "part-0.parquet")
    assert Examples(tmp_path).read().features.rows() == [(2.0,), (3.0,)]


def test_tokens_keep_their_spelling(read):
    text = 'a,b,c,d,label_y\n007,9007199254740993,TRUE," x ",1\n7,9007199254740992,False,"",\n'
    assert read(text) == (
        [
            {"a": "007", "b": "9007199254740993", "c": "TRUE", "d": " x "},
            {"a": "7", "b": "9007199254740992", "c": "False", "d": ""},
        ],
        [[1], [UNLABELLED]],
    )


def test_json_values_may_change_type_between_chunks(read, monkeypatch):
    monkeypatch.setattr(text_files, "BLOCK_BYTES", 8)
    values = [7, 1e-5, "007", ["a", 2], None, 10**30]
    text = "\n".join(json.dumps({"seen": value, "label_y": 1}) for value in values)
    found = [row.get("seen") for row in read(text)[0]]
    assert found == [["7"], ["1e-05"], ["007"], ["a", "2"], None, [str(10**30)]]


def test_declared_kinds_and_flags_win(read):
    text = '{"Age":"31","user":5,"rate":0.5,"junk":1,"label_y":1}'
    rows, _ = read(text, {"age": Feature("number")}, tokens=["user", "rate"], drop=["junk"])
    assert rows == [{"age": 31.0, "user": "5", "rate": "0.5"}]


def test_a_parquet_folder_reads_with_its_partitions(tmp_path):
    for city, prices in (("Lyon", [1.5, float("nan")]), ("Paris", [2.5])):
        (folder := tmp_path / f"city={city}").mkdir()
        pl.DataFrame({"price": prices, "label_y": True}).write_parquet(folder / "part-0.parquet")
    (tmp_path / "_SUCCESS").touch()
    rows = Examples(tmp_path).read().features.rows()
    assert rows == [(1.5, "Lyon"), (None, "Lyon"), (2.5, "Paris")]


def test_a_parquet_folder_of_labelled_events_reads_as_such(tmp_path):
    beside = {"id": "e", "line": "000001", "probabilities": {"food": 0.5}}
    events = [
        {"features": {"user": "ann", "seen": "a", "zip_code": 7.0}, "labels": {"food": 1}},
        {"features": {"seen": ["b", "c"]}, "labels": {"film": 0, "food": 0}},
        {"labels": {"film": 1}},
    ]
    for number, event in enumerate(events):
        pl.DataFrame([beside | event]).write_parquet(tmp_path / f"{number}.parquet")
    batch = Examples(tmp_path).read()
    assert [batch.rows().features(row) for row in range(3)] == [
        {"user": "ann", "seen": ["a"], "zip_code": 7.0},
        {"seen": ["b", "c"]},
        {},
    ]
    assert batch.labels.tolist() == [[1, UNLABELLED], [0, 0], [UNLABELLED, 1]]


def test_a_positive_value_or_a_class_column_gives_labels(read):
    text = "x,class\n1,UP\n2,DOWN\n3,\n"
    assert read(text, labels=["class=up"])[1] == [[1], [0], [UNLABELLED]]
    assert read(text, classes="class")[1] == [[0, 1], [1, 0], [UNLABELLED] * 2]


@pytest.mark.parametrize(
    ("content", "choices", "message"),
    [
        ("", {}, "is empty"),
        ("a,label_y\n", {}, "has no rows"),
        ("a,b\n1,2\n", {}, "no label_"),
        ("a,a,label_y\n1,2,1\n", {}, "2 columns named 'a'"),
        (CLEAN + "\nLyon,2\n", {}, "line 5: the header has 3 cells, but this row has 2"),
        (CLEAN + "Lyon,2,1,9\n", {}, "line 4: .* has 4"),
        (CLEAN + '"Lyon,2,1\n', {}, "line 4: a quote is never closed"),
        (CLEAN + "Lyon,2,maybe\n", {}, "line 4, column 'label_food': 'maybe' is not a label"),
        (CLEAN + "Lyon,1e999,1\n", {}, "line 4, column 'price': '1e999' is not a finite"),
        (CLEAN + "Lyon,$2,1\n", {}, "line 4, column 'price': '.2' is not a number"),
        (CLEAN + "Lyon,2,1\n" * 99 + "Lyon,2x,1\n", {}, "line 103, column 'price'"),
        ('a,label_y\n"1,234",1\n', {}, "line 2, column 'a': '1,234' is not a number"),
        (bytes(range(256)), {}, "control characters; .* --encoding"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], {}, "damaged gzip"),
        (b"PAR1\x15 and no more", {}, "cannot be read as Parquet"),
        ('{"label_y":1}\n{"a":', {}, "line 2: each line must be one JSON object"),
        ('{"label_y":1,"a":[{"b":1}]}', {}, "line 1, column 'a'"),
        (CLEAN, {"drop": ["prise"]}, "did you mean 'price'"),
        (CLEAN, {"labels": ["city=Pari"]}, "never holds 'Pari'"),
    ],
)
def test_a_bad_file_is_refused_with_its_place(read, content, choices, message):
    with pytest.raises(Invalid, match=message):
        read(content, **choices)


cells = st.text('ab ,"\n\r;é', min_size=1, max_size=5)


@given(st.lists(st.tuples(cells, cells), min_size=1, max_size=6), st.integers(1, 40))
@settings(max_examples=100)
def test_quoted_cells_survive_any_block_boundary(tmp_path_factory, rows, block):
    text = io.StringIO(newline="")
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows([("x", "y"), *[("1", "2")] * 9, *rows])
    path = tmp_path_factory.mktemp("quoted") / "rows.csv"
    path.write_bytes(text.getvalue().encode())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text_files, "BLOCK_BYTES", block)
        found = pl.concat(chunk.frame for chunk in open_table(path).chunks(["x", "y"]))
    assert found.rows()[9:] == rows


number, text = st.none() | st.floats(allow_nan=False), st.none() | st.text(max_size=40)


@given(st.lists(st.tuples(number, text, st.none() | st.lists(text, max_size=3)), max_size=5))
@settings(max_examples=100)
def test_packed_rows_decode_to_the_frame(rows):
    schema = {"n": pl.Float64, "t" * 40: pl.String, "l": pl.List(pl.String)}
    packed = pack_frame(pl.DataFrame(rows, schema, orient="row"), len(rows))
    for at, (one, token, items) in enumerate(rows):
        values = (one, token, [item for item in items or () if item is not None] or None)
        expected = {name: v for name, v in zip(schema, values, strict=True) if v is not None}
        assert packed.features(at) == expected


def test_quantities_are_numbers_and_ids_are_tokens_whatever_their_names():
    random, size = np.random.default_rng(0), 10_000
    quantities = [
        random.poisson(0.4, size),
        random.integers(18, 90, size),
        random.geometric(0.01, size) * (random.random(size) < 0.3),
        random.lognormal(8, 1, size).astype(int),
        random.choice([199, 499, 999, 1250, 1999, 4999, 10_000], size),
        1_767_225_600 + random.integers(10**6, size=size),
    ]
    ids = [
        random.integers(10**6, size=500)[random.zipf(1.3, size) % 500],
        random.permutation(300)[random.zipf(1.2, size) % 300],
        random.integers(2**60, size=size),
    ]
    kinds = [infer_kind(pl.Series("x", column)) for column in quantities + ids]
    assert kinds == ["number"] * len(quantities) + ["token"] * len(ids)


@pytest.mark.parametrize(
    ("name", "label", "numbers"), [("amazon_access", "ACTION", 0), ("bank", "y", 10)]
)
def test_public_data_gets_its_kinds_without_a_spec(shared_data, name, label, numbers):
    examples = Examples(shared_data / f"{name}.csv.gz", Choices(labels=[label]))
    examples.read()
    assert [feature.kind for feature in examples.features.values()].count("number") == numbers
