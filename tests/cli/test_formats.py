"""One table, however it is saved and wherever it is kept, means the same to every command."""

import gzip
import json
import lzma
import unicodedata

import numpy as np
import obstore
import polars as pl
import pytest

from benchmarks import processes
from penchant.model.model import Model
from penchant.model.rows import Rows
from penchant.registry.store import open_bucket
from tests.buckets import Minio

SIZE = 240
_random = np.random.default_rng(0)
TABLE = pl.DataFrame(
    {
        "city": _random.choice(["Besançon", "Lyon", "NA", "7"], SIZE),
        "member": _random.random(SIZE) < 0.5,
        "price": _random.lognormal(2, 1, SIZE).round(2),
        "age": _random.integers(18, 80, SIZE),
        "genres": [list(_random.choice(list("abcd"), 1 + at % 3, False)) for at in range(SIZE)],
    }
).with_columns(
    price=pl.when(pl.col("age") % 9 > 0).then("price"),
    label_y=((pl.col("city") == "Lyon") ^ pl.Series(_random.random(SIZE) < 0.2)).cast(pl.Int8),
)
BRACKETED = TABLE.with_columns(genres=pl.Series(map(json.dumps, TABLE["genres"].to_list())))
BARRED = TABLE.with_columns(pl.col("genres").list.join("|"))
FEATURES = [
    {name: value for name, value in row.items() if value is not None}
    for row in TABLE.drop("label_y").to_dicts()
]
EVENTS = [
    {"features": row, "labels": {"y": label}}
    for row, label in zip(FEATURES, TABLE["label_y"], strict=True)
]


def wabbit_line(row, label):
    price = f"price:{row['price']} " if "price" in row else ""
    user = f"city={row['city']} member={row['member']} {price}age:{row['age']}"
    return f"{2 * label - 1} |user {user} |genres {' '.join(row['genres'])}\n"


def parts(folder, ending, save):
    folder.mkdir()
    (folder / "_SUCCESS").touch()
    for at, part in enumerate(BRACKETED.iter_slices(20)):
        save(part, folder / f"part-{at}.{ending}")


def delta(folder):
    """Its first file was deleted."""
    (folder / "_delta_log").mkdir(parents=True)
    TABLE.head(50).write_parquet(folder / "old.parquet")
    TABLE.write_parquet(folder / "new.parquet")
    added = [
        {"add": {"path": name, "modificationTime": 1}} for name in ("old.parquet", "new.parquet")
    ]
    for at, action in enumerate([*added, {"remove": {"path": "old.parquet"}}]):
        (folder / "_delta_log" / f"{at:020}.json").write_text(json.dumps(action))


def as_bytes(content):
    return lambda path: path.write_bytes(content if type(content) is bytes else content.encode())


SPREADSHEET = BRACKETED.write_csv(separator=";", decimal_comma=True, line_terminator="\r\n")
WAYS = {
    "parquet": (TABLE.write_parquet,),
    "json lines": (TABLE.write_ndjson,),
    "json array": (TABLE.write_json,),
    "events": (as_bytes("\n".join(map(json.dumps, EVENTS))),),
    "gzipped tsv": (as_bytes(gzip.compress(BRACKETED.write_csv(separator="\t").encode())),),
    "xz": (as_bytes(lzma.compress(BRACKETED.write_csv().encode())),),
    "windows-1252": (as_bytes(SPREADSHEET.encode("cp1252")),),
    "utf-16": (as_bytes(SPREADSHEET.encode("utf-16")),),
    "mac roman": (as_bytes(SPREADSHEET.encode("mac-roman")), "--encoding", "mac-roman"),
    "no header": (
        as_bytes(BARRED.write_csv(include_header=False)),
        *("--columns", ",".join(TABLE.columns), "--lists", "genres"),
    ),
    "csv parts": (lambda path: parts(path, "csv", pl.DataFrame.write_csv),),
    "parquet parts": (lambda path: parts(path, "parquet", pl.DataFrame.write_parquet),),
    "delta": (delta,),
    "vowpal wabbit": (
        as_bytes("".join(map(wabbit_line, FEATURES, TABLE["label_y"], strict=True))),
        *("--labels", "y"),
    ),
}


