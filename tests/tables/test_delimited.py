import bz2
import csv
import io
from compression import zstd

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from penchant.errors import Invalid
from penchant.model.spec import Feature
from penchant.tables.examples import Examples
from penchant.tables.formats import open_table, text

TITLES = ['"red shoes', "hat", "sofa", 'tv 55"', "lamp"]


def titles(rows):
    return [row["title"] for row in rows[0]]


def stray_quotes(separator):
    return "".join(
        f"{title}{separator}{label}\n"
        for title, label in zip(["title", *TITLES], ["label_y", *"10101"], strict=True)
    )


@pytest.mark.parametrize("block", [8, 10_000])
def test_stray_quotes_in_tsv_swallow_no_rows(read, monkeypatch, block):
    monkeypatch.setattr(text, "BLOCK_BYTES", block)
    assert titles(read(stray_quotes("\t"))) == TITLES
    assert titles(read('title\tlabel_y\nhat\t1\n"red shoes\t0')) == ["hat", '"red shoes']


@pytest.mark.parametrize("separator", ",;|")
def test_stray_quotes_that_could_enclose_a_cell_need_a_flag(read, separator):
    with pytest.raises(Invalid, match=r"line 2: .* line 5 .*--quotes.*--no-quotes"):
        read(stray_quotes(separator))
    assert titles(read(stray_quotes(separator), quotes=False)) == TITLES
    assert len(titles(read(stray_quotes(separator), quotes=True))) == 2


def test_among_quoted_cells_such_quotes_enclose_one_with_a_note(read):
    assert len(titles(read(stray_quotes(",") + '"a, b",1\n'))) == 3
    assert "line 2: this quote and the one on line 5" in read.notes
    assert "--no-quotes" in read.notes


@pytest.mark.parametrize(
    ("line", "title"),
    [
        ('"red shoes" size 9\t1', '"red shoes" size 9'),
        ('"a" and "b"\t1', '"a" and "b"'),
        ('"two\nlines, ""quoted"""\t1', 'two\nlines, "quoted"'),
        ('tv 55",1', 'tv 55"'),
        (r'"tv 55\"",1', 'tv 55"'),
        (r'"\"a\", \\ b",1', r'"a", \ b'),
        ('"a \\"b\\"\nc",1', 'a "b"\nc'),
        (r'"C:\dir\",1', "C:\\dir\\"),
        (' "a, b" , 1', "a, b"),
    ],
)
def test_quotes_as_other_programs_write_them(read, line, title):
    separator = "\t" if "\t" in line else ","
    content = f'title{separator}label_y\n{line}\n"hat"{separator}0\n'
    assert titles(read(content)) == [title, "hat"]


@given(
    st.lists(
        st.lists(st.text('a "\t\n\\,', min_size=1, max_size=4), min_size=3, max_size=3), max_size=5
    ),
    st.integers(1, 40),
)
@settings(max_examples=60)
def test_what_pythons_writer_quotes_comes_back(tmp_path_factory, rows, block):
    rows = [["x,", "y", "z"]] * 9 + [[f"a{cell}a" for cell in row] for row in rows]
    csv.writer(out := io.StringIO(newline="")).writerows([["p", "q", "r"], *rows])
    (path := tmp_path_factory.mktemp("minimal") / "rows.csv").write_bytes(out.getvalue().encode())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text, "BLOCK_BYTES", block)
        chunks = open_table(path).chunks(["p", "q", "r"])
        assert [list(row) for frame, _ in chunks for row in frame.rows()] == rows


def test_a_fault_after_a_cell_of_several_lines_has_its_own_line(read):
    with pytest.raises(Invalid, match="line 6, column 'label_y'"):
        read('title,label_y\n"a\nb\nc",1\n\nhat,maybe\n')


CRITEO = "0\t1\t\t0\t68fd1e64\n1\t2\t5\t0\t80e26c9b\n0\t\t7\t3\t68fd1e64\n"


@pytest.mark.parametrize(
    "content",
    [CRITEO, "ann,2026-01-31,food\nbob,2026-02-01,film\n", "Lyon,yes\nNice,yes\nLyon,no\n"],
)
def test_a_file_without_a_header_asks_for_names(table, content):
    with pytest.raises(Invalid, match=r"line 1: .* no header; name its \d columns with --columns"):
        table(content)


