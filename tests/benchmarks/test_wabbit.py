import polars as pl

from benchmarks.wabbit import with_a_positive, write_wabbit_file

ROWS = pl.DataFrame(
    {"city": ["La Paz", "a:b"], "age": [31.5, 2.0], "seen": [["x", "y"], ["z"]], "label_a": [1, 0]}
)


def test_the_peer_gets_every_term_and_label(tmp_path):
    terms = ["city=La_Paz age:31.5 seen=x seen=y", "city=a_b age:2.0 seen=z"]
    two = with_a_positive(ROWS.with_columns(label_b=pl.Series([1, 0])))
    for frame, labels in ((ROWS, ["1", "-1"]), (two, ["0,1", "1"])):
        arguments = write_wabbit_file(frame, tmp_path / "rows.vw")
        lines = (tmp_path / "rows.vw").read_text().splitlines()
        assert [line.split(" | ") for line in lines] == [
            *map(list, zip(labels, terms, strict=True))
        ]
    assert arguments[-2:] == ["--multilabel_oaa", "2"]
