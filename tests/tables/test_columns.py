import json
import pickle
import unicodedata

import numpy as np
import pytest

from penchant.errors import Invalid
from penchant.model.model import Model
from penchant.model.spec import Feature, Spec
from penchant.tables.examples import Examples


def column(*cells, separator="\t"):
    return f"x{separator}label_y\n" + "".join(f"{cell}{separator}1\n" for cell in cells)


def values(read_rows):
    return [row.get("x") for row in read_rows[0]]


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["1.250"] * 6 + ["1.250.000"] + ["1.250"] * 6, [1250] * 6 + [1_250_000] + [1250] * 6),
        (["1.250"] * 6 + ["0.5"], [1.25] * 6 + [0.5]),
        (["1,250"] * 6 + ["0,5"], [1.25] * 6 + [0.5]),
        (["1,250"] * 6 + ["1,250.5"], [1250] * 6 + [1250.5]),
        (["7"] * 6 + ["1.250", "8", "9", "2,5"], [7] * 6 + [1250, 8, 9, 2.5]),
        (["1.250", "2.125"], [1.25, 2.125]),
        (["1 234,5", "−2", "12,34"], [1234.5, -2, 12.34]),
    ],
)
@pytest.mark.usefixtures("small_chunks")
def test_a_column_has_one_decimal_mark_wherever_it_shows(read, table, cells, numbers):
    assert values(read(column(*cells))) == numbers
    examples = Examples(table(column(*cells)))
    examples.settle()
    elsewhere = pickle.loads(pickle.dumps(examples))
    batches = map(elsewhere.batch, examples.source.chunks(examples.columns))
    assert [value for batch in batches for value in batch.features["x"]] == numbers


def test_one_grouped_number_in_sixty_thousand_rows_decides_for_all(read):
    rows = column(*["1.250"] * 59_000, "1.250.000", *["1.250"] * 999).replace(
        "\t1\n", "\t1" + " " * 99 + "\n"
    )
    assert set(values(read(rows))) == {1250, 1_250_000}


@pytest.mark.usefixtures("small_chunks")
def test_a_number_in_the_other_style_is_refused(read):
    with pytest.raises(Invalid, match=r"line 8, column 'x': '2,5' .* mark is '\.'"):
        read(column(*["0.5"] * 6, "2,5"))


def test_a_mark_that_nothing_shows_is_asked_for(read):
    with pytest.raises(Invalid, match=r"line 2, column 'x': '1,250' .* --decimal"):
        read(column("1,250", "2,125"))
    assert values(read(column("1,250"), decimal=".")) == [1250]
    assert values(read(column("1,250"), decimal=",")) == [1.25]
    with pytest.raises(Invalid, match=r"line 2, column 'x': '1.250' .* --decimal .*other columns"):
        read("x;rate;label_y\n1.250;0,5;1\n")
    assert values(read(column("1.250", separator=";"))) == [1.25]
    assert "line 2, column 'x': '1.250' was read with a decimal point; --decimal" in read.notes


GENRES = [["Comedy", "Drama"], ["Drama"], None, ["Children's", "Comedy"]]


def written(spell):
    return column(*("" if genres is None else spell(genres) for genres in GENRES))


@pytest.mark.parametrize("spell", [json.dumps, repr, lambda one: str(np.array(one))])
def test_a_list_in_brackets_needs_no_flag(read, spell):
    assert values(read(written(spell))) == GENRES


@pytest.mark.parametrize(
    ("spell", "separator"),
    [
        ("|".join, None),
        (", ".join, None),
        (" ".join, " "),
        (lambda one: f"{{{','.join(one)}}}", None),
        (lambda one: repr(tuple(one)), None),
        (lambda one: f"[{', '.join(one)}]", None),
    ],
)
def test_other_lists_are_split_by_the_flag(read, spell, separator):
    assert values(read(written(spell), lists={"x": separator})) == GENRES


