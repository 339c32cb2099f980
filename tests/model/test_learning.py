import itertools

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit, softmax
from sklearn.metrics import log_loss

from benchmarks.streams import simulate
from penchant.model.learning import UNLABELLED
from penchant.model.model import Model
from penchant.model.rows import Rows
from penchant.model.spec import Feature, Spec, Update
from penchant.tables.packing import pack_frame

RAW = Feature("number", raw=True, bins=False)


def stream(count, exclusive=False, seed=0):
    """Rows of two tokens and a number, the same as a design matrix, and labels."""
    random = np.random.default_rng(seed)
    cities, hours = random.integers(4, size=(2, count))
    z = random.uniform(-2, 2, count)
    rows = [
        {"city": f"c{city}", "hour": f"h{hour}", "z": float(number)}
        for city, hour, number in zip(cities, hours, z, strict=True)
    ]
    x = np.column_stack([np.ones(count), np.eye(4)[cities], np.eye(4)[hours], z])
    logits = x @ random.normal(size=(10, 3))
    if exclusive:
        labels = np.eye(3)[(logits + random.gumbel(size=logits.shape)).argmax(axis=1)]
    else:
        labels = random.random(logits.shape) < expit(logits)
    return rows, x, labels.astype(np.uint8)


def new_model(**options):
    features = {"z": Feature("number", bins=False, scale=1.0)}
    return Model(Spec(("a", "b", "c"), features=features, **options))


def self_tuning_oracle(x, labels, link):
    """The formulas of docs/learning.md on dense arrays."""
    v0 = np.array([4.0] + [4 / 3] * 9)[:, None]
    w, v, seen = np.zeros((10, 3)), np.zeros((10, 3)), np.zeros(10, bool)
    log_q, mean_h, r, log_a = np.full(3, np.log(1e-5)), np.full(3, 0.1), np.zeros(3), np.zeros(3)
    for row, y in zip(x, labels, strict=True):
        prior = v0 * np.vstack([np.ones(3), np.tile(np.exp(log_a), (9, 1))])
        on = row != 0
        v[on & ~seen] = prior[on & ~seen]
        seen |= on
        p = link(row @ w)
        yield p
        e, h = y - p, p * (1 - p)
        d = 1 + h * (row**2 @ v)
        u = np.clip(row[1:] @ (v * w / prior)[1:], -3, 3)
        log_q = np.clip(log_q + 0.05 * e * r, -18, -4)
        mean_h += 0.002 * (h - mean_h)
        r = (1 - 0.1 * mean_h) * r + np.sqrt(0.1) * e
        log_a = np.clip((log_a + 0.03 * e * u) * (1 - 0.003 * h), -2.5, 1.5)
        gain = v * row[:, None]
        w += gain * e / d
        v[on] = np.clip(v + 4 * h * np.exp(log_q) * v0 - gain**2 * h / d, 1e-9, prior)[on]


@pytest.mark.parametrize("exclusive", [False, True])
def test_the_update_follows_its_formulas(exclusive):
    rows, x, labels = stream(2000, exclusive)
    predictions, refused = new_model(softmax=exclusive).learn(Rows.of(rows), labels)
    expected = list(self_tuning_oracle(x, labels, softmax if exclusive else expit))
    assert not refused
    np.testing.assert_allclose(predictions, expected, rtol=1e-8)


@pytest.mark.parametrize(("l1", "l2"), [(0, 0), (0.02, 0), (0, 0.3), (0.02, 0.3)])
def test_the_textbook_rule_takes_proximal_steps(l1, l2):
    rows, x, labels = stream(500)
    model = new_model(update=Update("textbook", rate=0.1, l1=l1, l2=l2))
    predictions, _ = model.learn(Rows.of(rows), labels)
    w = np.zeros((10, 3))
    for row, y, found in zip(x, labels, predictions, strict=True):
        p = expit(row @ w)
        np.testing.assert_allclose(found, p, rtol=1e-9)
        w += 0.1 * np.outer(row, y - p)
        on = np.flatnonzero(row)[1:]
        w[on] = np.sign(w[on]) * np.maximum(abs(w[on]) - 0.1 * l1, 0) / (1 + 0.1 * l2)


@pytest.mark.parametrize("rule", ["self-tuning", "textbook"])
def test_l1_gives_exact_zeros_and_spares_the_intercept(rule):
    rows, _, labels = stream(500)
    model = new_model(update=Update(rule, l1=3))
    model.learn(Rows.of(rows), labels)
    assert not model.weights[1:].any()
    assert model.weights[0].all()


def test_l2_shrinks_the_weights():
    rows, _, labels = stream(2000)
    free, held = new_model(), new_model(update=Update(l2=0.1))
    for model in (free, held):
        model.learn(Rows.of(rows), labels)
    assert 0 < np.linalg.norm(held.weights[1:]) < 0.7 * np.linalg.norm(free.weights[1:])


