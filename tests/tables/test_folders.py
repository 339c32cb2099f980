import gzip
import json
from datetime import UTC, datetime

import polars as pl
import pytest

from penchant.errors import Invalid
from penchant.model.learning import UNLABELLED
from penchant.tables.examples import Examples
from penchant.tables.formats import open_table


def xs(*locations):
    return Examples(open_table(locations)).read().features["x"].to_list()


def part(*values):
    return pl.DataFrame({"x": values, "label_y": 1})


@pytest.mark.parametrize(
    ("ending", "spell"),
    [
        ("csv", lambda frame: frame.write_csv().encode()),
        ("csv.gz", lambda frame: gzip.compress(frame.write_csv().encode())),
        ("json", lambda frame: frame.write_ndjson().encode()),
    ],
)
def test_a_folder_of_sparks_text_parts(tmp_path, ending, spell):
    for number, frame in enumerate([part(1.5, 2.5), part(3.5)]):
        (tmp_path / f"part-{number}.{ending}").write_bytes(spell(frame))
    (tmp_path / f"part-2.{ending}").write_bytes(gzip.compress(b"") if "gz" in ending else b"")
    for marker in ("_SUCCESS", f".part-0.{ending}.crc", "README.md"):
        (tmp_path / marker).write_text("no table")
    assert xs(tmp_path) == xs(tmp_path / "part-*") == [1.5, 2.5, 3.5]


def test_history_and_an_archive_are_one_table(tmp_path):
    noon = datetime(2026, 1, 31, 12, tzinfo=UTC)
    old = {"user": ["ann"], "as_of": noon, "count": pl.Series([2], dtype=pl.Int32), "label_food": 1}
    pl.DataFrame(old).write_parquet(tmp_path / "history.parquet")
    pl.DataFrame(old).write_csv(tmp_path / "history.csv")
    event = {"id": "e", "line": "1", "features": {"count": 0.5, "city": "Lyon"}}
    event |= {"labels": {"film": 0}, "probabilities": {"film": 0.2}, "as_of": noon}
    (tmp_path / "archive").mkdir()
    archived = pl.DataFrame([event]).cast({"as_of": pl.Datetime("ms", "UTC")})
    archived.write_parquet(tmp_path / "archive" / "0.parquet")
    for history in ("history.parquet", "history.csv"):
        examples = Examples(open_table([tmp_path / history, tmp_path / "archive"]))
        batch = examples.read()
        assert batch.features.to_dicts() == [
            {"count": 2, "city": None},
            {"count": 0.5, "city": "Lyon"},
        ]
        assert batch.labels.tolist() == [[1, UNLABELLED], [UNLABELLED, 0]]
        assert pl.concat(map(examples.times, examples.batches())).to_list() == [noon, noon]
        jobs = examples.source.reads(examples.columns)
        assert [examples.batch(job()).features["count"].item() for job in jobs] == [2, 0.5]


def test_columns_are_matched_by_name_and_a_fault_names_its_own_file(tmp_path):
    (tmp_path / "a.csv").write_text("x,label_y\n1.5,1\n")
    (tmp_path / "b.csv").write_text("Label_Y;X\n1;2.5\n")
    assert xs(tmp_path / "*.csv") == [1.5, 2.5]
    (tmp_path / "c.csv").write_text("x,label_y\n1.5,1\n2.5,maybe\n")
    with pytest.raises(Invalid, match=r"c\.csv, line 3, column 'label_y'"):
        xs(tmp_path)
    with pytest.raises(Invalid, match=r"\*\.tsv does not exist"):
        xs(tmp_path / "*.tsv")


class DeltaTable:
    def __init__(self, folder):
        self.folder, self.log, self.version = folder, folder / "_delta_log", -1
        self.log.mkdir(parents=True)

    def add(self, name, *values, **more):
        part(*values).write_parquet(self.folder / name)
        fields = {"partitionValues": {"city": "Lyon"}, "modificationTime": self.version}
        return {"add": {"path": name.replace(" ", "%20"), **fields, **more}}

    def commit(self, *actions):
        self.version += 1
        (self.log / f"{self.version:020}.json").write_text("\n".join(map(json.dumps, actions)))


