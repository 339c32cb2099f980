import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from penchant.model.model import Model
from penchant.model.spec import Spec
from penchant.tables.examples import Examples
from penchant.training.dataset import Dataset
from penchant.training.fitting.objective import Objective
from penchant.training.fitting.recipe import Recipe
from penchant.training.fitting.scaling import quantile_edges
from penchant.training.fitting.solving import Solved, as_model
from penchant.training.solvers import SOLVERS
from penchant.training.streaming.encoded import encode
from penchant.training.streaming.pieces import OnePiece
from penchant.training.streaming.survey import Survey
from tests.training.simulated import saved, shoppers


@pytest.mark.parametrize("max_weights", [20_000_000, 100])
def test_any_weights_give_the_same_logits_in_training_and_in_serving(tmp_path, max_weights):
    random = np.random.default_rng(0)
    seen = [[f"{n}.0" for n in random.integers(300, size=size % 4)] for size in range(20_000)]
    gaps = pl.when(pl.col("visits") > 0).then(pl.col("price"))
    frame = shoppers(20_000).with_columns(gaps, seen=pl.Series(seen, dtype=pl.List(pl.String)))
    examples = Examples(saved(frame, tmp_path / "rows.parquet"))
    table, crosses = examples.read(), (("city", "visits"), ("city", "price", "seen"))
    spec = Spec(examples.categories, False, examples.features, crosses, max_weights=max_weights)
    pieces = OnePiece(Dataset(table, np.ones(table.size), None))
    survey = Survey("rows", pieces, spec.categories, ["price", "visits"])
    spec, split = survey.settle(spec, Recipe(holdout=0.9))
    vocabulary, parts = encode(spec, pieces, split, lambda share: None)
    objective = Objective(parts.whole(), softmax=False)
    weights = random.normal(0, 0.5, objective.baseline().shape)
    model = as_model(spec, vocabulary, Solved(objective, [], weights, True), unit=1)
    assert model.weights.size <= max_weights
    held_out = parts.predict(weights, share=1)
    assert len(held_out.places) == 18_000
    served = model.predict(table.rows())[held_out.places]
    assert served == pytest.approx(held_out.probabilities, abs=1e-5)


def trained(penchant, frame, *flags):
    name = f"model{len(penchant.registry.names())}"
    file = saved(frame, penchant.folder.with_name(f"{name}.csv"))
    facts = penchant("train", name, file, *flags, "--json").json
    return facts, penchant.registry.load(name, Model).model


@pytest.mark.parametrize("flags", [[], ["--memory", "0"], ["--bags", "2"]], ids=str)
def test_rows_that_wait_for_their_labels_are_neither_held_out_nor_evidence(penchant, flags):
    labelled = shoppers().with_row_index("as_of")
    waiting = labelled.drop("label_food", "label_film").with_columns(pl.col("as_of") + 4000)
    alone, model = trained(penchant, labelled, *flags)
    both, other = trained(penchant, pl.concat([labelled, waiting], how="diagonal"), *flags)
    assert (both["held_out_rows"], both["held_out_since"]) == (800, "3200")
    assert both["log_loss"] == pytest.approx(alone["log_loss"], rel=0.01)
    assert other.steps[0] == pytest.approx(model.steps[0], rel=0.02)


def test_the_unit_of_the_weights_does_not_matter_where_no_rows_choose_the_penalty(penchant):
    ones, shares = (
        trained(penchant, shoppers().with_columns(w=weight), "--weight", "w", "--holdout", 0)[1]
        for weight in (1.0, 1 / 4000)
    )
    assert shares.weights == pytest.approx(ones.weights, abs=0.01)


@pytest.mark.parametrize("solver", SOLVERS)
def test_labels_that_are_all_alike_leave_a_solver_nothing_to_do(penchant, solver):
    frame = shoppers(100).select("price", label_food=1)
    facts, _ = trained(penchant, frame, "--solver", solver, "--bags", 2)
    assert facts["notes"] == ["Category 'food' has no negatives, so nothing was learned about it."]


def edges_of(values, bins):
    return quantile_edges(values, bins, np.ones(len(values)))


def bin_sizes(values, edges):
    return np.bincount(np.searchsorted(edges, values), minlength=len(edges) + 1)


def test_bins_are_even_and_a_common_value_has_its_own():
    spread = np.random.default_rng(0).lognormal(0, 2, 1000)
    assert bin_sizes(spread, edges_of(spread, 10)).tolist() == [100] * 10
    counts = np.r_[np.zeros(9000), spread]
    assert bin_sizes(counts, edges_of(counts, 4)).tolist() == [9000, 250, 250, 250, 250]


@given(st.lists(st.integers(-5, 50), min_size=1, max_size=200), st.integers(2, 20))
def test_edges_rise_and_leave_no_bin_empty(values, bins):
    edges = edges_of(np.array(values, float), bins)
    assert (np.diff(edges) > 0).all()
    assert bin_sizes(values, edges).min() > 0
