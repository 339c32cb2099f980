"""Each command on Spark against the same command without it, and MLlib's saved models.

One module, so that one session serves them all.
"""

import os
import shutil

import numpy as np
import polars as pl
import psutil
import pytest
from polars.testing import assert_frame_equal

from penchant.model.model import Model, Scorer
from penchant.training.fitting.objective import Objective
from penchant.training.frames import predict_frame
from penchant.training.spark.session import spark_session
from penchant.training.streaming import parts
from penchant.training.streaming.parts import PieceShards
from tests.servers import program
from tests.training.simulated import saved, shoppers
from tests.training.streaming.test_streaming import in_files

MASTER = "local-cluster[2,1,1024]"
ON_SPARK = ("--spark", MASTER)
FIXED = ("--l2", 2, "--holdout", 0, "--json")


@pytest.fixture(scope="module")
def spark():
    """Two executors, each a process of its own. The commands under test find this session."""
    program("java")
    pytest.importorskip("pyspark")
    with spark_session(MASTER) as session:
        session.conf.set("spark.sql.shuffle.partitions", "2")
        yield session


def objective(penchant, name, frame):
    model = penchant.registry.load(name, Model).model
    p, labels = predict_frame(model, frame), frame.select("^label_.*$").to_numpy()
    return -np.log(np.where(labels, p, 1 - p)).sum() + np.square(model.weights[1:]).sum()


def executors():
    """Only this process's own descendants."""
    java = [one for one in psutil.Process(os.getpid()).children(True) if one.name() == "java"]
    return [one for one in java if "CoarseGrainedExecutorBackend" in " ".join(one.cmdline())]


def test_history_is_the_same_on_spark(spark, penchant, tmp_path):
    random, size = np.random.default_rng(0), 3000
    events = pl.DataFrame(
        {
            "who": random.integers(0, 120, size),
            "when": 1_767_225_600 + random.integers(0, 40 * 86_400, size),
            "what": random.choice(["food", "film", "book"], size),
            "how": random.choice(["view", "buy"], size),
        }
    ).with_columns(who=pl.when(pl.col("who") > 0).then("who"))
    log = in_files(events, tmp_path / "events", 3)
    flags = "--user who --time when --category what --action how --target buy --top 2 --json"
    here = penchant("history", log, *flags.split(), "--out", tmp_path / "a.parquet").json
    there = penchant(
        "history", log, *flags.split(), "--out", tmp_path / "b.parquet", *ON_SPARK
    ).json
    assert {**there, "out": ""} == {**here, "out": ""}
    assert_frame_equal(pl.read_parquet(there["out"]), pl.read_parquet(here["out"]))


def test_scores_are_the_same_from_text_and_from_a_url(spark, penchant, tmp_path):
    frame = shoppers(1000).with_row_index("id").cast({"id": pl.Int64})
    text, folder = saved(frame, tmp_path / "rows.csv"), in_files(frame, tmp_path / "rows", 3)
    out = tmp_path / "scores.parquet"
    penchant("train", "m", text)
    penchant("score", "m", text, "--out", out)
    expected = pl.read_parquet(out)
    for source in (text, folder.as_uri()):
        assert (
            penchant("score", "m", source, "--out", out, *ON_SPARK, "--json").json["rows"] == 1000
        )
        assert_frame_equal(pl.read_parquet(out).cast({"id": expected["id"].dtype}), expected)


def test_a_fault_on_an_executor_is_reported_with_its_place(spark, penchant, tmp_path):
    frame = shoppers(100).with_columns(label_food=pl.Series([0] * 90 + [7] * 10))
    outcome = penchant("train", "m", in_files(frame, tmp_path / "rows"), *ON_SPARK)
    assert "part-4.parquet, row 11, column 'label_food': 7 is not a label" in outcome.err
    assert "Traceback" not in outcome.err
    outcome = penchant("train", "m", (tmp_path / "absent").as_uri(), *ON_SPARK)
    assert "Spark failed: [PATH_NOT_FOUND]" in outcome.err


