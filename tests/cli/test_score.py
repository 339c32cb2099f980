import numpy as np
import polars as pl
import pytest
from scipy.special import expit

from penchant.model.model import Model
from penchant.model.spec import Feature, Spec
from penchant.registry.releasing import publish
from penchant.tables.formats import text as text_files

ROWS = "id,city,age,note\n007,Paris,30,x\n=A1,7.0,,y\n-3,Lyon,10,z\n"
LOGITS = np.array([[-2 + 0.3 + 0.4, 1.0], [-2 + 0.7, 0.0], [-2 + 0.1, 1.0]])


@pytest.fixture
def score(penchant, tmp_path, monkeypatch):
    monkeypatch.setattr(text_files, "BLOCK_BYTES", 16)
    features = {"age": Feature("number", raw=True, bins=False), "city": Feature("token")}
    terms = [("age", None), ("city", "Paris"), ("city", "7")]
    weights = np.array([[-2, 1], [0.01, 0], [0.4, 0], [0.7, -1]])
    model = Model.fitted(Spec(("food", "=1+1"), features=features), terms, weights, 1e-3)
    publish(penchant.registry, "shop", model, "a test")

    def run(text, out, *flags):
        (tmp_path / "rows.csv").write_text(text)
        return penchant("score", "shop", tmp_path / "rows.csv", "--out", tmp_path / out, *flags)

    return run


@pytest.mark.parametrize(
    ("out", "read"), [("p.parquet", pl.read_parquet), ("p.jsonl.gz", pl.read_ndjson)]
)
def test_probabilities_follow_the_weights(score, tmp_path, out, read):
    assert score(ROWS, out, "--keep", "city", "--json").json["rows"] == 3
    scores = read(tmp_path / out)
    assert scores.columns == ["id", "city", "food", "=1+1"]
    assert scores["id"].to_list() == ["007", "=A1", "-3"]
    np.testing.assert_allclose(scores[:, 2:], expit(LOGITS))


def test_formulas_stay_text_in_csv(score, tmp_path):
    score(ROWS, "p.csv")
    scores = pl.read_csv(tmp_path / "p.csv")
    assert scores.columns == ["id", "food", "'=1+1"]
    assert scores["id"].to_list() == ["007", "'=A1", "-3"]
    np.testing.assert_allclose(scores[:, 1:], expit(LOGITS))


@pytest.mark.parametrize("out", ["p.csv", "p.parquet"])
def test_a_late_bad_row_leaves_the_old_output(score, tmp_path, out):
    (tmp_path / out).write_text("old")
    refusal = score(ROWS + "4,Nice,young,w\n", out).err
    assert "line 5, column 'age'" in refusal
    assert "--" not in refusal  # It has no flag that would help.
    assert (tmp_path / out).read_text() == "old"
    assert {path.name for path in tmp_path.iterdir()} == {out, "rows.csv", "registry"}


def test_missing_features_are_named(score):
    for rows in ("id,city\n1,Paris\n", "id,city,age\n1,Paris,\n2,Lyon,n/a\n"):
        assert "no value for 'age'" in score(rows, "p.csv").err
    assert not score("id,city,age\n1,Paris,\n2,Lyon,\n3,,40\n", "p.csv").err
    assert "none of the model's features" in score("id,town\n1,Paris\n", "p.csv").err


def test_the_input_is_never_overwritten(score, tmp_path):
    assert score(ROWS, "rows.csv").code == 1
    assert (tmp_path / "rows.csv").read_text() == ROWS


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize(
    "lines",
    [
        ["city,age", "Paris,30", "", *[","] * 12, "Paris,30", *[","] * 12, ""],
        ["city,age", "Paris,30", *['"",""'] * 12, "Paris,30", '"",""'],
        ["age", "70", *[""] * 12, "70", "", ""],
    ],
    ids=["bare", "quoted", "one column"],
)
def test_a_blank_row_keeps_its_place_unless_it_trails(score, tmp_path, lines, ending):
    assert score(ending.join(lines), "p.parquet").code == 0
    scores = pl.read_parquet(tmp_path / "p.parquet")["food"]
    np.testing.assert_allclose(scores, expit([-1.3, *[-2] * 12, -1.3]))


def test_headers_are_guarded_as_cells_are(penchant, tmp_path):
    rows, out = tmp_path / "rows.csv", tmp_path / "out.csv"
    rows.write_text("x,y\n1,-1\n2,1\n3,=A1\n")
    penchant("replay", "signs", rows, "--classes", "y")
    penchant("score", "signs", rows, "--out", out)
    assert out.read_text().splitlines()[0] == "-1,1,'=A1"
