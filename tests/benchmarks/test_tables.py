import sys

import pytest

from benchmarks.tables import Table, ratio, run_tables


def halves(folder, title, number):
    yield title, number, ratio(1000, number)


TABLES = [
    Table("first", "case | number | ratio", halves, {"broken": 0, "large": 2500.0}),
    Table("second", "case | number | ratio", halves, {"small": 0.5}),
]


def printed_rows(capsys):
    return [line for line in capsys.readouterr().out.splitlines() if line.startswith("|")]


def test_a_failing_case_loses_no_other(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["part"])
    with pytest.raises(SystemExit, match="failed: first, broken"):
        run_tables(TABLES)
    heads = ["| case | number | ratio |", "| --- | ---: | ---: |"]
    first, second = ["| broken | failed |", "| large | 2,500 | 0.4x |"], "| small | 0.50 | 2000x |"
    assert printed_rows(capsys) == [*heads, *first, *heads, second]


@pytest.mark.parametrize(("word", "case"), [("large", "large"), ("second", "small")])
def test_a_word_chooses_a_case_or_a_table(monkeypatch, capsys, word, case):
    monkeypatch.setattr(sys, "argv", ["part", word])
    run_tables(TABLES)
    assert [row.split()[1] for row in printed_rows(capsys)[2:]] == [case]