@pytest.fixture
def delta(tmp_path):
    table = DeltaTable(tmp_path / "delta")
    table.commit(table.add("a.parquet", 1.5, 2.5, 3.5))
    table.commit(table.add("b c.parquet", 1.5, 3.5), {"remove": {"path": "a.parquet"}})
    table.commit({"remove": {"path": "b%20c.parquet"}}, table.add("d.parquet", 1.5, 9.5))
    table.add("never committed.parquet", 7.5)
    return table


def test_a_delta_table_has_only_its_live_rows(delta):
    rows = Examples(delta.folder).read().features.rows()
    assert rows == [(1.5, "Lyon"), (9.5, "Lyon")]


def test_a_delta_log_may_start_at_a_checkpoint(delta):
    live = {"path": "d.parquet", "partitionValues": [{"key": "city", "value": "Nice"}]}
    actions = [{"add": live | {"modificationTime": 1}}, {"remove": {"path": "a.parquet"}}]
    pl.DataFrame(actions).write_parquet(delta.log / f"{2:020}.checkpoint.parquet")
    for commit in delta.log.glob("*.json"):
        commit.unlink()
    delta.commit(delta.add("e.parquet", 4.5))
    with pytest.raises(Invalid, match="Delta table whose log cannot be read: commit 0 is missing"):
        xs(delta.folder)
    (delta.log / "_last_checkpoint").write_text('{"version": 2}')
    rows = Examples(delta.folder).read().features.rows()
    assert rows == [(1.5, "Nice"), (9.5, "Nice"), (4.5, "Lyon")]


def test_what_would_bring_back_deleted_rows_is_refused(delta, tmp_path):
    for location in (delta.folder / "*.parquet", tmp_path):
        with pytest.raises(Invalid, match="Delta table"):
            xs(location)
    with pytest.raises(Invalid, match="Delta table"):
        xs(*delta.folder.glob("*.parquet"))
    added = delta.add("d.parquet", 1.5, 9.5, deletionVector={"cardinality": 1})
    delta.commit(added, {"remove": {"path": "d.parquet"}})
    with pytest.raises(Invalid, match="Delta table with deletion vectors"):
        xs(delta.folder)
    (tmp_path / "ice" / "metadata").mkdir(parents=True)
    (tmp_path / "ice" / "metadata" / "v1.metadata.json").write_text("{}")
    with pytest.raises(Invalid, match="Iceberg"):
        xs(tmp_path / "ice")


def test_parts_are_read_in_the_order_of_their_numbers_and_none_is_left_in_silence(read, tmp_path):
    for name in ("day_10.csv", "day_2.csv", "part-1", "README.txt", "day_3.xlsx"):
        (tmp_path / name).write_text(f"file,label_y\n{name},1\n")
    rows, _ = read(open_table(tmp_path))
    assert [row["file"] for row in rows] == ["day_2.csv", "day_10.csv", "part-1"]
    assert "not read: 'README.txt', 'day_3.xlsx'" in read.notes


def test_a_part_that_lost_its_header_is_refused(tmp_path):
    (tmp_path / "a.csv").write_text("city,label_y\nLyon,yes\n")
    (tmp_path / "b.csv").write_text("Nice,yes\nParis,no\n")
    with pytest.raises(Invalid, match=r"b\.csv has none of the columns .* --columns"):
        open_table(tmp_path)


@pytest.mark.parametrize("text", ["XL", ["XL"]])
def test_an_archived_number_keeps_its_text(tmp_path, text):
    labels = {"y": 1}
    pl.DataFrame({"features": [{"size": 3.0}], "labels": [labels]}).write_parquet(tmp_path / "a.pq")
    pl.DataFrame(
        {
            "features": [{"size": 42.0}, {"size": None}],
            "texts": [{"size": None}, {"size": text}],
            "labels": [labels] * 2,
        }
    ).write_parquet(tmp_path / "b.pq")
    examples = Examples(open_table(tmp_path))
    assert [batch.features["size"].to_list() for batch in examples.batches()] == [
        [3],
        ["42.0", "XL"],
    ]
    assert not examples.features["size"].strict
    for names in (["b.pq", "a.pq"], ["b.pq"]):
        assert not open_table([tmp_path / name for name in names]).stated["size"].strict