def test_a_master_that_is_none_is_refused(penchant, tmp_path):
    rows = saved(shoppers(50), tmp_path / "rows.csv")
    assert "--spark takes a master" in penchant("train", "m", rows, "--spark", "cluster").err


def fitted_pipeline(spark, folder, stages):
    """Saves it, and gives new rows, one with an unknown city, and MLlib's probabilities."""
    from pyspark.ml import Pipeline

    def table(frame):
        return spark.createDataFrame(frame.rows(), frame.columns).coalesce(1)

    model = Pipeline(stages=stages).fit(table(shoppers(300)))
    model.save(str(folder))
    fresh = shoppers(40, seed=1).with_columns(pl.col("city").replace("Nice", "Rome"))
    rows = model.transform(table(fresh)).select("probability").collect()
    return model, fresh, np.array([row.probability.toArray() for row in rows])


def test_a_binomial_pipeline_is_imported_by_its_names(spark, penchant, tmp_path):
    from pyspark.ml import classification, feature

    stages = [
        feature.StringIndexer(inputCol="city", outputCol="index", handleInvalid="keep"),
        feature.OneHotEncoder(inputCol="index", outputCol="hot", dropLast=False),
        feature.VectorAssembler(inputCols=["price", "hot", "visits"], outputCol="raw"),
        feature.StandardScaler(inputCol="raw", outputCol="z", withMean=True),
        feature.MinMaxScaler(inputCol="z", outputCol="features", min=-1.0),
        classification.LogisticRegression(labelCol="label_food", threshold=0.3, maxIter=3),
    ]
    _, fresh, expected = fitted_pipeline(spark, tmp_path / "saved", stages)
    assert penchant("import", "m", tmp_path / "saved").code == 0
    model = penchant.registry.load("m", Scorer).model
    assert penchant.registry.release("m").policy.thresholds == {"food": 0.3}
    assert predict_frame(model, fresh)[:, 0] == pytest.approx(expected[:, 1], abs=1e-9)


def test_ids_that_spark_indexed_as_doubles_are_known_by_their_digits(spark, penchant, tmp_path):
    from pyspark.ml import Pipeline, classification, feature

    ids = [7.0, 12_345_678.0, 20_000_000.0, 0.0001]
    rows = [(one, float(turn <= at)) for at, one in enumerate(ids) for turn in range(5)]
    table = spark.createDataFrame(rows, ["id", "label"]).coalesce(1)
    stages = [
        feature.StringIndexer(inputCol="id", outputCol="index"),
        feature.OneHotEncoder(inputCol="index", outputCol="features", dropLast=False),
        classification.LogisticRegression(maxIter=3),
    ]
    theirs = Pipeline(stages=stages).fit(table)
    theirs.save(str(tmp_path / "saved"))
    expected = {row.id: row.probability[1] for row in theirs.transform(table).collect()}
    penchant("import", "m", tmp_path / "saved")
    ours = predict_frame(penchant.registry.load("m", Scorer).model, pl.DataFrame({"id": ids}))
    assert ours[:, 0] == pytest.approx([expected[one] for one in ids])


def test_a_multinomial_model_is_imported_in_its_pipeline_and_alone(spark, penchant, tmp_path):
    from pyspark.ml import classification, feature

    stages = [
        feature.StringIndexer(inputCol="city", outputCol="label", handleInvalid="skip"),
        feature.VectorAssembler(inputCols=["price", "visits"], outputCol="features"),
        classification.LogisticRegression(maxIter=3, regParam=0.01, elasticNetParam=1.0),
    ]
    theirs, fresh, expected = fitted_pipeline(spark, tmp_path / "saved", stages)
    (alone,) = (tmp_path / "saved" / "stages").glob("2_*")
    penchant("import", "whole", tmp_path / "saved")
    penchant("import", "alone", alone, "--features", "price,visits", "--categories", "a,b,c,d")
    for name, classes in (("whole", theirs.stages[0].labels), ("alone", list("abcd"))):
        model = penchant.registry.load(name, Scorer).model
        assert list(model.categories) == classes
        assert predict_frame(model, fresh.filter(pl.col("city") != "Rome")) == pytest.approx(
            expected
        )
    assert "--features needs 2" in penchant("import", "m", alone, "--features", "price").err
    next((alone / "data").glob("part-*")).write_bytes(b"PAR1")
    assert "is damaged" in penchant("import", "m", alone).err


