import json
import subprocess
from pathlib import Path

import numpy as np
import pytest
from tritonclient import http as triton
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from tests.known_models import FORMULA, MARKUP
from tests.kserve_environment import KSERVE

pytest_plugins = ["tests.known_service"]

INFER = "/v2/models/shop/infer"
AGE = {"name": "age", "shape": [2], "datatype": "INT64", "data": [30, 52]}
COLUMNS = {
    "city": np.array(["Paris", "北京", "Paris"], object),
    "age": np.array([[30], [52], [18]], np.uint8),
    "price": np.array([5000.5, 0, -12], np.float32),
    "member": np.array([True, False, True]),
    "brand": np.array([7, 2**60, 8]),
    "seen": np.array([["food", "film"], ["film", ""], ["", ""]], object),
}
ROWS = [
    {
        "city": "Paris",
        "age": 30,
        "price": 5000.5,
        "member": True,
        "brand": 7,
        "seen": ["food", "film"],
    },
    {"city": "北京", "age": 52, "price": 0, "member": False, "brand": 2**60, "seen": ["film"]},
    {"city": "Paris", "age": 18, "price": -12, "member": True, "brand": 8},
]


def predicted(known, rows, model="shop"):
    replies = known.call(model, "predict", [{"features": row} for row in rows])
    return {one: [reply["probabilities"][one] for reply in replies] for one in ("food", "film")}


def inputs(columns, **options):
    tensors = []
    for name, column in columns.items():
        tensors.append(triton.InferInput(name, column.shape, np_to_triton_dtype(column.dtype)))
        tensors[-1].set_data_from_numpy(column, **options)
    return tensors


@pytest.fixture
def client(known):
    with triton.InferenceServerClient(f"127.0.0.1:{known.port}") as opened:
        yield opened


@pytest.mark.parametrize("model", ["shop", "softmax"])
@pytest.mark.parametrize("options", [{}, {"binary_data": False}], ids=["binary", "JSON"])
def test_tritonclient_gets_the_probabilities_of_predict(known, client, model, options):
    result = client.infer(model, inputs(COLUMNS, **options))
    outputs = {category: result.as_numpy(category).tolist() for category in ("food", "film")}
    assert outputs == predicted(known, ROWS, model)


def test_tritonclient_chooses_the_version_and_each_output_with_its_form(known, client):
    wanted = [triton.InferRequestedOutput("film", False), triton.InferRequestedOutput("food")]
    result = client.infer("shop", inputs(COLUMNS), "1", wanted, request_id="r")
    reply, expected = result.get_response(), predicted(known, ROWS)
    assert (reply["id"], reply["model_version"]) == ("r", "1")
    assert reply["outputs"][0]["data"] == expected["film"]
    assert result.as_numpy("food").tolist() == expected["food"]
    with pytest.raises(InferenceServerException, match="'2' is not being served, only 1"):
        client.infer("shop", inputs(COLUMNS), "2")


def test_nan_is_absent_and_infinity_is_refused(known, client):
    result = client.infer("shop", inputs({"age": np.array([np.nan, 30], np.float16)}))
    assert result.as_numpy("food").tolist() == predicted(known, [{}, {"age": 30}])["food"]
    with pytest.raises(InferenceServerException, match="row 1: feature 'age' must be finite"):
        client.infer("shop", inputs({"age": np.array([1, np.inf])}))


def test_tritonclient_reads_health_and_metadata(client):
    assert client.is_server_live()
    assert client.is_server_ready()
    ready = [
        client.is_model_ready(*one) for one in [["shop"], ["shop", "1"], ["shop", "2"], ["no"]]
    ]
    assert ready == [True, True, False, False]
    assert client.get_server_metadata()["extensions"] == ["binary_tensor_data"]
    metadata = client.get_model_metadata("shop", "1")
    assert metadata["versions"] == ["1"]
    assert {"name": "age", "datatype": "FP64", "shape": [-1]} in metadata["inputs"]
    assert {one["name"] for one in metadata["inputs"]} == COLUMNS.keys()
    assert [one["name"] for one in client.get_model_metadata("odd")["outputs"]] == [MARKUP, FORMULA]
    with pytest.raises(InferenceServerException, match="did you mean 'shop'"):
        client.get_model_metadata("shpo")