def test_without_a_flag_bars_get_a_note_and_other_text_does_not(read):
    assert values(read(written("|".join)))[0] == "Comedy|Drama"
    assert "line 2, column 'x': 'Comedy|Drama' was read as one token" in read.notes
    assert "--lists x" in read.notes
    assert values(read(column("[deleted]", "Lyon, France"))) == ["[deleted]", "Lyon, France"]
    assert not read.notes


@pytest.mark.parametrize(
    ("known", "first"),
    [
        (["Comedy", "Drama"], ["Comedy", "Drama"]),
        (["Comedy|Drama", "Comedy", "Drama"], "Comedy|Drama"),
    ],
)
def test_a_model_gets_the_parts_of_a_cell_if_those_are_what_it_knows(table, known, first):
    features = {"x": Feature("token")}
    weights = np.arange(len(known) + 1.0)[:, None]
    model = Model.fitted(Spec(("y",), features=features), [("x", one) for one in known], weights, 1)
    examples = Examples(table(written("|".join)), declared=features, model=model)
    assert examples.read().rows().features(0) == {"x": first}


def test_a_vector_in_a_list_gets_a_note(read):
    read('{"x": [0.25, 1.5], "label_y": 1}')
    assert "line 1, column 'x'" in read.notes
    assert "if it is a vector" in read.notes


@pytest.mark.parametrize("other", ["NEW YORK", "New\u00a0York", "New York.", "\uff2eew York"])
def test_tokens_that_look_alike_stay_apart_with_a_note(read, other):
    assert values(read(column("New York", "Lyon", other)))[2] == other
    assert f"line 4, column 'x': {other!r} is another token than 'New York'" in read.notes
    read(column("True", "true", "7.0", "seven"))
    assert not read.notes


def test_decomposed_accents_keep_their_spelling_and_get_a_note(read):
    apart = unicodedata.normalize("NFD", "Besançon")
    assert values(read(column("Besançon", apart))) == ["Besançon", apart]
    assert "line 3, column 'x'" in read.notes
    assert "NFD" in read.notes
    read(column("Besançon", "北京"))
    assert not read.notes


@pytest.mark.parametrize("error", ["#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!"])
def test_excel_errors_are_gaps_among_numbers(read, error):
    assert values(read(column(*[error, "2.5"] * 20))) == [None, 2.5] * 20


@pytest.mark.parametrize(
    "spelling", ["{}.5 EUR", "USD {}", "{},50 zł", "R$ {}", "₹{}", "{} kg", "{}.5km", "{}ms"]
)
@pytest.mark.parametrize("plain", [0, 40])
def test_numbers_with_a_unit_are_refused_and_not_made_tokens(read, spelling, plain):
    cells = [*map(str, range(plain)), *map(spelling.format, range(1, 41))]
    with pytest.raises(Invalid, match=rf"line {plain + 2}, .* write plain numbers .* --tokens"):
        read(column(*cells))
    assert values(read(column(*cells), tokens=["x"])) == cells


@pytest.mark.parametrize(
    "cells",
    [
        ["64GB", "128GB", "1TB"] * 20,
        ["36 months", "60 months"] * 20,
        ["1.6 TDI", "2.0 TDI"] * 20,
        [f"{row}{seat}" for row in range(1, 30) for seat in "ABCD"],
        [f"{number * 7919:x}" for number in range(100)],
        [f"v{number}.1" for number in range(40)],
    ],
)
def test_sizes_and_codes_with_digits_stay_tokens(read, cells):
    assert values(read(column(*cells))) == cells


@pytest.mark.parametrize(
    ("content", "flags", "flag"),
    [
        (column("a|b"), {"lists": {"x": None}, "drop": ["x"]}, "--lists"),
        (column("1"), {"lists": {"x": None}, "numbers": ["x"]}, "--lists"),
        (column("a|b"), {"lists": {"label_y": None}}, "--lists"),
        (column("1"), {"time_format": "%s"}, "--time-format"),
        ('{"x": 1, "label_y": 1}', {"quotes": False}, "--quotes"),
    ],
)
def test_a_flag_with_nothing_to_act_on_is_refused(read, content, flags, flag):
    with pytest.raises(Invalid, match=f"^{flag}"):
        read(content, **flags)