def test_models_of_the_rdd_api_are_imported_alone_or_one_for_each_category(
    spark, penchant, tmp_path
):
    from pyspark.mllib.classification import LogisticRegressionModel

    random = np.random.default_rng(0)
    x = random.normal(size=(30, 2))
    binomial = LogisticRegressionModel(random.normal(size=2), 0.4, 2, 2)
    binomial.save(spark.sparkContext, str(tmp_path / "each" / "food"))
    shutil.copytree(tmp_path / "each" / "food", tmp_path / "each" / "film")
    multinomial = LogisticRegressionModel(random.normal(size=6), 0.0, 2, 3)
    multinomial.save(spark.sparkContext, str(tmp_path / "classes"))
    for name in ("each", "classes"):
        assert penchant("import", name, tmp_path / name).code == 0
    each, classes = (penchant.registry.load(name, Scorer).model for name in ("each", "classes"))
    binomial.clearThreshold()
    assert each.categories == ("film", "food")
    assert predict_frame(each, x)[:, 1] == pytest.approx([binomial.predict(row) for row in x])
    assert list(predict_frame(classes, x).argmax(axis=1)) == [multinomial.predict(row) for row in x]
    assert "no saved MLlib model" in penchant("import", "m", tmp_path / "classes" / "data").err


def test_a_stage_that_cannot_be_copied_is_named_in_the_best_of_a_search(spark, penchant, tmp_path):
    from pyspark.ml import Pipeline, classification, evaluation, feature, tuning

    stages = [
        feature.Binarizer(threshold=5000.0, inputCol="price", outputCol="dear"),
        feature.VectorAssembler(inputCols=["dear"], outputCol="features"),
        classification.LogisticRegression(maxIter=1),
    ]
    search = tuning.TrainValidationSplit(
        estimator=Pipeline(stages=stages),
        estimatorParamMaps=[{}],
        evaluator=evaluation.RegressionEvaluator(),
    )
    rows = shoppers(100).select("price", "label_food").rows()
    theirs = search.fit(spark.createDataFrame(rows, ["price", "label"]).coalesce(1))
    theirs.save(str(tmp_path / "saved"))
    assert "'dear' comes from a Binarizer" in penchant("import", "m", tmp_path / "saved").err
    assert penchant("import", "m", tmp_path / "saved", "--features", "dear").code == 0
    best = theirs.bestModel.stages[-1]
    weights = penchant.registry.load("m", Scorer).model.weights[:, 0]
    assert list(weights) == [best.intercept, *best.coefficients]


@pytest.mark.parametrize("solver", ["admm", "lbfgs"])
def test_a_solver_reaches_the_local_objective(spark, penchant, tmp_path, monkeypatch, solver):
    """The last one loses an executor, and all that it had cached, in the middle of its fit."""
    monkeypatch.setattr(parts, "SAMPLED_TERMS", 1000)  # So the executors have the work to do.
    frame, evaluate, passes, killed = shoppers(), Objective.evaluate, [], []
    folder = in_files(frame, tmp_path / "rows", 4)

    def evaluate_or_kill(self, *arguments):
        if isinstance(self.shards, PieceShards):
            passes.append(len(executors()))
            if solver == "lbfgs" and len(passes) == 2:
                killed.append(executors()[0])
                killed[0].kill()
        return evaluate(self, *arguments)

    monkeypatch.setattr(Objective, "evaluate", evaluate_or_kill)
    penchant("train", "here", folder, *FIXED)
    assert penchant("train", "there", folder, *FIXED, "--solver", solver, *ON_SPARK).json[
        "streamed"
    ]
    assert passes[0] == 2
    assert len(passes) > 2
    assert len(killed) == (solver == "lbfgs")
    assert not set(killed) & set(executors())
    ours = objective(penchant, "there", frame)
    assert ours == pytest.approx(objective(penchant, "here", frame), rel=1e-4)