def test_given_names_lose_no_row(read):
    names = ["label_y", "a", "b", "c", "site"]
    rows, labels = read(CRITEO, columns=names)
    assert (rows[0], labels) == ({"a": 1, "c": 0, "site": "68fd1e64"}, [[0], [1], [0]])
    assert read("\t".join(names) + "\n" + CRITEO, columns=names) == (rows, labels)
    with pytest.raises(Invalid, match="line 1: --columns names 6 cells, but this row has 5"):
        read(CRITEO, columns=[*names, "more"])


def test_names_are_not_given_to_a_file_that_has_its_own(table):
    with pytest.raises(Invalid, match="--columns is for CSV"):
        table('{"a": 1}', columns=["b"])


def test_numbered_columns_are_a_header(table):
    assert table("0,1,2,y\n5,3,4,yes\n6,1,2,no\n").columns == ["0", "1", "2", "y"]


def test_files_joined_end_to_end_repeat_their_header(read):
    assert titles(read("title,label_y\nhat,1\n" * 2)) == ["hat", "hat"]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le", "utf-8-sig", "utf-32"])
@pytest.mark.parametrize("title", ["Besançon", "São Paulo 5€", "Größe ½"])
@pytest.mark.usefixtures("small_chunks")
def test_the_encodings_of_spreadsheets(read, encoding, title):
    content = f"title;label_y\r\n{title};1\r\nParis;0\r\n".encode(encoding)
    assert titles(read(content)) == [title, "Paris"]
    assert ("--encoding" in read.notes) == (encoding == "cp1252")


@pytest.mark.parametrize("title", ["еда", "→★☆", "™®©", "\x1b[0m", "ǅ"])
def test_utf8_is_never_taken_for_something_else(read, title):
    assert titles(read(f"title,label_y\n{title},1\n")) == [title]


def test_utf8_may_have_its_first_accent_late(read, monkeypatch):
    monkeypatch.setattr(text, "_HEAD_BYTES", 20)
    content = "title,label_y\nhat,1\nsofa,0\nBesançon,1\n"
    assert titles(read(zstd.compress(content.encode())))[-1] == "Besançon"
    assert not read.notes


def test_a_nul_is_named(read):
    with pytest.raises(Invalid, match=r"line 52: .* a NUL"):
        read("title,label_y\n" + "hat,1\n" * 50 + "sofa\0,0\n")


def test_a_named_encoding_is_obeyed(read):
    content = "title,label_y\nhat,1\n北京,1\n".encode("gb18030")
    assert titles(read(bz2.compress(content), encoding="gb18030")) == ["hat", "北京"]
    with pytest.raises(Invalid, match="line 3: this is not utf-8 text"):
        read(content, encoding="utf-8")
    with pytest.raises(Invalid, match="--encoding: 'latin-99'"):
        read(content, encoding="latin-99")


@pytest.mark.usefixtures("small_chunks")
def test_odd_numbers_and_labels_after_the_first_rows_are_read_as_among_them(read):
    start = "price,count,zip,label_y\n" + "1.5,2,007,1\n" * 5
    rows, labels = read(start + 'n/a,2.5,008,0\n"1,234.5",3,009,yes\n2,4,010,-1\n')
    assert rows[-3:] == [
        {"count": 2.5, "zip": "008"},
        {"price": 1234.5, "count": 3, "zip": "009"},
        {"price": 2, "count": 4, "zip": "010"},
    ]
    assert labels[-3:] == [[0], [1], [0]]
    with pytest.raises(Invalid, match="line 7, column 'price': '\\$5' is not a number"):
        read(start + "$5,2,007,1\n")
    with pytest.raises(Invalid, match="line 7, column 'label_y': 2 is not a label"):
        read(start + "5,2,007,2\n")


@pytest.mark.usefixtures("small_chunks")
def test_a_kept_number_keeps_its_spelling(table):
    source = table("price\n" + "1.50\n" * 9)
    declared = {"price": Feature("number")}
    examples = Examples(source, None, declared, labelled=False, only_declared=True, keep=["price"])
    assert examples.read().extras["price"].to_list() == ["1.50"] * 9


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "export",
    [
        "city,label_y\r\nLyon,1\r\n",
        '"city","label_y"\n"Lyon",1\n',
        "city, label_y\nLyon, 1\n",
        '{"city": "Lyon", "label_y": 1}\n',
    ],
)
@pytest.mark.parametrize("in_small_chunks", [False, True])
def test_exports_joined_end_to_end_are_one_table(read, request, export, encoding, in_small_chunks):
    if in_small_chunks:
        request.getfixturevalue("small_chunks")
    assert read(export.encode(encoding) * 3) == ([{"city": "Lyon"}] * 3, [[1]] * 3)
