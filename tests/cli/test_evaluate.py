import re
import subprocess

import polars as pl
import pytest
from sklearn import metrics

from penchant import load
from tests.servers import program
from tests.training.simulated import saved, shoppers


@pytest.fixture
def earlier(tmp_path):
    return saved(shoppers(), tmp_path / "earlier.csv")


@pytest.fixture
def later(tmp_path):
    return saved(shoppers(3000, seed=1), tmp_path / "later.csv")


def test_the_figures_are_scikit_learns_at_the_policys_thresholds(penchant, earlier, later):
    threshold = penchant("train", "shop", earlier, "--best-f1", "--json").json
    threshold = threshold["categories"]["film"]["threshold"]
    facts, frame = penchant("evaluate", "shop", later, "--json").json, pl.read_csv(later)
    y, p = frame["label_film"].to_numpy(), load("shop").predict_proba(frame)[:, 1]
    film = facts["categories"]["film"]
    assert (facts["version"], facts["rows"], facts["notes"]) == (1, 3000, [])
    assert film["auc"] == pytest.approx(metrics.roc_auc_score(y, p))
    assert film["recall"] == pytest.approx(metrics.recall_score(y, p > threshold))
    assert facts["auc"] == pytest.approx((film["auc"] + facts["categories"]["food"]["auc"]) / 2)
    assert f"{film['auc']:.4f}" in penchant("evaluate", "shop", later).out


def test_labels_are_found_as_in_training(penchant, earlier, later):
    penchant("train", "paris", earlier, "--labels", "city=Paris")
    penchant("train", "cities", earlier, "--classes", "city")
    paris = pl.read_csv(later)["city"].eq("Paris").sum()
    for name, category in (("paris", "city"), ("cities", "Paris")):
        facts = penchant("evaluate", name, later, "--json").json
        assert facts["categories"][category]["positives"] == paris


def test_it_says_when_the_rows_were_learned_or_features_are_missing(penchant, earlier, later):
    penchant("train", "shop", earlier)
    assert "flatter" in penchant("evaluate", "shop", earlier).out
    saved(shoppers(seed=1).drop("price"), later)
    assert "No value was read for 'price'" in penchant("evaluate", "shop", later).out
    saved(shoppers().select("^label.*$"), later)
    assert "none of the model's features" in penchant("evaluate", "shop", later).err


@pytest.mark.parametrize("on_new_rows", [True, False])
def test_promote_releases_only_what_is_no_worse(penchant, earlier, later, on_new_rows):
    file = later if on_new_rows else earlier
    penchant("train", "shop", earlier, "--drop", "price")
    penchant("train", "shop", earlier, "--numbers", "price")
    assert penchant("evaluate", "shop@2", file, "--promote", "--json").json["released"]
    assert "worse than live version 2" in penchant("evaluate", "shop@1", file, "--promote").err
    assert penchant.registry.release("shop").version == 2
    assert penchant("evaluate", "shop@1", file, "--promote", "--force").code == 0
    assert penchant.registry.release("shop").version == 1


def test_the_report_draws_in_a_browser_and_keeps_names_as_text(penchant, tmp_path):
    markup = "<script>document.title=1</script>"
    frame = shoppers().rename({"label_food": f"label_{markup}", "price": '"><img src=x>'})
    file, page = saved(frame.with_columns(label_none=0), tmp_path / "a.csv"), tmp_path / "a.html"
    penchant("train", "shop", file)
    assert penchant("evaluate", "shop", file, "--report", page).code == 0
    browser = [program("chromium"), "--headless", "--no-sandbox", "--disable-background-networking"]
    dom = subprocess.run(
        [*browser, f"--user-data-dir={tmp_path / 'browser'}", "--dump-dom", page.as_uri()],
        capture_output=True,
        text=True,
        check=True,
    ).stdout
    text = re.sub(r'title="[^"]*"', "", dom)
    assert text.count("<svg") == 6
    assert "&lt;script&gt;document.title=1" in text
    assert '"&gt;&lt;img src=x&gt;' in text
    assert not re.search(r"<script|<img|<link|https?:|url\(|nan", text)