def test_kserve_gets_the_probabilities_of_predict(known):
    if not KSERVE.finished.exists():
        pytest.skip("kserve is missing: run `python -m tests.kserve_environment`")
    script = Path(__file__).with_name("kserve_caller.py")
    said = json.loads(subprocess.check_output([KSERVE.bin / "python", script, known.url]))
    expected = predicted(known, [{"city": "Paris", "age": 30}, {"city": "北京", "age": 52}])
    assert said == {"health": [True, True, True, False], "outputs": [expected, expected]}


@pytest.mark.parametrize(
    ("shape", "data", "rows"),
    [
        ([2, 2], [["food", "film"], ["film", None]], [["food", "film"], ["film"]]),
        ([2], [["food", "film"], None], [["food", "film"], None]),
        ([2, 0], [], [None, None]),
    ],
)
def test_json_data_may_be_nested(known, shape, data, rows):
    seen = {"name": "seen", "shape": shape, "datatype": "BYTES", "data": data}
    food = known.http.post(INFER, json={"inputs": [seen]}).json()["outputs"][0]
    assert food["data"] == predicted(known, [{"seen": row} for row in rows])["food"]


def binary(datatype, size):
    return {
        "name": "x",
        "shape": [1],
        "datatype": datatype,
        "parameters": {"binary_data_size": size},
    }


@pytest.mark.parametrize(
    ("tensors", "tail", "reason"),
    [
        ([AGE | {"shape": [3]}], b"", "has 2 elements"),
        ([AGE | {"datatype": "INT"}], b"", "inputs.0.datatype"),
        ([AGE | {"data": None}], b"", "has neither"),
        ([AGE | {"shape": [10**9, 0], "data": []}], b"", "at most 10,000 rows"),
        ([AGE | {"name": "input-0", "shape": [1, 2]}], b"", "an input for each feature"),
        ([AGE, AGE], b"", "is given twice"),
        ([AGE, binary("BOOL", 1)], b"\1", "the first input has 2"),
        ([AGE], b"more", "belong to no input"),
        ([binary("FP32", 4)], b"\0", "only 1 bytes are left"),
        ([binary("FP32", 3)], b"\0\0\0", "whole number of FP32"),
        ([binary("BYTES", 5)], b"\2\0\0\0a", "whole number of BYTES"),
        ([binary("BYTES", 5)], b"\1\0\0\0\xff", "not UTF-8"),
    ],
)
def test_a_wrong_tensor_gets_the_protocols_error(known, tensors, tail, reason):
    text = json.dumps({"inputs": tensors}).encode()
    length = {"Inference-Header-Content-Length": str(len(text))}
    reply = known.http.post(INFER, content=text + tail, headers=length)
    assert reply.status_code == 400
    assert reason in reply.json()["error"]


def test_the_examples_in_the_docs_work(known):
    paths = known.http.get("/openapi.json").json()["paths"]
    for path in [path for path in paths if path.endswith(("/infer", "/rank", "/explain"))]:
        operation = paths[path]["post"]
        url = path.format(**{one["name"]: one["example"] for one in operation["parameters"]})
        for example in operation["requestBody"]["content"]["application/json"]["examples"].values():
            assert known.http.post(url, json=example["value"]).status_code == 200


def test_the_servers_metadata_is_there_with_and_without_a_slash(known):
    plain, slashed = known.http.get("/v2"), known.http.get("/v2/")
    assert (slashed.status_code, slashed.json()) == (200, plain.json())


@pytest.mark.parametrize(
    ("method", "path", "status"),
    [
        ("GET", "/v2/nothing", 404),
        ("POST", "/v2/repository/index", 404),
        ("GET", "/v2/models/shop/stats", 404),
        ("GET", "/v2/models/shop/infer", 405),
        ("POST", "/v2/health/live", 405),
    ],
)
def test_an_unknown_path_or_method_is_refused_in_the_protocols_form(known, method, path, status):
    reply = known.http.request(method, path)
    assert (reply.status_code, list(reply.json())) == (status, ["error"])
    assert reply.headers["Content-Type"] == "application/json"
    assert ("Allow" in reply.headers) == (status == 405)
    assert list(known.http.request(method, path.replace("/v2", "/v20")).json()) == ["detail"]
