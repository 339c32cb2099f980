import io

import numpy as np
import polars as pl
import pytest
from sklearn.datasets import dump_svmlight_file

from penchant.errors import Invalid
from penchant.model.learning import UNLABELLED
from penchant.model.spec import Feature
from penchant.tables.examples import Examples
from penchant.tables.formats import open_table


@pytest.mark.usefixtures("small_chunks")
def test_vowpal_wabbits_terms(read):
    lines = [
        "1 |u city=Lyon age:31",
        "-1 'second|u city=Nice |title red shoes |i:2 price:1.5 | tag=a tag=b",
        "",
        "| sale price:4 importance:2",
    ]
    assert read("\n".join(lines)) == (
        [
            {"city": "Lyon", "age": 31},
            {"city": "Nice", "title": ["red", "shoes"], "i.price": 3, "tag": ["a", "b"]},
            {"words": "sale", "price": 4, "importance": 2},
        ],
        [[1], [0], [UNLABELLED]],
    )


def test_a_word_that_any_line_weighs_is_a_number_in_all(read):
    rows = read("1 |u |t red shoes\n-1 |t red:2 hat |s:3 sale\n")[0]
    assert rows == [{"red": 1, "t": "shoes"}, {"red": 2, "t": "hat", "sale": 3}]


def test_several_files_share_their_names_and_categories(read, tmp_path):
    (tmp_path / "a.vw").write_text("0,1 |u age:31 |i age:2\n")
    (tmp_path / "b.vw").write_text("1,2 |u age:40\n")
    assert read(open_table(tmp_path)) == (
        [{"u.age": 31, "i.age": 2}, {"u.age": 40}],
        [[1, 1, 0], [0, 1, 1]],
    )


def test_importance_is_the_weight_and_the_tag_is_the_id(table):
    examples = Examples(table("1 2.5 'a| x:1\n-1 b| x:2\n0 0 | x:3\n"))
    assert examples.choices.weight == "importance"
    assert examples.read().extras.rows() == [("a", 2.5), ("b", 1), (None, 0)]


def test_a_name_in_two_namespaces_is_two_features_in_any_later_file(read):
    assert read("1 |u age:31 |i age:2")[0] == [{"u.age": 31, "i.age": 2}]
    assert read("1 |u age:31", {"u.age": Feature("number")})[0] == [{"u.age": 31}]


def test_the_label_is_about_the_models_one_category_or_the_one_named(table):
    assert Examples(table("1 | x:1")).categories == ("label",)
    assert Examples(table("1 | x:1"), categories=["click"]).read().labels.tolist() == [[1]]


def test_several_labels_on_a_line_are_categories(read):
    assert read("0,2 | x:1\n1 | x:2\n")[1] == [[1, 0, 1], [0, 1, 0]]
    assert read("3 | x:1\n1 | x:2\n", classes="label")[1] == [[0, 1], [1, 0]]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("1 | x:much", "'x:much' is not name:number"),
        ("1:0.5:0.2 | x:1", "costs and actions are not read"),
        ("1 x:1", "followed by |"),
        ("3 | x:1", "'3' is not a label.*--classes label"),
    ],
)
def test_a_bad_line_is_named(read, line, message):
    with pytest.raises(Invalid, match=f"line 2.*{message}"):
        read(f"1 | x:1\n{line}\n")


@pytest.mark.parametrize(
    "header", ["a|b c|label_y", "a | b | label_y", "| a | label_y", "|a b|label_y"]
)
def test_bars_between_cells_are_still_csv(table, header):
    assert "label_y" in table(f"{header}\n1 | x | 1\n").columns


def test_libsvm_gives_back_scikit_learns_matrix(table):
    random = np.random.default_rng(0)
    matrix = random.normal(size=(40, 12)).round(3) * (random.random((40, 12)) < 0.3)
    matrix[0], labels = 0, random.choice([-1, 1], 40)
    dump_svmlight_file(matrix, labels, file := io.BytesIO(), comment="Made up", query_id=labels + 2)
    batch = Examples(table(file.getvalue())).read()
    assert batch.features.columns == list(map(str, range(12)))
    np.testing.assert_allclose(batch.features, matrix)
    assert (batch.labels[:, 0] == (labels == 1)).all()


def test_a_libsvm_row_is_the_same_whatever_else_its_file_has(read):
    declared = dict.fromkeys(["3", "7", "11"], Feature("number"))
    assert read("-1 3:1 11:1", declared)[0] == [{"3": 1, "7": 0, "11": 1}]


def test_wide_libsvm_stays_sparse(table):
    examples = Examples(table("".join(f"1 {row}:1 {row + 1}:0.5\n" for row in range(1200))))
    assert next(examples.batches()).rows().features(5) == {"5": 1, "6": 0.5}
    assert examples.features["5"] == Feature("number", raw=True, bins=False)


def dense(*values):
    return {"type": 1, "size": None, "indices": None, "values": list(values)}


def sparse(size, entries):
    return {"type": 0, "size": size, "indices": list(entries), "values": list(entries.values())}


@pytest.mark.parametrize("save", [pl.DataFrame.write_parquet, pl.DataFrame.write_ndjson])
@pytest.mark.parametrize(("name", "prefix"), [("features", "x"), ("scaled", "scaled.")])
def test_sparks_vectors_are_their_numbers(read, save, name, prefix):
    vectors = [dense(1.5, 0.0, 2.0), sparse(3, {1: 4.0}), sparse(3, {}), None]
    save(pl.DataFrame({name: vectors, "city": "Lyon", "label_y": 1}), file := io.BytesIO())
    expected = [[1.5, 0, 2], [0, 4, 0], [0, 0, 0], []]
    assert read(file.getvalue())[0] == [
        {f"{prefix}{at}": value for at, value in enumerate(row)} | {"city": "Lyon"}
        for row in expected
    ]


def test_a_hashed_vector_has_only_the_places_in_use(read):
    vectors = [sparse(2**18, {7: 1.0, 200_000: 2.0}), sparse(2**18, {9: 1.0})]
    pl.DataFrame({"features": vectors, "label_y": 1}).write_parquet(file := io.BytesIO())
    assert read(file.getvalue())[0] == [{"x7": 1, "x200000": 2}, {"x9": 1}]
