"""A streamed table against the same table in memory."""

import itertools
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from penchant.model.model import Scorer
from penchant.training.fitting.design import Design
from penchant.training.fitting.splitting import Draw
from penchant.training.frames import predict_frame
from penchant.training.streaming import parts, scoring, survey
from penchant.training.streaming.dictionary_encoding import compress
from tests.training.simulated import saved, shoppers

STREAMED = ("--memory", "0")


def varied(rows=4000):
    """With gaps, a column that starts late, weights, classes and unordered times."""
    random, place = np.random.default_rng(5), pl.int_range(pl.len())
    start = datetime(2026, 1, 1, tzinfo=UTC).timestamp()
    return shoppers(rows).with_columns(
        price=pl.when(place % 7 > 0).then("price"),
        coupon=pl.when(place > 0.6 * rows).then(place % 3),
        label_film=pl.when(place % 11 > 0).then("label_film"),
        w=random.integers(0, 4, rows),
        seen=int(start) + 3600 * random.integers(0, 700, rows),
    )


def in_files(frame, folder, count=5):
    folder.mkdir()
    for at, part in enumerate(frame.iter_slices(-(-frame.height // count))):
        filled = [name for name in part.columns if part[name].count()]
        part.select(filled).write_parquet(folder / f"part-{at}.parquet")
    return folder


def assert_alike(penchant, frame, ours, theirs, closeness=3e-3):
    for fact in ("rows", "held_out_rows", "held_out_since", "terms", "kinds"):
        assert ours[fact] == theirs[fact]
    assert (ours["log_loss"] or 0) == pytest.approx(theirs["log_loss"] or 0, rel=closeness)
    models = [penchant.registry.load(one["name"], Scorer).model for one in (ours, theirs)]
    for name, feature in models[0].spec.features.items():
        other = models[1].spec.features[name]
        assert feature.bins == other.bins
        assert (feature.centre, feature.scale) == pytest.approx((other.centre, other.scale))
    one, other = (predict_frame(model, frame) for model in models)
    assert one == pytest.approx(other, abs=closeness)


@pytest.mark.parametrize(
    "flags",
    [
        "--drop w,seen",
        "--weight w --time seen --sample-negatives 0.4 --cross city,visits --best-f1",
        "--weight w --time seen --trees gbdt --max-trees 8",
        "--drop w,seen --classes city --l1 2",
        "--drop w,seen --linear --holdout 0 --solver admm",
        "--drop w,seen --linear --solver gaussian-nb",
    ],
)
def test_streaming_gives_the_model_and_figures_of_memory(penchant, tmp_path, monkeypatch, flags):
    monkeypatch.setattr(survey, "_TIME_STRIDE", 16)
    frame = varied()
    folder = in_files(frame, tmp_path / "rows")
    held = penchant("train", "held", folder, *flags.split(), "--json").json
    streamed = penchant("train", "streamed", folder, *flags.split(), *STREAMED, "--json").json
    assert (streamed["streamed"], held["streamed"]) == (True, False)
    assert_alike(penchant, frame, streamed, held)
    records = [
        penchant.registry.manifest(name, 1).details["learned"] for name in ("held", "streamed")
    ]
    assert {**records[0], "log_losses": None} == {**records[1], "log_losses": None}


@pytest.mark.parametrize("solver", ["lbfgs", "sgd"])
def test_all_the_rows_finish_what_a_small_sample_began(penchant, tmp_path, monkeypatch, solver):
    monkeypatch.setattr(parts, "SAMPLED_TERMS", 1000)
    monkeypatch.setattr(scoring, "MEASURED_CELLS", 600)
    frame = shoppers()
    flags = saved(frame, tmp_path / "rows.csv"), "--l2", 3, "--json"
    penchant("train", "held", *flags)
    streamed = penchant("train", "streamed", *flags, "--solver", solver, *STREAMED).json
    models = [penchant.registry.load(name, Scorer).model for name in ("held", "streamed")]
    held, ours = (predict_frame(model, frame) for model in models)
    assert ours == pytest.approx(held, abs=0.02 if solver == "sgd" else 0.003)
    assert streamed["held_out_rows"] == 800
    assert streamed["categories"]["food"]["rows"] == pytest.approx(300, abs=40)
    assert "sample" in " ".join(streamed["notes"])


@pytest.mark.parametrize("labelled", [500, 2500])
def test_whole_pieces_without_labels_do_not_move_the_cut(penchant, tmp_path, monkeypatch, labelled):
    monkeypatch.setattr(survey, "_TIME_STRIDE", 16)
    frame = shoppers().with_row_index("as_of")
    frame = frame.with_columns(w=(pl.col("as_of") < labelled).cast(int))
    flags = in_files(frame, tmp_path / "rows"), "--weight", "w", "--json"
    streamed = penchant("train", "streamed", *flags, *STREAMED).json
    assert streamed["held_out_since"] == str(labelled * 4 // 5)
    assert_alike(penchant, frame, streamed, penchant("train", "held", *flags).json)


def test_bins_come_from_the_same_sample_of_many_rows(penchant, tmp_path):
    frame = varied(70_000).select("price", "label_food")
    flags = in_files(frame, tmp_path / "rows", 3), "--json"
    streamed = penchant("train", "streamed", *flags, "--memory", "1MB").json
    assert streamed["streamed"]
    assert_alike(penchant, frame, streamed, penchant("train", "held", *flags).json)


def test_a_streamed_version_is_released_only_if_it_is_no_worse(penchant, tmp_path):
    frame = shoppers(6000)
    first, grown = saved(frame.head(3000), tmp_path / "a.csv"), saved(frame, tmp_path / "b.csv")
    penchant("train", "m", first)
    for file in (first, grown):
        worse = "train", "m", file, "--promote", "--l2", 1e5
        streamed, held = penchant(*worse, *STREAMED), penchant(*worse)
        assert "is worse than live version 1" in streamed.err
        assert streamed.err.partition(" against ")[2] == held.err.partition(" against ")[2]
    assert penchant("train", "m", first, "--promote", *STREAMED, "--json").json["released"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--numbers late", "part-4.parquet, row 301, column 'late': 'soon' is not a number"),
        ("--labels city=Rome", "never holds 'Rome'"),
        ("--memory lots", "--memory is a size"),
    ],
)
def test_what_cannot_be_streamed_is_refused_by_name(penchant, tmp_path, flags, message):
    late = pl.when(pl.int_range(pl.len()) == 3500).then(pl.lit("soon")).otherwise(pl.lit("1"))
    folder = in_files(shoppers().with_columns(late=late), tmp_path / "rows")
    assert message in penchant("train", "m", folder, *STREAMED, *flags.split()).err
    assert penchant.registry.newest_release("m") is None


@settings(max_examples=30)
@given(
    st.lists(st.sampled_from([1, 2, 255, 256, 257, 900]), min_size=1, max_size=5), st.integers(0, 9)
)
def test_compression_loses_nothing(distinct, seed):
    random = np.random.default_rng(seed)
    columns = [np.resize(random.normal(size=count), 900) for count in distinct]
    starts = np.r_[0, random.integers(0, 300, 900).cumsum()]
    width = 10 ** (seed % 6)
    tokens = random.integers(0, width, starts[-1]).astype(np.int32)
    design = Design(np.column_stack(columns).astype(np.float32), starts, tokens, width)
    compressed = compress(design)
    assert len(compressed.wide) == sum(count > 256 for count in distinct)
    for ours, original in zip(compressed.design(), design, strict=True):
        np.testing.assert_array_equal(ours, original, strict=True)


def test_a_draw_is_exact_and_the_same_however_it_is_cut():
    draw = Draw(2_500_000, 123_457, seed=0)
    cuts = [0, 5, 2**20, 2**20, 2_200_000, draw.size]
    parts = [draw.among(start, end - start) for start, end in itertools.pairwise(cuts)]
    assert np.array_equal(np.concatenate(parts), draw.among(0, draw.size))
    assert np.concatenate(parts).sum() == draw.wanted
