"""Rows packed straight from the text must be those that a frame gives."""

import csv

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from penchant.errors import Invalid
from penchant.tables import delimited
from penchant.tables.direct import packed_batches
from penchant.tables.examples import Choices, Examples

CHOICES = Choices(tokens=["word"], numbers=["n"], drop=["unused"])
words = st.text(st.sampled_from('ab7 ,"\r\né\x1c'), max_size=40)
plain_numbers = st.integers(-(10**17), 10**17) | st.floats(-1e30, 1e30) | st.just("")
odd_numbers = st.sampled_from(["NA", "+1", ".5", "007", "5.", "true", "1" * 25])


def read(pairs):
    return [
        (packed.tobytes(), batch.labels[row].tolist(), batch.places.numbers[row])
        for batch, rows in pairs
        for row, packed in enumerate(np.split(rows.data, rows.offsets[1:-1]))
    ]


@given(
    st.lists(st.tuples(words, plain_numbers | odd_numbers, words, st.just(1)), min_size=1),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_NONNUMERIC]),
)
def test_any_file_gives_the_rows_of_its_frames(tmp_path_factory, rows, quoting):
    path = tmp_path_factory.getbasetemp() / "direct.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, quoting=quoting).writerows([("word", "n", "unused", "label_a"), *rows])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "BLOCK_BYTES", 100)
        expected = read((batch, batch.rows()) for batch in Examples(path, CHOICES).batches())
        assert read(packed_batches(Examples(path, CHOICES), lambda _: [])) == expected


def test_plain_numbers_need_no_frame_and_a_bad_one_is_named(tmp_path):
    path = tmp_path / "rows.csv"
    path.write_text("word,n,unused,label_a\nx,1.5,,1\n")
    ((batch, rows),) = packed_batches(Examples(path, CHOICES), lambda _: ["word"])
    assert (batch.features.columns, rows.features(0)) == (["word"], {"word": "x", "n": 1.5})
    path.write_text("word,n,unused,label_a\nx,1.5,,1\ny,1e999,,0\n")
    with pytest.raises(Invalid, match="line 3, column 'n'"):
        list(packed_batches(Examples(path, CHOICES), lambda _: []))