@pytest.mark.parametrize("update", [Update(), Update(l1=0.1, l2=0.1), Update("textbook", l2=0.1)])
def test_an_unlabelled_category_is_untouched(update):
    rows, _, labels = stream(300)
    model = new_model(update=update)
    model.learn(Rows.of(rows), labels)
    weights, steps = model.weights.copy(), model.steps.copy()
    labels[:, 1] = UNLABELLED
    model.learn(Rows.of([row | {"seen": list("abcdefgh")} for row in rows]), labels)
    assert (model.weights[: len(weights), 1] == weights[:, 1]).all()
    assert (model.steps[: len(steps), 1] == steps[:, 1]).all()
    assert (model.weights[: len(weights), 0] != weights[:, 0]).any()


@given(st.lists(st.integers(0, 200), max_size=5))
@settings(max_examples=20)
def test_batch_boundaries_and_saving_change_nothing(cuts):
    rows, _, labels = stream(200)
    whole, parts = Model(Spec(("a", "b", "c"))), Model(Spec(("a", "b", "c")))
    whole.learn(Rows.of(rows), labels)
    for start, end in itertools.pairwise([0, *sorted(cuts), 200]):
        parts.learn(Rows.of(rows[start:end]), labels[start:end])
        saved, parts = parts.snapshot(), Model(parts.spec)
        parts.apply(saved)
    assert (parts.table.data == whole.table.data).all()


numbers = st.floats(allow_nan=False, allow_infinity=False) | st.sampled_from([1e38, 1e-38, 0.0])


@given(
    st.lists(st.tuples(numbers, numbers, st.booleans()), min_size=1, max_size=20),
    st.sampled_from(["self-tuning", "textbook"]),
    st.booleans(),
)
@settings(max_examples=100)
def test_extreme_numbers_leave_everything_finite(examples, rule, exclusive):
    model = Model(Spec(("a", "b"), exclusive, {"raw": RAW}, update=Update(rule)))
    rows = Rows.of([{"raw": raw, "scaled": scaled} for raw, scaled, _ in examples] * 40)
    labels = np.array([[y, not y] for *_, y in examples] * 40, np.uint8)
    predictions, refused = model.learn(rows, labels)
    assert not refused
    assert np.isfinite(predictions).all()
    assert all(np.isfinite(array).all() for array in model.snapshot().values())


def imported_model_and_stream(seed, base, shift=0.0):
    random = np.random.default_rng(seed)
    city_weights, count = random.normal(0, 0.5, 50), 100_000
    model = Model.fitted(
        Spec(("food",), features={"price": RAW, "city": Feature("token")}),
        [("price", None), *(("city", str(city)) for city in range(50))],
        np.array([base + 2, -4e-4, *city_weights])[:, None],
        1e-3,
    )
    cities, prices = random.integers(50, size=count), random.normal(5000, 1000, count)
    moved = city_weights + shift * random.normal(1, 0.5, 50)
    truth = expit(base + 2 - 4e-4 * prices + moved[cities])
    rows = pack_frame(pl.DataFrame({"price": prices, "city": cities.astype(str)}), count)
    return model, rows, (random.random(count) < truth).astype(np.uint8), truth


@pytest.mark.parametrize("base", [-4.0, -2.0, 0.0])
def test_an_imported_model_survives_events_that_agree_with_it(base):
    model, rows, labels, truth = imported_model_and_stream(1, base)
    predictions, _ = model.learn(rows, labels[:, None])
    assert log_loss(labels, predictions) < 1.005 * log_loss(labels, truth)
    after = model.predict(rows)[:, 0]
    expected_loss = -(truth * np.log([after, truth]) + (1 - truth) * np.log([1 - after, 1 - truth]))
    assert expected_loss[0].mean() < 1.005 * expected_loss[1].mean()


def test_an_imported_model_follows_a_real_shift():
    model, rows, labels, truth = imported_model_and_stream(2, -2.0, shift=1.0)
    late = slice(80_000, None)
    best, frozen = (log_loss(labels[late], p[late]) for p in (truth, model.predict(rows)))
    predictions, _ = model.learn(rows, labels[:, None])
    assert frozen > 1.1 * best
    assert log_loss(labels[late], predictions[late]) < 1.01 * best


def test_a_long_stationary_stream_ends_near_the_true_model():
    frame, truth = simulate(1_000_000, seed=20)
    labels, late = frame["label_y"].to_numpy(), slice(500_000, None)
    rows = pack_frame(frame.drop("label_y"), frame.height)
    predictions, _ = Model(Spec(("y",))).learn(rows, labels[:, None])
    assert log_loss(labels[late], predictions[late]) < 1.005 * log_loss(labels[late], truth[late])