@pytest.fixture(autouse=True)
def in_a_folder_with_the_csv(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    BRACKETED.write_csv("rows.csv")


def answers(penchant, name):
    """What the model says to each row, sent as a request."""
    return penchant.registry.load(name, Model).model.predict(Rows.of(FEATURES))[:, 0]


@pytest.mark.parametrize("command", ["replay", "train"])
def test_every_format_gives_the_same_model(penchant, tmp_path, command):
    assert penchant(command, "csv", "rows.csv", "--json").json["rows"] == SIZE
    expected = answers(penchant, "csv")
    assert expected.std() > 0.05
    for at, (way, (save, *flags)) in enumerate(WAYS.items()):
        save(tmp_path / way)
        assert penchant(command, f"m{at}", way, *flags, "--json").json["rows"] == SIZE
        np.testing.assert_allclose(answers(penchant, f"m{at}"), expected, atol=1e-9, err_msg=way)


def test_every_format_is_scored_as_requests_are(penchant, tmp_path):
    penchant("replay", "shop", "rows.csv")
    expected = answers(penchant, "shop")
    loss = -np.log(np.where(TABLE["label_y"], expected, 1 - expected)).mean()
    for way, (save, *flags) in WAYS.items():
        save(tmp_path / way)
        flags = [] if "--labels" in flags else flags
        assert penchant("score", "shop", way, *flags, "--out", "p.parquet").code == 0
        np.testing.assert_allclose(pl.read_parquet("p.parquet")["y"], expected, err_msg=way)
        measured = penchant("evaluate", "shop", way, *flags, "--json").json
        assert measured["log_loss"] == pytest.approx(loss), way


def test_compare_takes_a_glob_and_the_reading_flags(penchant):
    pytest.importorskip("lightgbm")
    for at, part in enumerate(BARRED.iter_slices(100)):
        part.write_csv(f"day{at}.csv", include_header=False)
    facts = penchant("compare", "day*.csv", *WAYS["no header"][1:], "--refits=0", "--json").json
    expected = penchant("compare", "rows.csv", "--refits=0", "--json").json
    for name, measures in expected["variants"].items():
        assert facts["variants"][name]["log_loss"] == pytest.approx(measures["log_loss"])


def test_wabbits_importance_is_a_column_of_weights(penchant, tmp_path):
    weights = 1 + TABLE["age"] % 3
    lines = map(wabbit_line, FEATURES, TABLE["label_y"], strict=True)
    weighted = (line.replace(" ", f" {one} ", 1) for line, one in zip(lines, weights, strict=True))
    (tmp_path / "rows.vw").write_text("".join(weighted))
    BRACKETED.with_columns(w=weights).write_csv("weighted.csv")
    penchant("train", "vw", "rows.vw")
    penchant("train", "csv", "weighted.csv", "--weight", "w")
    penchant("train", "even", "rows.csv")
    np.testing.assert_allclose(answers(penchant, "vw"), answers(penchant, "csv"), atol=1e-9)
    assert abs(answers(penchant, "vw") - answers(penchant, "even")).max() > 0.01


def test_a_spark_vector_trains_as_its_numbers_do(penchant):
    numbers = TABLE.select(
        x0="age", x1=pl.col("label_y") * 0.5 + pl.col("age") % 2, label_y="label_y"
    )
    vector = pl.struct(type=pl.lit(1, pl.Int8), values=pl.concat_list("x0", "x1"))
    numbers.select("label_y", features=vector).write_parquet("vectors.parquet")
    numbers.write_csv("numbers.csv")
    found, expected = (
        penchant("train", name[0], name, "--json").json
        for name in ("vectors.parquet", "numbers.csv")
    )
    assert found["auc"] > 0.7
    assert found["log_loss"] == pytest.approx(expected["log_loss"])


LOG = pl.DataFrame(
    {
        "user": _random.choice(["ann", "bob", "eve"], SIZE),
        "time": pl.Series(1_509_840_000 + 7200 * np.arange(SIZE)).cast(pl.Int64) * 1000,
        "category": _random.choice(["café", "film"], SIZE),
        "action": _random.choice(["buy", "view"], SIZE),
    }
).cast({"time": pl.Datetime("ms")})
ROLES = [*(f"--{role}={role}" for role in LOG.columns), "--target=buy", "--lookback=4d"]


@pytest.fixture
def history(penchant):
    def history(*arguments):
        facts = penchant("history", *ROLES, *arguments, "--out", "out.parquet", "--json").json
        history.notes = " ".join(facts["notes"])
        return pl.read_parquet("out.parquet")

    LOG.write_parquet("log.parquet")
    history.expected = history("log.parquet")
    return history


@pytest.mark.parametrize(
    ("pattern", "flags"),
    [
        ("%Y%m%d%H", []),
        ("%Y-%m-%d %H", []),
        ("%d/%b/%Y:%T +0000", []),
        ("%a %b %d %T UTC %Y", []),
        ("%y%m%d%H", ["--time-format", "%y%m%d%H"]),
    ],
)
def test_history_reads_the_times_of_logs(history, pattern, flags):
    LOG.write_csv("log.tsv", separator="\t", datetime_format=pattern, include_header=False)
    assert history("log.tsv", "--columns", ",".join(LOG.columns), *flags).equals(history.expected)


def test_history_reads_nested_fields_from_several_files(history):
    nested = LOG.select("user", "time", "action", properties=pl.struct("category"))
    nested[:100].write_json("a.json")
    nested[100:].write_ndjson("b.jsonl")
    found = history("a.json", "b.jsonl", "--category", "properties.category")
    assert found.equals(history.expected)


def test_history_takes_two_spellings_as_one_and_says_so(history):
    category, action = LOG["category"].to_list(), LOG["action"].to_list()
    category[::2] = [unicodedata.normalize("NFD", one) for one in category[::2]]
    action[::3] = map(str.upper, action[::3])
    LOG.with_columns(category=pl.Series(category), action=pl.Series(action)).write_csv("log.csv")
    assert history("log.csv").equals(history.expected)
    assert "'BUY', 'buy' are spelled alike" in history.notes


def test_every_path_may_be_on_s3(penchant, history, running, tmp_path, monkeypatch):
    running(Minio(tmp_path / "minio")).use(monkeypatch)
    bucket, at = open_bucket("s3://models"), "s3://models/data"

    def stored(name):
        return bytes(obstore.get(bucket, name).bytes())

    delta(tmp_path / "data" / "delta")
    parts(tmp_path / "data" / "days", "csv", pl.DataFrame.write_csv)
    LOG.write_csv("data/log.csv")
    (tmp_path / "data" / "groups.csv").write_text("category,group\ncafé,café\nfilm,film\n")
    (tmp_path / "data" / "spec.toml").write_text('categories = ["y"]\n')
    for file in filter(lambda one: one.is_file(), (tmp_path / "data").rglob("*")):
        obstore.put(bucket, str(file.relative_to(tmp_path)), file)

    def run(*arguments):
        return penchant(*arguments, "--json").json

    run("train", "here", "rows.csv")
    run("train", "there", f"{at}/delta", f"--spec={at}/spec.toml", "--report=s3://models/r.html")
    expected = answers(penchant, "here")
    np.testing.assert_allclose(answers(penchant, "there"), expected, atol=1e-9)
    assert b"<html" in stored("r.html")
    assert run("replay", "online", f"{at}/days/")["rows"] == SIZE
    assert run("evaluate", "here", f"{at}/days/part-1*.csv")["rows"] == 60
    run("score", "here", f"{at}/days", "--out", "s3://models/p.csv")
    np.testing.assert_allclose(pl.read_csv(stored("p.csv"))["y"], expected)
    run("history", f"{at}/log.csv", *ROLES, f"--groups={at}/groups.csv", "--out=s3://models/h.pq")
    assert pl.read_parquet(stored("h.pq")).equals(history.expected)
    run("create", "empty", f"--spec={at}/spec.toml")
    run("export", "here", "s3://models/here.json")
    run("import", "copy", "s3://models/here.json")
    np.testing.assert_allclose(answers(penchant, "copy"), expected, atol=1e-6)
    assert "data/none.csv does not exist" in penchant("replay", "m", f"{at}/none.csv").err


def test_rows_with_new_names_need_no_cell_for_each_name(tmp_path):
    """A cell for each of these rows and names would take 1.2 GB."""
    lines = [f'{{"n{at}":1,"label_y":{at % 2}}}\n' for at in range(12_000)]
    (tmp_path / "rows.jsonl").write_text("".join(lines))
    (tmp_path / "few.jsonl").write_text("".join(lines[:2000]))
    processes.penchant(tmp_path, "replay", "few", "few.jsonl")  # Compiling needs memory too.
    _, megabytes, *_ = processes.penchant(tmp_path, "replay", "wide", "rows.jsonl")
    assert megabytes < 700
