import numpy as np
import pytest
from sklearn import preprocessing as pre
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputClassifier
from sklearn.pipeline import make_pipeline

from penchant import PenchantError, from_sklearn, load
from tests.training.simulated import shoppers

ROWS = shoppers(600).to_pandas()
X, FOOD = ROWS[["price", "visits", "city"]], ROWS["label_food"]
NEW = shoppers(200, seed=1).to_pandas()[X.columns]


def pipeline(numbers=None, tokens=None, last=None):
    columns = make_column_transformer(
        (numbers or pre.StandardScaler(), make_column_selector(dtype_include="number")),
        (tokens or pre.OneHotEncoder(), ["city"]),
    )
    return make_pipeline(columns, LogisticRegression() if last is None else last)


def assert_agree(fitted, rows):
    imported = from_sklearn(fitted, X.head(5))
    assert imported.predict_proba(rows)[:, 0] == pytest.approx(fitted.predict_proba(rows)[:, 1])


@pytest.mark.parametrize(
    "steps",
    [
        {"numbers": pre.StandardScaler(with_mean=False)},
        {"numbers": pre.MinMaxScaler((-1, 2)), "tokens": pre.OneHotEncoder(drop="first")},
        {"numbers": make_pipeline(pre.RobustScaler(), pre.MaxAbsScaler(), SelectKBest(k=1))},
        {"numbers": pre.OneHotEncoder(handle_unknown="ignore")},
        {"tokens": make_pipeline(pre.OneHotEncoder(sparse_output=False), pre.StandardScaler())},
        {"tokens": pre.OneHotEncoder(max_categories=3, drop="first")},
        {"tokens": "drop", "last": SGDClassifier("log_loss", random_state=0)},
        {"last": GridSearchCV(LogisticRegression(), {"C": [0.1, 1]}, cv=2)},
    ],
)
def test_it_agrees_on_rows_that_were_not_in_the_sample(steps):
    assert_agree(pipeline(**steps).fit(X, FOOD), NEW)


@pytest.mark.parametrize("unknown", ["ignore", "infrequent_if_exist"])
def test_it_agrees_on_unseen_tokens_and_huge_numbers(unknown):
    fitted = pipeline(tokens=pre.OneHotEncoder(handle_unknown=unknown, max_categories=3))
    assert_agree(fitted.fit(X, FOOD), NEW.assign(city="Rome", visits=NEW["visits"] * 20))


def test_it_fills_gaps_as_the_imputers_do():
    fitted = pipeline(
        make_pipeline(pre.StandardScaler(), SimpleImputer(strategy="median")),
        make_pipeline(SimpleImputer(strategy="most_frequent"), pre.OneHotEncoder()),
    )
    assert_agree(fitted.fit(X, FOOD), NEW.mask(np.random.default_rng(0).random(NEW.shape) < 0.3))


def test_one_pipeline_a_category_is_saved_and_loaded(tmp_path):
    fitted = {name: pipeline().fit(X, ROWS[f"label_{name}"]) for name in ("food", "film")}
    assert from_sklearn(fitted, X).save("shop", tmp_path) == 1
    expected = {name: one.predict_proba(NEW)[0, 1] for name, one in fitted.items()}
    assert load("shop", tmp_path).predict(NEW.iloc[0].to_dict()) == pytest.approx(expected)


@pytest.mark.parametrize("wrapper", [MultiOutputClassifier, OneVsRestClassifier])
def test_one_pipeline_with_several_outputs(wrapper):
    labels = ROWS[["label_food", "label_film"]].to_numpy()
    imported = from_sklearn(
        pipeline(last=wrapper(LogisticRegression())).fit(X, labels), X, ["food", "film"]
    )
    alone = pipeline().fit(X, labels[:, 1]).predict_proba(NEW)[:, 1]
    assert [row["film"] for row in imported.predict(NEW)] == pytest.approx(alone)


def test_a_bare_multinomial_model_on_an_array_becomes_a_softmax():
    x = ROWS[["visits", "label_food"]].to_numpy()
    fitted = LogisticRegression().fit(x, ROWS["city"])
    expected = dict(zip(fitted.classes_, fitted.predict_proba([[9, 1]])[0], strict=True))
    assert from_sklearn(fitted, x).predict({"x0": 9, "x1": 1}) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ({"numbers": pre.QuantileTransformer(n_quantiles=9)}, "step QuantileTransformer"),
        ({"numbers": pre.FunctionTransformer(np.log1p)}, "runs a function"),
        ({"numbers": pre.MinMaxScaler(clip=True)}, "it clips"),
        ({"last": RandomForestClassifier(2)}, "step RandomForestClassifier"),
        ({"last": SGDClassifier("modified_huber", random_state=0)}, "differs from predict_proba"),
    ],
)
def test_what_cannot_be_expressed_is_refused_by_name(steps, message):
    with pytest.raises(PenchantError, match=message):
        from_sklearn(pipeline(**steps).fit(X, FOOD), X)


def test_spellings_of_one_token_are_refused_though_the_sample_has_neither():
    rows = X.assign(city=X["city"].replace({"Paris": "7", "Lyon": "7.0"}))
    with pytest.raises(PenchantError, match="tells apart spellings of '7'"):
        from_sklearn(pipeline().fit(rows, FOOD), rows[rows["city"] == "Nice"])


def test_a_sample_that_the_pipeline_cannot_score_is_refused():
    with pytest.raises(PenchantError, match=r"cannot score the sample.*NaN"):
        from_sklearn(pipeline().fit(X, FOOD), X.assign(price=np.nan))


def test_booleans_and_dates_are_one_token_from_every_source(penchant, tmp_path):
    days = np.datetime64("2026-01-01", "ns") + np.timedelta64(1, "D") * X["visits"].to_numpy()
    rows = X.assign(paris=(X["city"] == "Paris").astype(str), day=days)[["paris", "day"]]
    fitted = make_pipeline(pre.OneHotEncoder(), LogisticRegression()).fit(rows, FOOD)
    model, expected = from_sklearn(fitted, rows), fitted.predict_proba(rows)[:, 1]
    assert model.predict_proba(rows.to_dict("records"))[:, 0] == pytest.approx(expected)
    model.save("shop")
    rows.to_csv(tmp_path / "csv"), rows.to_parquet(tmp_path / "parquet")
    for file in ("csv", "parquet"):
        penchant("score", "shop", tmp_path / file, "--out", tmp_path / "out.csv")
        assert np.loadtxt(tmp_path / "out.csv", skiprows=1) == pytest.approx(expected)
